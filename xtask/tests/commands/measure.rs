//! The time and memory that `gen` takes, on the real spec and on one ten times as long.

use crate::support::invented::{Invented, extend_header, extend_spec};
use crate::support::{self, Checkout, real_header, this_project};
use crate::{command_in, xtask_program};
use cuda_launch_codegen::ATTRIBUTES_FILE;
use cuda_launch_codegen::output::MARKER;
use std::process::Stdio;
use std::time::Instant;

const RUNS: usize = 5;

/// The median seconds of a run that writes every file, and the peak megabytes of any process so far.
fn measure(checkout: &Checkout) -> (f64, f64) {
    let mut seconds = [(); RUNS].map(|()| {
        for (path, bytes) in checkout.contents() {
            if String::from_utf8_lossy(&bytes).contains(MARKER) {
                std::fs::remove_file(checkout.project.root.join(path)).unwrap();
            }
        }
        let start = Instant::now();
        assert!(
            command_in(checkout, &xtask_program())
                .arg("gen")
                .stderr(Stdio::null())
                .status()
                .unwrap()
                .success()
        );
        start.elapsed().as_secs_f64()
    });
    seconds.sort_by(f64::total_cmp);
    // SAFETY: zero is valid for each of its fields, and the call writes only to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage), 0);
        usage
    };
    (seconds[RUNS / 2], usage.ru_maxrss as f64 * 1024.0 / 1e6)
}

#[test]
#[ignore = "measures time; run it alone on an idle machine"]
fn gen_is_quick_and_grows_no_faster_than_the_spec() {
    let mut checkout = Checkout::real();
    // The generator reads the library for the names that it has taken.
    for (path, bytes) in support::contents(&this_project().root.join("cuda-launch/src")) {
        support::write(&checkout.path("cuda-launch/src").join(path), bytes);
    }
    let spec = checkout.read(ATTRIBUTES_FILE);
    let entries = spec.lines().filter(|line| line.starts_with("[[")).count();
    let (seconds, megabytes) = measure(&checkout);
    println!("{entries} attributes: {seconds:.2} s, {megabytes:.0} MB");

    let more: Vec<Invented> = (0..9 * entries).map(Invented::typical).collect();
    checkout.use_header(&extend_header(&real_header(), &more));
    checkout.write(ATTRIBUTES_FILE, extend_spec(&spec, &more));
    let (long_seconds, long_megabytes) = measure(&checkout);
    println!("{} attributes: {long_seconds:.2} s, {long_megabytes:.0} MB", 10 * entries);

    assert!(seconds <= 2.0 && megabytes <= 300.0);
    assert!(long_seconds <= 10.0 * seconds && long_megabytes <= 10.0 * megabytes);
}
