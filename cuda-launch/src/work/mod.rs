//! What the nodes of a graph do, as plain data that needs no graph.

pub(crate) mod arguments;
pub(crate) mod node;
pub(crate) mod outline;
