//! Streams, owned and borrowed.

use crate::attribute::{Target, native};
use crate::context::Entered;
use crate::event::is_ready;
use crate::generated::codecs::cu_launch_attribute_priority as priority;
use crate::handle::{Handle, forward_through_pointers, output};
use crate::sys::{self, CUstream_flags, CUstreamCaptureStatus};
use crate::{
    AsEvent, Attribute, AttributeInfo, BorrowedContext, BorrowedEvent, Context, Priority, Refusal,
    Result, Scope, host,
};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Anything that is a CUDA stream. Implement it to use your own type wherever a stream is taken.
pub trait AsStream {
    /// Lends the stream.
    fn as_stream(&self) -> BorrowedStream<'_>;
}

forward_through_pointers!(AsStream { as_stream -> BorrowedStream<'_> });

/// A stream that someone else keeps alive for `'a`. Dropping it destroys nothing.
///
/// It has every stream operation; a [`Stream`] dereferences to it.
// Neither `Copy` nor `Clone`: a `Stream` lends out one whose own lifetime is `'static`.
pub struct BorrowedStream<'a> {
    raw: Handle<sys::CUstream_st>,
    context: BorrowedContext<'a>,
    may_capture: MayCapture<'a>,
}

/// Whether a launch has to ask the driver if the stream is capturing, which costs 1% of a launch.
///
/// A capture begins or spreads only through the stream's handle. So for a stream of our own the
/// answer is known until it has been captured or its handle has been given out.
enum MayCapture<'a> {
    Own(AtomicBool),
    Shared(&'a AtomicBool),
}

impl<'a> BorrowedStream<'a> {
    /// Borrows a stream, which may be null or one of the default streams. It calls nothing.
    ///
    /// # Safety
    ///
    /// `raw` is a stream of `context` that lives for `'a`. No other library ends a capture of it
    /// while a call of this crate's is adding to that capture.
    #[inline]
    pub const unsafe fn from_raw(context: BorrowedContext<'a>, raw: sys::CUstream) -> Self {
        Self { raw: Handle(raw), context, may_capture: MayCapture::Own(AtomicBool::new(true)) }
    }

    /// The driver's handle.
    #[inline]
    pub fn as_raw(&self) -> sys::CUstream {
        if !self.may_capture().load(Relaxed) {
            self.may_capture().store(true, Relaxed);
        }
        self.raw()
    }

    /// The handle, for a call that cannot start a capture.
    #[inline]
    pub(crate) fn raw(&self) -> sys::CUstream {
        self.raw.get()
    }

    #[inline]
    fn may_capture(&self) -> &AtomicBool {
        match &self.may_capture {
            MayCapture::Own(flag) => flag,
            MayCapture::Shared(flag) => flag,
        }
    }

    /// Whether the stream is not capturing and knows its context, which a default stream does not.
    #[inline]
    pub(crate) fn is_plain(&self, driver: &sys::Driver) -> bool {
        let ask =
            || self.raw() > sys::CU_STREAM_PER_THREAD && self.capture_status(driver) == Ok(false);
        !self.may_capture().load(Relaxed) || ask()
    }

    /// The context that it belongs to.
    #[inline]
    pub fn borrowed_context(&self) -> BorrowedContext<'_> {
        self.context
    }

    /// Records `event` after the work queued so far.
    #[doc(alias = "cuEventRecord")]
    pub fn record(&self, event: &(impl AsEvent + ?Sized)) -> Result<()> {
        let event = event.as_event();
        event
            .context
            .map_or(Ok(()), |context| context.require_same("event", self.context, "stream"))?;
        // SAFETY: both are alive.
        unsafe { self.enter()?.cuEventRecord(event.as_raw(), self.raw()) }.map_err(Into::into)
    }

    /// Makes later work wait for `event`, which may be of another context or device.
    #[doc(alias = "cuStreamWaitEvent")]
    pub fn wait(&self, event: &(impl AsEvent + ?Sized)) -> Result<()> {
        let event = event.as_event();
        let driver = self.enter()?;
        // SAFETY: both are alive.
        unsafe { driver.cuStreamWaitEvent(self.raw(), event.as_raw(), 0)? };
        // An event of a capture draws the stream into it.
        if !self.may_capture().load(Relaxed) && self.capture_status(&driver) != Ok(false) {
            self.may_capture().store(true, Relaxed);
        }
        Ok(())
    }

    /// Orders this stream's later work after `other`'s earlier work, on the device.
    pub(crate) fn follow(&self, other: &BorrowedStream) -> Result<()> {
        let driver = other.context.enter()?;
        let untimed = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING.0;
        // SAFETY: the pointer is to a local. The event is of `other`'s context and lives until it is
        // destroyed here, which the driver allows while a stream still waits for it.
        unsafe {
            let event = BorrowedEvent::from_raw(
                other.context,
                output(|raw| driver.cuEventCreate(raw, untimed))?,
            );
            let ordered = other.record(&event).and_then(|()| self.wait(&event));
            let _ = driver.cuEventDestroy_v2(event.as_raw());
            ordered
        }
    }

    /// Waits for the work queued so far, and reports a fault or a host function's panic.
    pub fn synchronize(&self) -> Result<()> {
        self.finish()?;
        host::take_panic(self.context)
    }

    pub(crate) fn finish(&self) -> Result<()> {
        self.refuse_under_capture("synchronizing", "synchronize after the graph is launched")?;
        // SAFETY: the stream is alive.
        unsafe { self.enter()?.cuStreamSynchronize(self.raw()) }.map_err(Into::into)
    }

    /// Whether the work queued so far is done.
    pub fn is_complete(&self) -> Result<bool> {
        self.refuse_under_capture("querying a stream", "query it after the graph is launched")?;
        // SAFETY: the stream is alive.
        is_ready(unsafe { self.enter()?.cuStreamQuery(self.raw()) })
    }

    /// Whether the stream is being captured, by this crate or by anyone else.
    pub fn is_capturing(&self) -> Result<bool> {
        Ok(self.capture_status(&*self.enter()?)?)
    }

    /// Sets an attribute that is not known in advance.
    #[doc(alias = "cuStreamSetAttribute")]
    pub fn set_attribute(&self, attribute: Attribute<'_>) -> Result<()> {
        attribute.info().require_unborrowed()?;
        self.write_attribute(attribute)
    }

    /// Gets an attribute that is not known in advance, or `None` if it has no value yet.
    #[doc(alias = "cuStreamGetAttribute")]
    pub fn get_attribute(&self, attribute: &AttributeInfo) -> Result<Option<Attribute<'static>>> {
        native::read_unborrowed(attribute, || self.read_attribute(attribute))
    }

    pub(crate) fn write_attribute(&self, attribute: Attribute<'_>) -> Result<()> {
        attribute.info().require(Scope::Stream)?;
        // SAFETY: the stream's context outlives this call, and so the result.
        let context = unsafe { Context::from_raw(self.context.as_raw())? };
        let native = attribute.check(&Target::of(&context))?.encode();
        // SAFETY: the stream is alive, and the value is of the id's type.
        unsafe { self.enter()?.cuStreamSetAttribute(self.raw(), native.id, &native.value) }
            .map_err(native::explain)
    }

    pub(crate) fn read_attribute(
        &self,
        attribute: &AttributeInfo,
    ) -> Result<sys::CUlaunchAttribute> {
        let driver = self.enter()?;
        // SAFETY: the stream is alive, and the value has room for any attribute.
        native::ask(attribute, Scope::Stream, |native| unsafe {
            driver.cuStreamGetAttribute(self.raw(), native.id, &mut native.value)
        })
    }

    #[inline]
    pub(crate) fn capture_status(&self, driver: &sys::Driver) -> Result<bool, sys::CallError> {
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is alive, and the pointer is to a local.
        unsafe { driver.cuStreamIsCapturing(self.raw(), &mut status)? };
        Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    pub(crate) fn refuse_under_capture(
        &self,
        operation: &'static str,
        remedy: &'static str,
    ) -> Result<()> {
        if self.is_capturing()? {
            Err(Refusal::NotCapturable { operation, remedy }.into())
        } else {
            Ok(())
        }
    }

    pub(crate) fn enter(&self) -> Result<Entered> {
        self.context.enter()
    }
}

impl AsStream for BorrowedStream<'_> {
    #[inline]
    fn as_stream(&self) -> BorrowedStream<'_> {
        BorrowedStream {
            raw: self.raw,
            context: self.context,
            may_capture: MayCapture::Shared(self.may_capture()),
        }
    }
}

impl PartialEq for BorrowedStream<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.raw, self.context) == (other.raw, other.context)
    }
}

impl Eq for BorrowedStream<'_> {}

impl std::fmt::Debug for BorrowedStream<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Stream({:?})", self.raw)
    }
}

/// A stream of this crate's own. It does not synchronize with the legacy default stream.
///
/// Dropping it does not wait: work already queued still runs.
#[derive(Debug, PartialEq, Eq)]
pub struct Stream {
    borrowed: BorrowedStream<'static>,
    context: Context,
}

impl Context {
    /// A new stream at the default priority, which is the lowest.
    pub fn stream(&self) -> Result<Stream> {
        self.stream_with_priority(Priority::Lowest)
    }

    /// A new stream at `priority`.
    #[doc(alias = "cuStreamCreateWithPriority")]
    pub fn stream_with_priority(&self, priority: impl Into<Priority>) -> Result<Stream> {
        let level = self.priority_level(priority.into())?;
        let driver = self.enter()?;
        // SAFETY: the pointer is to a local.
        let raw = output(|raw| unsafe {
            driver.cuStreamCreateWithPriority(raw, CUstream_flags::CU_STREAM_NON_BLOCKING.0, level)
        })?;
        // SAFETY: the `Stream` owns the handle and holds the context, and lends both only for its own life.
        let borrowed =
            unsafe { BorrowedStream::from_raw(BorrowedContext::from_raw(self.as_raw()), raw) };
        borrowed.may_capture().store(false, Relaxed);
        Ok(Stream { borrowed, context: self.clone() })
    }

    /// The context's legacy default stream, which cannot be captured.
    pub fn legacy_stream(&self) -> BorrowedStream<'_> {
        // SAFETY: every context has this stream.
        unsafe { BorrowedStream::from_raw(self.as_borrowed(), sys::CU_STREAM_LEGACY) }
    }

    /// The per-thread default stream, of whichever thread uses the result.
    pub fn per_thread_stream(&self) -> BorrowedStream<'_> {
        // SAFETY: every context has this stream on every thread.
        unsafe { BorrowedStream::from_raw(self.as_borrowed(), sys::CU_STREAM_PER_THREAD) }
    }

    pub(crate) fn priority_level(&self, value: Priority) -> Result<i32> {
        Ok(priority::check(value, &Target::of(self))?.to_raw())
    }
}

impl Stream {
    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        &self.context
    }
}

impl std::ops::Deref for Stream {
    type Target = BorrowedStream<'static>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.borrowed
    }
}

impl AsStream for Stream {
    #[inline]
    fn as_stream(&self) -> BorrowedStream<'_> {
        self.borrowed.as_stream()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let raw = self.borrowed.raw;
        // SAFETY: nothing borrows the stream, and the driver keeps it until its work is done.
        self.context.release(move |driver| unsafe { driver.cuStreamDestroy_v2(raw.get()) });
    }
}
