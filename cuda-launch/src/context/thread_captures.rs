//! The captures that this thread is making, and what a strict context refuses beside them.

use super::captures::ActiveCapture;
use super::state::ContextState;
use crate::driver::entry::Entered;
use crate::value::error::Result;
use crate::value::refusal::Refusal;
use crate::value::rules;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

thread_local! {
    /// The capture that this thread last launched into, which saves a look in its context's table.
    pub(crate) static LAST_CAPTURE: RefCell<Option<Arc<ActiveCapture>>> = const { RefCell::new(None) };
    static OPEN_CAPTURES: Cell<usize> = const { Cell::new(0) };
}

#[inline]
pub(crate) fn with_last_capture<T>(work: impl FnOnce(&ActiveCapture) -> Option<T>) -> Option<T> {
    LAST_CAPTURE.try_with(|last| work(last.borrow().as_ref()?)).ok()?
}

/// Counts a capture that this thread began, for as long as it lives.
pub(crate) struct OpenCapture(());

impl OpenCapture {
    pub(crate) fn new() -> Self {
        OPEN_CAPTURES.set(OPEN_CAPTURES.get() + 1);
        Self(())
    }
}

impl Drop for OpenCapture {
    fn drop(&mut self) {
        OPEN_CAPTURES.set(OPEN_CAPTURES.get() - 1);
    }
}

/// The tag of another library's capture that this thread launched into, unless it is known to be over.
#[inline]
fn foreign_capture() -> Option<u64> {
    with_last_capture(|last| (last.is_foreign() && !last.is_over()).then(|| last.tag()))
}

/// If not, [`ContextState::require_no_capture_here`] refuses nothing.
#[inline]
pub(crate) fn may_be_capturing_here() -> bool {
    OPEN_CAPTURES.get() > 0 || foreign_capture().is_some()
}

impl ContextState {
    /// In a strict context, refuses an `operation` that runs at once if this thread is capturing.
    pub(crate) fn require_no_capture_here(
        &self,
        driver: &Entered,
        operation: &'static str,
        remedy: &'static str,
    ) -> Result<()> {
        let is_in_foreign_capture = || {
            self.foreign_captures.forget_ended(driver);
            foreign_capture().is_some_and(|tag| self.captures.capture_with_id(tag - 1).is_some())
        };
        let is_mistake = self.strictness.is_on()
            && may_be_capturing_here()
            && (OPEN_CAPTURES.get() > 0 || is_in_foreign_capture());
        rules::require(!is_mistake, || Refusal::OutsideCapture { operation, remedy })
    }
}
