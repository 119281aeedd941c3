//! A context by its handle alone, and making it current for a while.

use crate::handle::{Handle, output};
use crate::{Refusal, Result, sys};
use std::marker::PhantomData;

/// A context that someone else keeps alive for `'a`. Borrowed streams and events name theirs by it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct BorrowedContext<'a> {
    raw: Handle<sys::CUctx_st>,
    owner: PhantomData<&'a ()>,
}

impl BorrowedContext<'_> {
    /// Borrows a context. It calls nothing.
    ///
    /// # Safety
    ///
    /// `raw` is a context that lives for the whole lifetime of the result.
    #[inline]
    pub const unsafe fn from_raw(raw: sys::CUcontext) -> Self {
        Self { raw: Handle(raw), owner: PhantomData }
    }

    /// The driver's handle.
    #[inline]
    pub const fn as_raw(self) -> sys::CUcontext {
        self.raw.get()
    }

    /// Makes the context current on this thread until the result is dropped.
    ///
    /// Every call but a plain launch goes through this. Handles know their context, and yet the
    /// driver crashes in some calls, such as a graph update, on a thread that has none.
    pub(crate) fn enter(self) -> Result<Entered> {
        self.enter_with(sys::driver()?)
    }

    #[inline(always)]
    pub(super) fn enter_with(self, driver: &'static sys::Driver) -> Result<Entered> {
        // SAFETY: the pointer is to a local.
        let current = output(|current| unsafe { driver.cuCtxGetCurrent(current) })?;
        let is_pushed = current != self.as_raw();
        if is_pushed {
            // SAFETY: the context is alive.
            unsafe { driver.cuCtxPushCurrent_v2(self.as_raw())? };
        }
        Ok(Entered { driver, is_pushed, thread: PhantomData })
    }

    /// Refuses unless `what`, which is in this context, is in the same one as `other`.
    #[inline]
    pub(crate) fn require_same(
        self,
        what: &'static str,
        theirs: BorrowedContext,
        other: &'static str,
    ) -> Result<()> {
        if self.raw == theirs.raw {
            Ok(())
        } else {
            Err(Refusal::ContextMismatch { what, other }.into())
        }
    }
}

impl std::fmt::Debug for BorrowedContext<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.raw.fmt(f)
    }
}

/// The driver, with the right context current. Dropping it leaves the thread as it was.
pub(crate) struct Entered {
    driver: &'static sys::Driver,
    is_pushed: bool,
    thread: PhantomData<*const ()>,
}

impl std::ops::Deref for Entered {
    type Target = sys::Driver;

    #[inline]
    fn deref(&self) -> &sys::Driver {
        self.driver
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        if self.is_pushed {
            // SAFETY: this pops what `enter` pushed on this thread, into a local.
            let _ = unsafe { self.driver.cuCtxPopCurrent_v2(&mut std::ptr::null_mut()) };
        }
    }
}
