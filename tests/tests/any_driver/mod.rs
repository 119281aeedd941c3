//! Tests that need no kernel to run, and so run twice: against the stand-in, and on a GPU.

pub mod allocation_nodes;
mod checks;
pub mod faults;
mod fixed_shapes;
mod freeing;
mod functions;
mod graphs;
mod handles;
pub mod host_functions;
pub mod occupancy;
pub mod panics;
mod repeated_captures;
pub mod schedulers;
mod strict;
pub mod threads;
