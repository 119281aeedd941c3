//! Device memory. A copy or a fill takes effect at once.

use crate::addresses::Kind;
use crate::entry::entry_points;
use crate::queue::Task;
use crate::state::{Allocation, Outcome, STALE, State, Work, require};
use cuda_launch_sys::*;
use std::ffi::c_void;

/// Spreads handles so far apart that the largest allocation fits between two.
const SPREAD: u32 = 26;

fn new_address(state: &mut State) -> u64 {
    (state.addresses.take(Kind::Memory) as u64) << SPREAD
}

fn allocate(state: &mut State, len: usize) -> Outcome<u64> {
    let context = state.current()?;
    state.forbid_strict_captures()?;
    require(len <= 1 << 30, CUresult::CUDA_ERROR_OUT_OF_MEMORY)?;
    let address = new_address(state);
    state.memory.insert(address, Allocation { context, bytes: vec![0xcd; len] });
    Ok(address)
}

/// Ends a call that has waited for the work that `addresses` are freed after.
pub fn free_synchronized(state: &mut State, context: usize, addresses: Vec<u64>) -> Outcome {
    for address in addresses {
        state.memory.remove(&address).ok_or(STALE)?;
        state.addresses.free(Kind::Memory, (address >> SPREAD) as usize);
    }
    state.health(context)
}

fn bytes_at(state: &mut State, address: u64, len: usize) -> Outcome<&mut [u8]> {
    let (start, Allocation { bytes, .. }) =
        state.memory.range_mut(..=address).next_back().ok_or(STALE)?;
    bytes.get_mut((address - start) as usize..).and_then(|bytes| bytes.get_mut(..len)).ok_or(STALE)
}

entry_points! {
    state;
    fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize) {
        state.current()?;
        *total = 1 << 36;
        *free = *total - state.memory.values().map(|allocation| allocation.bytes.len()).sum::<usize>();
    }
    fn cuMemAlloc_v2(address: *mut CUdeviceptr, len: usize) {
        *address = allocate(state, len)?;
    }
    fn cuMemAllocAsync(address: *mut CUdeviceptr, len: usize, stream: CUstream) {
        if state.use_stream(stream)?.1.is_some() {
            *address = new_address(state);
            state.enqueue(stream, Work::Allocate(*address))?;
        } else {
            *address = allocate(state, len)?;
        }
    }
    fn cuMemFree_v2(address: CUdeviceptr) {
        state.forbid_strict_captures()?;
        let context = state.memory.get(&address).ok_or(STALE)?.context;
        state.stall_context(context, move |state| free_synchronized(state, context, vec![address]));
    }
    fn cuMemFreeAsync(address: CUdeviceptr, stream: CUstream) {
        if let (_, Some(graph)) = state.use_stream(stream)? {
            let is_own = state.graphs[&graph].nodes.values().any(|work| matches!(work, Work::Allocate(own) if *own == address));
            state.lose((!is_own).then_some(graph), CUresult::CUDA_ERROR_INVALID_VALUE)?;
            state.enqueue(stream, Work::Free)?;
        } else {
            state.forbid_strict_captures()?;
            state.memory.get(&address).ok_or(STALE)?;
            state.stream(stream)?.freeing.push(address);
            let stream = state.stream_key(stream)?;
            state.push(stream, Task::Free(address));
        }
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
