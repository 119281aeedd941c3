//! The instances of a loop, one for each graph structure that its recent steps have had.

use crate::context::handle::Context;
use crate::graph::handle::Graph;
use crate::graph::instance::handle::GraphExec;
use crate::overlap::graph::making::is_overlap_refusal;
use crate::overlap::graph::making::overlap_by;
use crate::overlap::graph::original::Snapshot;

use crate::error::{Error, Result};
use crate::graph::outline::Outline;
use crate::overlap::options::Overlap;
use crate::overlap::planning::choice::Choices;
use crate::overlap::planning::planner::Planner;
use crate::overlap::report::OverlapReport;
use crate::stream::handle::BorrowedStream;
use std::sync::Arc;

/// The most instances that are kept. A library may pick other kernels, with other clusters, as a
/// sequence length changes, and go back to the earlier ones later.
const MOST_INSTANCES: usize = 8;

pub(super) struct Instances {
    /// `None` for plain graphs.
    planner: Option<Arc<Planner>>,
    /// The instances, with the most recently used first.
    recent: Vec<GraphExec>,
    /// The report for the newest instance.
    pub(super) report: Option<OverlapReport>,
}

impl Instances {
    pub(super) fn new(context: &Context, options: Option<&Overlap>) -> Result<Self> {
        let planner = options
            .map(|options| Planner::new(context, options, Choices::default()))
            .transpose()?;
        Ok(Self { planner, recent: Vec::new(), report: None })
    }

    /// The instance that was last updated or added.
    pub(super) fn current(&self) -> Option<&GraphExec> {
        self.recent.first()
    }

    /// Does the host's part of the current instance's next launch now, so that the GPU need not
    /// wait for it later.
    pub(super) fn upload(&self, stream: &BorrowedStream) -> Result<()> {
        self.current().map_or(Ok(()), |it| it.upload(stream))
    }

    fn latest_outline(&self) -> Option<&Outline> {
        self.recent.iter().find_map(GraphExec::rearranged_outline)
    }

    /// Updates an instance from `graph` and makes it current. Returns false if no instance fits.
    pub(super) fn update(&mut self, graph: &Graph) -> Result<bool> {
        let found = match self.update_overlapped(graph) {
            Ok(None) => self.update_plain(graph)?,
            Err(error) if is_overlap_refusal(&error) => self.update_plain(graph)?,
            found => found?,
        };
        Ok(found.map(|at| self.recent[..=at].rotate_right(1)).is_some())
    }

    fn update_overlapped(&mut self, graph: &Graph) -> Result<Option<usize>> {
        let Some(latest) = self.latest_outline() else {
            return Ok(None);
        };
        let new = Snapshot::of(graph, Some(latest))?;
        let fits = |instance: &GraphExec| {
            instance.rearranged_outline().is_some_and(|old| {
                old.require_structure_of(&new.outline).is_ok()
                    && old.has_attributes_of(&new.outline)
            })
        };
        let Some(at) = self.recent.iter().position(fits) else { return Ok(None) };
        self.recent[at].update_rearranged(graph, new, true).map(|()| Some(at))
    }

    fn update_plain(&mut self, graph: &Graph) -> Result<Option<usize>> {
        for (at, instance) in
            self.recent.iter_mut().enumerate().filter(|(_, it)| it.rearranged_outline().is_none())
        {
            match instance.update(graph) {
                Err(Error::UpdateDeclined(_)) => {}
                updated => return updated.map(|()| Some(at)),
            }
        }
        Ok(None)
    }

    /// Adds an instance of `graph`, which is overlapped if that is wanted and possible.
    pub(super) fn add(&mut self, graph: &Graph) -> Result<()> {
        let latest = self.latest_outline();
        let faster =
            match self.planner.clone().map(|planner| overlap_by(graph, latest, |_| Ok(planner))) {
                None => None,
                Some(Ok((faster, report))) => {
                    self.report = Some(report);
                    Some(faster)
                }
                Some(Err(error)) if is_overlap_refusal(&error) => {
                    self.report = Some(OverlapReport::of_refusal(error.to_string()));
                    None
                }
                Some(Err(error)) => return Err(error),
            };
        let instance = faster.as_ref().unwrap_or(graph).instantiate()?;
        self.recent.insert(0, instance);
        self.recent.truncate(MOST_INSTANCES);
        Ok(())
    }
}
