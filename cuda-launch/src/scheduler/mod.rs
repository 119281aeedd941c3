//! Pipelines that move between streams of different priorities and devices.

mod pipeline;
mod pool;
mod submission;

pub use pipeline::{Pipeline, schedule};
pub use pool::{Scheduler, StreamPool};
pub use submission::Submission;
