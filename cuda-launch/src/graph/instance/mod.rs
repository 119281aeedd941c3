//! Instances of graphs: making, launching, changing and updating them.

mod as_child;
pub(crate) mod cache;
mod declined_update;
pub(crate) mod handle;
mod kernels;
mod nodes;
mod placement;
mod rearranged;
mod rearranging;
mod replay;
mod unchecked;
mod versions;
pub(crate) mod whole_update;
mod writing;
