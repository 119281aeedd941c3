//! The estimate of one thread's work.

use cuda_launch_ptx::{LaunchValues, Module, ThreadWork};

/// The work of a loop that runs `body` and then repeats while `i < n`, in 4 blocks of 32 threads. `i` is
/// the thread's index, and grows by the number of threads.
fn work(body: &str, n: u32) -> ThreadWork {
    let module = Module::read(format!(
        ".target sm_90 .entry k(.param .u64 buffer, .param .u32 len) {{
        .reg .u64 a; .reg .u32 i, n, v; .reg .pred p;
        ld.param.u64 a, [buffer]; ld.param.u32 n, [len]; mov.u32 i, %tid.x; mad.lo.u32 i, %ctaid.x, 32, i;
        L: {body} mad.lo.u32 i, %nctaid.x, %ntid.x, i; setp.lt.u32 p, i, n; @p bra L; END: ret; }}"
    ))
    .unwrap();
    let (arguments, pointers) = (&[&[0; 8][..], &n.to_le_bytes()], &[(0, 0)]);
    let launch = LaunchValues { grid: [4, 1, 1], block: [32, 1, 1], arguments, pointers };
    module.kernel("k").unwrap().bounds().first_thread(&launch).unwrap()
}

#[test]
fn a_loop_runs_as_often_as_the_launch_says() {
    let [one, two, ten] = [128, 129, 1280].map(|n| work("", n).instructions);
    assert_eq!((two - one, ten - one), (3, 27));
    let endless = work("", u32::MAX);
    assert!(
        (4096..4100).contains(&endless.instructions) && !endless.has_unknown_loop,
        "{endless:?}"
    );
}

#[test]
fn a_loop_whose_count_is_in_memory_is_left_at_once() {
    for body in ["ld.global.u32 n, [a];", "ld.global.u32 v, [a]; setp.eq.u32 p, v, 0; @p bra END;"]
    {
        let work = work(body, u32::MAX);
        assert!(work.has_unknown_loop && work.instructions < 20, "{body}: {work:?}");
    }
    let branch_within =
        "ld.global.u32 v, [a]; setp.eq.u32 p, v, 0; @p bra ON; st.global.u32 [a], i; ON:";
    assert!(!work(branch_within, 1280).has_unknown_loop);
}

#[test]
fn only_non_coherent_loads_after_a_store_are_counted() {
    for (body, n, expected) in [
        ("ld.global.nc.u32 v, [a]; st.global.u32 [a+4], v;", 128, 0),
        ("ld.global.nc.u32 v, [a]; ld.global.nc.u32 v, [a+8]; st.global.u32 [a+4], v;", 512, 3),
        ("ld.global.u32 v, [a]; st.global.u32 [a+4], v;", 512, 0),
        ("ld.global.nc.u32 v, [a]; setp.eq.u32 p, i, 1; @p st.global.u32 [a+4], v;", 512, 0),
    ] {
        assert_eq!(work(body, n).loads_behind_stores, expected, "{body}");
    }
}
