//! Scoped stream capture.

use super::handle::Graph;
use super::node_table::NodeTable;
use super::source::Source;
use crate::context::captures::{ActiveCapture, LEGACY_STREAM, Use};
use crate::context::handle::Context;
use crate::driver::capture::capture_lost;
use crate::driver::entry::Entered;
use crate::driver::handle::{Claimed, RawStream};
use crate::resource::access::{Access, not_capturable};
use crate::resource::stream::{AsStream, BorrowedStream, Stream};
use crate::value::error::Result;
use crate::value::serial::Serial;
use cuda_launch_sys::CUevent_flags;
use std::cell::RefCell;
use std::sync::Arc;

/// A capture in progress. Whatever is queued on its stream, or on one forked from it, goes into
/// the graph and does not run.
pub struct Capture<'a> {
    context: &'a Context,
    origin: BorrowedStream<'a>,
    forks: RefCell<Vec<BorrowedStream<'a>>>,
    active: Arc<ActiveCapture>,
}

impl Stream {
    /// Records what `record` queues on this stream, and on streams forked from it, as a graph.
    ///
    /// If `record` fails or panics, the capture ends and the streams can be used as before. Other
    /// threads may use CUDA meanwhile, and `record` may allocate and load modules.
    ///
    /// ```no_run
    /// # use cuda_launch::*;
    /// # fn overlap(context: &Context, producer: &Function, consumer: &Function) -> Result<Graph> {
    /// let (left, right, ready) = (context.stream()?, context.stream()?, context.event()?);
    /// let config = LaunchConfig::new(132, 256);
    /// left.capture(|capture| {
    ///     capture.fork(&right)?;
    ///     // SAFETY: the kernels take no arguments.
    ///     unsafe { producer.launch(&left, &config.programmatic_event(&ready), ())? };
    ///     right.wait(&ready)?;
    ///     unsafe { consumer.launch(&right, &config, ())? };
    ///     Ok(())
    /// })
    /// # }
    /// ```
    #[doc(alias = "cuStreamBeginCapture")]
    pub fn capture<'a>(&'a self, record: impl FnOnce(&Capture<'a>) -> Result<()>) -> Result<Graph> {
        self.context().capture(self, record)
    }
}

impl Context {
    /// Does what [`Stream::capture`] does, on any stream of this context.
    pub fn capture<'a>(
        &'a self,
        stream: &'a (impl AsStream + ?Sized),
        record: impl FnOnce(&Capture<'a>) -> Result<()>,
    ) -> Result<Graph> {
        let capture = Capture::begin(self, stream.as_stream())?;
        record(&capture)?;
        capture.end()
    }
}

impl<'a> Capture<'a> {
    fn begin(context: &'a Context, origin: BorrowedStream<'a>) -> Result<Self> {
        origin.borrowed_context().require_same("stream", context.as_borrowed(), "capture")?;
        let active = ActiveCapture::of_this_thread();
        begin_on(&origin, &active)?;
        Ok(Self { context, origin, forks: RefCell::default(), active })
    }

    /// The stream that the capture began on.
    pub fn stream(&self) -> &BorrowedStream<'a> {
        &self.origin
    }

    /// Brings `stream` into the capture, after what the first stream has so far. It is joined
    /// back when the capture ends.
    pub fn fork(&self, stream: &'a (impl AsStream + ?Sized)) -> Result<()> {
        let stream = stream.as_stream();
        if stream.key() == LEGACY_STREAM || (stream.is_capturing()? && !self.has(&stream)?) {
            let remedy = "use one that is neither the legacy stream nor in another capture";
            return Err(not_capturable("forking to this stream", remedy));
        }
        stream.follow(&self.origin)?;
        self.forks.borrow_mut().push(stream);
        Ok(())
    }

    /// Makes the first stream's later work wait for what `stream` has so far.
    pub fn join(&self, stream: &(impl AsStream + ?Sized)) -> Result<()> {
        let stream = stream.as_stream();
        if stream.key() == LEGACY_STREAM || !self.has(&stream)? {
            return Err(not_capturable("joining a stream from outside it", "`fork` to it first"));
        }
        self.origin.follow(&stream)
    }

    fn has(&self, stream: &BorrowedStream) -> Result<bool> {
        let mut is_member = false;
        stream.enter()?.access(&mut |access| {
            is_member =
                matches!(access, Access::Captured(it) if Arc::ptr_eq(it.capture, &self.active));
            Ok(())
        })?;
        Ok(is_member)
    }

    /// Has the graph own `value`; see [`Graph::keep_alive`].
    pub fn keep_alive(&self, value: impl Send + 'static) -> Result<()> {
        self.attach(Box::new(value))
    }

    fn attach(&self, value: Box<dyn Send>) -> Result<()> {
        let (entered, mut slot) = (self.origin.enter()?, Some(value));
        entered.access(&mut |access| {
            let Access::Captured(capture) = access else { return Err(capture_lost().into()) };
            let attach =
                |value| entered.driver.attach(capture.graph(), value, &entered.state.releaser);
            slot.take().map_or(Ok(()), attach)
        })
    }

    fn end(&self) -> Result<Graph> {
        let driver = self.context.enter();
        let mut locked = self.active.lock().ok_or(capture_lost())?;
        // SAFETY: every call on a member holds this lock.
        let stream = unsafe { Claimed::new(self.origin.live(), &locked) };
        // Under the lock, so that no other thread adds to a fork between its join and the end.
        let join = |fork: &BorrowedStream| {
            let fork_driver = fork.enter()?.driver;
            let event = fork_driver.temporary_event(CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
            // SAFETY: a fork is a member too.
            fork_driver.record(unsafe { Claimed::new(fork.live(), &locked) }, event.claimed())?;
            self.context.enter()?.wait(stream, event.claimed())
        };
        let joined = self.forks.take().iter().map(join).fold(Ok(()), Result::and);
        let ended = driver.and_then(|driver| {
            // Another library may have ended this capture and begun one, in which our nodes are not.
            let info = driver.capture_info(stream);
            let is_ours = matches!(info, Ok(Some(info)) if self.active.has_id(info.id));
            Ok((driver.end_capture(stream)?, is_ours))
        });
        let contents = std::mem::take(&mut *locked);
        self.active.finish();
        drop(locked);

        let (raw, is_ours) = ended?;
        let table = match contents.nodes.and_then(|nodes| nodes.downcast::<NodeTable>().ok()) {
            Some(mut table) if is_ours => {
                table.closures = contents.closures;
                *table
            }
            _ => NodeTable::new(Serial::UNKNOWN),
        };
        let graph = Graph(Source::new(self.context, raw, table, None));
        joined.map(|()| graph)
    }
}

fn begin_on(stream: &BorrowedStream, active: &Arc<ActiveCapture>) -> Result<()> {
    let (operation, remedy) =
        ("beginning a capture", "use another stream, or add to the one in progress");
    let entered = stream.enter()?;
    entered.claim_uncaptured(Use::Brief, operation, remedy)?;
    let mut locked = active.lock().ok_or(capture_lost())?;
    locked.nodes = Some(Box::new(NodeTable::new(Serial::next())));
    let start = |stream: Claimed<RawStream>| {
        active.set_id(begin_in_driver(&entered.driver, stream)?);
        Ok(())
    };
    entered
        .join_capture(active, &locked, &start)
        .and_then(|joined| joined.ok_or_else(|| not_capturable(operation, remedy)))
        .inspect_err(|_| active.finish())
}

/// Returns the capture's id.
fn begin_in_driver(driver: &Entered, stream: Claimed<RawStream>) -> Result<u64> {
    driver.begin_capture(stream)?;
    let id = driver.capture_info(stream).and_then(|info| Ok(info.ok_or(capture_lost())?.id));
    if id.is_err()
        && let Ok(graph) = driver.end_capture(stream)
    {
        // SAFETY: no other thread knows of the graph.
        unsafe { driver.destroy(graph) };
    }
    id
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        if !self.active.is_over() {
            // The error or panic that brought us here is the one to report.
            let _ = self.end();
        }
    }
}

impl std::fmt::Debug for Capture<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Capture");
        fields.field("origin", &self.origin).field("forks", &self.forks).finish_non_exhaustive()
    }
}
