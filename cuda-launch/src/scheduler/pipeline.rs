//! A chain of steps, and queuing it.

use super::pool::{Lease, Scheduler};
use super::submission::Submission;
use crate::context::panics::{Destination, PanicReport};
use crate::graph::handle::Graph;
use crate::resource::stream::{AsStream, BorrowedStream, Stream};
use crate::value::error::Result;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

/// Starts a pipeline on `scheduler`.
///
/// ```no_run
/// # use cuda_launch::*;
/// # fn run(context: &Context, prefill: &Function, decode: &Function) -> Result<()> {
/// let pool = StreamPool::new(context);
/// let (low, high) = (pool.scheduler(Priority::Lowest)?, pool.scheduler(Priority::Highest)?);
/// let config = LaunchConfig::new(132, 256);
/// // SAFETY: the kernels take no arguments.
/// schedule(&low)
///     .then(|stream| unsafe { prefill.launch(stream, &config, ()) })
///     .continues_on(&high)
///     .then(|stream| unsafe { decode.launch(stream, &config, ()) })
///     .wait()
/// # }
/// ```
pub fn schedule<'a>(scheduler: &Scheduler) -> Pipeline<'a> {
    Pipeline { first: scheduler.clone(), stages: Vec::new() }
}

/// Steps that run in order, each on its scheduler's stream. Nothing is queued until it ends with
/// [`wait`](Self::wait), `.await`, [`submit`](Self::submit), [`enqueue_on`](Self::enqueue_on) or
/// [`capture`](Self::capture).
#[must_use = "a pipeline does nothing until it is waited for, submitted or captured"]
pub struct Pipeline<'a> {
    first: Scheduler,
    stages: Vec<Stage<'a>>,
}

type Step<'a> = dyn FnOnce(&Stream) -> Result<()> + 'a;

enum Stage<'a> {
    Step(Box<Step<'a>>),
    Transition(Scheduler),
}

impl<'a> Pipeline<'a> {
    /// Adds a step, which queues its work on the stream that it is given. If it fails, no later
    /// step is called.
    pub fn then<T>(mut self, step: impl FnOnce(&Stream) -> Result<T> + 'a) -> Self {
        self.stages.push(Stage::Step(Box::new(|stream| step(stream).map(drop))));
        self
    }

    /// Runs the later steps on `scheduler`, after the earlier ones.
    ///
    /// An equal scheduler keeps the stream and adds nothing. Any other gets an event to wait for,
    /// so the hand-over happens on the device.
    pub fn continues_on(mut self, scheduler: &Scheduler) -> Self {
        self.stages.push(Stage::Transition(scheduler.clone()));
        self
    }

    /// Queues the steps and waits for their work. See [`Submission::wait`].
    pub fn wait(self) -> Result<()> {
        self.submit().wait()
    }

    /// Queues the steps and returns at once.
    pub fn submit(self) -> Submission {
        let (panics, context) = (Arc::new(PanicReport::default()), self.first.context().clone());
        let mut streams = Streams { leases: Vec::new(), panics: Some(panics.clone()) };
        // It exists first, so that it passes on a closure's panic even if a step panics too.
        let mut submission = Submission::new(context, panics);
        let queued = self.queue(&mut streams, None);
        submission.set_work(streams.leases, queued);
        submission
    }

    /// Queues the steps between the earlier and the later work of `stream`. If that is capturing,
    /// they join its graph.
    pub fn enqueue_on(self, stream: &(impl AsStream + ?Sized)) -> Result<()> {
        self.enqueue_between(&stream.as_stream())
    }

    fn enqueue_between(self, stream: &BorrowedStream) -> Result<()> {
        let panics = stream.state()?.panics.destination_of(stream.key());
        let mut streams = Streams { leases: Vec::new(), panics };
        let queued = catch_unwind(AssertUnwindSafe(|| self.queue(&mut streams, Some(stream))));
        // Also after an error or a panic: a capture cannot end while a stream is out.
        let joined = streams.leases.last().map_or(Ok(()), |last| stream.follow(&last.stream));
        queued.unwrap_or_else(|panic| resume_unwind(panic)).and(joined)
    }

    /// Records the steps as a graph, whose nodes keep their schedulers' priorities.
    pub fn capture(self) -> Result<Graph> {
        let origin = self.first.context().stream()?;
        origin.capture(|_| self.enqueue_on(&origin))
    }

    fn queue(self, streams: &mut Streams, after: Option<&BorrowedStream>) -> Result<()> {
        let first = self.first.lease(&streams.panics)?;
        if let Some(stream) = after {
            first.stream.follow(stream)?;
        }
        let mut current = first.stream.clone();
        streams.leases.push(first);
        for stage in self.stages {
            match stage {
                Stage::Step(step) => step(&current)?,
                Stage::Transition(scheduler) => current = streams.move_to(&scheduler, &current)?,
            }
        }
        Ok(())
    }
}

struct Streams {
    /// One for each scheduler met so far, with the current one last.
    leases: Vec<Lease>,
    /// Where the panics of their host functions go.
    panics: Destination,
}

impl Streams {
    fn move_to(&mut self, scheduler: &Scheduler, current: &Stream) -> Result<Arc<Stream>> {
        let lease = match self.leases.iter().position(|lease| lease.scheduler == *scheduler) {
            Some(index) => {
                if *self.leases[index].stream != *current {
                    self.leases[index].stream.follow(current)?;
                }
                self.leases.remove(index)
            }
            None => {
                let lease = scheduler.lease(&self.panics)?;
                lease.stream.follow(current)?;
                lease
            }
        };
        let stream = lease.stream.clone();
        self.leases.push(lease);
        Ok(stream)
    }
}

impl IntoFuture for Pipeline<'_> {
    type Output = Result<()>;
    type IntoFuture = Submission;

    fn into_future(self) -> Submission {
        self.submit()
    }
}

impl std::fmt::Debug for Pipeline<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pipeline")
            .field("first", &self.first)
            .field("stages", &self.stages.len())
            .finish()
    }
}
