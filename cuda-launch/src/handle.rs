//! Driver handles that may cross threads.

/// An opaque pointer that only the driver follows.
pub(crate) struct Handle<T>(pub(crate) *mut T);

// SAFETY: the driver's handles belong to a context and not to a thread. Graphs, the one kind of
// object that it does not synchronize, are guarded where they are owned.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// A closure that calls this captures the whole handle, and so stays `Send`.
    #[inline]
    pub(crate) const fn get(self) -> *mut T {
        self.0
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Handle<T> {}

impl<T> std::fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Pointer::fmt(&self.0, f)
    }
}

/// Makes a driver call that returns one value through a pointer.
#[inline]
pub(crate) fn output<T: Default>(
    call: impl FnOnce(&mut T) -> Result<(), crate::sys::CallError>,
) -> crate::Result<T> {
    let mut value = T::default();
    call(&mut value)?;
    Ok(value)
}

/// Implements a trait with one method `(&self) -> T` for the pointers to its implementers.
macro_rules! forward_through_pointers {
    ($trait:ident { $($method:ident -> $lent:ty)? }) => {
        $crate::handle::forward_through_pointers!(@one $trait, &T, $($method, $lent)?);
        $crate::handle::forward_through_pointers!(@one $trait, Box<T>, $($method, $lent)?);
        $crate::handle::forward_through_pointers!(@one $trait, std::sync::Arc<T>, $($method, $lent)?);
    };
    (@one $trait:ident, $pointer:ty, $($method:ident, $lent:ty)?) => {
        impl<T: $trait + ?Sized> $trait for $pointer {
            $(#[inline]
            fn $method(&self) -> $lent {
                (**self).$method()
            })?
        }
    };
}
pub(crate) use forward_through_pointers;
