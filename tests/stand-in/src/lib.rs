//! A test double for the CUDA driver, never a back end: it runs no kernel, and a pass against it
//! says nothing about hardware.
//!
//! It records calls, poses as older versions and fails any call on demand. It knows which calls
//! the real driver cannot take from two threads at once, and lists each breach in [`violations`].
//! It keeps attributes as bytes under their ids, so a new attribute needs no change here. Its state
//! is the process's.

mod addresses;
mod calls;
mod capture;
mod entry;
mod graph;
mod memory;
mod model;
mod ptx;
mod queue;
mod rules;
mod state;

pub use entry::is_inside_a_call;
pub use state::{Launch, Machine};

use cuda_launch_sys::{
    CUdevice_attribute, CUevent_flags, CUfunction, CUfunction_attribute, CUgraphNode,
    CUlaunchAttribute, CUlaunchAttributeID, CUresult, Driver, LoadError, SYMBOLS,
};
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
    unsafe { Driver::from_lookup(find) }?.install()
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

/// Runs `hook` at the start of the next call of `function`, on the caller's thread. The call is in
/// flight meanwhile, so a hook that blocks makes other threads' calls overlap it.
pub fn before_next(function: &'static str, hook: impl FnOnce() + Send + 'static) {
    state().hook = Some((function, Box::new(hook)));
}

/// Runs `work`, and `hook` as [`before_next`] would for every call that it makes on this thread. The
/// hook gets the call's name, and its own calls pass.
pub fn before_each<T>(hook: impl FnMut(&'static str) + 'static, work: impl FnOnce() -> T) -> T {
    entry::INTERRUPTION.set(Some(Box::new(hook)));
    let result = work();
    entry::INTERRUPTION.take();
    result
}

/// Makes calls give up the processor while they are in flight, so that they overlap on few cores.
pub fn yield_in_calls() {
    state().yields = true;
}

/// Makes `cuMemFree` and `cuModuleUnload` wait for no work, which the header allows.
pub fn free_at_once() {
    state().frees_at_once = true;
}

/// Gives new objects the addresses of destroyed ones. A stale handle may then go unnoticed.
pub fn reuse_addresses() {
    state().addresses.are_reused = true;
}

/// Refuses to set the attribute `id` on a node, as real drivers do with some.
pub fn refuse_on_nodes(id: CUlaunchAttributeID) {
    state().refused_on_nodes.push(id);
}

/// The attributes that have been set on `node`, in that order.
pub fn attributes_set_on(node: CUgraphNode) -> Vec<CUlaunchAttributeID> {
    let settings = &state().node_settings;
    settings.iter().filter(|(of, _)| *of == node.addr()).map(|(_, id)| *id).collect()
}

/// Makes every device report `value` for `id`.
pub fn set_device_attribute(id: CUdevice_attribute, value: i32) {
    state().device_attributes.insert(id.0, value);
}

/// Halves the answer to each occupancy query that is given this attribute with this value.
pub fn crowd_launches_with(attribute: CUlaunchAttribute) {
    let mut attributes = state::Attributes::new();
    // SAFETY: the pointer is to a whole value.
    unsafe { calls::store(&mut attributes, attribute.id, &raw const attribute.value) };
    state().crowding.launch = attributes;
}

/// Halves the answer to each occupancy query about a function that has been given `value` for `id`.
pub fn crowd_functions_with(id: CUfunction_attribute, value: i32) {
    state().crowding.function = Some((id.0, value));
}

/// Holds back all work, as a busy GPU would, until [`resume`] or a call that has to wait for some.
pub fn pause() {
    state().pending.is_paused = true;
}

/// Ends a [`pause`].
pub fn resume() {
    let mut state = state();
    state.pending.is_paused = false;
    state.advance();
}

/// Keeps every kernel of `function` running until [`let_finish`]. A call that waits for one blocks.
pub fn keep_running(function: CUfunction) {
    state().pending.held.insert(function.addr());
}

/// Ends a [`keep_running`], and says whether there was one.
pub fn let_finish(function: CUfunction) -> bool {
    let mut state = state();
    let was_held = state.pending.held.remove(&function.addr());
    state.advance();
    was_held
}

/// Acts as if a kernel had faulted with `code` in every context, which ends a pause.
pub fn fault(code: CUresult) {
    state().fault(code);
}

/// The call behind each capture that was lost since the last time this was asked.
pub fn take_lost_captures() -> Vec<&'static str> {
    std::mem::take(&mut state().lost_captures)
}

/// Whether any thread is in a call of `function`.
pub fn is_in_flight(function: &str) -> bool {
    state().in_flight.values().any(|call| call.name == function)
}

/// Whether any event exists whose waits sleep.
pub fn has_a_blocking_event() -> bool {
    state().events.values().any(|event| event.flags & CUevent_flags::CU_EVENT_BLOCKING_SYNC.0 != 0)
}

/// How many objects exist that a program should destroy.
pub fn live_objects() -> usize {
    state().live_objects()
}

/// What a real driver might have crashed on: calls from a callback, stale handles, calls that may
/// not overlap, a wait for a context during a capture, and memory that is used after it is freed.
pub fn violations() -> Vec<String> {
    state().violations.clone()
}
