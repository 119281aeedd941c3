//! What is kept of the graph that `overlap` was given.

use crate::graph::holdings::Holdings;
use crate::graph::source::Source;
use crate::overlap::arrangement::Arrangement;
use crate::value::node::Node;
use crate::work::outline::Outline;
use std::sync::Arc;

/// A graph as it was at one moment.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) outline: Outline,
    pub(in crate::graph) owners: Owners,
}

/// What keeps alive all that an outline's work uses.
#[derive(Clone)]
pub(in crate::graph) struct Owners {
    /// By the outline's nodes.
    pub(in crate::graph) holdings: Arc<Holdings>,
    /// The graph, if the driver may hold values for it that its work needs.
    pub(in crate::graph) user_objects: Option<Arc<Source>>,
    /// The graph, if it has allocation nodes.
    pub(in crate::graph) allocator: Option<Arc<Source>>,
}

/// What a graph from `overlap` was made from, for its instances to follow.
#[derive(Clone)]
pub(in crate::graph) struct Overlapped {
    pub(in crate::graph) original: Snapshot,
    pub(in crate::graph) arrangement: Arrangement,
    /// The faster graph's nodes, at the original's positions.
    pub(in crate::graph) nodes: Vec<Option<Node>>,
}
