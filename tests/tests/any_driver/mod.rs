//! Tests that need no kernel to run, and so run twice: against the stand-in, and on a GPU.

pub mod allocation_nodes;
mod checks;
mod conditionals;
mod copies;
pub mod faults;
mod fixed_shapes;
mod freeing;
mod functions;
mod graphs;
mod handles;
pub mod host_functions;
mod instance_cache;
mod kept_buffers;
pub mod nodes;
pub mod occupancy;
mod outside_a_capture;
pub mod panics;
mod pinned;
mod pool_memory;
mod repeated_captures;
pub mod schedulers;
mod strict;
mod tensor_maps;
pub mod threads;
mod variables;
mod way_out;
pub mod whole_updates;
