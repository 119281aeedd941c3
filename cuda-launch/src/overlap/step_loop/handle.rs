//! The public [`StepLoop`] type, which takes each step from its capture to its launch.

use super::capturing::{CapturedStep, Outcome, capture_step, combine_results};
use super::failure::{AnyError, as_error};
use super::hooks::StepServer;
use super::preparer::{PreparedStep, Preparer};
use super::race::{Race, StepMode};
use super::statistics::StepStatistics;
use crate::base::token::Sealed;
use crate::context::capture::table::LEGACY_STREAM;
use crate::context::handle::Context;
use crate::error::problems::InputProblem;
use crate::error::refusal::Refusal;
use crate::error::{Error, Result};
use crate::graph::handle::Graph;
use crate::overlap::options::Overlap;
use crate::overlap::report::OverlapReport;
use crate::stream::access::not_capturable;
use crate::stream::handle::{AsStream, BorrowedStream};
use std::sync::Arc;

/// Runs a step again and again, as graphs that are [overlapped](crate::Graph::overlap) whenever
/// that is faster.
///
/// The step is a closure that queues work on the loop's stream, through any library. The first step
/// runs without a capture, to warm up. Each later step is captured and updates an instance, or gets
/// a new instance if its structure has changed. With
/// [`serve_allocations!`](crate::serve_allocations) in the program, a step may also allocate, free
/// and upload.
///
/// ```no_run
/// # use cuda_launch::*;
/// # fn generate(stream: &Stream, forward: impl Fn(usize) -> Result<()>, sample: impl Fn() -> Result<()>) -> Result<()> {
/// let mut steps = StepLoop::new(stream, Overlap::new())?;
/// // SAFETY: the step's kernels are sound, and its buffers outlive the loop.
/// for done in unsafe { steps.run(0..100, forward) } {
///     done?;
///     sample()?;
/// }
/// # Ok(())
/// # }
/// ```
pub struct StepLoop<'a> {
    stream: BorrowedStream<'a>,
    context: Context,
    preparer: Preparer,
    /// Chooses the mode by timing. It is `None` if the loop always uses one mode.
    race: Option<Race>,
    server: Arc<StepServer>,
    pub(super) is_warm: bool,
    /// The next step to launch.
    prepared: Option<Result<PreparedStep>>,
    /// A step that has no instance yet. It follows `prepared`.
    captured: Option<CapturedStep>,
    /// The graph of the last step, if `step` captured it and so it can be replayed.
    replayable: Option<Graph>,
    /// The failure of a step that was launched when its `Steps` was dropped, for the next call to
    /// return.
    pub(super) unreported_error: Option<Error>,
}

impl<'a> StepLoop<'a> {
    /// A loop on `stream` that runs its steps in the fastest way.
    ///
    /// An overlapped graph saves GPU time, but its update costs more host time. So
    /// [`run`](Self::run) times 8 steps overlapped with `options` and 8 as plain graphs, and keeps
    /// the faster way for 256 steps before it times them again. If steps keep needing new
    /// instances, it also tries them without a capture. A graph that `overlap` refuses runs as a
    /// plain graph.
    pub fn new(stream: &'a (impl AsStream + ?Sized), options: Overlap) -> Result<Self> {
        let mut steps = Self::overlapped(stream, options)?;
        steps.race = Some(Race::new());
        Ok(steps)
    }

    /// A loop that overlaps every step.
    pub fn overlapped(stream: &'a (impl AsStream + ?Sized), options: Overlap) -> Result<Self> {
        Self::start(stream.as_stream(), stream.orders_memory_by_events(Sealed(())), Some(&options))
    }

    /// A loop that runs every step's graph as it was captured.
    pub fn plain(stream: &'a (impl AsStream + ?Sized)) -> Result<Self> {
        Self::start(stream.as_stream(), stream.orders_memory_by_events(Sealed(())), None)
    }

    fn start(
        stream: BorrowedStream<'a>,
        has_event_tracking: bool,
        options: Option<&Overlap>,
    ) -> Result<Self> {
        if has_event_tracking {
            return Err(not_capturable(
                "cudarc's event tracking",
                "call `disable_event_tracking` on its context first",
            ));
        }
        if stream.key() == LEGACY_STREAM {
            return Err(not_capturable(
                "using the legacy default stream",
                "give the loop a stream that was created",
            ));
        }
        let context = match stream.own_sms() {
            Some(own) => own.clone(),
            None => {
                // SAFETY: the context lives as long as the stream, which outlives the loop and all
                // that it makes.
                let whole = unsafe { Context::from_raw(stream.borrowed_context().as_raw())? };
                stream.sms(&whole)?
            }
        };
        Ok(Self {
            preparer: Preparer::new(&context, options)?,
            race: None,
            server: StepServer::start(context.undivided(), &stream)?,
            stream,
            context,
            is_warm: false,
            prepared: None,
            captured: None,
            replayable: None,
            unreported_error: None,
        })
    }

    /// Runs one step, and returns once it is queued. Nothing is prepared ahead, so the closure can
    /// depend on results that the host has read. The step is overlapped, unless the loop is plain.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    pub unsafe fn step<T, E: Into<AnyError>>(
        &mut self,
        step: impl FnOnce() -> Result<T, E>,
    ) -> Result<T> {
        self.finish_pending()?;
        if !self.is_warm {
            return self.run_eagerly(step);
        }
        self.preparer.mode = StepMode::Overlapped;
        self.preparer.destroy(self.replayable.take());
        let (outcome, captured) = capture_step(&self.context, &self.stream, &self.server, step);
        let (prepared, graph) = self.preparer.prepare(captured);
        self.prepared = Some(self.preparer.upload(prepared, &self.stream));
        let output = combine_results(outcome, self.launch())?;
        self.replayable = graph;
        Ok(output)
    }

    /// Launches the last step again, without calling its closure. The last step must have been run
    /// by [`step`](Self::step), and must not be the warm-up.
    ///
    /// # Safety
    ///
    /// The memory that the step uses is still alive, except for memory that it both allocated and
    /// freed. So the step's outputs have been kept, and the step freed nothing that was allocated
    /// before it.
    pub unsafe fn replay(&mut self) -> Result<()> {
        self.finish_pending()?;
        self.graph()?;
        self.prepared = Some(Ok(PreparedStep::Whole));
        self.launch()
    }

    /// The graph that the last step was captured as, for a `Tuner` or a timeline. As for
    /// [`replay`](Self::replay), the step must have been run by
    /// [`step`](Self::step), and must not be the warm-up.
    ///
    /// The graph, and any graph that is made from it, uses the loop's memory. So it is sound to
    /// launch only where `replay` would be: on the loop's stream, and before the loop's next step.
    pub fn graph(&self) -> Result<&Graph> {
        Ok(self.replayable.as_ref().ok_or(Refusal::Input(InputProblem::NoGraphStepYet))?)
    }

    /// What `overlap` did to the latest step that needed a new instance. A plain loop has no
    /// report.
    pub fn report(&self) -> Option<&OverlapReport> {
        self.preparer.report()
    }

    /// The loop's counts and host times so far.
    pub fn statistics(&self) -> StepStatistics {
        self.preparer.statistics
    }

    /// Launches every step that is captured and not launched, and returns any error that has not
    /// been reported yet.
    pub(super) fn finish_pending(&mut self) -> Result<()> {
        let launched = self.launch().and_then(|()| self.launch());
        self.unreported_error.take().map_or(launched, Err)
    }

    pub(super) fn run_eagerly<T, E: Into<AnyError>>(
        &mut self,
        step: impl FnOnce() -> Result<T, E>,
    ) -> Result<T> {
        self.replayable = None;
        let output = step().map_err(|error| as_error(error.into()))?;
        self.is_warm = true;
        Ok(output)
    }

    /// Chooses the mode of the next step of `run`, and returns whether that step is a graph.
    pub(super) fn chooses_a_graph(&mut self) -> Result<bool> {
        if let Some(race) = &mut self.race {
            let instantiations = self.preparer.statistics.instantiations;
            self.preparer.mode = race.next(&self.context, &self.stream, instantiations)?;
        }
        Ok(self.preparer.mode != StepMode::Eager)
    }

    /// Captures `step`, which then waits for an instance. No other step may be waiting for one.
    pub(super) fn capture<T, E: Into<AnyError>>(
        &mut self,
        step: impl FnOnce() -> Result<T, E>,
    ) -> Outcome<T> {
        self.preparer.destroy(self.replayable.take());
        let (outcome, captured) = capture_step(&self.context, &self.stream, &self.server, step);
        self.captured = Some(captured);
        outcome
    }

    /// Readies an instance for the captured step, unless an earlier step is still to be launched.
    pub(super) fn prepare(&mut self) {
        if let Some(captured) = self.captured.take_if(|_| self.prepared.is_none()) {
            let prepared = self.preparer.prepare_and_destroy(captured);
            self.prepared = Some(self.preparer.upload(prepared, &self.stream));
        }
    }

    /// Like [`prepare`](Self::prepare) and then [`capture`](Self::capture), with the preparation on
    /// a second thread. If no thread can be started, the two run in turn.
    pub(super) fn prepare_beside_a_capture<T, E: Into<AnyError>>(
        &mut self,
        step: impl FnOnce() -> Result<T, E>,
    ) -> Outcome<T> {
        let Self { context, stream, server, preparer, captured, .. } = self;
        let mut prepared = None;
        let mut prepare = || {
            if let Some(earlier) = captured.take() {
                prepared = Some(preparer.prepare_and_destroy(earlier));
            }
        };
        let (outcome, later) = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name("cuda-launch-update".to_owned());
            let _ = thread.spawn_scoped(scope, &mut prepare);
            capture_step(context, stream, server, step)
        });
        prepare();
        self.prepared = prepared.map(|it| self.preparer.upload(it, &self.stream));
        self.captured = Some(later);
        outcome
    }

    /// Queues the oldest step that is not launched yet, if there is one, and then its deferred
    /// frees. If that step cannot be launched, a later step is dropped, since it would read what the
    /// older step has not written.
    pub(super) fn launch(&mut self) -> Result<()> {
        self.prepare();
        let Some(prepared) = self.prepared.take() else { return Ok(()) };
        let ordered = self.server.order_allocations_before(&self.stream);
        // SAFETY: the contract of `step`, `run` or `replay`.
        let launch = |()| unsafe { self.preparer.launch(prepared, &self.stream) };
        let launched = ordered.clone().and_then(launch);
        self.captured.take_if(|_| launched.is_err());
        // If the allocations could not be ordered, the deferred frees wait for the next launch.
        let freed = ordered
            .and_then(|()| self.server.free_after_launch(&self.stream, self.captured.is_some()));
        launched.and(freed)
    }
}

impl Drop for StepLoop<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.finish_pending().and(self.server.stop(&self.stream)) {
            self.context.state().panics.note_unawaited_failure(error);
        }
    }
}

impl std::fmt::Debug for StepLoop<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StepLoop")
            .field("stream", &self.stream)
            .field("statistics", &self.statistics())
            .finish_non_exhaustive()
    }
}
