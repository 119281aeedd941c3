//! What the tests and benchmarks share.

mod allocator;
pub mod differential;
pub mod kernels;
#[cfg(doctest)]
mod manual;
pub mod race;
mod waiting;

pub use allocator::CountingAllocator;
pub use waiting::{DropCounter, block_on, eventually};

use cuda_launch::{Error, Refusal};
use std::process::Command;

/// The reason of a result that must be a refusal.
#[track_caller]
pub fn refusal<T: std::fmt::Debug>(result: Result<T, Error>) -> Refusal {
    let error = result.expect_err("it was accepted");
    error.refusal().unwrap_or_else(|| panic!("no check refused it: {error}")).clone()
}

/// The context that is current on this thread.
pub fn current_context() -> cuda_launch::sys::CUcontext {
    let mut current = std::ptr::null_mut();
    // SAFETY: the pointer is to a local.
    unsafe { cuda_launch::sys::driver().unwrap().cuCtxGetCurrent(&mut current).unwrap() };
    current
}

/// Runs the calling test's `body` in a process of its own, for what a process can do only once:
/// choose its driver, or lose its context.
pub fn in_own_process(body: impl FnOnce()) {
    const VARIABLE: &str = "CUDA_LAUNCH_TEST_PROCESS";
    const DONE: &str = "the body ran to its end";
    let thread = std::thread::current();
    let test = thread.name().expect("the harness names a test's thread after it");
    if std::env::var_os(VARIABLE).is_some() {
        body();
        println!("{DONE}");
        return;
    }
    let arguments = [test, "--exact", "--include-ignored", "--nocapture"];
    let output = Command::new(std::env::current_exe().unwrap())
        .args(arguments)
        .env(VARIABLE, "1")
        .output()
        .unwrap();
    let [out, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && out.contains(DONE), "{}\n{out}\n{errors}", output.status);
}
