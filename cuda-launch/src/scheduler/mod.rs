//! Pipelines that move between streams of different priorities and devices.

pub(crate) mod pipeline;
pub(crate) mod pool;
pub(crate) mod submission;
mod watch;
