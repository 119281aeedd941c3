//! Which kernels a command works on, and what the user says of each.

pub mod allowance;
pub mod findings;
pub mod names;
mod selection;

pub use selection::Selection;
