//! What is known of the graphs inside child and conditional nodes.
//!
//! The driver says little of an update that it declines for something in there, and before CUDA 13.2
//! does not list a conditional node's bodies.

use super::handle::Graph;
use super::holdings::Holdings;
use super::node_table::NodeTable;
use super::source::Locked;
use crate::driver::handle::{Claimed, Live, RawGraph, RawNode};
use crate::driver::node_work::RawWork;
use crate::value::decline::DeclineReason;
use crate::value::error::Result;
use crate::value::handle::Handle;
use crate::value::node::{Node, NodeKind};
use cuda_launch_sys::{CUgraph, CUgraphConditionalNodeType};
use std::sync::Arc;

/// Those of one node.
pub(crate) struct InnerGraphs {
    /// `None` for a child.
    pub(super) conditional: Option<CUgraphConditionalNodeType>,
    pub(super) graphs: Vec<InnerGraph>,
}

pub(super) struct InnerGraph {
    /// A body lives as long as its node. A child is a copy, which the driver names.
    body: Option<Handle<RawGraph>>,
    node_count: usize,
    nested: Vec<Arc<InnerGraphs>>,
}

impl InnerGraph {
    /// `locked` is `graph`.
    pub(super) fn of(graph: &Graph, locked: &mut Locked) -> Result<Self> {
        let node_count = locked.list_nodes()?.len();
        let nested = in_order(&graph.holdings(locked), locked.table);
        Ok(Self {
            body: graph.source.standing.is_body.then(|| Handle(locked.graph.get())),
            node_count,
            nested: nested.into_iter().map(|(_, inner)| inner).collect(),
        })
    }
}

/// The nodes that have inner graphs, in the table's order.
pub(super) fn in_order(holdings: &Holdings, table: &NodeTable) -> Vec<(Node, Arc<InnerGraphs>)> {
    let placed =
        |(node, inner): (Node, &Arc<InnerGraphs>)| Some((table.position(node)?, inner.clone()));
    let mut all = Vec::from_iter(holdings.inner_graphs().filter_map(placed));
    all.sort_by_key(|(position, _)| *position);
    all.into_iter().map(|(position, inner)| (table.node(position), inner)).collect()
}

impl InnerGraphs {
    fn nested(&self) -> impl Iterator<Item = &Self> {
        self.graphs.iter().flat_map(|graph| &graph.nested).map(|inner| &**inner)
    }

    /// How many conditional nodes these are, at any depth.
    pub(super) fn conditional_count(&self) -> usize {
        usize::from(self.conditional.is_some())
            + self.nested().map(Self::conditional_count).sum::<usize>()
    }

    /// How these differ from the instance's, as far as is known, and the kind of the inner node that
    /// this is about, if any.
    pub(super) fn difference_from(
        &self,
        instance: &Self,
    ) -> Option<(DeclineReason, Option<NodeKind>)> {
        if self.conditional != instance.conditional {
            return Some((DeclineReason::Kind, None));
        }
        if self.graphs.len() != instance.graphs.len() {
            let (instance, graph) = (instance.graphs.len(), self.graphs.len());
            return Some((DeclineReason::BodyCount { instance, graph }, None));
        }
        let mut counts = instance
            .graphs
            .iter()
            .zip(&self.graphs)
            .map(|(old, new)| (old.node_count, new.node_count));
        if let Some((instance, graph)) = counts.find(|(old, new)| old != new) {
            return Some((DeclineReason::InnerNodeCount { instance, graph }, None));
        }
        self.nested().zip(instance.nested()).find_map(|(new, old)| {
            let own = new.conditional.map_or(NodeKind::CHILD, |_| NodeKind::CONDITIONAL);
            new.difference_from(old).map(|(reason, deeper)| (reason, deeper.or(Some(own))))
        })
    }

    fn bodies(&self, all: &mut Vec<CUgraph>) {
        all.extend(self.graphs.iter().filter_map(|graph| graph.body).map(Handle::get));
        self.nested().for_each(|inner| inner.bodies(all));
    }
}

impl<'a> Locked<'a> {
    /// The handle of `wanted`, if that is inside `node` at any depth. `inner` is what the graph's holdings have for it.
    pub(super) fn find_inside(
        &mut self,
        (node, inner): (Node, Option<&InnerGraphs>),
        wanted: Node,
    ) -> Result<Option<Claimed<'a, RawNode>>> {
        let driver = self.driver;
        let child_of = |node| match driver.node_kind(node)? {
            NodeKind::CHILD => driver.node_work(node, NodeKind::CHILD).map(|work| match work {
                Some(RawWork::Child(child)) => Some(child),
                _ => None,
            }),
            _ => Ok(None),
        };
        let mut graphs = Vec::from_iter(child_of(self.own_node(node)?)?);
        inner.inspect(|inner| inner.bodies(&mut graphs));
        while let Some(graph) = graphs.pop() {
            // SAFETY: it lives as long as `node`, and is used only along with this graph.
            let graph = unsafe { Claimed::new(Live::new(graph), self.source) };
            for node in driver.graph_nodes(graph)? {
                // SAFETY: the driver has just listed it.
                let own = unsafe { graph.node(node.as_raw()) };
                if node.address == wanted.address {
                    return Ok(Some(own));
                }
                graphs.extend(child_of(own)?);
            }
        }
        Ok(None)
    }
}
