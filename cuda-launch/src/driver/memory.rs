//! Allocating and freeing device memory.

use super::entry::{Entered, output};
use super::handle::{Claimed, RawStream};
use crate::value::error::Result;
use crate::value::pointer::DevicePointer;
use cuda_launch_sys::CUpointer_attribute;
use std::ops::Range;

/// Device memory that this crate has to free. Its holder keeps the context alive. Dropping it leaks.
#[derive(Debug)]
pub(crate) struct Allocation {
    address: DevicePointer,
    bytes: usize,
}

impl Allocation {
    pub(crate) const EMPTY: Self = Self { address: DevicePointer(0), bytes: 0 };

    #[inline]
    pub(crate) fn address(&self) -> DevicePointer {
        self.address
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0
    }
}

impl Entered {
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Allocation> {
        if bytes == 0 {
            return Ok(Allocation::EMPTY);
        }
        // SAFETY: the pointer is to a local.
        let address = output(|address| unsafe { self.raw().cuMemAlloc_v2(address, bytes) })?;
        Ok(Allocation { address: DevicePointer(address), bytes })
    }

    /// Allocates from the device's current pool, in the order of `stream`. Under capture it adds a node.
    pub(crate) fn allocate_in_order(
        &self,
        stream: Claimed<RawStream>,
        bytes: usize,
    ) -> Result<Allocation> {
        // SAFETY: the stream is alive, and the pointer is to a local.
        let address =
            output(|address| unsafe { self.raw().cuMemAllocAsync(address, bytes, stream.get()) })?;
        Ok(Allocation { address: DevicePointer(address), bytes })
    }

    /// # Safety
    ///
    /// All work that uses the memory comes before this on `stream`. If it succeeds, `memory` is not
    /// used again.
    pub(crate) unsafe fn free_in_order(
        &self,
        stream: Claimed<RawStream>,
        memory: &Allocation,
    ) -> Result<()> {
        // SAFETY: the caller's contract, and the stream is alive.
        Ok(unsafe { self.raw().cuMemFreeAsync(memory.address.0, stream.get()) }?)
    }

    /// The addresses of the allocation that `address` is in, if it is in one. For mapped memory, that is
    /// the whole reservation.
    pub(crate) fn allocation_at(&self, address: u64) -> Result<Option<Range<u64>>> {
        let (mut start, mut bytes) = (0u64, 0usize);
        let mut wanted = [
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let mut answers = [(&raw mut start).cast(), (&raw mut bytes).cast()];
        // SAFETY: the answers are locals of the attributes' types, and the driver takes any address.
        unsafe {
            self.raw().cuPointerGetAttributes(
                2,
                wanted.as_mut_ptr(),
                answers.as_mut_ptr(),
                address,
            )?
        };
        Ok(Some(start..start.saturating_add(bytes as u64)).filter(|it| it.contains(&address)))
    }

    /// Waits for all work in the context, holding up every other thread's calls, and then frees.
    pub(crate) fn free_after_all_work(&self, memory: Allocation) {
        // SAFETY: the memory is ours. A failure means that the context is lost.
        let _ = unsafe { self.raw().cuMemFree_v2(memory.address.0) };
    }

    /// Frees without waiting for any work, where the driver can.
    ///
    /// # Safety
    ///
    /// No work that uses the memory is queued or running.
    pub(crate) unsafe fn free_unused(&self, all: Vec<Allocation>) {
        let stream = self.temporary_stream();
        for memory in all {
            // SAFETY: the memory is unused, and is consumed.
            let free = |stream| unsafe { self.free_in_order(stream, &memory) };
            if !stream.as_ref().is_ok_and(|stream| free(stream.claimed()).is_ok()) {
                self.free_after_all_work(memory);
            }
        }
        // The driver gives the memory back at the stream's next synchronization.
        let _ = stream.and_then(|stream| self.synchronize_stream(&stream));
    }
}
