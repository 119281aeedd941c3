//! Pipelines that move between streams of different priorities and devices, fork and join.

pub(crate) mod pipeline;
pub(crate) mod pool;
mod progress;
mod streams;
pub(crate) mod submission;
mod watch;
