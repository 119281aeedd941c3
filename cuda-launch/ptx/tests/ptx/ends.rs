//! Kernels that can end without waiting.

use crate::analysis;
use crate::verdicts::text_with;
use cuda_launch_ptx::{Fault, Module};

fn can_end_early(text: &str) -> bool {
    analysis(text, &[]).findings.iter().any(|it| it.fault == Fault::EndsWithoutWait)
}

const EARLY_ENDS: &[&str] = &[
    "setp.eq.u64 %p1, %n, 0; @%p1 ret; WAIT; LOAD;",
    "@!%p1 exit; WAIT; LOAD;",
    "@%p1 bra END; WAIT; LOAD; END:",
    "TRIGGER;",
    "call may_wait;",
    "cvt.u32.u64 %r2, %n; mov.u32 %r1, %tid.x; setp.ge.u32 %p1, %r1, %r2; @%p1 ret; WAIT;",
    // A block may have one warp, and a grid one block.
    "mov.u32 %r1, %tid.x; setp.lt.u32 %p1, %r1, 32; @%p1 ret; WAIT;",
    "mov.u32 %r1, %ctaid.x; setp.eq.u32 %p1, %r1, 0; @%p1 ret; WAIT;",
];

#[test]
fn an_end_that_every_thread_may_reach_first_is_a_fault() {
    for body in EARLY_ENDS.iter().chain(&["call may_exit; WAIT;"]) {
        assert!(can_end_early(&text_with(body)), "{body}");
    }
}

#[test]
fn one_thread_that_surely_waits_keeps_the_order() {
    for body in [
        "WAIT; @%p1 ret; LOAD;",
        "@%p1 trap; @%p2 call __assertfail; @%p3 call dies; call waits;",
        "mov.u32 %r1, %tid.x; setp.ge.u32 %p1, %r1, 128; @%p1 ret; WAIT; LOAD;",
        "mov.u32 %r1, %tid.x; setp.ne.u32 %p1, %r1, 0; @%p1 call may_exit; WAIT;",
        "mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x; mov.u32 %r3, %tid.x; mad.lo.s32 %r4, %r1, %r2, %r3; \
         setp.gt.s32 %p1, %r4, 999; @%p1 ret; WAIT;",
    ] {
        assert_eq!(analysis(&text_with(body), &[]).findings, [], "{body}");
    }
}

#[test]
fn a_kernel_that_never_waits_has_only_that_fault() {
    let findings = analysis(&text_with("TRIGGER; LOAD;"), &[]).findings;
    assert_eq!(Vec::from_iter(findings.iter().map(|it| it.fault)), [Fault::NeverWaits]);
}

#[test]
fn mending_puts_a_wait_before_each_early_end() {
    for body in EARLY_ENDS {
        let mended = Module::read(text_with(body)).unwrap().mended().unwrap();
        assert_eq!(analysis(&mended, &[]).findings, [], "{mended}");
    }
    let mended = Module::read(text_with(EARLY_ENDS[1])).unwrap().mended().unwrap();
    assert!(mended.contains("@!%p1 griddepcontrol.wait; @!%p1 exit;"), "{mended}");
}
