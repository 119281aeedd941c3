//! Capturing one step of a loop.

use super::failure::{AnyError, explain};
use super::hooks::StepServer;
use crate::context::handle::Context;
use crate::error::{Error, Result};
use crate::graph::handle::Graph;
use crate::stream::handle::BorrowedStream;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What a step's closure did: it returned, failed or panicked.
pub(super) type Outcome<T> = std::thread::Result<Result<T>>;

/// The work that a step's closure queued.
pub(super) struct CapturedStep {
    pub(super) graph: Result<Graph>,
    /// False if the closure failed or panicked.
    pub(super) is_whole: bool,
    /// How long the capture took.
    pub(super) time: Duration,
}

pub(super) fn capture_step<T, E: Into<AnyError>>(
    context: &Context,
    stream: &BorrowedStream,
    server: &Arc<StepServer>,
    step: impl FnOnce() -> Result<T, E>,
) -> (Outcome<T>, CapturedStep) {
    let (start, mut outcome) = (Instant::now(), None);
    server.begin_step();
    let graph = context.capture(stream, |_| {
        let step = || step().map_err(|error| explain(error.into()));
        outcome = Some(server.serve(|| catch_unwind(AssertUnwindSafe(step))));
        Ok(())
    });
    // The closure was not called if the capture could not begin.
    let outcome = outcome.unwrap_or_else(|| {
        let error = graph.as_ref().err().cloned();
        Ok(Err(error.unwrap_or_else(|| Error::other("the step was not called"))))
    });
    let is_whole = matches!(outcome, Ok(Ok(_)));
    (outcome, CapturedStep { graph, is_whole, time: start.elapsed() })
}

/// Combines a step's outcome with its launch's result. The step's own failure takes precedence,
/// since it may have caused the launch to fail.
pub(super) fn combine_results<T>(outcome: Outcome<T>, launched: Result<()>) -> Result<T> {
    let output = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
    launched.map(|()| output)
}
