//! Launching a kernel: on a stream, into a capture, or as a graph's node.

pub(crate) mod adapt;
pub(crate) mod as_function;
mod captured;
mod captured_again;
mod driver_handles;
mod enqueue;
mod node;
mod slow;
pub(crate) mod typed;
mod warm;
