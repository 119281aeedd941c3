//! Queuing work: on a stream, into a capture, or as a graph's node.

pub(crate) mod adapt;
mod allocation;
pub(crate) mod as_function;
mod captured;
mod captured_again;
mod driver_handles;
mod enqueue;
mod external_events;
mod host_function;
mod node;
mod slow;
mod transfer;
pub(crate) mod typed;
mod warm;
