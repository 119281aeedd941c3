//! What released programs may assume of the public types, and cargo-semver-checks does not compare.
//! The compiler makes every assertion here, so nothing runs.

#![expect(dead_code, reason = "the functions only have to compile")]

mod numbers;

use cuda_launch::*;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// Compiles if the value has each of the traits.
macro_rules! assert_traits {
    ($value:expr => $($traits:tt)+) => {{
        fn has<T: $($traits)+>(_: &T) {}
        has(&$value)
    }};
}

/// The tool does not look into a returned `impl Trait`.
fn attributes_of_a_config<'a>(config: LaunchConfig<'a>) -> impl Iterator<Item = Attribute<'a>> {
    assert_traits!(config.attributes() => Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    config.attributes()
}

/// The tool sees an auto trait go, but not a new condition on `T`. Each of these has the weakest.
mod generic {
    use super::*;

    fn send<T: Plain, U: Copy + Send>(
        buffer: DeviceBuffer<T>,
        slice: DeviceSlice<T>,
        value: ByValue<U>,
    ) {
        assert_traits!((buffer, slice, value) => Send);
    }

    fn sync<T: Plain, U: Copy + Sync>(
        buffer: DeviceBuffer<T>,
        slice: DeviceSlice<T>,
        value: ByValue<U>,
    ) {
        assert_traits!((buffer, slice, value) => Sync);
    }

    fn unpin<T: Plain + Unpin, U: Plain, V: Copy + Unpin>(
        buffer: DeviceBuffer<T>,
        slice: DeviceSlice<U>,
        value: ByValue<V>,
    ) {
        assert_traits!((buffer, slice, value) => Unpin);
    }

    // A buffer and a slice were not released as unwind safe.
    fn unwind_safe<T: Copy + UnwindSafe>(value: ByValue<T>) {
        assert_traits!(value => UnwindSafe);
    }

    fn ref_unwind_safe<T: Copy + RefUnwindSafe>(value: ByValue<T>) {
        assert_traits!(value => RefUnwindSafe);
    }
}

/// Compiles if a longer lifetime serves for a shorter one in each type. The tool ignores variance.
macro_rules! assert_covariant {
    ($($name:ident $(<$element:ty>)?),*) => {$(
        const _: for<'a> fn($name<'static $(, $element)?>, &'a ()) -> $name<'a $(, $element)?> =
            |value, _| value;
    )*};
}

assert_covariant!(
    Adapted,
    ArgList,
    Attribute,
    BorrowedContext,
    BorrowedEvent,
    BorrowedStream,
    DeviceSlice<u8>,
    KernelNode,
    LaunchCompletionEvent,
    LaunchConfig,
    Pipeline,
    ProgrammaticEvent
);

/// The tool does not follow a re-export into another crate.
fn re_exports(version: Version) -> sys::Version {
    version
}
