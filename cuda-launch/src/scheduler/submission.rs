//! Waiting for a queued pipeline, by blocking or as a future.

use super::pool::Lease;
use crate::Result;
use crate::host::{self, WAKER};
use crate::lock::lock;
use crate::sys::{CUresult, CallError};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Poll, Waker};

/// A pipeline's queued work. [`wait`](Self::wait) for it, or `.await` it on any executor.
/// Dropping it does not stop the work.
#[derive(Debug)]
#[must_use = "a step's error or a kernel's fault is reported only by waiting"]
pub struct Submission {
    /// In the order in which the work left them.
    leases: Vec<Lease>,
    queued: Result<()>,
    progress: Option<Arc<Mutex<Progress>>>,
}

#[derive(Debug)]
struct Progress {
    streams_left: usize,
    failure: Option<crate::Error>,
    waker: Option<Waker>,
}

impl Submission {
    pub(super) fn new(leases: Vec<Lease>, queued: Result<()>) -> Self {
        Self { leases, queued, progress: None }
    }

    /// Blocks until the work that was queued is done, also if a step failed after some was.
    ///
    /// The error is that step's, or else a kernel's fault or a host function's panic.
    pub fn wait(self) -> Result<()> {
        // In order, since a stream that waits for a device that has faulted may never finish.
        let finished = self.leases.iter().try_for_each(|lease| lease.stream.finish());
        self.outcome(finished)
    }

    fn outcome(&self, finished: Result<()>) -> Result<()> {
        self.queued.clone().and(finished)?;
        self.leases.iter().try_for_each(|lease| host::take_panic(lease.stream.borrowed_context()))
    }

    /// Has every stream report when it is done, which it also does after a fault.
    fn watch(&self) -> Arc<Mutex<Progress>> {
        let progress = Arc::new(Mutex::new(Progress {
            streams_left: self.leases.len(),
            failure: None,
            waker: None,
        }));
        let watch_one = |lease: &Lease| {
            let progress = progress.clone();
            host::after_stream(&lease.stream, move |status| report(&progress, status))
        };
        if let Err(error) = WAKER.start().and_then(|()| self.leases.iter().try_for_each(watch_one))
        {
            lock(&progress).failure = Some(error);
        }
        progress
    }
}

fn report(progress: &Mutex<Progress>, code: CUresult) {
    let mut progress = lock(progress);
    progress.streams_left -= 1;
    if code != CUresult::CUDA_SUCCESS {
        progress
            .failure
            .get_or_insert(CallError::Failed { function: "the pipeline's work", code }.into());
    }
    if progress.is_over()
        && let Some(waker) = progress.waker.take()
    {
        // An executor may poll from within `wake`, and the task may then call CUDA.
        WAKER.run(Box::new(move || waker.wake()));
    }
}

impl Progress {
    fn is_over(&self) -> bool {
        self.streams_left == 0 || self.failure.is_some()
    }
}

impl Future for Submission {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Result<()>> {
        let shared = self.progress.clone().unwrap_or_else(|| self.watch());
        self.progress = Some(shared.clone());
        let mut progress = lock(&shared);
        if !progress.is_over() {
            progress.waker = Some(task.waker().clone());
            return Poll::Pending;
        }
        let failure = progress.failure.clone();
        // Letting go of the streams may wait for a callback, which takes this lock.
        drop(progress);
        let outcome = self.outcome(failure.map_or(Ok(()), Err));
        self.leases.clear();
        Poll::Ready(outcome)
    }
}
