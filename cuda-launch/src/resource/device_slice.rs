//! Parts of a buffer.

use super::backing::Backing;
use super::memory::WritableMemory;
use super::plain::Plain;
use crate::value::error::Result;
use crate::value::pointer::DevicePointer;
use crate::value::rules;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

/// Part of a [`DeviceBuffer`](crate::DeviceBuffer).
#[derive(Clone, Copy)]
pub struct DeviceSlice<'a, T: Plain> {
    pub(super) address: DevicePointer,
    pub(super) len: usize,
    pub(super) backing: &'a Arc<Backing>,
    pub(super) element: PhantomData<&'a T>,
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

    #[inline]
    fn whole(&self) -> Self {
        *self
    }

    pub(super) fn part(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let range = rules::range_within(range, self.len)?;
        let address = DevicePointer(self.address.0 + (range.start * size_of::<T>()) as u64);
        Ok(Self { address, len: range.len(), ..self })
    }
}

impl<T: Plain> std::fmt::Debug for DeviceSlice<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DeviceSlice")
            .field("address", &self.address)
            .field("len", &self.len)
            .finish()
    }
}

/// A part of a [`DeviceBuffer`](crate::DeviceBuffer) that nothing else borrows, for a copy, a fill or
/// a typed function to write.
#[derive(Debug)]
pub struct DeviceSliceMut<'a, T: Plain>(pub(super) DeviceSlice<'a, T>);

impl<T: Plain> DeviceSliceMut<'_, T> {
    /// The values in `range` of this part.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<DeviceSlice<'_, T>> {
        self.0.part(range)
    }

    /// The same, to be written.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<DeviceSliceMut<'_, T>> {
        self.0.part(range).map(DeviceSliceMut)
    }
}

impl<'a, T: Plain> std::ops::Deref for DeviceSliceMut<'a, T> {
    type Target = DeviceSlice<'a, T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// For a type whose `whole` is a [`DeviceSlice`].
macro_rules! device_memory {
    ($ty:ty) => {
        impl<T: Plain> $crate::resource::memory::TypedMemory for $ty {
            type Element = T;
        }

        // SAFETY: a backing is freed only after the work queued on it.
        unsafe impl<T: Plain> $crate::resource::memory::CopyableMemory for $ty {}

        // SAFETY: the range is that of a buffer, which lives at least as long.
        unsafe impl<T: Plain> $crate::resource::memory::DeviceMemory for $ty {
            #[inline]
            fn address(&self) -> DevicePointer {
                self.whole().backing.expose();
                self.whole().address
            }

            #[inline]
            fn address_for_tracked_use(&self, _: $crate::resource::token::Token) -> DevicePointer {
                self.whole().address
            }

            #[inline]
            fn backing_of_this_crate(
                &self,
                _: $crate::resource::token::Token,
            ) -> Option<&Arc<Backing>> {
                Some(self.whole().backing)
            }

            #[inline]
            fn byte_len(&self) -> usize {
                self.whole().len * size_of::<T>()
            }

            #[inline]
            fn tracks_streams(&self) -> bool {
                false
            }
        }
    };
}
pub(super) use device_memory;

device_memory!(DeviceSlice<'_, T>);
device_memory!(DeviceSliceMut<'_, T>);
impl<T: Plain> WritableMemory for DeviceSliceMut<'_, T> {}
