//! Graphs: captured or built, inspected, instantiated and updated.

mod build;
pub(crate) mod capture;
mod captured_kernels;
mod edges;
pub(crate) mod handle;
pub(crate) mod instance;
pub(crate) mod kernel_node;
mod node_table;
mod source;
mod update;
