//! A CUDA context.

mod borrowed;
mod limits;

pub use borrowed::BorrowedContext;
pub(crate) use borrowed::Entered;
pub(crate) use limits::Limits;

use crate::attribute::rules;
use crate::handle::output;
use crate::sys::{self, CUdevice_attribute, CUlimit};
use crate::{Device, Refusal, Result, Version, graph, host};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// A context on one GPU. Clones share it, and everything made in it keeps it alive.
///
/// Any thread can use it. No call of this crate changes which context is current on a thread.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    raw: BorrowedContext<'static>,
    driver: &'static sys::Driver,
    limits: Limits,
    _owner: host::Owner,
}

/// One reference to a device's primary context.
struct Retained(Device);

impl Drop for Retained {
    fn drop(&mut self) {
        if let Ok(driver) = sys::driver() {
            // SAFETY: this gives back the reference that `Context::primary` took.
            let _ = unsafe { driver.cuDevicePrimaryCtxRelease_v2(self.0.as_raw()) };
        }
    }
}

impl Context {
    /// The primary context of the GPU at `ordinal`, which the CUDA runtime and cudarc use too.
    #[doc(alias = "cuDevicePrimaryCtxRetain")]
    pub fn primary(ordinal: usize) -> Result<Self> {
        let (driver, device) = (sys::driver()?, Device::get(ordinal)?);
        // SAFETY: the pointer is to a local.
        let raw = output(|raw| unsafe { driver.cuDevicePrimaryCtxRetain(raw, device.as_raw()) })?;
        // SAFETY: the context lives until `Retained` gives the reference back.
        unsafe { Self::from_raw_with_owner(raw, Retained(device)) }
    }

    /// Uses a context that someone else made, and never destroys it.
    ///
    /// # Safety
    ///
    /// `raw` is a context that outlives the result, its clones and everything made from them.
    pub unsafe fn from_raw(raw: sys::CUcontext) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe { Self::from_raw_with_owner(raw, ()) }
    }

    /// Like [`from_raw`](Self::from_raw), and holds `owner` for as long as the context is in use.
    ///
    /// # Safety
    ///
    /// `raw` is a context that lives as long as `owner` does.
    pub unsafe fn from_raw_with_owner(
        raw: sys::CUcontext,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self> {
        rules::not_null("context", raw)?;
        // SAFETY: the caller's contract; the handle is lent out only for the lifetime of `self`.
        let raw = unsafe { BorrowedContext::from_raw(raw) };
        let limits = Limits::of_current(&*raw.enter()?)?;
        Ok(Self(Arc::new(Shared {
            raw,
            driver: sys::driver()?,
            limits,
            _owner: host::Owner::new(owner),
        })))
    }

    /// The driver's handle.
    #[inline]
    pub fn as_raw(&self) -> sys::CUcontext {
        self.0.raw.as_raw()
    }

    /// The context, for the constructors of borrowed streams and events.
    #[inline]
    pub fn as_borrowed(&self) -> BorrowedContext<'_> {
        self.0.raw
    }

    /// Its GPU.
    pub fn device(&self) -> Device {
        self.limits().device
    }

    /// The newest CUDA version that the driver implements.
    pub fn driver_version(&self) -> Version {
        self.limits().driver_version
    }

    /// The device's stream priorities, from the most urgent to the least.
    pub fn priority_range(&self) -> RangeInclusive<i32> {
        let [highest, lowest] = self.limits().priorities;
        highest..=lowest
    }

    /// Waits for all work in the context, and reports a fault or a host function's panic.
    pub fn synchronize(&self) -> Result<()> {
        if graph::is_any_capture_in(self) {
            return Err(Refusal::NotCapturable {
                operation: "synchronizing the context",
                remedy: "synchronize a stream that is not capturing",
            }
            .into());
        }
        // SAFETY: it takes no argument.
        unsafe { self.enter()?.cuCtxSynchronize()? };
        host::take_panic(self.as_borrowed())
    }

    /// Sets aside `bytes` of L2 for the persisting accesses of access policy windows. The driver
    /// may round it up.
    pub fn set_persisting_l2_size(&self, bytes: usize) -> Result<()> {
        rules::in_range(
            "persisting L2 size",
            bytes as i128,
            0,
            self.max_persisting_l2_size()? as i128,
        )?;
        // SAFETY: it takes no pointer.
        unsafe { self.enter()?.cuCtxSetLimit(CUlimit::CU_LIMIT_PERSISTING_L2_CACHE_SIZE, bytes) }
            .map_err(Into::into)
    }

    /// The bytes of L2 that are set aside.
    pub fn get_persisting_l2_size(&self) -> Result<usize> {
        let driver = self.enter()?;
        // SAFETY: the pointer is to a local.
        output(|bytes| unsafe {
            driver.cuCtxGetLimit(bytes, CUlimit::CU_LIMIT_PERSISTING_L2_CACHE_SIZE)
        })
    }

    /// The most bytes of L2 that can be set aside.
    pub fn max_persisting_l2_size(&self) -> Result<usize> {
        Ok(self
            .limits()
            .get(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE)?
            as usize)
    }

    /// Turns every persisting line of L2 back into a normal one.
    pub fn reset_persisting_l2(&self) -> Result<()> {
        // SAFETY: it takes no argument.
        unsafe { self.enter()?.cuCtxResetPersistingL2Cache() }.map_err(Into::into)
    }

    /// The driver, for a call that needs no current context.
    #[inline]
    pub(crate) fn driver(&self) -> &'static sys::Driver {
        self.0.driver
    }

    #[inline]
    pub(crate) fn limits(&self) -> &Limits {
        &self.0.limits
    }

    #[inline(always)]
    pub(crate) fn enter(&self) -> Result<Entered> {
        self.0.raw.enter_with(self.0.driver)
    }

    /// Destroys a driver object of this context, now or as soon as CUDA calls are allowed.
    /// A failure has nobody to go to, and means that the context is lost anyway.
    pub(crate) fn release(
        &self,
        destroy: impl FnOnce(&sys::Driver) -> Result<(), sys::CallError> + Send + 'static,
    ) {
        let context = self.clone();
        host::where_cuda_is_allowed(move || {
            if let Ok(driver) = context.enter() {
                let _ = destroy(&driver);
            }
        });
    }
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        self.0.raw == other.0.raw
    }
}

impl Eq for Context {}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context")
            .field("raw", &self.0.raw)
            .field("device", &self.device().as_raw())
            .finish()
    }
}
