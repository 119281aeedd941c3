//! Giving each captured step of a loop an instance, and launching that instance.

use super::capturing::CapturedStep;
use super::instances::Instances;
use super::race::StepMode;
use super::statistics::StepStatistics;
use crate::context::handle::Context;
use crate::error::Result;
use crate::error::refusal::Refusal;
use crate::error::rules;
use crate::graph::handle::Graph;
use crate::graph::instance::handle::GraphExec;
use crate::overlap::options::Overlap;
use crate::overlap::report::OverlapReport;
use crate::stream::handle::BorrowedStream;
use std::time::Instant;

/// A step that is ready to be launched.
pub(super) enum PreparedStep {
    /// The whole step. The current instance has been updated or created for it.
    Whole,
    /// The work that the step queued before it failed, in an instance that no later step reuses.
    Part(Box<GraphExec>),
}

/// The part of a loop that a second thread can use while the loop's stream is being captured.
pub(super) struct Preparer {
    context: Context,
    /// The instances of overlapped graphs, or `None` for a plain loop.
    overlapped: Option<Instances>,
    plain: Instances,
    /// The mode of the next step if that has been chosen, and otherwise of the last step.
    pub(super) mode: StepMode,
    pub(super) statistics: StepStatistics,
}

impl Preparer {
    pub(super) fn new(context: &Context, options: Option<&Overlap>) -> Result<Self> {
        Ok(Self {
            context: context.clone(),
            overlapped: options.map(|_| Instances::new(context, options)).transpose()?,
            plain: Instances::new(context, None)?,
            mode: StepMode::Overlapped,
            statistics: StepStatistics::default(),
        })
    }

    pub(super) fn report(&self) -> Option<&OverlapReport> {
        self.overlapped.as_ref()?.report.as_ref()
    }

    /// Readies an instance for `step`. Also returns the step's graph, if it has one.
    pub(super) fn prepare(&mut self, step: CapturedStep) -> (Result<PreparedStep>, Option<Graph>) {
        self.statistics.capturing += step.time;
        match step.graph {
            Ok(graph) => (self.prepare_graph(&graph, step.is_whole), Some(graph)),
            Err(error) => (Err(error), None),
        }
    }

    pub(super) fn prepare_and_destroy(&mut self, step: CapturedStep) -> Result<PreparedStep> {
        let (prepared, graph) = self.prepare(step);
        self.destroy(graph);
        prepared
    }

    pub(super) fn destroy(&mut self, graph: Option<Graph>) {
        let start = Instant::now();
        drop(graph);
        self.statistics.destroying += start.elapsed();
    }

    fn prepare_graph(&mut self, graph: &Graph, is_whole: bool) -> Result<PreparedStep> {
        let (_current, statistics) = (self.context.enter()?, &mut self.statistics);
        rules::require(!graph.has_a_pageable_copy()?, || Refusal::PageableCopyInStep)?;
        if !is_whole {
            return Ok(PreparedStep::Part(graph.instantiate()?.into()));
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
        Ok(PreparedStep::Whole)
    }

    /// Does the host's part of the step's launch now, so that the GPU need not wait for it later.
    pub(super) fn upload(
        &mut self,
        step: Result<PreparedStep>,
        stream: &BorrowedStream,
    ) -> Result<PreparedStep> {
        let (step, start) = (step?, Instant::now());
        let uploaded = self.instance_of(&step).map_or(Ok(()), |it| it.upload(stream));
        self.statistics.launching += start.elapsed();
        uploaded.map(|()| step)
    }

    /// # Safety
    ///
    /// `step` is the last step that was prepared, and its work is sound to run on `stream`.
    pub(super) unsafe fn launch(
        &mut self,
        step: Result<PreparedStep>,
        stream: &BorrowedStream,
    ) -> Result<()> {
        let (step, start) = (step?, Instant::now());
        // SAFETY: the caller's contract.
        let launched = self.instance_of(&step).map_or(Ok(()), |it| unsafe { it.launch(stream) });
        self.statistics.launching += start.elapsed();
        launched
    }

    fn instance_of<'a>(&'a self, step: &'a PreparedStep) -> Option<&'a GraphExec> {
        let overlapped = self.overlapped.as_ref().filter(|_| self.mode == StepMode::Overlapped);
        match step {
            PreparedStep::Whole => overlapped.unwrap_or(&self.plain).current(),
            PreparedStep::Part(instance) => Some(instance),
        }
    }
}
