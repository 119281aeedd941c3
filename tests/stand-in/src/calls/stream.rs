//! Streams, events, callbacks and capture.

use super::{current_context, give, load, store};
use crate::entry::entry_points;
use crate::state::{Event, Graph, Outcome, STALE, State, Stream, Work, find, handle, require};
use cuda_launch_sys::{CUstreamCaptureStatus as Status, *};
use std::ffi::c_void;

fn status(state: &mut State, stream: CUstream) -> Outcome<Status> {
    Ok(match state.stream(stream)?.capture.map(|graph| state.graphs[&graph].is_invalidated) {
        None => Status::CU_STREAM_CAPTURE_STATUS_NONE,
        Some(false) => Status::CU_STREAM_CAPTURE_STATUS_ACTIVE,
        Some(true) => Status::CU_STREAM_CAPTURE_STATUS_INVALIDATED,
    })
}

/// # Safety
///
/// Each pointer is null or can be written.
unsafe fn describe_capture(
    stream: &mut Stream,
    id: *mut u64,
    graph: *mut CUgraph,
    nodes: *mut *const CUgraphNode,
    edges: *mut *const CUgraphEdgeData,
    count: *mut usize,
) {
    stream.lent = stream.frontier.iter().copied().unzip();
    // SAFETY: the caller's contract.
    unsafe {
        give(id, stream.capture.unwrap_or(0) as u64);
        give(graph, handle(stream.capture.unwrap_or(0)));
        give(nodes, stream.lent.0.as_ptr().cast());
        give(edges, stream.lent.1.as_ptr());
        give(count, stream.frontier.len());
    }
}

/// Whether all of the graph's work comes before the end of the stream that began it.
fn is_joined(graph: &Graph, origin: &Stream) -> bool {
    graph.nodes.keys().all(|node| {
        graph.edges.iter().any(|(from, ..)| from == node)
            || origin.frontier.iter().any(|(last, _)| last == node)
    })
}

entry_points! {
    state;
    fn cuStreamCreateWithPriority(stream: *mut CUstream, flags: u32, priority: i32) {
        let (mut new, mut value) = (Stream { context: current_context()?, flags, ..Stream::default() }, CUlaunchAttributeValue::default());
        value.priority = priority;
        store(&mut new.attributes, CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PRIORITY, &value);
        *stream = handle(state.new_handle());
        state.streams.insert((*stream).addr(), new);
    }
    fn cuStreamDestroy_v2(stream: CUstream) {
        state.streams.remove(&stream.addr()).ok_or(STALE)?;
    }
    fn cuStreamGetFlags(stream: CUstream, flags: *mut u32) {
        *flags = state.stream(stream)?.flags;
    }
    fn cuStreamSetAttribute(stream: CUstream, id: CUlaunchAttributeID, value: *const CUlaunchAttributeValue) {
        store(&mut state.stream(stream)?.attributes, id, value);
    }
    fn cuStreamGetAttribute(stream: CUstream, id: CUlaunchAttributeID, value: *mut CUlaunchAttributeValue) {
        load(&state.stream(stream)?.attributes, id, value);
    }
    fn cuStreamSynchronize(stream: CUstream) {
        state.forbid_capture(stream)?;
        state.is_paused = false;
        state.require_no_fault()?;
    }
    fn cuStreamQuery(stream: CUstream) {
        state.forbid_capture(stream)?;
        state.require_no_fault()?;
        require(!state.is_paused, CUresult::CUDA_ERROR_NOT_READY)?;
    }
    fn cuEventCreate(event: *mut CUevent, flags: u32) {
        let new = Event { context: current_context()?, flags, captured: None };
        *event = handle(state.new_handle());
        state.events.insert((*event).addr(), new);
    }
    fn cuEventDestroy_v2(event: CUevent) {
        state.events.remove(&event.addr()).ok_or(STALE)?;
    }
    fn cuEventRecord(event: CUevent, stream: CUstream) {
        let stream = state.stream(stream)?;
        let (context, captured) = (stream.context, stream.capture.map(|graph| (graph, stream.frontier.clone())));
        let event = find(&mut state.events, event)?;
        require(event.context == context, CUresult::CUDA_ERROR_INVALID_HANDLE)?;
        event.captured = captured;
    }
    fn cuEventSynchronize(event: CUevent) {
        find(&mut state.events, event)?;
        state.is_paused = false;
        state.require_no_fault()?;
    }
    fn cuEventQuery(event: CUevent) {
        find(&mut state.events, event)?;
        state.require_no_fault()?;
        require(!state.is_paused, CUresult::CUDA_ERROR_NOT_READY)?;
    }
    fn cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent) {
        find(&mut state.events, start)?;
        find(&mut state.events, end)?;
        *milliseconds = 0.0;
    }
    fn cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32) {
        match find(&mut state.events, event)?.captured.clone() {
            None => state.forbid_capture(stream).map_err(|_| CUresult::CUDA_ERROR_STREAM_CAPTURE_ISOLATION)?,
            Some((graph, mut frontier)) => {
                let stream = state.stream(stream)?;
                frontier.retain(|(node, _)| stream.frontier.iter().all(|(known, _)| known != node));
                stream.capture = Some(graph);
                stream.frontier.extend(frontier);
            }
        }
    }
    fn cuLaunchHostFunc(stream: CUstream, function: CUhostFn, data: *mut c_void) {
        state.require_no_fault()?;
        state.enqueue(stream, Work::Host(function.ok_or(STALE)?, data.expose_provenance()))?;
    }
    fn cuStreamAddCallback(stream: CUstream, callback: CUstreamCallback, data: *mut c_void, flags: u32) {
        state.forbid_capture(stream)?;
        let (callback, stream, data) = (callback.ok_or(STALE)?, stream.addr(), data.expose_provenance());
        state.due.push(Box::new(move |status| callback(handle(stream), status, std::ptr::with_exposed_provenance_mut(data))));
    }
    fn cuStreamBeginCapture_v2(stream: CUstream, mode: CUstreamCaptureMode) {
        require(stream > CU_STREAM_LEGACY, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)?;
        let (graph, stream) = (state.new_handle(), state.stream(stream)?);
        require(stream.capture.is_none(), CUresult::CUDA_ERROR_ILLEGAL_STATE)?;
        stream.capture = Some(graph);
        state.graphs.insert(graph, Graph::default());
    }
    fn cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph) {
        let captured = state.stream(stream)?.capture.ok_or(CUresult::CUDA_ERROR_ILLEGAL_STATE)?;
        let built = state.graphs[&captured].clone();
        let verdict = require(!built.is_invalidated, CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
            .and(require(is_joined(&built, state.stream(stream)?), CUresult::CUDA_ERROR_STREAM_CAPTURE_UNJOINED));
        for member in state.streams.values_mut().filter(|member| member.capture == Some(captured)) {
            (member.capture, member.frontier) = (None, Vec::new());
        }
        state.events.values_mut().for_each(|event| _ = event.captured.take_if(|(graph, _)| *graph == captured));
        verdict.or_else(|code| super::graph::destroy(state, captured).and(Err(code)))?;
        *graph = handle(captured);
    }
    fn cuStreamIsCapturing(stream: CUstream, answer: *mut Status) {
        state.require_no_fault()?;
        *answer = status(state, stream)?;
    }
    fn cuStreamGetCaptureInfo_v2(stream: CUstream, answer: *mut Status, id: *mut u64, graph: *mut CUgraph, nodes: *mut *const CUgraphNode, count: *mut usize) {
        *answer = status(state, stream)?;
        describe_capture(state.stream(stream)?, id, graph, nodes, std::ptr::null_mut(), count);
    }
    fn cuStreamGetCaptureInfo_v3(stream: CUstream, answer: *mut Status, id: *mut u64, graph: *mut CUgraph, nodes: *mut *const CUgraphNode, edges: *mut *const CUgraphEdgeData, count: *mut usize) {
        *answer = status(state, stream)?;
        describe_capture(state.stream(stream)?, id, graph, nodes, edges, count);
    }
}
