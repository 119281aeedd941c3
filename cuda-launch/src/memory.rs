//! Device memory, whoever owns it.

use crate::{AccessPolicyWindow, BorrowedStream, Result};

/// An address in device memory. As a kernel argument it is a raw pointer.
#[doc(alias = "CUdeviceptr")]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct DevicePointer(pub u64);

impl std::fmt::Debug for DevicePointer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// Anything that is a range of device memory. Implement it, and `&memory` and `&mut memory` are
/// kernel arguments.
///
/// A type that tracks which streams use it overrides [`read_on`](Self::read_on) and
/// [`write_on`](Self::write_on). They are called once a launch has passed its checks.
///
/// # Safety
///
/// Every method gives the same address, and `byte_len` bytes there are allocated while the value
/// is borrowed. Safe wrappers of kernels rely on that.
pub unsafe trait DeviceMemory {
    /// Where it starts.
    fn address(&self) -> DevicePointer;

    /// How many bytes it has.
    fn byte_len(&self) -> usize;

    /// Whether a launch has to go through `read_on` and `write_on`. Saying no saves a few
    /// nanoseconds.
    #[inline]
    fn tracks_streams(&self) -> bool {
        true
    }

    /// Calls `launch` once with the address, to queue a kernel on `stream` that reads the memory.
    #[inline]
    fn read_on(
        &self,
        stream: &BorrowedStream<'_>,
        launch: &mut dyn FnMut(DevicePointer) -> Result<()>,
    ) -> Result<()> {
        let _ = stream;
        launch(self.address())
    }

    /// The same for a kernel that may also write it.
    #[inline]
    fn write_on(
        &mut self,
        stream: &BorrowedStream<'_>,
        launch: &mut dyn FnMut(DevicePointer) -> Result<()>,
    ) -> Result<()> {
        self.read_on(stream, launch)
    }
}

impl AccessPolicyWindow {
    /// A window that keeps all of `memory` in L2. It only steers the cache, so it may outlive the memory.
    pub fn over(memory: &(impl DeviceMemory + ?Sized)) -> Self {
        Self::new(memory.address(), memory.byte_len())
    }
}
