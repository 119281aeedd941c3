//! [`StepLoop::run`] and its iterator, which captures steps ahead of the GPU.

use super::capturing::{Outcome, combine_results};
use super::failure::AnyError;
use super::handle::StepLoop;
use crate::error::{Error, Result};
use std::collections::VecDeque;

/// The outputs of a loop's steps, from [`StepLoop::run`].
#[must_use = "no step runs until it is iterated"]
pub struct Steps<'l, 'a, I, F, T> {
    owner: &'l mut StepLoop<'a>,
    inputs: I,
    step: F,
    /// The outcomes of the steps that are captured and not launched yet, with the oldest first.
    outcomes: VecDeque<Outcome<T>>,
    is_two_ahead: bool,
    is_next_eager: bool,
    has_failed: bool,
}

impl<'a> StepLoop<'a> {
    /// Runs a step for each of `inputs`, and yields each step's output as soon as the step is
    /// queued.
    ///
    /// Before the iterator yields one step's output, it usually calls `step` for the next input, so
    /// that the capture takes place while the GPU works. That next step is launched at the next
    /// iteration, after everything that the loop's body has queued. So the body can read one step's
    /// results, and write the next step's inputs into device memory. `step` must not depend on what
    /// the body changes on the host.
    ///
    /// A step that has been captured is launched even after a `break`, since the closure may have
    /// changed its own state to match. If `step` fails or panics, what it queued until then runs,
    /// and the failure ends the iteration.
    ///
    /// # Safety
    ///
    /// The work that `step` queues is sound to run later, as for
    /// [`GraphExec::launch`](crate::GraphExec::launch): the memory that it uses is alive until the
    /// step's output has been yielded, or is freed through
    /// [`serve_allocations!`](crate::serve_allocations). The step's kernels stay loaded for as long
    /// as the loop lives.
    pub unsafe fn run<I, F, T, E>(&mut self, inputs: I, step: F) -> Steps<'_, 'a, I::IntoIter, F, T>
    where
        I: IntoIterator,
        F: FnMut(I::Item) -> Result<T, E>,
        E: Into<AnyError>,
    {
        Steps {
            owner: self,
            inputs: inputs.into_iter(),
            step,
            outcomes: VecDeque::new(),
            is_two_ahead: false,
            is_next_eager: false,
            has_failed: false,
        }
    }
}

impl<I, F, T> Steps<'_, '_, I, F, T> {
    /// Captures two steps ahead of the loop's body, and not one. A second thread then updates the
    /// instance for one step while this thread captures the next, which speeds up a loop that the
    /// host limits. The closure still runs on this thread.
    ///
    /// After a `break`, up to two more steps run, and both read the input that the body wrote last.
    /// So use this if the engine's state is discarded or rewound after a `break`.
    pub fn two_ahead(mut self) -> Self {
        self.is_two_ahead = true;
        self
    }

    /// Launches the oldest captured step, and returns its outcome with the launch's result.
    fn launch_oldest(&mut self) -> Option<(Outcome<T>, Result<()>)> {
        let (outcome, launched) = (self.outcomes.pop_front()?, self.owner.launch());
        if launched.is_err() {
            self.outcomes.clear();
        }
        Some((outcome, launched))
    }
}

impl<I, F, T, E> Steps<'_, '_, I, F, T>
where
    I: Iterator,
    F: FnMut(I::Item) -> Result<T, E>,
    E: Into<AnyError>,
{
    fn advance(&mut self) -> Result<Option<T>> {
        if self.outcomes.is_empty() {
            let Self { owner, inputs, step, outcomes, is_next_eager, .. } = self;
            owner.finish_pending()?;
            let Some(input) = inputs.next() else { return Ok(None) };
            if std::mem::take(is_next_eager) || !owner.is_warm || !owner.chooses_a_graph()? {
                return owner.run_eagerly(|| step(input)).map(Some);
            }
            outcomes.push_back(owner.capture(|| step(input)));
        }
        let Some((outcome, launched)) = self.launch_oldest() else { return Ok(None) };
        let output = combine_results(outcome, launched)?;
        match self.owner.chooses_a_graph() {
            Ok(true) => self.capture_ahead(),
            Ok(false) => self.is_next_eager = self.outcomes.is_empty(),
            Err(error) => self.owner.unreported_error = Some(error),
        }
        self.owner.prepare();
        Ok(Some(output))
    }

    /// Captures the next step unless that has been done, and with `two_ahead` the step after it.
    fn capture_ahead(&mut self) {
        let Self { owner, inputs, step, outcomes, .. } = self;
        if outcomes.is_empty() {
            outcomes.extend(inputs.next().map(|input| owner.capture(|| step(input))));
        }
        if self.is_two_ahead
            && matches!(outcomes.front(), Some(Ok(Ok(_))))
            && let Some(input) = inputs.next()
        {
            outcomes.push_back(owner.prepare_beside_a_capture(|| step(input)));
        }
    }
}

impl<I, F, T, E> Iterator for Steps<'_, '_, I, F, T>
where
    I: Iterator,
    F: FnMut(I::Item) -> Result<T, E>,
    E: Into<AnyError>,
{
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        if std::mem::replace(&mut self.has_failed, true) {
            return None;
        }
        let output = self.advance();
        self.has_failed = output.is_err();
        output.transpose()
    }
}

impl<I, F, T> Drop for Steps<'_, '_, I, F, T> {
    fn drop(&mut self) {
        while let Some((mut outcome, launched)) = self.launch_oldest() {
            if std::thread::panicking() {
                outcome = outcome.or(Ok(Err(Error::other("a step panicked"))));
            }
            if let Err(error) = combine_results(outcome, launched) {
                self.owner.unreported_error = Some(error);
            }
        }
    }
}

impl<I, F, T> std::fmt::Debug for Steps<'_, '_, I, F, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Steps").field("owner", &self.owner).finish_non_exhaustive()
    }
}
