//! Streams and their callbacks.

use super::memory::free_synchronized;
use super::{current_context, load, store};
use crate::addresses::Kind;
use crate::entry::entry_points;
use crate::queue::Task;
use crate::state::{Outcome, Recorded, STALE, Work, find, handle, require};
use cuda_launch_sys::*;
use std::ffi::c_void;

entry_points! {
    state;
    fn cuStreamCreateWithPriority(stream: *mut CUstream, flags: u32, priority: i32) {
        let mut value = CUlaunchAttributeValue::default();
        value.priority = priority;
        *stream = handle(state.add_stream(state.current().and(current_context())?, flags));
        store(&mut state.stream(*stream)?.attributes, CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PRIORITY, &value);
    }
    fn cuStreamDestroy_v2(stream: CUstream) {
        state.streams.remove(&stream.addr()).ok_or(STALE)?;
        state.addresses.free(Kind::Stream, stream.addr());
    }
    fn cuStreamGetFlags(stream: CUstream, flags: *mut u32) {
        *flags = state.stream(stream)?.flags;
    }
    fn cuStreamGetId(stream: CUstream, id: *mut u64) {
        let key = state.forbid_capture(stream)?;
        *id = state.streams[&key].queue as u64;
    }
    fn cuStreamSetAttribute(stream: CUstream, id: CUlaunchAttributeID, value: *const CUlaunchAttributeValue) {
        store(&mut state.stream(stream)?.attributes, id, value);
    }
    fn cuStreamGetAttribute(stream: CUstream, id: CUlaunchAttributeID, value: *mut CUlaunchAttributeValue) {
        load(&state.stream(stream)?.attributes, id, value);
    }
    fn cuStreamSynchronize(stream: CUstream) {
        let key = state.forbid_capture(stream)?;
        state.forbid_strict_captures()?;
        let stream = state.stream(stream)?;
        let (context, freeing) = (stream.context, std::mem::take(&mut stream.freeing));
        state.finish_after(context, state.end_of_stream(key), move |state| free_synchronized(state, context, freeing));
    }
    fn cuStreamQuery(stream: CUstream) {
        let key = state.forbid_capture(stream)?;
        state.forbid_strict_captures()?;
        require(state.pending.has_reached(&state.end_of_stream(key)), CUresult::CUDA_ERROR_NOT_READY)?;
    }
    fn cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32) {
        if flags == 0 {
            state.wait_for_event(stream, event)?;
        } else {
            require(state.use_stream(stream)?.1.is_some(), CUresult::CUDA_ERROR_ILLEGAL_STATE)?;
            if matches!(find(&mut state.events, event)?.recorded, Recorded::InEndedCapture) {
                return state.wait_for_event(stream, event);
            }
            state.enqueue(stream, Work::Wait(event.addr()))?;
        }
    }
    fn cuLaunchHostFunc(stream: CUstream, function: CUhostFn, data: *mut c_void) {
        state.enqueue(stream, Work::Host(function.ok_or(STALE)?, data.expose_provenance()))?;
    }
    fn cuStreamAddCallback(stream: CUstream, callback: CUstreamCallback, data: *mut c_void, flags: u32) {
        let key = state.forbid_capture(stream)?;
        let (callback, stream, data) = (callback.ok_or(STALE)?, stream.addr(), data.expose_provenance());
        state.push(key, Task::Call(Box::new(move |health: Outcome| {
            callback(handle(stream), health.err().unwrap_or(CUresult::CUDA_SUCCESS), std::ptr::with_exposed_provenance_mut(data))
        })));
    }
}
