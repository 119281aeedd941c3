//! The thread that readies and launches a loop's steps, while the caller's thread captures the next.

use super::instances::Instances;
use crate::graph::handle::Graph;
use crate::graph::instance::handle::GraphExec;
use crate::overlap::report::OverlapReport;
use crate::resource::stream::Stream;
use crate::value::error::{Error, Result};
use crate::value::refusal::Refusal;
use crate::value::rules;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Waking a thread that sleeps takes as long as many kernels, and the GPU may be idle meanwhile. So each of the two
/// threads looks for the other's message for this long before it sleeps.
const POLLING: Duration = Duration::from_millis(5);

/// What a [`StepLoop`](crate::StepLoop) has done so far, and the host's time for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepStatistics {
    /// The steps that were launched as graphs. The warm-up and replays are none.
    pub steps: u64,
    /// The steps that needed a new instance. If this grows with the steps, their structure keeps changing.
    pub instantiations: u64,
    /// The steps that updated an instance.
    pub updates: u64,
    /// Running the closure under capture, on the caller's thread.
    pub capturing: Duration,
    /// Updating instances.
    pub updating: Duration,
    /// Overlapping and instantiating, and compiling the copies of kernels for that.
    pub instantiating: Duration,
    /// Uploading and launching instances.
    pub launching: Duration,
    /// Destroying the graphs of earlier steps.
    pub destroying: Duration,
}

/// The thread drops it once it has read a graph. Reading takes a lock of the driver's for each node, and so does a
/// capture, so side by side each would take several times as long.
pub(super) type Reading = Sender<()>;

enum Request {
    /// With whether the graph is the whole step, and not the part before a failure.
    Prepare(Graph, bool, Reading),
    Launch,
}

/// The answer to a request to launch.
pub(super) struct Launched {
    pub(super) result: Result<()>,
    pub(super) statistics: StepStatistics,
    pub(super) new_report: Option<OverlapReport>,
    /// The graphs that are no longer needed. Destroying one on another thread than its capture's slows both.
    pub(super) spent: Vec<Graph>,
}

pub(super) struct Launcher {
    /// It is `None` only while this is dropped.
    requests: Option<(Sender<Request>, JoinHandle<()>)>,
    answers: Receiver<Launched>,
    last_reading: Option<Receiver<()>>,
}

fn receive<T>(messages: &Receiver<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match messages.try_recv() {
            Err(TryRecvError::Empty) if start.elapsed() < POLLING => std::thread::yield_now(),
            Err(_) => return messages.recv().ok(),
            Ok(message) => return Some(message),
        }
    }
}

impl Launcher {
    /// The thread launches on `stream`.
    pub(super) fn start(stream: Arc<Stream>, instances: Instances) -> Result<Self> {
        let ((requests, inbox), (outbox, answers)) = (channel(), channel());
        let mut worker = Worker {
            stream,
            instances,
            prepared: Err(nothing_to_replay()),
            partial: None,
            spent: Vec::new(),
            statistics: StepStatistics::default(),
        };
        let serve = move || {
            while let Some(request) = receive(&inbox) {
                match request {
                    Request::Prepare(graph, is_whole, reading) => {
                        worker.prepare(graph, is_whole, reading)
                    }
                    Request::Launch => drop(outbox.send(worker.launch())),
                }
            }
        };
        let thread = std::thread::Builder::new()
            .name("cuda-launch-steps".to_owned())
            .spawn(serve)
            .map_err(Error::other)?;
        Ok(Self { requests: Some((requests, thread)), answers, last_reading: None })
    }

    pub(super) fn prepare(&mut self, graph: Graph, is_whole: bool) {
        let (reading, end) = channel();
        self.send(Request::Prepare(graph, is_whole, reading));
        self.last_reading = Some(end);
    }

    /// Waits until the thread has read the last graph.
    pub(super) fn finish_reading(&mut self) {
        self.last_reading.take().and_then(|end| receive(&end));
    }

    /// Has the last prepared graph launched. [`finish_launch`](Self::finish_launch) must follow.
    pub(super) fn begin_launch(&self) {
        self.send(Request::Launch);
    }

    /// Waits until the launch is queued.
    pub(super) fn finish_launch(&self) -> Result<Launched> {
        receive(&self.answers)
            .ok_or_else(|| Error::other("the thread that launches the steps has ended"))
    }

    /// If the thread has ended, the next answer says so.
    fn send(&self, request: Request) {
        let _ = self.requests.as_ref().map(|(requests, _)| requests.send(request));
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        if let Some((requests, thread)) = self.requests.take() {
            drop(requests);
            let _ = thread.join();
        }
    }
}

pub(super) fn nothing_to_replay() -> Error {
    Refusal::Invalid {
        setting: "loop",
        problem: "has not run its last step as a whole graph; run two steps first",
    }
    .into()
}

struct Worker {
    stream: Arc<Stream>,
    instances: Instances,
    /// Whether an instance is ready for the last graph.
    prepared: Result<()>,
    /// The instance of the part of a step before its failure, which no later step would fit.
    partial: Option<GraphExec>,
    /// A plain instance keeps its last graph until its next update, so the newest one is not given back.
    spent: Vec<Graph>,
    statistics: StepStatistics,
}

impl Worker {
    fn prepare(&mut self, graph: Graph, is_whole: bool, reading: Reading) {
        self.partial = None;
        self.prepared = self.make_ready(&graph, is_whole, reading);
        self.spent.push(graph);
    }

    fn make_ready(&mut self, graph: &Graph, is_whole: bool, reading: Reading) -> Result<()> {
        let (_current, statistics) = (self.stream.context().enter()?, &mut self.statistics);
        rules::require(!graph.has_a_pageable_copy()?, || Refusal::PageableCopyInStep)?;
        if !is_whole {
            return graph.instantiate().map(|instance| self.partial = Some(instance));
        }
        let start = Instant::now();
        if self.instances.update(graph, || drop(reading))? {
            (statistics.updates, statistics.updating) =
                (statistics.updates + 1, statistics.updating + start.elapsed());
        } else {
            self.instances.add(graph)?;
            statistics.instantiations += 1;
            statistics.instantiating += start.elapsed();
        }
        statistics.steps += 1;
        // The first launch after an update would otherwise do this, while the GPU waits.
        let start = Instant::now();
        self.instances.current().iter().try_for_each(|instance| instance.upload(&*self.stream))?;
        statistics.launching += start.elapsed();
        Ok(())
    }

    fn launch(&mut self) -> Launched {
        let (start, partial) = (Instant::now(), self.partial.take());
        let result = self.prepared.clone().and_then(|()| {
            let instance =
                partial.as_ref().or(self.instances.current()).ok_or_else(nothing_to_replay)?;
            // SAFETY: the contract of the loop's `step`, `run` or `replay`.
            unsafe { instance.launch(&*self.stream) }
        });
        self.statistics.launching += start.elapsed();
        Launched {
            result,
            statistics: self.statistics,
            new_report: self.instances.new_report.take(),
            spent: self.spent.drain(..self.spent.len().saturating_sub(1)).collect(),
        }
    }
}
