//! Events, owned and borrowed.

use crate::attribute::rules;
use crate::handle::{Handle, forward_through_pointers, output};
use crate::sys::{self, CUevent_flags, CUresult};
use crate::{BorrowedContext, Context, Result, host};
use std::time::Duration;

/// Anything that is a CUDA event. Implement it to use your own type wherever an event is taken.
pub trait AsEvent {
    /// Lends the event.
    fn as_event(&self) -> BorrowedEvent<'_>;
}

/// An event that a launch can record: made with `CU_EVENT_DISABLE_TIMING`, and not shared
/// between processes.
///
/// The driver cannot be asked for an event's flags. If a borrowed event breaks this promise, the
/// driver refuses the launch with `CUDA_ERROR_NOT_SUPPORTED`, and a capture in progress is lost.
#[diagnostic::on_unimplemented(
    message = "a launch cannot record a `{Self}`",
    note = "use an event from `Context::event`, which keeps no time"
)]
pub trait AsUntimedEvent: AsEvent {}

forward_through_pointers!(AsEvent { as_event -> BorrowedEvent<'_> });
forward_through_pointers!(AsUntimedEvent {});

/// An event that someone else keeps alive for `'a`. Dropping it destroys nothing.
#[derive(Clone, Copy)]
pub struct BorrowedEvent<'a> {
    raw: Handle<sys::CUevent_st>,
    /// Unknown for an event that was read out of a native attribute.
    pub(crate) context: Option<BorrowedContext<'a>>,
    pub(crate) is_known_to_keep_time: bool,
}

impl<'a> BorrowedEvent<'a> {
    /// Borrows an event. It calls nothing. For use in a launch attribute, see [`AsUntimedEvent`].
    ///
    /// # Safety
    ///
    /// `raw` is an event of `context` that lives for `'a`.
    #[inline]
    pub const unsafe fn from_raw(context: BorrowedContext<'a>, raw: sys::CUevent) -> Self {
        Self { raw: Handle(raw), context: Some(context), is_known_to_keep_time: false }
    }

    /// # Safety
    ///
    /// `raw` is null or an event that lives for `'a`.
    pub(crate) unsafe fn decode(setting: &'static str, raw: sys::CUevent) -> Result<Self> {
        rules::not_null(setting, raw)?;
        Ok(Self { raw: Handle(raw), context: None, is_known_to_keep_time: false })
    }

    /// The driver's handle.
    #[inline]
    pub const fn as_raw(self) -> sys::CUevent {
        self.raw.get()
    }

    /// Waits for the work that the event was last recorded after.
    pub fn synchronize(self) -> Result<()> {
        let _entered = self.context.map(BorrowedContext::enter).transpose()?;
        // SAFETY: the event is alive.
        unsafe { sys::driver()?.cuEventSynchronize(self.as_raw())? };
        self.context.map_or(Ok(()), host::take_panic)
    }

    /// Whether that work is done.
    pub fn is_complete(self) -> Result<bool> {
        let _entered = self.context.map(BorrowedContext::enter).transpose()?;
        // SAFETY: the event is alive.
        is_ready(unsafe { sys::driver()?.cuEventQuery(self.as_raw()) })
    }
}

pub(crate) fn is_ready(query: Result<(), sys::CallError>) -> Result<bool> {
    match query {
        Err(cause) if cause.code() == Some(CUresult::CUDA_ERROR_NOT_READY) => Ok(false),
        other => Ok(other.map(|()| true)?),
    }
}

impl PartialEq for BorrowedEvent<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw
    }
}

impl Eq for BorrowedEvent<'_> {}

impl std::fmt::Debug for BorrowedEvent<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Event({:?})", self.raw)
    }
}

impl AsEvent for BorrowedEvent<'_> {
    #[inline]
    fn as_event(&self) -> BorrowedEvent<'_> {
        *self
    }
}

impl AsUntimedEvent for BorrowedEvent<'_> {}

/// An event for ordering work. It keeps no time, so a launch can record it.
#[derive(Debug)]
pub struct Event {
    raw: Handle<sys::CUevent_st>,
    context: Context,
}

/// An event for measuring time. A launch cannot record it.
#[derive(Debug)]
pub struct TimingEvent(Event);

impl Context {
    /// A new event for ordering work.
    #[doc(alias = "cuEventCreate")]
    pub fn event(&self) -> Result<Event> {
        self.event_with(CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    /// A new event for measuring time.
    pub fn timing_event(&self) -> Result<TimingEvent> {
        self.event_with(CUevent_flags::CU_EVENT_DEFAULT).map(TimingEvent)
    }

    fn event_with(&self, flags: CUevent_flags) -> Result<Event> {
        let driver = self.enter()?;
        // SAFETY: the pointer is to a local.
        let raw = output(|raw| unsafe { driver.cuEventCreate(raw, flags.0) })?;
        Ok(Event { raw: Handle(raw), context: self.clone() })
    }
}

impl Event {
    /// The driver's handle.
    pub fn as_raw(&self) -> sys::CUevent {
        self.raw.get()
    }

    /// Waits for the work that the event was last recorded after.
    pub fn synchronize(&self) -> Result<()> {
        self.as_event().synchronize()
    }

    /// Whether that work is done.
    pub fn is_complete(&self) -> Result<bool> {
        self.as_event().is_complete()
    }
}

impl TimingEvent {
    /// The driver's handle.
    pub fn as_raw(&self) -> sys::CUevent {
        self.0.as_raw()
    }

    /// Waits for both events and gives the time between them, or zero if `start` was the later.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        start.0.synchronize()?;
        self.0.synchronize()?;
        let driver = self.0.context.enter()?;
        // SAFETY: both events are alive, and the pointer is to a local.
        let milliseconds: f32 = output(|time| unsafe {
            driver.cuEventElapsedTime(time, start.as_raw(), self.as_raw())
        })
        .map_err(|error| {
            error.hinting(
                CUresult::CUDA_ERROR_INVALID_HANDLE,
                "record both events first, in one context",
            )
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl AsEvent for Event {
    #[inline]
    fn as_event(&self) -> BorrowedEvent<'_> {
        // SAFETY: `self` owns the event and keeps its context alive.
        unsafe { BorrowedEvent::from_raw(self.context.as_borrowed(), self.raw.get()) }
    }
}

impl AsUntimedEvent for Event {}

impl AsEvent for TimingEvent {
    fn as_event(&self) -> BorrowedEvent<'_> {
        BorrowedEvent { is_known_to_keep_time: true, ..self.0.as_event() }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let raw = self.raw;
        // SAFETY: nothing borrows the event, and the driver keeps it for work that still refers to it.
        self.context.release(move |driver| unsafe { driver.cuEventDestroy_v2(raw.get()) });
    }
}
