//! The one lock behind everything that is not a warm launch.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

static EXCLUSIVE: Mutex<()> = Mutex::new(());

thread_local! {
    static IS_HELD: Cell<bool> = const { Cell::new(false) };
}

/// Holds off other threads' changes to functions and to captures. A thread may take it again.
pub(crate) struct Exclusive(Option<MutexGuard<'static, ()>>);

pub(crate) fn exclusive() -> Exclusive {
    Exclusive((!IS_HELD.replace(true)).then(|| lock(&EXCLUSIVE)))
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        if self.0.is_some() {
            IS_HELD.set(false);
        }
    }
}

/// Locks `mutex`. A panic in a user's code leaves none of our data half changed.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
