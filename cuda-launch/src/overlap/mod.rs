//! Deciding how a graph runs faster: which kernels are swapped, which edges stay, and where its temporary
//! memory goes. It works on an [`Outline`](crate::work::outline::Outline), and touches no graph.

pub(crate) mod arrangement;
pub(crate) mod change;
pub(crate) mod choice;
mod copies;
pub(crate) mod hindrance;
mod identify;
mod kernel_names;
pub(crate) mod options;
pub(crate) mod placer;
pub(crate) mod planner;
pub(crate) mod report;
pub(crate) mod sources;
mod summary;
pub(crate) mod temporaries;
mod touches;
