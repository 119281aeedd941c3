//! The names and kinds of graph nodes.

use super::serial::Serial;
use cuda_launch_sys::{self as sys, CUgraphNodeType};
use std::cmp::Ordering;

/// The name of a node within its graph and that graph's instances. Any other graph refuses it.
///
/// Nodes compare by their handles, except that one which got the handle of a [removed](crate::Graph::remove_node)
/// node differs from that, and from what `from_raw` gives.
#[doc(alias = "CUgraphNode")]
#[derive(Clone, Copy)]
pub struct Node {
    pub(crate) address: usize,
    /// The graph that gave it out.
    pub(crate) graph: Serial,
    /// Whether a removed node of that graph had the address. `graph` is then a number of its own.
    is_successor: bool,
}

impl Node {
    /// The node with this handle. A graph makes sure that it is its own before using it.
    pub fn from_raw(raw: sys::CUgraphNode) -> Self {
        Self::at(raw.expose_provenance())
    }

    /// The driver's handle.
    #[inline]
    pub fn as_raw(self) -> sys::CUgraphNode {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    #[inline]
    pub(crate) fn at(address: usize) -> Self {
        Self { address, graph: Serial::UNKNOWN, is_successor: false }
    }

    /// `later` is the number of the node that is now at this address, if one was removed there.
    #[inline]
    pub(crate) fn of_graph(self, graph: Serial, later: Option<Serial>) -> Self {
        Self { graph: later.unwrap_or(graph), is_successor: later.is_some(), ..self }
    }

    #[inline]
    fn identity(self) -> (usize, Option<Serial>) {
        (self.address, self.is_successor.then_some(self.graph))
    }
}

impl PartialEq for Node {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Node {}

impl PartialOrd for Node {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Node {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl std::hash::Hash for Node {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Node({:#x})", self.address)
    }
}

/// What a node does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NodeKind {
    /// It launches a kernel.
    Kernel,
    /// It calls a host function.
    HostFunction,
    /// It copies memory.
    Copy,
    /// It fills memory.
    Fill,
    /// Any other kind. The common ones have constants, such as [`NodeKind::EMPTY`].
    Other(CUgraphNodeType),
}

impl NodeKind {
    /// It does nothing, and only joins edges.
    pub const EMPTY: Self = Self::Other(CUgraphNodeType::CU_GRAPH_NODE_TYPE_EMPTY);
    /// It records an event.
    pub const RECORD: Self = Self::Other(CUgraphNodeType::CU_GRAPH_NODE_TYPE_EVENT_RECORD);
    /// It waits for an event.
    pub const WAIT: Self = Self::Other(CUgraphNodeType::CU_GRAPH_NODE_TYPE_WAIT_EVENT);
    /// It runs a child graph.
    pub const CHILD: Self = Self::Other(CUgraphNodeType::CU_GRAPH_NODE_TYPE_GRAPH);
    /// It runs one of its bodies, or repeats one, as a kernel decides.
    pub const CONDITIONAL: Self = Self::Other(CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL);
    /// It allocates memory.
    pub const ALLOCATION: Self = Self::Other(CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEM_ALLOC);
    /// It frees memory.
    pub const FREE: Self = Self::Other(CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEM_FREE);

    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Self::Kernel => "a kernel",
            Self::HostFunction => "a host function",
            Self::Copy => "a copy",
            Self::Fill => "a fill",
            Self::EMPTY => "an empty node",
            Self::RECORD => "a record of an event",
            Self::WAIT => "a wait for an event",
            Self::CHILD => "a child graph",
            Self::CONDITIONAL => "a conditional node",
            Self::ALLOCATION => "an allocation",
            Self::FREE => "a release of memory",
            Self::Other(_) => "another library's node",
        }
    }

    pub(crate) fn from_raw(raw: CUgraphNodeType) -> Self {
        match raw {
            CUgraphNodeType::CU_GRAPH_NODE_TYPE_KERNEL => NodeKind::Kernel,
            CUgraphNodeType::CU_GRAPH_NODE_TYPE_HOST => NodeKind::HostFunction,
            CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEMCPY => NodeKind::Copy,
            CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEMSET => NodeKind::Fill,
            other => NodeKind::Other(other),
        }
    }
}

impl std::fmt::Debug for NodeKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match *self {
            Self::Kernel => "Kernel",
            Self::HostFunction => "HostFunction",
            Self::Copy => "Copy",
            Self::Fill => "Fill",
            Self::EMPTY => "EMPTY",
            Self::RECORD => "RECORD",
            Self::WAIT => "WAIT",
            Self::CHILD => "CHILD",
            Self::CONDITIONAL => "CONDITIONAL",
            Self::ALLOCATION => "ALLOCATION",
            Self::FREE => "FREE",
            Self::Other(raw) => return f.debug_tuple("Other").field(&raw).finish(),
        })
    }
}
