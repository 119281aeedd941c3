//! Kernel arguments.

mod list;

pub use list::ArgList;

use crate::{BorrowedStream, DeviceMemory, DevicePointer, Refusal, Result};
use std::ffi::c_void;

/// The stream of a launch, or `None` for a graph node.
pub(crate) type On<'a> = Option<&'a BorrowedStream<'a>>;

/// The address of each argument's value, as the driver takes them.
pub(crate) type Values = [*mut c_void];

/// What takes the values, with their sizes.
type Call<'a> = dyn FnMut(&mut Values, &[usize]) -> Result<()> + 'a;

/// The methods behind the public traits, which nobody else can name or implement.
pub(crate) mod sealed {
    use super::{Call, On, Result, c_void};

    pub trait One {
        const SIZE: usize;
        /// Whether its own bytes are what the kernel gets. Such a type is `Copy`.
        const IS_OWN_VALUE: bool;

        /// Calls `next` with the address of `SIZE` bytes, which stay there during the call.
        fn lend(&mut self, on: On, next: &mut dyn FnMut(*mut c_void) -> Result<()>) -> Result<()>;
    }

    pub trait Many {
        fn sizes(&self) -> &[usize];

        /// Calls `call` with one value for each of `sizes`, which stay there during the call.
        fn lend(&mut self, on: On, call: &mut Call) -> Result<()>;
    }
}
pub(crate) use sealed::Many;
use sealed::One;

/// One kernel argument.
///
/// | the kernel takes | pass |
/// |---|---|
/// | a number or `bool` | the Rust type of the same size |
/// | a pointer that it reads | `&memory`, for any [`DeviceMemory`] |
/// | a pointer that it writes | `&mut memory`; or `&memory`, if that tracks no streams |
/// | any pointer | a [`DevicePointer`] or a raw pointer |
/// | a struct, vector or half | [`ByValue`] |
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel argument",
    note = "pass device memory by reference, and wrap a struct in `ByValue`"
)]
pub trait KernelArg: One {}

/// All arguments of a kernel: a tuple of up to 24 [`KernelArg`]s, or `&mut` an [`ArgList`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of kernel arguments",
    note = "pass a tuple, such as `(&buffer,)`, or `&mut` an `ArgList`"
)]
pub trait KernelArgs: Many {}

/// A value of any size and alignment, copied into the kernel's parameters byte for byte.
/// Give a struct `#[repr(C)]`.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct ByValue<T: Copy>(pub T);

/// Makes types that are their own value into arguments.
macro_rules! scalar_arguments {
    ($($ty:ty $(where $generic:ident: $bound:path)?),*) => {$(
        impl$(<$generic: $bound>)? $crate::arguments::sealed::One for $ty {
            const SIZE: usize = size_of::<Self>();
            const IS_OWN_VALUE: bool = true;

            #[inline]
            fn lend(
                &mut self,
                _: $crate::arguments::On,
                next: &mut dyn FnMut(*mut std::ffi::c_void) -> $crate::Result<()>,
            ) -> $crate::Result<()> {
                next(std::ptr::from_mut(self).cast())
            }
        }

        impl$(<$generic: $bound>)? $crate::KernelArg for $ty {}
    )*};
}
pub(crate) use scalar_arguments;

scalar_arguments!(
    bool,
    u8,
    u16,
    u32,
    u64,
    u128,
    usize,
    i8,
    i16,
    i32,
    i64,
    i128,
    isize,
    f32,
    f64,
    DevicePointer
);
scalar_arguments!(ByValue<T> where T: Copy, *const T where T: Sized, *mut T where T: Sized);

macro_rules! memory_argument {
    ($reference:ty, $track:ident) => {
        impl<M: DeviceMemory + ?Sized> One for $reference {
            const SIZE: usize = size_of::<DevicePointer>();
            const IS_OWN_VALUE: bool = false;

            #[inline]
            fn lend(
                &mut self,
                on: On,
                next: &mut dyn FnMut(*mut c_void) -> Result<()>,
            ) -> Result<()> {
                let mut with_address = |mut address: DevicePointer| next((&raw mut address).cast());
                match on {
                    Some(stream) => M::$track(*self, stream, &mut with_address),
                    None => with_address(M::address(*self)),
                }
            }
        }

        impl<M: DeviceMemory + ?Sized> KernelArg for $reference {}
    };
}
memory_argument!(&M, read_on);
memory_argument!(&mut M, write_on);

/// Nests one `lend` in the next, so that every value is still there for the innermost call.
macro_rules! lend_each {
    ($tuple:ident, $on:ident, $call:ident, [$($lent:ident)*]) => { $call(&mut [$($lent),*]) };
    ($tuple:ident, $on:ident, $call:ident, [$($lent:ident)*] $index:tt $($rest:tt)*) => {
        $tuple.$index.lend($on, &mut |value| lend_each!($tuple, $on, $call, [$($lent)* value] $($rest)*))
    };
}

macro_rules! tuple {
    ($($index:tt $ty:ident)*) => {
        impl<$($ty: KernelArg),*> Many for ($($ty,)*) {
            #[inline]
            fn sizes(&self) -> &[usize] {
                const { &[$($ty::SIZE),*] }
            }

            #[inline]
            fn lend(&mut self, _on: On, call: &mut Call) -> Result<()> {
                let mut call = |values: &mut Values| call(values, const { &[$($ty::SIZE),*] });
                lend_each!(self, _on, call, [] $($index)*)
            }
        }

        impl<$($ty: KernelArg),*> KernelArgs for ($($ty,)*) {}
    };
}

macro_rules! tuples {
    ([$($done:tt)*]) => { tuple!($($done)*); };
    ([$($done:tt)*] $index:tt $ty:ident $($rest:tt)*) => {
        tuple!($($done)*);
        tuples!([$($done)* $index $ty] $($rest)*);
    };
}
tuples!([] 0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H 8 I 9 J 10 K 11 L 12 M 13 N 14 O 15 P 16 Q 17 R 18 S 19 T 20 U 21 V 22 W 23 X);

/// Lends `arguments` to `call` exactly once, whatever a [`DeviceMemory`] does with its turn.
#[inline]
pub(crate) fn lend_once(
    arguments: &mut dyn Many,
    on: On,
    mut call: impl FnMut(&mut Values, &[usize]) -> Result<()>,
) -> Result<()> {
    let misuse = || {
        Refusal::Invalid {
            setting: "DeviceMemory",
            problem: "must call `launch` exactly once and return its error",
        }
        .into()
    };
    let (mut is_called, mut has_succeeded) = (false, false);
    arguments.lend(on, &mut |values, sizes| {
        if std::mem::replace(&mut is_called, true) {
            return Err(misuse());
        }
        call(values, sizes).inspect(|()| has_succeeded = true)
    })?;
    if has_succeeded { Ok(()) } else { Err(misuse()) }
}
