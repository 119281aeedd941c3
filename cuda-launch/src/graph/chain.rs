//! Telling whether a graph has branches.

use super::handle::Graph;
use crate::value::edge::Edge;
use crate::value::error::Result;
use crate::value::node::{Node, NodeKind};
use std::collections::HashSet;

impl Graph {
    /// Whether its nodes form one line, and none has a graph inside it.
    pub(crate) fn is_chain(&self) -> Result<bool> {
        self.source.lock(|locked| {
            let mut has_inner_graph = false;
            locked.visit_nodes(&mut |_, kind| {
                has_inner_graph |= matches!(kind, NodeKind::CHILD | NodeKind::CONDITIONAL);
                Ok(())
            })?;
            let nodes = locked.driver.graph_nodes(locked.graph)?;
            let edges = locked.driver.edges_by_consumer(locked.graph, &nodes)?;
            let distinct = |end: fn(&Edge) -> Node| {
                HashSet::<usize>::from_iter(edges.iter().map(|it| end(it).address)).len()
            };
            let counts = [edges.len(), distinct(|it| it.from), distinct(|it| it.to)];
            Ok(!has_inner_graph && counts == [nodes.len().saturating_sub(1); 3])
        })
    }
}
