//! A plain typed buffer, for programs that have no allocator of their own.

use crate::attribute::rules;
use crate::handle::output;
use crate::{AsStream, BorrowedStream, Context, DeviceMemory, DevicePointer, Result, sys};
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

/// A type that can be copied to and from a GPU.
///
/// # Safety
///
/// Every bit pattern is a valid value, and the type has no padding.
pub unsafe trait Plain: Copy + Send + Sync + 'static {}

macro_rules! plain {
    ($($ty:ty)*) => {$(
        // SAFETY: a number has no padding and no invalid value.
        unsafe impl Plain for $ty {}
    )*};
}
plain!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64 DevicePointer);

// SAFETY: an array adds no padding to its elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// `len` values of `T` in device memory. Dropping it waits for the device and frees them.
#[derive(Debug)]
pub struct DeviceBuffer<T: Plain> {
    address: DevicePointer,
    len: usize,
    context: Context,
    element: PhantomData<T>,
}

impl<T: Plain> DeviceBuffer<T> {
    /// A buffer of zeros, ready for any stream when this returns.
    pub fn zeroed(context: &Context, len: usize) -> Result<Self> {
        let buffer = Self::allocate(context, len)?;
        // SAFETY: the range is the buffer's own.
        buffer.transfer(|driver, own| unsafe {
            driver.cuMemsetD8Async(buffer.address.0, 0, buffer.byte_len(), own)
        })?;
        Ok(buffer)
    }

    /// A buffer with a copy of `values`, ready for any stream when this returns.
    pub fn from_slice(context: &Context, values: &[T]) -> Result<Self> {
        let mut buffer = Self::allocate(context, values.len())?;
        buffer.overwrite(values)?;
        Ok(buffer)
    }

    fn allocate(context: &Context, len: usize) -> Result<Self> {
        rules::in_range(
            "buffer length",
            len as i128,
            0,
            (isize::MAX as usize / size_of::<T>().max(1)) as i128,
        )?;
        let driver = context.enter()?;
        let address = match len * size_of::<T>() {
            0 => 0,
            // SAFETY: the pointer is to a local.
            bytes => output(|address| unsafe { driver.cuMemAlloc_v2(address, bytes) })?,
        };
        Ok(Self {
            address: DevicePointer(address),
            len,
            context: context.clone(),
            element: PhantomData,
        })
    }

    /// Waits for the work queued on `stream`, and then overwrites the buffer.
    pub fn copy_from(&mut self, stream: &(impl AsStream + ?Sized), values: &[T]) -> Result<()> {
        self.wait_for(&stream.as_stream())?;
        self.overwrite(values)
    }

    fn overwrite(&mut self, values: &[T]) -> Result<()> {
        rules::in_range(
            "the number of values",
            values.len() as i128,
            self.len as i128,
            self.len as i128,
        )?;
        // SAFETY: both ranges have `byte_len` bytes, and `transfer` waits for the copy.
        self.transfer(|driver, own| unsafe {
            driver.cuMemcpyHtoDAsync_v2(
                self.address.0,
                values.as_ptr().cast(),
                self.byte_len(),
                own,
            )
        })
    }

    /// Waits for the work queued on `stream`, and then reads the buffer.
    pub fn to_vec(&self, stream: &(impl AsStream + ?Sized)) -> Result<Vec<T>> {
        self.wait_for(&stream.as_stream())?;
        let mut values = Vec::<T>::new();
        values.try_reserve_exact(self.len).map_err(crate::Error::other)?;
        let start = values.as_mut_ptr().cast();
        // SAFETY: both ranges have `byte_len` bytes, and `transfer` waits for the copy.
        self.transfer(|driver, own| unsafe {
            driver.cuMemcpyDtoHAsync_v2(start, self.address.0, self.byte_len(), own)
        })?;
        // SAFETY: the copy wrote every element, and any bytes are a valid `T`.
        unsafe { values.set_len(self.len) };
        Ok(values)
    }

    fn wait_for(&self, stream: &BorrowedStream) -> Result<()> {
        self.context.as_borrowed().require_same("buffer", stream.borrowed_context(), "stream")?;
        stream
            .refuse_under_capture("copying between host and device", "copy before or after it")?;
        stream.synchronize()
    }

    /// Runs `enqueue`'s work to its end, on a stream that no other thread could begin to capture:
    /// a graph would keep the host's address, and do nothing now.
    fn transfer(
        &self,
        enqueue: impl FnOnce(&sys::Driver, sys::CUstream) -> Result<(), sys::CallError>,
    ) -> Result<()> {
        if self.byte_len() == 0 {
            return Ok(());
        }
        let own = self.context.stream()?;
        let driver = own.enter()?;
        enqueue(&driver, own.raw())?;
        // SAFETY: the stream is alive.
        Ok(unsafe { driver.cuStreamSynchronize(own.raw()) }?)
    }

    /// How many values it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The values in `range`, as a kernel argument or a window.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<DeviceSlice<'_, T>> {
        let position = |bound: Bound<&usize>, past_if_included: bool, unbounded: usize| match bound
        {
            Bound::Included(&index) => index as i128 + i128::from(past_if_included),
            Bound::Excluded(&index) => index as i128 + i128::from(!past_if_included),
            Bound::Unbounded => unbounded as i128,
        };
        let (start, end) =
            (position(range.start_bound(), false, 0), position(range.end_bound(), true, self.len));
        rules::in_range("the end of the range", end, 0, self.len as i128)?;
        rules::in_range("the start of the range", start, 0, end)?;
        let address = DevicePointer(self.address.0 + start as u64 * size_of::<T>() as u64);
        Ok(DeviceSlice { address, len: (end - start) as usize, buffer: PhantomData })
    }
}

impl<T: Plain> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        let DevicePointer(address @ 1..) = self.address else { return };
        // SAFETY: this buffer owns the allocation.
        self.context.release(move |driver| unsafe { driver.cuMemFree_v2(address) });
    }
}

/// Part of a [`DeviceBuffer`].
#[derive(Clone, Copy, Debug)]
pub struct DeviceSlice<'a, T: Plain> {
    address: DevicePointer,
    len: usize,
    buffer: PhantomData<&'a DeviceBuffer<T>>,
}

impl<T: Plain> DeviceSlice<'_, T> {
    /// How many values it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

macro_rules! device_memory {
    ($($ty:ty),*) => {$(
        // SAFETY: the range is that of a buffer, which lives at least as long.
        unsafe impl<T: Plain> DeviceMemory for $ty {
            #[inline]
            fn address(&self) -> DevicePointer {
                self.address
            }

            #[inline]
            fn byte_len(&self) -> usize {
                self.len * size_of::<T>()
            }

            #[inline]
            fn tracks_streams(&self) -> bool {
                false
            }
        }
    )*};
}
device_memory!(DeviceBuffer<T>, DeviceSlice<'_, T>);
