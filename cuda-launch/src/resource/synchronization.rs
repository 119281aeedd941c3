//! Waiting for a stream, and asking how far it is.

use super::stream::BorrowedStream;
use crate::context::captures::Use;
use crate::value::error::Result;

impl BorrowedStream<'_> {
    /// Waits for the work queued so far, and reports a fault or a host function's panic.
    pub fn synchronize(&self) -> Result<()> {
        self.wait_until_complete()?;
        let panics = &self.state()?.panics;
        panics.destination_of(self.key()).map_or(Ok(()), |pipeline| pipeline.take())?;
        panics.of_context.take()
    }

    /// Waits for the work queued so far, and leaves a panic to be reported later.
    pub(crate) fn wait_until_complete(&self) -> Result<()> {
        let entered = self.enter()?;
        entered
            .claim_uncaptured(
                Use::Blocking,
                "synchronizing",
                "synchronize after the graph is launched",
            )
            .and_then(|stream| entered.driver.synchronize_stream(stream.handle()))
            .inspect_err(|_| entered.state.drop_closures_if_lost(&entered.driver))
    }

    /// Whether the work queued so far is done.
    pub fn is_complete(&self) -> Result<bool> {
        let (entered, remedy) = (self.enter()?, "query it after the graph is launched");
        let stream = entered.claim_uncaptured(Use::Brief, "querying a stream", remedy)?;
        entered.driver.is_stream_complete(stream.handle())
    }

    /// Whether the stream is being captured, by this crate or by anyone else.
    pub fn is_capturing(&self) -> Result<bool> {
        Ok(self.enter()?.driver.is_capturing(self.live())?)
    }
}
