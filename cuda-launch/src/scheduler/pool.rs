//! Pools of streams, and the schedulers that draw on them.

use crate::lock::lock;
use crate::{Context, Priority, Result, Stream};
use std::sync::{Arc, Mutex};

/// Streams of one context, made as needed and reused. Clones share them.
///
/// Each pipeline in flight has its streams to itself, so the pool grows to the most that were
/// in flight at once.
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
        let free = idle.iter().position(|(level, stream)| {
            *level == self.level && matches!(stream.is_capturing(), Ok(false))
        });
        let stream = match free {
            Some(index) => idle.remove(index).1,
            None => Arc::new(self.context().stream_with_priority(self.level)?),
        };
        Ok(Lease { scheduler: self.clone(), stream })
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
