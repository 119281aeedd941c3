//! Events after the launches of graphs, in a context that has green ones.
//!
//! There the driver's waits for a whole context can miss a graph's launch. So each such wait of this
//! crate's waits for these too.

use super::own_streams::Progress;
use crate::driver::entry::Entered;
use crate::driver::handle::{Claimed, RawStream};
use crate::driver::lock::Lock;
use crate::value::error::Result;
use crate::value::handle::BorrowedContext;
use crate::value::serial::Serial;
use std::sync::Arc;

/// It follows an instance's latest launch on some SMs, and so its earlier ones too.
#[derive(Clone)]
pub(crate) struct Mark {
    /// `None` once that is dropped.
    instance: Option<Serial>,
    /// The key of the stream's SMs.
    sms: u64,
    progress: Arc<Progress>,
}

#[derive(Default)]
pub(crate) struct GraphMarks(Lock<Vec<Mark>>);

impl GraphMarks {
    /// A mark for a launch that is about to be made. `context` is the current one.
    pub(crate) fn prepare(
        &self,
        driver: &Entered,
        context: BorrowedContext<'static>,
        (instance, sms): (Serial, u64),
    ) -> Result<Mark> {
        // A thread that waits for an event must not be made to wait for later work too.
        let is_free = |it: &&Mark| {
            (it.instance, it.sms) == (Some(instance), sms) && Arc::strong_count(&it.progress) == 1
        };
        let own = self.0.lock().iter().find(is_free).cloned();
        own.map_or_else(
            || {
                Ok(Mark {
                    instance: Some(instance),
                    sms,
                    progress: Progress::new(driver, context)?,
                })
            },
            Ok,
        )
    }

    /// Puts `mark` after the launch that `stream` has just been given, in this thread's turn. If that fails,
    /// it waits for the launch.
    pub(crate) fn record(&self, driver: &Entered, stream: Claimed<RawStream>, mark: Mark) {
        if driver.record(stream, mark.progress.event()).is_err() {
            while matches!(driver.is_stream_complete(stream), Ok(false)) {
                std::thread::yield_now();
            }
            return;
        }
        let mut all = self.0.lock();
        let own = all.iter().position(|it| (it.instance, it.sms) == (mark.instance, mark.sms));
        let replaced = own.map(|at| all.swap_remove(at));
        all.push(mark);
        drop((all, replaced));
    }

    /// Waits for the launches on the streams of `sms`, or with zero for all.
    pub(super) fn wait(&self, driver: &Entered, sms: u64) -> Result<()> {
        let marks =
            Vec::from_iter(self.0.lock().iter().filter(|it| sms == 0 || it.sms == sms).cloned());
        let _relaxed = marks.first().map(|_| driver.relax_capture_mode());
        marks.iter().try_for_each(|mark| driver.synchronize_event(mark.progress.event()))?;
        self.forget_finished(driver);
        Ok(())
    }

    /// Lets go of the marks of `instance` and of those that were dropped before it, unless they are unfinished.
    pub(crate) fn retire(&self, driver: &Entered, instance: Serial) {
        self.0.lock().iter_mut().for_each(|it| _ = it.instance.take_if(|own| *own == instance));
        self.forget_finished(driver);
    }

    /// Of the instances that have been dropped.
    pub(super) fn forget_finished(&self, driver: &Entered) {
        let mut finished =
            Vec::from_iter(self.0.lock().iter().filter(|it| it.instance.is_none()).cloned());
        if finished.is_empty() {
            return;
        }
        let _relaxed = driver.relax_capture_mode();
        finished.retain(|it| !matches!(driver.is_event_complete(it.progress.event()), Ok(false)));
        self.0
            .lock()
            .retain(|it| !finished.iter().any(|over| Arc::ptr_eq(&it.progress, &over.progress)));
    }

    /// Lets go of them all, once there is nothing left that could wait for them.
    pub(super) fn forget_all(&self) {
        let _all = std::mem::take(&mut *self.0.lock());
    }
}
