//! Tests that need no kernel to run, and so run twice: against the stand-in, and on a GPU.

mod checks;
mod functions;
mod graphs;
mod handles;
mod host_functions;
mod schedulers;
