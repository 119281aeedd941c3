//! Graphs: captured or built, inspected, instantiated and updated.

mod build;
pub(crate) mod capture;
mod captured_nodes;
mod conditional;
mod edges;
pub(crate) mod handle;
pub(crate) mod holdings;
mod host_copies;
mod inner_graphs;
pub(crate) mod instance;
mod kernel_changes;
pub(crate) mod kernel_node;
pub(crate) mod node_contents;
mod node_table;
pub(crate) mod node_work;
mod nodes;
pub(crate) mod overlapped;
mod source;
