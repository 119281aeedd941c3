//! Events of this crate's own, and waiting for any event.

use crate::context::captures::{Claim, Member, Use};
use crate::context::handle::Context;
use crate::context::state::ContextState;
use crate::driver::entry::{Api, Entered, require_outside_callback};
use crate::driver::handle::{Claimed, Live, Owned, RawEvent};
use crate::value::error::{Error, Result};
use crate::value::event::{AsEvent, AsUntimedEvent, BorrowedEvent};
use crate::value::refusal::Refusal;
use crate::value::serial::Serial;
use cuda_launch_sys::{self as sys, CUevent_flags, CUresult};
use std::sync::Arc;
use std::time::Duration;

#[inline]
pub(crate) fn live(event: BorrowedEvent<'_>) -> Live<'_, RawEvent> {
    // SAFETY: the event lives as long as the borrow.
    unsafe { Live::new(event.as_raw()) }
}

pub(super) fn create_event(
    state: &ContextState,
    driver: &Entered,
    flags: CUevent_flags,
) -> Result<Owned<RawEvent>> {
    // Another library may have destroyed a captured event that had this address.
    let event = driver.create_event(flags)?;
    state.captures.forget(RawEvent::key(event.get()));
    state.strictness.mark_event(RawEvent::key(event.get()), None);
    Ok(event)
}

pub(super) fn destroy_event(state: &ContextState, driver: &Entered, event: Owned<RawEvent>) {
    let key = RawEvent::key(event.get());
    state.strictness.mark_event(key, None);
    let capture = state.captures.capture_of(key);
    let _locked = capture.as_ref().and_then(|capture| {
        let locked = capture.lock();
        state.captures.forget(key);
        locked
    });
    // SAFETY: nothing borrows the event, and its capture, if any, is locked.
    unsafe { driver.destroy(event) };
}

fn captured_event() -> Error {
    Refusal::NotCapturable {
        operation: "waiting for, querying or timing an event that the capture recorded",
        remedy: "record it again outside the capture",
    }
    .into()
}

fn claim<'a>(
    state: &'a ContextState,
    driver: &Entered,
    event: Live<'a, RawEvent>,
    usage: Use,
) -> Result<Claim<'a, RawEvent>> {
    state.claim(driver, event, usage).map_err(|_| captured_event())
}

pub(super) fn explain(error: Error) -> Error {
    let hint = "an event that was last recorded in a capture has nothing to wait for; record it again, or capture it with `record_external`";
    error.with_hint(CUresult::CUDA_ERROR_INVALID_VALUE, hint)
}

impl BorrowedEvent<'_> {
    /// Waits for the work that the event was last recorded after.
    ///
    /// It is refused if a capture in progress has recorded the event.
    pub fn synchronize(self) -> Result<()> {
        match self.context {
            Some(context) => self.synchronize_in(&*ContextState::of(context)?),
            None => self.without_context(Api::synchronize_event),
        }
    }

    /// Whether that work is done. It is refused likewise.
    pub fn is_complete(self) -> Result<bool> {
        match self.context {
            Some(context) => self.is_complete_in(&*ContextState::of(context)?),
            None => self.without_context(Api::is_event_complete),
        }
    }

    fn synchronize_in(self, state: &ContextState) -> Result<()> {
        self.with_claim(state, Use::Blocking, Api::synchronize_event)?;
        state.panics.take_of_context()
    }

    fn is_complete_in(self, state: &ContextState) -> Result<bool> {
        self.with_claim(state, Use::Brief, Api::is_event_complete)
    }

    /// `state` is that of the event's context.
    fn with_claim<T>(
        self,
        state: &ContextState,
        usage: Use,
        call: fn(Api, Claimed<RawEvent>) -> Result<T>,
    ) -> Result<T> {
        let Some(context) = self.context else { return self.without_context(call) };
        let driver = state.api.enter(context)?;
        call(*driver, claim(state, &driver, live(self), usage)?.handle()).map_err(explain)
    }

    /// For an event that was read out of a native attribute.
    fn without_context<T>(self, call: fn(Api, Claimed<RawEvent>) -> Result<T>) -> Result<T> {
        require_outside_callback()?;
        let states = ContextState::all();
        let claims = states.iter().map(|state| state.captures.claim(live(self), Use::Blocking));
        let claims = claims.collect::<Result<Vec<_>, _>>().map_err(|_| captured_event())?;
        // SAFETY: the event is claimed in every context that could capture it.
        call(Api::load()?, unsafe { Claimed::new(live(self), &claims) }).map_err(explain)
    }
}

/// An event for ordering work. It keeps no time, so a launch can record it.
pub struct Event(Arc<SharedEvent>);

/// It is public only for the sealed trait of owned events.
pub struct SharedEvent {
    raw: Owned<RawEvent>,
    serial: Serial,
    pub(crate) context: Context,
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
        let raw = create_event(self.state(), &self.enter()?, flags)?;
        Ok(Event(Arc::new(SharedEvent { raw, serial: Serial::next(), context: self.clone() })))
    }
}

impl Event {
    /// The driver's handle.
    pub fn as_raw(&self) -> sys::CUevent {
        self.0.raw.get()
    }

    /// Waits for the work that the event was last recorded after.
    ///
    /// It is refused if a capture in progress has recorded the event.
    pub fn synchronize(&self) -> Result<()> {
        self.as_event().synchronize_in(self.0.context.state())
    }

    /// Whether that work is done. It is refused likewise.
    pub fn is_complete(&self) -> Result<bool> {
        self.as_event().is_complete_in(self.0.context.state())
    }
}

impl TimingEvent {
    /// The driver's handle.
    pub fn as_raw(&self) -> sys::CUevent {
        self.0.as_raw()
    }

    /// Waits for both events and gives the time between them, or zero if `start` was the later.
    ///
    /// It is refused if a capture in progress has recorded either.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        start.0.synchronize()?;
        self.0.synchronize()?;
        let driver = self.0.0.context.enter()?;
        let [start, end] = [&start.0, &self.0].map(|event| event.0.claim(&driver));
        let milliseconds =
            driver.elapsed_milliseconds([start?.handle(), end?.handle()]).map_err(|error| {
                let hint = "record both events first, in one context";
                error.with_hint(CUresult::CUDA_ERROR_INVALID_HANDLE, hint)
            })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl AsEvent for Event {
    #[inline]
    fn as_event(&self) -> BorrowedEvent<'_> {
        // SAFETY: `self` owns the event and keeps its context alive.
        let mut event =
            unsafe { BorrowedEvent::from_raw(self.0.context.as_borrowed(), self.0.raw.get()) };
        event.serial = self.0.serial;
        event
    }
}

impl AsUntimedEvent for Event {}

impl AsEvent for TimingEvent {
    fn as_event(&self) -> BorrowedEvent<'_> {
        let mut event = self.0.as_event();
        event.is_known_to_keep_time = true;
        event
    }
}

impl std::fmt::Debug for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Event").field("raw", &self.0.raw).field("context", &self.0.context).finish()
    }
}

impl Drop for SharedEvent {
    fn drop(&mut self) {
        let raw = self.raw.take();
        self.context.release(move |context, driver| destroy_event(context.state(), driver, raw));
    }
}

impl SharedEvent {
    /// Keeps the event out of every capture for one call.
    pub(crate) fn claim(&self, driver: &Entered) -> Result<Claim<'_, RawEvent>> {
        claim(self.context.state(), driver, self.raw.live(), Use::Brief)
    }

    pub(crate) fn as_raw(&self) -> sys::CUevent {
        self.raw.get()
    }
}

pub(crate) mod sealed {
    pub trait Shared {
        fn shared_event(&self) -> &std::sync::Arc<super::SharedEvent>;
    }
}

/// An [`Event`] or a [`TimingEvent`], which a graph can keep alive.
pub trait OwnedEvent: AsEvent + sealed::Shared {}

impl sealed::Shared for Event {
    fn shared_event(&self) -> &Arc<SharedEvent> {
        &self.0
    }
}

impl sealed::Shared for TimingEvent {
    fn shared_event(&self) -> &Arc<SharedEvent> {
        &self.0.0
    }
}

impl OwnedEvent for Event {}
impl OwnedEvent for TimingEvent {}
