//! Allocating, freeing, filling and copying device memory.

use super::entry::{Entered, output};
use super::handle::{Claimed, RawStream};
use crate::value::error::Result;
use crate::value::pointer::DevicePointer;
use cuda_launch_sys::{self as sys, CallError};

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
            let free = |stream: Claimed<RawStream>| {
                // SAFETY: the memory is ours and unused, and the stream is alive.
                unsafe { self.raw().cuMemFreeAsync(memory.address.0, stream.get()) }
            };
            if !stream.as_ref().is_ok_and(|stream| free(stream.claimed()).is_ok()) {
                self.free_after_all_work(memory);
            }
        }
        // The driver gives the memory back at the stream's next synchronization.
        let _ = stream.and_then(|stream| self.synchronize_stream(&stream));
    }

    pub(crate) fn fill_with_zeros(&self, memory: &Allocation) -> Result<()> {
        // SAFETY: the range is the allocation's own.
        self.transfer(memory, |driver, stream| unsafe {
            driver.cuMemsetD8Async(memory.address.0, 0, memory.bytes, stream)
        })
    }

    /// # Safety
    ///
    /// As many bytes as `memory` has can be read at `from`.
    pub(crate) unsafe fn copy_to_device(&self, from: *const u8, memory: &Allocation) -> Result<()> {
        // SAFETY: the caller's contract, and `transfer` waits for the copy.
        self.transfer(memory, |driver, stream| unsafe {
            driver.cuMemcpyHtoDAsync_v2(memory.address.0, from.cast(), memory.bytes, stream)
        })
    }

    /// # Safety
    ///
    /// As many bytes as `memory` has can be written at `to`.
    pub(crate) unsafe fn copy_to_host(&self, memory: &Allocation, to: *mut u8) -> Result<()> {
        // SAFETY: the caller's contract, and `transfer` waits for the copy.
        self.transfer(memory, |driver, stream| unsafe {
            driver.cuMemcpyDtoHAsync_v2(to.cast(), memory.address.0, memory.bytes, stream)
        })
    }

    /// Runs `enqueue`'s work to its end, on a stream that no other thread could begin to capture:
    /// a graph would keep the host's address, and do nothing now.
    fn transfer(
        &self,
        memory: &Allocation,
        enqueue: impl FnOnce(&sys::Driver, sys::CUstream) -> Result<(), CallError>,
    ) -> Result<()> {
        if memory.is_empty() {
            return Ok(());
        }
        let stream = self.temporary_stream()?;
        enqueue(self.raw(), stream.claimed().get())?;
        self.synchronize_stream(&stream)
    }
}
