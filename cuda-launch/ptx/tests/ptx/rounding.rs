//! Whether ptxas's options or version may change a kernel's floating-point results.

use crate::with_kernel;
use cuda_launch_ptx::Module;

fn depends(functions: &str, body: &str) -> bool {
    let module = Module::read(with_kernel(functions, body)).unwrap();
    module.kernel("k").unwrap().rounding_depends_on_assembler()
}

/// A body with one instruction for each of `opcodes`.
fn body(opcodes: &str) -> String {
    opcodes.split(' ').map(|opcode| format!("{opcode} %r1, %r2, %r3;")).collect::<Vec<_>>().concat()
}

#[test]
fn arithmetic_that_ptxas_may_change_is_found() {
    for opcodes in [
        "mul.f32 add.f32",
        "sub.ftz.f32 mul.ftz.f32",
        "mul.f64 sub.f64",
        "mul.f16 add.f16x2",
        "mul.bf16x2 add.bf16",
        "mul.rn.f32x2 add.rn.f32x2",
        "mad.f32",
        "div.full.f32",
        "rcp.approx.ftz.f64",
        "ex2.approx.f32",
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32",
        "tcgen05.mma.cta_group::1.kind::f16",
        "unheard.of",
    ] {
        assert!(depends("", &body(opcodes)), "{opcodes}");
    }
    assert!(depends("", "atom.global.add.f32 %r1, [%a], %r2;"));
}

#[test]
fn exactly_specified_arithmetic_is_not() {
    for opcodes in [
        "mul.f32 mul.f32",
        "add.f32 sub.f32",
        "mul.rn.f32 add.f32",
        "mul.f32 add.rz.f32",
        "mul.f32 add.f64",
        "mul.f16 add.bf16",
        "mul.lo.s32 add.f32 mad.lo.s32 div.s32",
        "fma.rn.f32 mad.rn.f32 div.rn.f32 sqrt.rn.f64 cvt.rn.f16.f32 max.f32 add.f32",
        "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32",
    ] {
        assert!(!depends("", &body(opcodes)), "{opcodes}");
    }
    assert!(!depends("", "atom.global.add.u32 %r1, [%a], %r2;"));
}

#[test]
fn only_the_functions_that_are_called_count() {
    let functions = ".extern .func outside(); .func inner() { .reg .f32 x; mul.f32 x, x, x; call inner; } \
        .func outer() { call inner; }";
    assert!(depends(functions, "call outer; add.f32 %r1, %r2, %r3;"));
    assert!(!depends(functions, "call outer;"));
    assert!(!depends(functions, "add.f32 %r1, %r2, %r3;"));
    assert!(depends(functions, "call outside;"));
}
