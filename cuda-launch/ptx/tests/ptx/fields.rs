//! Fields of a struct that are named as constant.

use crate::verdicts::text_with;
use cuda_launch_ptx::{Constant, Module, OldTarget, Reason, Rewrite, Trigger};

/// The position of the struct `map` among the kernel's parameters.
const STRUCT: usize = 3;

fn is_safe(body: &str, constants: &[Constant]) -> bool {
    let module = Module::read(text_with(body)).unwrap();
    module.kernel("k").unwrap().judge(constants).findings().is_empty()
}

/// Whether `%rd8` may be loaded from before the wait, with only the field at 16 constant.
fn is_traced(setup: &str) -> bool {
    let body = format!("{setup} cvta.to.global.u64 %rd7, %rd8; ld.global.u32 %r8, [%rd7]; WAIT;");
    is_safe(&body, &[Constant::field(STRUCT, 16)])
}

#[test]
fn only_the_named_field_may_be_read_early() {
    for setup in [
        "ld.param.u64 %rd8, [map+16];",
        "ld.param.v2.u64 {%rd8, %rd1}, [map+16];",
        "mov.b64 %rd1, map; add.s64 %rd2, %rd1, 8; ld.param.u64 %rd8, [%rd2+8];",
        "ld.param.u64 %rd1, [map+16]; ld.param.u64 %rd2, [map+24]; shl.b64 %rd3, %rd2, 2; add.s64 %rd8, %rd1, %rd3;",
        "ld.param.u64 %rd1, [map+16]; { .param .b64 x, y; st.param.b64 [x], %rd1; call (y), next, (x); ld.param.b64 %rd8, [y]; }",
    ] {
        assert!(is_traced(setup), "{setup}");
    }
    for setup in [
        "ld.param.u64 %rd8, [map+8];",
        "ld.param.u64 %rd8, [map+20];",
        "ld.param.v2.u64 {%rd1, %rd8}, [map+16];",
        "ld.param.u64 %rd8, [map+16]; @%p1 ld.param.u64 %rd8, [map+24];",
        "mov.b64 %rd1, map; add.s64 %rd2, %rd1, 8; ld.param.u64 %rd8, [%rd2+16];",
        "mov.b64 %rd1, map; sub.s64 %rd2, %rd1, -8; ld.param.u64 %rd8, [%rd2+16];",
        "mov.b64 %rd1, map+8; ld.param.u64 %rd8, [%rd1+16];",
        "mov.b64 %rd1, map; add.s64 %rd2, %rd1, %n; ld.param.u64 %rd8, [%rd2+16];",
        "mov.b64 %rd1, map; AGAIN: ld.param.u64 %rd8, [%rd1+16]; add.s64 %rd1, %rd1, 8; @%p1 bra AGAIN;",
        "ld.param.u64 %rd1, [map+16]; ld.param.u64 %rd2, [map+24]; sub.s64 %rd3, %rd2, %rd1; add.s64 %rd8, %rd1, %rd3;",
    ] {
        assert!(!is_traced(setup), "{setup}");
    }
    let store = "ld.param.u64 %rd1, [map+16]; st.u32 [%rd1], 0; WAIT;";
    assert!(!is_safe(store, &[Constant::field(STRUCT, 16)]));
}

#[test]
fn a_range_names_each_field_in_it() {
    let load =
        |offset: usize| format!("ld.param.u64 %rd1, [map+{offset}]; ld.u32 %r1, [%rd1]; WAIT;");
    let safe =
        [0, 8, 16, 24].map(|offset| is_safe(&load(offset), &[Constant::bytes(STRUCT, 8..28)]));
    assert_eq!(safe, [false, true, true, false]);
}

#[test]
fn a_tensor_map_in_a_struct_is_named_by_its_start() {
    let copy = |added: u32, operand: &str| {
        format!(
            "mov.u64 %rd1, map; cvta.param.u64 %rd2, %rd1; add.s64 %rd3, %rd2, {added}; \
            cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [{operand}, {{%r1}}], [tile]; WAIT;"
        )
    };
    let constant = [Constant::field(STRUCT, 64)];
    assert!(is_safe(&copy(64, "%rd3"), &constant));
    assert!(!is_safe(&copy(0, "%rd3"), &constant));
    assert!(!is_safe(&copy(64, "%rd3+64"), &constant));
}

#[test]
fn a_rewrite_keeps_the_loads_through_a_constant_field() {
    let body = "ld.param.v2.u64 {%rd1, %rd2}, [map]; ld.global.nc.u32 %r1, [%rd1]; ld.global.nc.u32 %r2, [%rd2];";
    let module = Module::read(text_with(body)).unwrap();
    let with_field = |offset| {
        let rewrite =
            Rewrite::new(Trigger::AfterWait).with_constants(&[Constant::field(STRUCT, offset)]);
        module.rewrite(OldTarget::Keep, |_| Some(rewrite.clone()))
    };
    assert!(
        with_field(8).text.contains("ld.global.u32 %r1, [%rd1]; ld.global.nc.u32 %r2, [%rd2];")
    );
    assert_eq!(with_field(124).outcomes[0].left_alone, Some(Reason::NoSuchField(STRUCT)));
}

#[test]
fn any_of_many_parameters_can_be_constant() {
    let parameters = Vec::from_iter((0..500).map(|at| format!(".param .u64 p{at}"))).join(", ");
    let body = ".reg .u64 a; ld.param.u64 a, [p499]; ld.global.u32 %r, [a]; griddepcontrol.wait;";
    let text = format!(".target sm_90 .entry k({parameters}) {{ {body} }}");
    let (right, wrong) = (crate::analysis(&text, &[499]), crate::analysis(&text, &[498]));
    assert_eq!((right.findings.len(), wrong.findings.len()), (0, 1));
    assert!(right.address_uses[499].is_some());
}
