//! A test double for the CUDA driver, never a back end: it runs no kernel, and a pass against it
//! says nothing about hardware.
//!
//! It records calls, poses as older versions and fails any call on demand. It keeps attributes as
//! bytes under their ids, so a new attribute needs no change here. Its state is the process's.

mod calls;
mod entry;
mod model;
mod ptx;
mod state;

pub use entry::is_inside_a_call;
pub use state::{Launch, Machine};

use cuda_launch_sys::{CUresult, Driver, LoadError, SYMBOLS};
use state::state;
use std::ffi::{CStr, c_void};

/// The address of `symbol`, or null if the version posed as lacks it.
pub fn find(symbol: &CStr) -> *const c_void {
    let version = state().machine.version;
    if state().lacking.iter().any(|name| name.as_bytes() == symbol.to_bytes()) {
        return std::ptr::null();
    }
    let is_known = SYMBOLS
        .iter()
        .any(|(name, since)| name.as_bytes() == symbol.to_bytes() && *since <= version);
    calls::address_of(symbol.to_bytes()).filter(|_| is_known).unwrap_or(std::ptr::null())
}

/// Makes the stand-in pose as `machine`.
pub fn pose_as(machine: Machine) {
    state().machine = machine;
}

/// Leaves `symbol` out of a driver that is installed later.
pub fn lack(symbol: &'static str) {
    state().lacking.push(symbol);
}

/// Makes the stand-in this process's driver.
pub fn install(machine: Machine) -> Result<(), LoadError> {
    pose_as(machine);
    // SAFETY: `entry_points!` checks each signature against the bindings.
    unsafe { Driver::from_symbols(find) }?.install()
}

/// This thread's calls since the last time that it asked.
pub fn take_calls() -> Vec<&'static str> {
    entry::CALLS.take()
}

/// The kernels that would have run since the last time this was asked.
pub fn take_launches() -> Vec<Launch> {
    std::mem::take(&mut state().launches)
}

/// Fails this thread's next call of `function` with `code`.
pub fn fail_next(function: &'static str, code: CUresult) {
    entry::FAILURE.set(Some((Some(function), 0, code)));
}

/// Lets `calls` of this thread's calls pass and fails the next with `code`. Calls that destroy
/// something are spared, since their failure is a leak that no caller could prevent.
pub fn fail_after(calls: usize, code: CUresult) {
    entry::FAILURE.set(Some((None, calls, code)));
}

/// Withdraws a failure, and says whether it was still to come.
pub fn cancel_failure() -> bool {
    entry::FAILURE.take().is_some()
}

/// Runs `hook` at the start of the next call of `function`, on the caller's thread.
pub fn before_next(function: &'static str, hook: impl FnOnce() + Send + 'static) {
    state().hook = Some((function, Box::new(hook)));
}

/// Holds back host callbacks, as a busy GPU would, until [`resume`] or a synchronization.
pub fn pause() {
    state().is_paused = true;
}

/// Runs the callbacks that were held back.
pub fn resume() {
    state().is_paused = false;
    entry::run_due_callbacks();
}

/// Acts as if a kernel had faulted with `code`, which ends a pause.
pub fn fault(code: CUresult) {
    state().fault = Some(code);
    resume();
}

/// How many objects exist that a program should destroy.
pub fn live_objects() -> usize {
    state().live_objects()
}

/// What a real driver might have crashed on: calls from a callback, and stale handles.
pub fn violations() -> Vec<String> {
    state().violations.clone()
}
