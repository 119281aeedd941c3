//! Scoped stream capture.

use super::capturing::{self, Capturing};
use crate::handle::output;
use crate::lock::exclusive;
use crate::sys::{CU_STREAM_LEGACY, CUstreamCaptureMode};
use crate::{AsStream, BorrowedStream, Context, Graph, Refusal, Result, Stream};
use std::cell::{Cell, RefCell};

/// A capture in progress. Whatever is queued on its stream, or on one forked from it, goes into
/// the graph and does not run.
#[derive(Debug)]
pub struct Capture<'a> {
    context: &'a Context,
    origin: BorrowedStream<'a>,
    forks: RefCell<Vec<BorrowedStream<'a>>>,
    id: Cell<Option<u64>>,
    is_open: Cell<bool>,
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
        origin.refuse_under_capture(
            "beginning a capture",
            "use another stream, or add to the one in progress",
        )?;
        // The stricter modes would let any drop of a buffer or module lose the graph.
        // SAFETY: the stream is alive.
        unsafe {
            origin.enter()?.cuStreamBeginCapture_v2(
                origin.as_raw(),
                CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED,
            )?
        };
        let capture = Self {
            context,
            origin,
            forks: RefCell::default(),
            id: Cell::new(None),
            is_open: Cell::new(true),
        };
        let id = Capturing::of(&capture.origin)?.id;
        capturing::register(id, context);
        capture.id.set(Some(id));
        Ok(capture)
    }

    /// The stream that the capture began on.
    pub fn stream(&self) -> &BorrowedStream<'a> {
        &self.origin
    }

    /// Brings `stream` into the capture, after what the first stream has so far. It is joined
    /// back when the capture ends.
    pub fn fork(&self, stream: &'a (impl AsStream + ?Sized)) -> Result<()> {
        let stream = stream.as_stream();
        if stream.raw() <= CU_STREAM_LEGACY || (stream.is_capturing()? && !self.has(&stream)?) {
            let (operation, remedy) = (
                "forking to this stream",
                "use one that is neither the legacy stream nor in another capture",
            );
            return Err(Refusal::NotCapturable { operation, remedy }.into());
        }
        stream.follow(&self.origin)?;
        self.forks.borrow_mut().push(stream);
        Ok(())
    }

    /// Makes the first stream's later work wait for what `stream` has so far.
    pub fn join(&self, stream: &(impl AsStream + ?Sized)) -> Result<()> {
        let stream = stream.as_stream();
        if stream.raw() <= CU_STREAM_LEGACY || !stream.is_capturing()? || !self.has(&stream)? {
            let (operation, remedy) = ("joining a stream from outside it", "`fork` to it first");
            return Err(Refusal::NotCapturable { operation, remedy }.into());
        }
        self.origin.follow(&stream)
    }

    /// Whether `stream`, which is capturing, is in this capture.
    fn has(&self, stream: &BorrowedStream) -> Result<bool> {
        Ok(Some(Capturing::of(stream)?.id) == self.id.get())
    }

    /// Has the graph own `value`; see [`Graph::keep_alive`].
    pub fn keep_alive(&self, value: impl Send + 'static) -> Result<()> {
        Capturing::of(&self.origin)?.attach(value).map(drop)
    }

    fn end(&self) -> Result<Graph> {
        self.is_open.set(false);
        // Another library may have ended this capture and begun one, in which our nodes are not.
        let is_ours = matches!(self.has(&self.origin), Ok(true));
        let joined =
            self.forks.take().iter().map(|fork| self.origin.follow(fork)).fold(Ok(()), Result::and);
        let ended = self.origin.enter().and_then(|driver| {
            let _exclusive = exclusive();
            // SAFETY: the stream is alive, and the pointer is to a local.
            output(|graph| unsafe { driver.cuStreamEndCapture(self.origin.as_raw(), graph) })
        });
        let kernels =
            self.id.take().and_then(capturing::unregister).filter(|_| is_ours).unwrap_or_default();
        // SAFETY: the driver has just handed the graph over.
        let graph = unsafe { Graph::with_kernels(self.context, ended?, kernels)? };
        joined.map(|()| graph)
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        if self.is_open.get() {
            // The error or panic that brought us here is the one to report.
            let _ = self.end();
        }
    }
}
