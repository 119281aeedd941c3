//! Waking a task when a pipeline's streams have finished.
//!
//! The streams are polled. A host function could report in their place, but the driver runs those
//! of all streams one at a time, and none after a fault.

use crate::context::handle::Context;
use crate::driver::lock::Lock;
use crate::resource::stream::Stream;
use crate::value::error::Result;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

/// A wait is polled without a pause until it is this old.
const SPIN_LIMIT: Duration = Duration::from_micros(200);
/// After that, each pause is this fraction of its age, up to a limit.
const PAUSES_PER_AGE: u32 = 64;
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

/// Whether all of `streams` have finished. They are asked in order, since one that waits for a
/// device that has faulted may never finish. The thread is in the relaxed capture mode.
pub(super) fn are_complete<'a>(streams: impl IntoIterator<Item = &'a Arc<Stream>>) -> Result<bool> {
    for stream in streams {
        if !stream.is_complete()? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Dropping it ends the polling.
pub(super) struct Watch {
    streams: Vec<Arc<Stream>>,
    /// The streams are being polled while this is set.
    waker: Lock<Option<Waker>>,
}

impl Watch {
    pub(super) fn new(streams: Vec<Arc<Stream>>) -> Arc<Self> {
        Arc::new(Self { streams, waker: Lock::default() })
    }

    /// Has `context`'s watcher wake `waker`, in place of an earlier one, once the streams have
    /// finished or failed.
    pub(super) fn wake_when_over(self: &Arc<Self>, context: &Context, waker: Waker) -> Result<()> {
        let earlier = self.waker.lock().replace(waker);
        if earlier.is_some() {
            return Ok(());
        }
        let (watch, start) = (Arc::downgrade(self), Instant::now());
        let poll = move || {
            let watch = watch.upgrade()?;
            if matches!(are_complete(&watch.streams), Ok(false)) {
                return Some(pause_at(start.elapsed()));
            }
            let waker = watch.waker.lock().take();
            drop(watch);
            waker?.wake();
            None
        };
        context.state().watcher.run_after(Duration::ZERO, Box::new(poll))
    }
}

fn pause_at(age: Duration) -> Duration {
    if age < SPIN_LIMIT { Duration::ZERO } else { (age / PAUSES_PER_AGE).min(LONGEST_PAUSE) }
}
