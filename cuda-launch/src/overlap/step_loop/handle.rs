//! The public [`StepLoop`] type, and its iterator.

use super::failure::{AnyError, as_error, explain};
use super::hooks::StepServer;
use super::instances::Instances;
use super::race::{Race, StepMode};
use super::statistics::StepStatistics;
use crate::base::token::Sealed;
use crate::context::capture::table::LEGACY_STREAM;
use crate::context::handle::Context;
use crate::error::problems::InputProblem;
use crate::error::refusal::Refusal;
use crate::error::rules;
use crate::error::{Error, Result};
use crate::graph::handle::Graph;
use crate::graph::instance::handle::GraphExec;
use crate::overlap::options::Overlap;
use crate::overlap::report::OverlapReport;
use crate::stream::access::not_capturable;
use crate::stream::handle::{AsStream, BorrowedStream};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Instant;

/// What a step's closure did: it returned, failed or panicked.
type Outcome<T> = std::thread::Result<Result<T>>;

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
    /// The instances of overlapped graphs, or `None` for a plain loop.
    overlapped: Option<Instances>,
    plain: Instances,
    /// Chooses the mode by timing. It is `None` if the loop always uses one mode.
    race: Option<Race>,
    /// The mode of the next step if that has been chosen, and otherwise of the last step.
    mode: StepMode,
    server: Arc<StepServer>,
    is_warm: bool,
    unlaunched: Option<Unlaunched>,
    /// The graph of the last step, if `step` captured it and so it can be replayed.
    replayable: Option<Graph>,
    /// The failure of a step that was launched when its `Steps` was dropped, for the next call to
    /// return.
    unreported_error: Option<Error>,
    statistics: StepStatistics,
}

/// What remains to be launched for a step that has been captured.
enum Unlaunched {
    /// The whole step. The current instance has been updated or created for it.
    Whole,
    /// The work that the step queued before it failed, in an instance that no later step reuses.
    Part(Box<GraphExec>),
    /// No work, and only the step's deferred frees.
    Nothing,
}

/// The outputs of a loop's steps, from [`StepLoop::run`].
#[must_use = "no step runs until it is iterated"]
pub struct Steps<'l, 'a, I, F, T> {
    owner: &'l mut StepLoop<'a>,
    inputs: I,
    step: F,
    /// The outcome of the step that is captured and not launched yet.
    prepared: Option<Outcome<T>>,
    is_next_eager: bool,
    has_failed: bool,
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
            overlapped: options.map(|_| Instances::new(&context, options)).transpose()?,
            plain: Instances::new(&context, None)?,
            race: None,
            mode: StepMode::Overlapped,
            server: StepServer::start(context.undivided(), &stream)?,
            stream,
            context,
            is_warm: false,
            unlaunched: None,
            replayable: None,
            unreported_error: None,
            statistics: StepStatistics::default(),
        })
    }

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
            prepared: None,
            is_next_eager: false,
            has_failed: false,
        }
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
        self.mode = StepMode::Overlapped;
        let (outcome, graph) = self.capture(step);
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
        self.unlaunched = Some(Unlaunched::Whole);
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
        self.overlapped.as_ref()?.report.as_ref()
    }

    /// The loop's counts and host times so far.
    pub fn statistics(&self) -> StepStatistics {
        self.statistics
    }

    /// Launches any step that is captured and not launched, and returns any error that has not been
    /// reported yet.
    fn finish_pending(&mut self) -> Result<()> {
        let launched = self.launch();
        self.unreported_error.take().map_or(launched, Err)
    }

    fn run_eagerly<T, E: Into<AnyError>>(
        &mut self,
        step: impl FnOnce() -> Result<T, E>,
    ) -> Result<T> {
        self.replayable = None;
        let output = step().map_err(|error| as_error(error.into()))?;
        self.is_warm = true;
        Ok(output)
    }

    /// Chooses the mode of the next step of `run`, and returns whether that step is captured.
    fn chooses_a_graph(&mut self) -> Result<bool> {
        if let Some(race) = &mut self.race {
            self.mode = race.next(&self.context, &self.stream, self.statistics.instantiations)?;
        }
        Ok(self.mode != StepMode::Eager)
    }

    /// Captures `step`, and readies an instance for it. Also returns the graph, if there is one.
    fn capture<T, E: Into<AnyError>>(
        &mut self,
        step: impl FnOnce() -> Result<T, E>,
    ) -> (Outcome<T>, Option<Graph>) {
        let earlier = self.replayable.take();
        self.destroy(earlier);
        let (start, mut outcome) = (Instant::now(), None);
        let graph = self.context.capture(&self.stream, |_| {
            let step = || step().map_err(|error| explain(error.into()));
            outcome = Some(self.server.serve(|| catch_unwind(AssertUnwindSafe(step))));
            Ok(())
        });
        self.statistics.capturing += start.elapsed();
        self.unlaunched = Some(Unlaunched::Nothing);
        // The closure was not called if the capture could not begin.
        let Some(outcome) = outcome else {
            return (Ok(graph.and(Err(Error::other("the step was not called")))), None);
        };
        let prepared = graph.and_then(|graph| {
            self.unlaunched = Some(self.prepare(&graph, matches!(outcome, Ok(Ok(_))))?);
            Ok(graph)
        });
        match prepared {
            Ok(graph) => (outcome, Some(graph)),
            Err(error) => (outcome.map(|output| output.and(Err(error))), None),
        }
    }

    /// Like `capture`, for a step of `run`, whose graph is not kept.
    fn capture_ahead<T, E: Into<AnyError>>(
        &mut self,
        step: impl FnOnce() -> Result<T, E>,
    ) -> Outcome<T> {
        let (outcome, graph) = self.capture(step);
        self.destroy(graph);
        outcome
    }

    fn destroy(&mut self, graph: Option<Graph>) {
        let start = Instant::now();
        drop(graph);
        self.statistics.destroying += start.elapsed();
    }

    fn prepare(&mut self, graph: &Graph, is_whole: bool) -> Result<Unlaunched> {
        let (_current, statistics) = (self.context.enter()?, &mut self.statistics);
        rules::require(!graph.has_a_pageable_copy()?, || Refusal::PageableCopyInStep)?;
        if !is_whole {
            return Ok(Unlaunched::Part(graph.instantiate()?.into()));
        }
        let overlapped = self.overlapped.as_mut().filter(|_| self.mode == StepMode::Overlapped);
        statistics.overlapped_steps += u64::from(overlapped.is_some());
        let (instances, start) = (overlapped.unwrap_or(&mut self.plain), Instant::now());
        if instances.update(graph)? {
            statistics.updates += 1;
            statistics.updating += start.elapsed();
        } else {
            instances.add(graph)?;
            statistics.instantiations += 1;
            statistics.instantiating += start.elapsed();
        }
        statistics.steps += 1;
        let start = Instant::now();
        instances.upload(&self.stream)?;
        statistics.launching += start.elapsed();
        Ok(Unlaunched::Whole)
    }

    /// Queues the step that is not launched yet, if there is one, and then its deferred frees.
    fn launch(&mut self) -> Result<()> {
        let Some(unlaunched) = self.unlaunched.take() else { return Ok(()) };
        let start = Instant::now();
        // This comes first, so that after a failure the deferred frees wait for the next launch.
        self.server.order_allocations_before(&self.stream)?;

        let instance = match &unlaunched {
            Unlaunched::Whole => self
                .overlapped
                .as_ref()
                .filter(|_| self.mode == StepMode::Overlapped)
                .unwrap_or(&self.plain)
                .current(),
            Unlaunched::Part(instance) => Some(&**instance),
            Unlaunched::Nothing => None,
        };

        // SAFETY: the contract of `step`, `run` or `replay`.
        let launched = instance.map_or(Ok(()), |instance| unsafe { instance.launch(&self.stream) });
        self.statistics.launching += start.elapsed();
        launched.and(self.server.free_all(self.server.after_launch(), &self.stream))
    }
}

/// Combines a step's outcome with its launch's result. The step's own failure takes precedence,
/// since it may have caused the launch to fail.
fn combine_results<T>(outcome: Outcome<T>, launched: Result<()>) -> Result<T> {
    let output = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
    launched.map(|()| output)
}

impl<I, F, T, E> Steps<'_, '_, I, F, T>
where
    I: Iterator,
    F: FnMut(I::Item) -> Result<T, E>,
    E: Into<AnyError>,
{
    fn advance(&mut self) -> Result<Option<T>> {
        let Self { owner, inputs, step, prepared, is_next_eager, .. } = self;
        let outcome = match prepared.take() {
            Some(outcome) => outcome,
            None => {
                owner.finish_pending()?;
                let Some(input) = inputs.next() else { return Ok(None) };
                let is_chosen = std::mem::take(is_next_eager);
                if is_chosen || !owner.is_warm || !owner.chooses_a_graph()? {
                    return owner.run_eagerly(|| step(input)).map(Some);
                }
                owner.capture_ahead(|| step(input))
            }
        };
        let output = combine_results(outcome, owner.launch())?;
        match owner.chooses_a_graph() {
            Ok(true) => *prepared = inputs.next().map(|input| owner.capture_ahead(|| step(input))),
            Ok(false) => *is_next_eager = true,
            Err(error) => owner.unreported_error = Some(error),
        }
        Ok(Some(output))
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
        let Some(outcome) = self.prepared.take() else { return };
        let launched = self.owner.launch();
        let outcome = if std::thread::panicking() {
            outcome.or(Ok(Err(Error::other("a step panicked"))))
        } else {
            outcome
        };
        self.owner.unreported_error = combine_results(outcome, launched).err();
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
            .field("statistics", &self.statistics)
            .finish_non_exhaustive()
    }
}

impl<I, F, T> std::fmt::Debug for Steps<'_, '_, I, F, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Steps").field("owner", &self.owner).finish_non_exhaustive()
    }
}
