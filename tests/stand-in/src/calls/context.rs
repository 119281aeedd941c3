//! Devices, contexts and memory.

use crate::entry::entry_points;
use crate::model;
use crate::state::{Outcome, STALE, State, find, handle, require};
use cuda_launch_sys::*;
use std::cell::RefCell;
use std::ffi::{c_char, c_void};

thread_local! {
    static STACK: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

pub fn current_context() -> Outcome<usize> {
    STACK.with_borrow(|stack| stack.last().copied()).ok_or(CUresult::CUDA_ERROR_INVALID_CONTEXT)
}

fn primary(device: CUdevice) -> usize {
    0x100 * (device as usize + 1)
}

fn bytes_at(state: &mut State, address: u64, len: usize) -> Outcome<&mut [u8]> {
    let (start, bytes) = state.memory.range_mut(..=address).next_back().ok_or(STALE)?;
    bytes.get_mut((address - start) as usize..).and_then(|bytes| bytes.get_mut(..len)).ok_or(STALE)
}

entry_points! {
    state;
    fn cuInit(flags: u32) {
        require(state.machine.devices > 0, CUresult::CUDA_ERROR_NO_DEVICE)?;
    }
    fn cuDriverGetVersion(version: *mut i32) {
        *version = (state.machine.version.major * 1000 + state.machine.version.minor * 10) as i32;
    }
    fn cuDeviceGetCount(count: *mut i32) {
        *count = state.machine.devices;
    }
    fn cuDeviceGet(device: *mut CUdevice, ordinal: i32) {
        require((0..state.machine.devices).contains(&ordinal), CUresult::CUDA_ERROR_INVALID_DEVICE)?;
        *device = ordinal;
    }
    fn cuDeviceGetName(name: *mut c_char, len: i32, device: CUdevice) {
        name.copy_from(c"Stand-in".as_ptr(), 9.min(len as usize));
    }
    fn cuDeviceGetAttribute(value: *mut i32, id: CUdevice_attribute, device: CUdevice) {
        *value = model::device_attribute(&state.machine, id);
    }
    fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice) {
        state.contexts.entry(primary(device)).or_insert((device, 0)).1 += 1;
        *context = handle(primary(device));
    }
    fn cuDevicePrimaryCtxRelease_v2(device: CUdevice) {
        let (_, references) = state.contexts.get_mut(&primary(device)).ok_or(STALE)?;
        *references -= 1;
        if *references == 0 {
            state.destroy_context(primary(device));
        }
    }
    fn cuCtxCreate_v2(context: *mut CUcontext, flags: u32, device: CUdevice) {
        let new = state.new_handle();
        state.contexts.insert(new, (device, 1));
        STACK.with_borrow_mut(|stack| stack.push(new));
        *context = handle(new);
    }
    fn cuCtxDestroy_v2(context: CUcontext) {
        find(&mut state.contexts, context)?;
        state.destroy_context(context.addr());
        STACK.with_borrow_mut(|stack| stack.pop_if(|top| *top == context.addr()));
    }
    fn cuCtxGetId(context: CUcontext, id: *mut u64) {
        let context = if context.is_null() { current_context()? } else { context.addr() };
        state.contexts.get(&context).ok_or(STALE)?;
        let new = state.new_handle() as u64;
        *id = *state.context_ids.entry(context).or_insert(new);
    }
    fn cuCtxGetFlags(flags: *mut u32) {
        current_context()?;
        *flags = 0;
    }
    fn cuCtxRecordEvent(context: CUcontext, event: CUevent) {
        find(&mut state.contexts, context)?;
        find(&mut state.events, event)?.captured = None;
        state.require_no_fault()?;
    }
    fn cuCtxGetCurrent(context: *mut CUcontext) {
        *context = handle(current_context().unwrap_or(0));
    }
    fn cuCtxPushCurrent_v2(context: CUcontext) {
        find(&mut state.contexts, context)?;
        STACK.with_borrow_mut(|stack| stack.push(context.addr()));
    }
    fn cuCtxPopCurrent_v2(context: *mut CUcontext) {
        *context = handle(STACK.with_borrow_mut(Vec::pop).ok_or(STALE)?);
    }
    fn cuCtxGetDevice(device: *mut CUdevice) {
        *device = state.contexts.get(&current_context()?).ok_or(STALE)?.0;
    }
    fn cuCtxGetStreamPriorityRange(least: *mut i32, greatest: *mut i32) {
        current_context()?;
        [*greatest, *least] = model::PRIORITIES;
    }
    fn cuCtxSetLimit(limit: CUlimit, value: usize) {
        current_context()?;
        state.limits.insert(limit.0, value);
    }
    fn cuCtxGetLimit(value: *mut usize, limit: CUlimit) {
        current_context()?;
        state.require_no_fault()?;
        *value = state.limits.get(&limit.0).copied().unwrap_or(0);
    }
    fn cuCtxResetPersistingL2Cache() {
        current_context()?;
    }
    fn cuCtxSynchronize() {
        current_context()?;
        state.is_paused = false;
        state.require_no_fault()?;
    }
    fn cuThreadExchangeStreamCaptureMode(mode: *mut CUstreamCaptureMode) {
        *mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
    }
    fn cuMemAlloc_v2(address: *mut CUdeviceptr, len: usize) {
        current_context()?;
        require(len <= 1 << 30, CUresult::CUDA_ERROR_OUT_OF_MEMORY)?;
        *address = (state.new_handle() as u64) << 26;
        state.memory.insert(*address, vec![0xcd; len]);
    }
    fn cuMemFree_v2(address: CUdeviceptr) {
        state.memory.remove(&address).ok_or(STALE)?;
    }
    fn cuMemFreeAsync(address: CUdeviceptr, stream: CUstream) {
        state.forbid_capture(stream)?;
        state.memory.remove(&address).ok_or(STALE)?;
    }
    fn cuMemsetD8Async(address: CUdeviceptr, value: u8, len: usize, stream: CUstream) {
        state.forbid_capture(stream)?;
        bytes_at(state, address, len)?.fill(value);
    }
    fn cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, len: usize, stream: CUstream) {
        state.forbid_capture(stream)?;
        bytes_at(state, to, len)?.as_mut_ptr().copy_from(from.cast(), len);
    }
    fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, len: usize, stream: CUstream) {
        state.forbid_capture(stream)?;
        bytes_at(state, from, len)?.as_ptr().copy_to(to.cast(), len);
    }
}
