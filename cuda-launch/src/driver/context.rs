//! Calls on the current context as a whole.

use super::device::Device;
use super::entry::{Api, Entered, output};
use super::handle::{Claimed, RawContext, RawEvent};
use crate::value::error::Result;
use crate::value::handle::BorrowedContext;
use crate::value::limits::{AreRelated, Limits};
use cuda_launch_sys::{CUctx_flags, CUevent_flags, CUlimit};

impl Api {
    /// A number that no other context of this process ever has, though one may have the address.
    pub(crate) fn context_id(self, context: BorrowedContext) -> Result<u64> {
        // SAFETY: the context is alive, and the pointer is to a local.
        output(|id| unsafe { self.raw().cuCtxGetId(context.as_raw(), id) })
    }

    pub(crate) fn can_record_context(self) -> bool {
        self.raw().functions().cuCtxRecordEvent.is_some()
    }
}

impl Entered {
    pub(crate) fn device(&self) -> Result<Device> {
        // SAFETY: the pointer is to a local.
        output(|device| unsafe { self.raw().cuCtxGetDevice(device) }).map(Device)
    }

    pub(crate) fn read_limits(&self, are_related: AreRelated) -> Result<Limits> {
        let (Device(device), [mut highest, mut lowest]) = (self.device()?, [0; 2]);
        // SAFETY: the pointers are to locals.
        unsafe { self.raw().cuCtxGetStreamPriorityRange(&mut lowest, &mut highest)? };
        Limits::new(device, self.version(), [highest, lowest], are_related, |device, id| {
            Device(device).count_of(id)
        })
    }

    /// The flags for an untimed event whose waits spin or sleep as the context's own do.
    pub(crate) fn flags_for_host_waits(&self) -> Result<CUevent_flags> {
        // SAFETY: the pointer is to a local.
        let flags = output(|flags| unsafe { self.raw().cuCtxGetFlags(flags) })?;
        let mut event = CUevent_flags::CU_EVENT_DISABLE_TIMING;
        if flags & CUctx_flags::CU_CTX_SCHED_BLOCKING_SYNC.0 != 0 {
            event.0 |= CUevent_flags::CU_EVENT_BLOCKING_SYNC.0;
        }
        Ok(event)
    }

    pub(crate) fn synchronize_context(&self, _current: Claimed<RawContext>) -> Result<()> {
        // SAFETY: it takes no argument.
        Ok(unsafe { self.raw().cuCtxSynchronize() }?)
    }

    /// Records `event` after all the work queued in `context` so far.
    pub(crate) fn record_context(
        &self,
        context: Claimed<RawContext>,
        event: Claimed<RawEvent>,
    ) -> Result<()> {
        // SAFETY: both are alive.
        Ok(unsafe { self.raw().cuCtxRecordEvent(context.get(), event.get()) }?)
    }

    /// Whether a kernel has faulted. From then on most calls fail, and this one is harmless to
    /// captures and needs no handle.
    pub(crate) fn is_context_lost(&self) -> bool {
        self.context_limit(CUlimit::CU_LIMIT_STACK_SIZE).is_err()
    }

    pub(crate) fn context_limit(&self, limit: CUlimit) -> Result<usize> {
        // SAFETY: the pointer is to a local.
        output(|value| unsafe { self.raw().cuCtxGetLimit(value, limit) })
    }

    pub(crate) fn set_context_limit(&self, limit: CUlimit, value: usize) -> Result<()> {
        // SAFETY: it takes no pointer.
        Ok(unsafe { self.raw().cuCtxSetLimit(limit, value) }?)
    }

    pub(crate) fn reset_persisting_l2(&self) -> Result<()> {
        // SAFETY: it takes no argument.
        Ok(unsafe { self.raw().cuCtxResetPersistingL2Cache() }?)
    }
}
