//! Waiting for a queued pipeline, by blocking or as a future.

use super::pool::Lease;
use super::watch::{Watch, are_complete};
use crate::context::handle::Context;
use crate::context::panics::PanicReport;
use crate::driver::entry::require_outside_callback;
use crate::value::error::Result;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

/// A pipeline's queued work. [`wait`](Self::wait) for it, or `.await` it on any executor.
///
/// Dropping it does not stop the work. A panic of one of its host functions then goes to the next
/// `synchronize` in the context.
#[must_use = "a step's error or a kernel's fault is reported only by waiting"]
pub struct Submission {
    watch: Option<Arc<Watch>>,
    /// In the order in which the work left them.
    leases: Vec<Lease>,
    queued: Result<()>,
    panics: Arc<PanicReport>,
    /// That of the first scheduler.
    context: Context,
}

impl Submission {
    pub(super) fn new(context: Context, panics: Arc<PanicReport>) -> Self {
        Self { watch: None, leases: Vec::new(), queued: Ok(()), panics, context }
    }

    pub(super) fn set_work(&mut self, leases: Vec<Lease>, queued: Result<()>) {
        (self.leases, self.queued) = (leases, queued);
    }

    /// Blocks until the work that was queued is done, also if a step failed after some was.
    ///
    /// The error is that step's, or else a kernel's fault or the panic of a host function that this
    /// pipeline queued.
    pub fn wait(mut self) -> Result<()> {
        // In order, since a stream that waits for a device that has faulted may never finish.
        let waited = self.leases.iter().try_for_each(|lease| lease.stream.wait_until_complete());
        self.finish(waited)
    }

    /// Gives the streams back, and returns the pipeline's result.
    fn finish(&mut self, waited: Result<()>) -> Result<()> {
        self.watch = None;
        self.leases.drain(..).for_each(|mut lease| lease.is_finished = waited.is_ok());
        self.queued.clone().and(waited)?;
        self.panics.take()
    }

    /// Whether the work is done. If it is not, `waker` is woken when it is.
    fn is_complete_or_watched(&mut self, waker: &Waker) -> Result<bool> {
        require_outside_callback()?;
        let _relaxed = self.context.state().api.relax_capture_mode()?;
        let streams = self.leases.iter().map(|lease| &lease.stream);
        if are_complete(streams.clone())? {
            return Ok(true);
        }
        let watch = self.watch.get_or_insert_with(|| Watch::new(streams.cloned().collect()));
        watch.wake_when_over(&self.context, waker.clone()).map(|()| false)
    }
}

impl Future for Submission {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Result<()>> {
        match self.is_complete_or_watched(task.waker()) {
            Ok(false) => Poll::Pending,
            over => Poll::Ready(self.finish(over.map(drop))),
        }
    }
}

impl Drop for Submission {
    fn drop(&mut self) {
        self.context.state().panics.close(&self.panics);
    }
}

impl std::fmt::Debug for Submission {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Submission");
        fields.field("leases", &self.leases).field("queued", &self.queued).finish_non_exhaustive()
    }
}
