//! A plain typed buffer, for programs that have no allocator of their own.

use super::access::not_capturable;
use super::memory::{DeviceMemory, TypedMemory, WritableMemory, private::Token};
use super::stream::{AsStream, BorrowedStream};
use crate::context::handle::Context;
use crate::driver::memory::Allocation;
use crate::value::error::{Error, Result};
use crate::value::pointer::DevicePointer;
use crate::value::rules;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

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

/// `len` values of `T` in device memory.
///
/// Dropping it waits for the work queued so far in its context, and then frees them. Other threads
/// go on meanwhile. If a closure or a graph owns it, a thread of this crate's does the waiting.
#[derive(Debug)]
pub struct DeviceBuffer<T: Plain> {
    memory: Allocation,
    /// Whether its address has been given out, so that work which this crate does not see may use it.
    is_exposed: AtomicBool,
    len: usize,
    context: Context,
    element: PhantomData<T>,
}

impl<T: Plain> DeviceBuffer<T> {
    /// A buffer of zeros, ready for any stream when this returns.
    pub fn zeroed(context: &Context, len: usize) -> Result<Self> {
        let buffer = Self::allocate(context, len)?;
        context.enter()?.fill_with_zeros(&buffer.memory)?;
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
        Ok(Self {
            memory: context.enter()?.allocate(len * size_of::<T>())?,
            is_exposed: AtomicBool::new(false),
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
        // SAFETY: `values` is as long as the buffer.
        unsafe { self.context.enter()?.copy_to_device(values.as_ptr().cast(), &self.memory) }
    }

    /// Waits for the work queued on `stream`, and then reads the buffer.
    pub fn to_vec(&self, stream: &(impl AsStream + ?Sized)) -> Result<Vec<T>> {
        self.wait_for(&stream.as_stream())?;
        let mut values = Vec::<T>::new();
        values.try_reserve_exact(self.len).map_err(Error::other)?;
        // SAFETY: `values` has room for the buffer. The copy writes every element, and any bytes
        // are a valid `T`.
        unsafe {
            self.context.enter()?.copy_to_host(&self.memory, values.as_mut_ptr().cast())?;
            values.set_len(self.len);
        }
        Ok(values)
    }

    fn wait_for(&self, stream: &BorrowedStream) -> Result<()> {
        self.context.as_borrowed().require_same("buffer", stream.borrowed_context(), "stream")?;
        if stream.is_capturing()? {
            return Err(not_capturable(
                "copying between host and device",
                "copy before or after it",
            ));
        }
        stream.synchronize()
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
        let address = DevicePointer(self.start().0 + start as u64 * size_of::<T>() as u64);
        Ok(DeviceSlice {
            address,
            len: (end - start) as usize,
            is_exposed: &self.is_exposed,
            buffer: PhantomData,
        })
    }

    #[inline]
    fn start(&self) -> DevicePointer {
        self.memory.address()
    }
}

impl<T: Plain> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        if !self.memory.is_empty() {
            let memory = std::mem::replace(&mut self.memory, Allocation::EMPTY);
            self.context.free(memory, *self.is_exposed.get_mut());
        }
    }
}

/// Part of a [`DeviceBuffer`].
#[derive(Clone, Copy, Debug)]
pub struct DeviceSlice<'a, T: Plain> {
    address: DevicePointer,
    len: usize,
    is_exposed: &'a AtomicBool,
    buffer: PhantomData<&'a DeviceBuffer<T>>,
}

impl<T: Plain> DeviceSlice<'_, T> {
    #[inline]
    fn start(&self) -> DevicePointer {
        self.address
    }

    /// How many values it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

/// A part of a [`DeviceBuffer`] that nothing else borrows, as a typed function's output.
#[derive(Debug)]
pub struct DeviceSliceMut<'a, T: Plain>(DeviceSlice<'a, T>);

impl<T: Plain> DeviceBuffer<T> {
    /// Like [`slice`](Self::slice), for a parameter that a signature has as `*mut`.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<DeviceSliceMut<'_, T>> {
        self.slice(range).map(DeviceSliceMut)
    }
}

impl<'a, T: Plain> std::ops::Deref for DeviceSliceMut<'a, T> {
    type Target = DeviceSlice<'a, T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

macro_rules! device_memory {
    ($($ty:ty),*) => {$(
        impl<T: Plain> TypedMemory for $ty {
            type Element = T;
        }

        // SAFETY: the range is that of a buffer, which lives at least as long.
        unsafe impl<T: Plain> DeviceMemory for $ty {
            #[inline]
            fn address(&self) -> DevicePointer {
                if !self.is_exposed.load(Relaxed) {
                    self.is_exposed.store(true, Relaxed);
                }
                self.start()
            }

            #[inline]
            fn address_for_tracked_use(&self, _: Token) -> DevicePointer {
                self.start()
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
device_memory!(DeviceBuffer<T>, DeviceSlice<'_, T>, DeviceSliceMut<'_, T>);

impl<T: Plain> WritableMemory for DeviceBuffer<T> {}
impl<T: Plain> WritableMemory for DeviceSliceMut<'_, T> {}
