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

/// Whether a kernel has an unstable product. `x` comes from memory, and `c` from a parameter.
fn is_unstable(body: &str) -> bool {
    let text = format!(
        ".target sm_90
        .func (.param .f32 out) square(.param .f32 in) {{
            .reg .f32 v; ld.param.f32 v, [in]; mul.f32 v, v, v; st.param.f32 [out], v; }}
        .entry k(.param .u64 to, .param .f32 scale) {{
            .reg .f32 c, m, n, x; .reg .u64 a; .reg .pred p; .param .f32 given, got;
            ld.param.u64 a, [to]; ld.param.f32 c, [scale]; ld.global.f32 x, [a]; {body} }}"
    );
    Module::read(text).unwrap().kernel("k").unwrap().unstable_product().is_some()
}

#[test]
fn a_product_whose_fusion_depends_on_other_code_is_unstable() {
    for body in [
        "mul.f32 m, x, c; @p bra L; L: add.f32 x, m, x;",
        "L: add.f32 x, x, m; mul.f32 m, x, c; @p bra L;",
        "mul.f32 m, x, c; neg.f32 n, m; bra L; L: mov.b32 m, n; sub.f32 x, x, m;",
        "@p mul.f32 m, x, c; add.f32 x, m, x;",
        "mul.f32 m, x, c; @p mov.f32 m, c; add.f32 x, m, x;",
        "div.full.f32 m, x, c; bra L; L: add.f32 x, m, x;",
        "mul.f32 m, x, c; add.f32 x, m, x; add.f32 n, m, c;",
        "mul.f32 m, x, c; add.f32 x, m, x; @p st.global.f32 [a], m;",
        "mul.f32 m, x, c; add.f32 x, m, x; bra L; L: st.global.f32 [a], m;",
        "mul.f32 m, x, c; add.f32 x, m, x; st.global.f32 [a], m; ld.global.nc.f32 n, [a+4];",
        "mul.f32 m, x, x; shfl.sync.bfly.b32 n, m, 16, 31, -1; add.f32 x, m, c; st.global.f32 [a], x;",
        "mul.f32 m, c, 3.0; add.f32 x, m, x;",
        "st.param.f32 [given], x; call (got), square, (given); ld.param.f32 m, [got]; add.f32 x, m, x;",
    ] {
        assert!(is_unstable(body), "{body}");
    }
}

#[test]
fn a_product_that_is_always_fused_or_never_is_stable() {
    for body in [
        "L: mul.f32 m, x, c; add.f32 x, m, x; @p bra L;",
        "mul.f32 m, x, c; mul.f32 n, x, x; sub.f32 x, m, n;",
        "cvt.rn.f32.u32 n, %tid.x; mul.f32 m, n, c; add.f32 x, m, x;",
        "mul.f32 m, x, x; shfl.sync.bfly.b32 n, m, 16, 31, -1; add.f32 x, m, n; st.global.f32 [a], x;",
        "mul.f32 m, x, c; st.global.f32 [a], m; L: add.f32 m, m, x; @p bra L;",
        "mul.f32 m, x, c; mov.f32 m, c; bra L; L: add.f32 x, m, x;",
        "mul.rn.f32 m, x, c; bra L; L: add.f32 x, m, x;",
        "mul.f32 m, x, c; bra L; L: add.rn.f32 x, m, x; fma.rn.f32 x, m, m, x;",
    ] {
        assert!(!is_unstable(body), "{body}");
    }
}
