//! Deciding which kernels are replaced, which edges stay, and where temporary memory goes.
//!
//! Planning works on an [`Outline`](crate::graph::outline::Outline), and changes no graph.

pub(crate) mod arrangement;
pub(crate) mod change;
pub(crate) mod choice;
pub(crate) mod edge_kinds;
pub(crate) mod kernel_planner;
mod launch_size;
pub(crate) mod planner;
pub(crate) mod temporaries;
pub(crate) mod touches;
