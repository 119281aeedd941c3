//! Adding to a capture in progress, whoever began it.

use super::edges::{EdgeKind, require_can_wait};
use super::{ByNode, Kernel};
use crate::context::Entered;
use crate::lock::{Exclusive, exclusive, lock};
use crate::sys::{self, CUresult, CUstreamCaptureStatus};
use crate::{BorrowedStream, Context, Error, Function, LaunchConfig, Node, Result, host};
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// The captures that this crate began.
static OURS: Mutex<Vec<Ours>> = Mutex::new(Vec::new());

struct Ours {
    id: u64,
    context: Context,
    launched: ByNode<Kernel>,
}

pub(crate) fn is_any_capture_in(context: &Context) -> bool {
    lock(&OURS).iter().any(|ours| ours.context == *context)
}

pub(super) fn register(id: u64, context: &Context) {
    lock(&OURS).push(Ours { id, context: context.clone(), launched: ByNode::default() });
}

pub(super) fn unregister(id: u64) -> Option<ByNode<Kernel>> {
    let mut all = lock(&OURS);
    let index = all.iter().position(|ours| ours.id == id)?;
    let removed = all.swap_remove(index);
    drop(all);
    Some(removed.launched)
}

/// A stream's capture, which this crate will not end while this value lives.
pub(crate) struct Capturing<'a> {
    stream: &'a BorrowedStream<'a>,
    pub(super) id: u64,
    graph: sys::CUgraph,
    driver: Entered,
    _exclusive: Exclusive,
}

impl<'a> Capturing<'a> {
    pub(crate) fn of(stream: &'a BorrowedStream<'a>) -> Result<Self> {
        let (_exclusive, driver) = (exclusive(), stream.enter()?);
        let (mut status, mut id, mut graph) =
            (CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE, 0, null_mut());
        // SAFETY: the stream is alive, and the pointers are to locals or null, which is allowed.
        unsafe {
            driver.cuStreamGetCaptureInfo_v2(
                stream.raw(),
                &mut status,
                &mut id,
                &mut graph,
                null_mut(),
                null_mut(),
            )?
        };
        if status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE {
            let cause = sys::CallError::Failed {
                function: "stream capture",
                code: CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            };
            return Err(Error::from(cause));
        }
        Ok(Self { stream, id, graph, driver, _exclusive })
    }

    /// Gives `value` to the graph; see [`host::attach`].
    pub(crate) fn attach<T: Send + 'static>(&self, value: T) -> Result<*mut T> {
        // SAFETY: the graph lives as long as the capture, and the lock keeps our other threads off it.
        unsafe { host::attach(&self.driver, self.graph, value) }
    }

    /// Refuses a kernel that cannot follow what the stream waits for, and keeps its module loaded.
    pub(crate) fn admit(&self, function: &Function) -> Result<()> {
        if let Err(refusal) = require_can_wait(function)
            && self.frontier()?.iter().any(|(_, kind)| kind.is_programmatic())
        {
            return Err(refusal);
        }
        let (held_by, mark) = (&function.facts().held_by_capture, self.id.wrapping_add(1));
        if held_by.load(Relaxed) != mark {
            self.attach(function.clone())?;
            held_by.store(mark, Relaxed);
        }
        Ok(())
    }

    /// The node of the launch just made. The launch stands even if the driver will not say.
    pub(crate) fn note_launch(&self, function: &Function, config: &LaunchConfig) -> Option<Node> {
        let [(node, _)] = self.frontier().ok()?[..] else { return None };
        if let Some(ours) = lock(&OURS).iter_mut().find(|ours| ours.id == self.id) {
            ours.launched
                .insert(node, Kernel { function: function.clone(), config: config.detached() });
        }
        Some(node)
    }

    /// The nodes that the stream's next work will depend on, and how.
    fn frontier(&self) -> Result<Vec<(Node, EdgeKind)>> {
        let (raw, mut status) =
            (self.stream.raw(), CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE);
        let (mut nodes, mut edges, mut count) = (null(), null(), 0);
        // SAFETY: the pointers are to locals or null. The driver's arrays have `count` elements and
        // hold until the stream is next used, which the launch's caller rules out.
        unsafe {
            match self.driver.cuStreamGetCaptureInfo_v3(
                raw,
                &mut status,
                null_mut(),
                null_mut(),
                &mut nodes,
                &mut edges,
                &mut count,
            ) {
                Err(sys::CallError::Missing { .. }) => self.driver.cuStreamGetCaptureInfo_v2(
                    raw,
                    &mut status,
                    null_mut(),
                    null_mut(),
                    &mut nodes,
                    &mut count,
                )?,
                result => result?,
            }
            let kind = |index| {
                if edges.is_null() { EdgeKind::Full } else { EdgeKind::from_raw(*edges.add(index)) }
            };
            Ok((0..count).map(|index| (Node::from_raw(*nodes.add(index)), kind(index))).collect())
        }
    }
}
