//! What a copy can read and write.

use super::arguments::lend_once;
use super::backing::{Backing, Destination};
use super::memory::{CopyableMemory, WritableMemory, private::Token};
use super::pinned::{PinnedBuffer, PinnedSlice, PinnedSliceMut};
use super::pinned_memory::PinnedMemory;
use super::plain::{Plain, bytes_of};
use super::stream::BorrowedStream;
use crate::value::error::Result;
use crate::value::handle::BorrowedContext;
use crate::value::pointer::DevicePointer;
use crate::value::refusal::Refusal;
use crate::value::rules;
use crate::value::transfer::{CopyAddress, RawFill};
use std::sync::Arc;

/// The rest of a copy or a fill, given the address of one end.
pub(crate) type WithAddress<'a> = dyn FnMut(CopyAddress) -> Result<()> + 'a;

/// Whose one end of a copy is.
#[derive(Clone)]
pub enum EndOwner {
    Device(Arc<Backing>),
    Host(Arc<PinnedMemory>),
    Borrowed,
}

impl EndOwner {
    /// Refuses a copy or a fill of this end in `context`, or at that `destination`.
    pub(crate) fn admit(
        &self,
        context: BorrowedContext,
        user: &'static str,
        destination: Destination,
    ) -> Result<()> {
        match self {
            Self::Device(backing) => {
                backing.context.as_borrowed().require_same("buffer", context, user)?;
                backing.admit(destination)
            }
            Self::Host(memory) => {
                memory.context.as_borrowed().require_same("pinned buffer", context, user)
            }
            Self::Borrowed => Ok(()),
        }
    }
}

pub(crate) mod sealed {
    use super::{BorrowedStream, CopyAddress, EndOwner, Result, WithAddress};

    pub trait Source {
        fn copied_bytes(&self) -> usize;
        fn copy_address(&self) -> CopyAddress;
        fn copy_owner(&self) -> EndOwner;

        /// Calls `copy` once, between whatever the memory does to track its streams.
        fn lend_to_read(&self, _: &BorrowedStream, copy: &mut WithAddress) -> Result<()> {
            copy(self.copy_address())
        }
    }

    pub trait Target: Source {
        fn lend_to_write(&mut self, _: &BorrowedStream, copy: &mut WithAddress) -> Result<()> {
            copy(self.copy_address())
        }
    }
}

/// What a copy can read: a [`PinnedBuffer`], a slice of one, or any [`CopyableMemory`].
#[diagnostic::on_unimplemented(
    message = "a copy cannot read `{Self}`",
    note = "put the host's values in a `PinnedBuffer`, and borrow other device memory as a `BorrowedMemory`"
)]
pub trait CopySource: sealed::Source {
    /// The type of its values.
    type Value: Plain;
}

/// Those of them that it can write.
#[diagnostic::on_unimplemented(
    message = "a copy cannot write `{Self}`",
    note = "take part of a buffer with `slice_mut`, and use a `PinnedBuffer` on the host"
)]
pub trait CopyTarget: CopySource + sealed::Target {}

/// The bytes of a copy between the two.
pub(crate) fn common_bytes<S: CopySource + ?Sized>(
    to: &(impl CopyTarget + ?Sized),
    from: &S,
) -> Result<usize> {
    let [to, from] = [to.copied_bytes(), from.copied_bytes()];
    let values = |bytes: usize| bytes / size_of::<S::Value>().max(1);
    rules::require(to == from, || Refusal::LengthMismatch { to: values(to), from: values(from) })
        .map(|()| to)
}

/// The fills that give `bytes` of device memory this `value`.
pub(crate) fn fills_of<T: Plain>(to: CopyAddress, bytes: usize, value: &T) -> Result<Vec<RawFill>> {
    let CopyAddress::Device(to) = to else { unreachable!("only device memory is filled") };
    RawFill::of_value(to, bytes, bytes_of(value))
}

/// Lends one memory argument as a launch would.
macro_rules! lend_as_argument {
    ($memory:expr, $stream:expr, $copy:expr) => {
        lend_once(&mut ($memory,), $stream, &mut |values| {
            // SAFETY: the value of a memory argument is its address.
            $copy(CopyAddress::Device(unsafe { *values[0].cast::<DevicePointer>() }))
        })
    };
}

impl<M: CopyableMemory + ?Sized> sealed::Source for M {
    fn copied_bytes(&self) -> usize {
        self.byte_len()
    }

    fn copy_address(&self) -> CopyAddress {
        CopyAddress::Device(self.address_for_tracked_use(Token(())))
    }

    fn copy_owner(&self) -> EndOwner {
        self.backing_of_this_crate(Token(())).cloned().map_or(EndOwner::Borrowed, EndOwner::Device)
    }

    fn lend_to_read(&self, stream: &BorrowedStream, copy: &mut WithAddress) -> Result<()> {
        lend_as_argument!(self, stream, copy)
    }
}

impl<M: CopyableMemory + WritableMemory + ?Sized> sealed::Target for M {
    fn lend_to_write(&mut self, stream: &BorrowedStream, copy: &mut WithAddress) -> Result<()> {
        lend_as_argument!(self, stream, copy)
    }
}

impl<M: CopyableMemory<Element: Plain> + ?Sized> CopySource for M {
    type Value = M::Element;
}

impl<M: CopyableMemory<Element: Plain> + WritableMemory + ?Sized> CopyTarget for M {}

macro_rules! pinned_sources {
    ($($ty:ty),*) => {$(
        impl<T: Plain> sealed::Source for $ty {
            fn copied_bytes(&self) -> usize {
                self.whole().len * size_of::<T>()
            }

            fn copy_address(&self) -> CopyAddress {
                CopyAddress::Host(self.whole().address)
            }

            fn copy_owner(&self) -> EndOwner {
                EndOwner::Host(self.whole().memory.clone())
            }
        }

        impl<T: Plain> CopySource for $ty {
            type Value = T;
        }
    )*};
}

pinned_sources!(PinnedBuffer<T>, PinnedSlice<'_, T>, PinnedSliceMut<'_, T>);

impl<T: Plain> sealed::Target for PinnedBuffer<T> {}
impl<T: Plain> sealed::Target for PinnedSliceMut<'_, T> {}
impl<T: Plain> CopyTarget for PinnedBuffer<T> {}
impl<T: Plain> CopyTarget for PinnedSliceMut<'_, T> {}
