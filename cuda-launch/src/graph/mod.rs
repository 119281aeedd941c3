//! Graphs: captured or built, inspected, instantiated and updated.

mod build;
pub(crate) mod cache;
pub(crate) mod capture;
mod captured_nodes;
mod conditional;
mod declined_update;
mod edges;
mod follower;
mod following;
pub(crate) mod handle;
pub(crate) mod holdings;
mod inner_graphs;
pub(crate) mod instance;
mod instance_kernels;
mod instance_nodes;
mod kernel_changes;
pub(crate) mod kernel_node;
pub(crate) mod node_contents;
mod node_table;
pub(crate) mod node_work;
mod nodes;
pub(crate) mod outline;
mod replay;
mod source;
pub(crate) mod template;
mod versions;
pub(crate) mod whole_update;
