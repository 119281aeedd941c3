//! A kernel's parameters, constraints, addresses and barrier.

use crate::{analysis, with_kernel};
use cuda_launch_ptx::Module;
use cuda_launch_ptx::ParameterKind::{Float, Integer, Pointer, Untyped};

#[test]
fn parameters_have_their_sizes_and_kinds() {
    let text = ".target sm_90a, debug .entry k(.param .u8 a, .param.f32 b, .param .b64 c, .param .texref d, \
        .param .u64 .ptr .global .align 1 e, .param .align 8 .b8 f[0x18], .param .f32 g[2][3], .param .f64 h) {}";
    let module = Module::read(text).unwrap();
    let found = module.kernel("k").unwrap().parameters().iter().map(|it| (it.size, it.kind));
    let expected = [
        (1, Integer),
        (4, Float),
        (8, Untyped),
        (8, Untyped),
        (8, Pointer),
        (24, Untyped),
        (24, Untyped),
        (8, Float),
    ];
    assert_eq!((Vec::from_iter(found), module.target()), (expected.to_vec(), Some(90)));
}

#[test]
fn constraints_are_read_among_other_directives() {
    let text = ".target sm_90 .entry free {} .func helper() .noreturn {} .entry k() .maxnreg 32 .blocksareclusters \
        .reqntid 128, 2 .pragma \"nounroll\"; .reqnctapercluster 2, 1, 1 .explicitcluster .maxclusterrank 4 .maxntid 8, 4, 2 \
        { .shared .align 16 .v4 .f32 a[3], b; .local .b8 c[9]; }";
    let module = Module::read(text).unwrap();
    assert_eq!(Vec::from_iter(module.kernels().map(|kernel| kernel.name())), ["free", "k"]);
    assert_eq!(module.kernel("free").unwrap().constraints(), Default::default());
    let (kernel, it) = (module.kernel("k").unwrap(), module.kernel("k").unwrap().constraints());
    assert_eq!((it.required_block, it.required_cluster), (Some([128, 2, 1]), Some([2, 1, 1])));
    assert_eq!((it.max_threads, it.max_cluster_size), (Some(64), Some(4)));
    assert!(it.grid_counts_clusters && it.needs_cluster && module.kernel("helper").is_none());
    assert_eq!(kernel.declared_shared_memory(), 64);
}

#[test]
fn an_integer_is_an_address_only_if_it_surely_is() {
    for (body, is_address) in [
        ("ld.u32 %r1, [%n+4];", true),
        ("mul.wide.u32 %rd1, %r1, 4; add.s64 %rd2, %n, %rd1; st.global.u32 [%rd2], 1;", true),
        ("add.s64 %rd1, %a, %n; ld.global.u32 %r1, [%rd1];", false),
        (
            "add.s64 %rd1, %raw_a, %n; cvta.to.global.u64 %rd2, %rd1; ld.global.u32 %r1, [%rd2];",
            false,
        ),
        ("st.global.u64 [%a], %n;", false),
        ("tex.1d.v4.s32.s32 {%r1, %r2, %r3, %r4}, [%n, {%r5}];", false),
    ] {
        let uses = analysis(&with_kernel("", body), &[]).address_uses;
        assert_eq!(
            Vec::from_iter(uses.iter().map(Option::is_some)),
            [true, true, is_address, false],
            "{body}"
        );
    }
}

#[test]
fn a_grid_barrier_is_told_from_asking_whether_the_grid_is_valid() {
    let workspace = "mov.u32 %r1, %envreg2; cvt.u64.u32 %rd1, %r1; mov.u32 %r2, %envreg1; \
        cvt.u64.u32 %rd2, %r2; bfi.b64 %rd3, %rd2, %rd1, 32, 32;";
    for (body, has_barrier) in [
        ("add.s64 %rd4, %rd3, 4; atom.add.release.gpu.u32 %r3, [%rd4], 1;", true),
        (
            "st.local.u64 [%rd5], %rd3; ld.u64 %rd4, [%rd6]; atom.add.release.gpu.u32 %r3, [%rd4], 1;",
            true,
        ),
        (
            "setp.ne.s64 %p1, %rd3, 0; selp.u32 %r3, 1, 0, %p1; st.global.u32 [%a], %r3; atom.add.release.gpu.u32 %r3, [%a], 1;",
            false,
        ),
    ] {
        let found = analysis(&with_kernel("", &format!("{workspace} {body}")), &[]).grid_sync;
        assert_eq!(found.is_some(), has_barrier, "{body}");
    }
}

#[test]
fn a_write_counts_for_every_parameter_that_it_may_go_through() {
    for (body, expected) in [
        ("ld.global.u32 %r1, [%a]; st.global.u32 [%b], %r1;", [false, true]),
        ("selp.b64 %rd1, %a, %b, %p1; red.global.add.u32 [%rd1], 1;", [true, true]),
    ] {
        let writes = analysis(&with_kernel("", body), &[]).writes;
        assert_eq!([writes[0].is_some(), writes[1].is_some()], expected, "{body}");
    }
}
