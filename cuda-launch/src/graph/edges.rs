//! Listing and adding dependencies between nodes.

use super::handle::Graph;
use super::source::Locked;
use crate::value::edge::{Edge, EdgeKind};
use crate::value::error::Result;
use crate::value::event::{AsEvent, BorrowedEvent};
use crate::value::node::Node;
use crate::value::refusal::Refusal;
use crate::value::rules;
use cuda_launch_sys::CUresult;

impl Graph {
    /// Every edge. A driver older than CUDA 12.3 reports them all as `Full`.
    #[doc(alias = "cuGraphGetEdges")]
    pub fn edges(&self) -> Result<Vec<Edge>> {
        self.0.lock(|locked| {
            let (mut edges, serial) =
                (locked.driver.graph_edges(locked.graph)?, locked.table.serial);
            for edge in &mut edges {
                (edge.from, edge.to) = (edge.from.of_graph(serial), edge.to.of_graph(serial));
            }
            Ok(edges)
        })
    }

    /// Makes `to` depend on `from`.
    #[doc(alias = "cuGraphAddDependencies")]
    pub fn add_edge(&self, from: Node, to: Node, kind: EdgeKind) -> Result<()> {
        self.0.lock(|locked| {
            locked.check_edge(from, to, kind)?;
            locked.add_edge(from, to, kind)
        })
    }

    /// Makes `node` wait for `event`, as a stream would under capture: it gets the matching edge
    /// from the last kernel whose config, given to [`add_kernel`](Self::add_kernel), names the event.
    /// If its own config does too, the edge is from the one before it.
    ///
    /// On a driver older than CUDA 12.3 the edge is `Full`.
    pub fn add_wait(&self, node: Node, event: &(impl AsEvent + ?Sized)) -> Result<()> {
        self.add_wait_for(node, event.as_event())
    }

    fn add_wait_for(&self, node: Node, event: BorrowedEvent) -> Result<()> {
        self.0.lock(|locked| {
            let (from, kind) =
                locked.table.producer(event, node).ok_or(Refusal::EventNotInGraph)?;
            locked.check_edge(from, node, kind)?;
            let kind = if locked.driver.has_edge_kinds() { kind } else { EdgeKind::Full };
            locked.add_edge(from, node, kind)
        })
    }
}

impl Locked<'_> {
    fn check_edge(&mut self, from: Node, to: Node, kind: EdgeKind) -> Result<()> {
        self.own_node(from)?;
        self.own_node(to)?;
        kind.to_raw()?;
        if kind == EdgeKind::Full {
            return Ok(());
        }
        self.kernel(from)?;
        let (consumer, _) = self.kernel(to)?;
        if kind.is_programmatic() {
            consumer.require_can_wait()?;
        }
        rules::require(from != to, || Refusal::Invalid {
            setting: "to",
            problem: "is the same node as `from`",
        })
    }

    fn add_edge(&mut self, from: Node, to: Node, kind: EdgeKind) -> Result<()> {
        let ends = [self.own_node(from)?, self.own_node(to)?];
        self.driver.add_edge(self.graph, ends, kind).map_err(|error| {
            let hint = "two different nodes can be joined once";
            error.with_hint(CUresult::CUDA_ERROR_INVALID_VALUE, hint)
        })
    }
}
