//! Pools of streams, and the schedulers that draw on them.

use crate::lock::lock;
use crate::sys::CUstreamCaptureMode;
use crate::{Context, Priority, Result, Stream};
use std::sync::{Arc, Mutex};

/// A GPU has at most this many hardware queues, so more streams would add no overlap.
const MOST_BUSY: usize = 32;

/// Streams of one context, made as needed and reused. Clones share them.
///
/// A pipeline has its streams to itself while its [`Submission`](crate::Submission) lives. Work that
/// nobody waits for gets idle streams too, until 32 of one priority are busy; then it queues
/// behind the oldest. A step that changes its stream's attributes should change them back.
#[derive(Clone, Debug)]
pub struct StreamPool(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    context: Context,
    /// Each with its priority level.
    idle: Mutex<Vec<(i32, Arc<Stream>)>>,
}

/// Where a pipeline's steps run: a pool, at one priority.
///
/// Two are equal if they have the same pool and the same level, however that was named.
#[derive(Clone, Debug)]
pub struct Scheduler {
    pool: StreamPool,
    level: i32,
}

impl StreamPool {
    /// An empty pool.
    pub fn new(context: &Context) -> Self {
        Self(Arc::new(Shared { context: context.clone(), idle: Mutex::default() }))
    }

    /// The scheduler for this pool's streams at `priority`.
    pub fn scheduler(&self, priority: impl Into<Priority>) -> Result<Scheduler> {
        Ok(Scheduler { pool: self.clone(), level: self.0.context.priority_level(priority.into())? })
    }
}

impl Scheduler {
    /// The context that its streams belong to.
    pub fn context(&self) -> &Context {
        &self.pool.0.context
    }

    /// Its priority, as a level of the device.
    pub fn priority(&self) -> Priority {
        Priority::Level(self.level)
    }

    pub(super) fn lease(&self) -> Result<Lease> {
        let mut idle = lock(&self.pool.0.idle);
        // A stream stays in a capture after its pipeline is done with it, until the capture ends.
        let usable: Vec<usize> = (0..idle.len())
            .filter(|&index| {
                idle[index].0 == self.level && matches!(idle[index].1.is_capturing(), Ok(false))
            })
            .collect();
        let finished = usable.iter().find(|&&index| is_finished(&idle[index].1));
        let stream = match finished.or(usable.first().filter(|_| usable.len() >= MOST_BUSY)) {
            Some(&index) => idle.remove(index).1,
            None => Arc::new(self.context().stream_with_priority(self.level)?),
        };
        Ok(Lease { scheduler: self.clone(), stream })
    }
}

/// Asks in the relaxed mode, since in the others a query loses any capture in progress.
fn is_finished(stream: &Stream) -> bool {
    let (driver, mut mode) =
        (stream.context().driver(), CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
    // SAFETY: the pointer is to a local.
    let mut exchange = || unsafe { driver.cuThreadExchangeStreamCaptureMode(&mut mode) }.is_ok();
    exchange() && {
        let is_complete = matches!(stream.is_complete(), Ok(true));
        exchange() && is_complete
    }
}

impl PartialEq for Scheduler {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.pool.0, &other.pool.0) && self.level == other.level
    }
}

impl Eq for Scheduler {}

/// A stream out of its pool, which it goes back to when dropped.
#[derive(Debug)]
pub(super) struct Lease {
    pub(super) scheduler: Scheduler,
    pub(super) stream: Arc<Stream>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.scheduler.pool.0.idle).push((self.scheduler.level, self.stream.clone()));
    }
}
