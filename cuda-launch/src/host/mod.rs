//! Host code that the driver calls, and the rule that it may not call the driver back.

mod function;
mod user_object;
mod worker;

pub(crate) use function::after_stream;
pub(crate) use user_object::attach;
pub(crate) use worker::{RELEASER, WAKER};

use crate::lock::lock;
use crate::{BorrowedContext, Error, Result};
use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// The first unreported panic of each context, by the context's address.
static PANICS: Mutex<Vec<(usize, String)>> = Mutex::new(Vec::new());
static ANY_PANIC: AtomicBool = AtomicBool::new(false);

/// Runs `work` now, or on the releasing thread if this is one of the driver's own.
pub(crate) fn where_cuda_is_allowed(work: impl FnOnce() + Send + 'static) {
    if IS_IN_CALLBACK.get() { RELEASER.run(Box::new(work)) } else { work() }
}

/// Something that keeps a driver object alive, and may call CUDA when it is dropped.
pub(crate) struct Owner(Option<Box<dyn Send + Sync>>);

impl Owner {
    pub(crate) fn new(owner: impl Send + Sync + 'static) -> Self {
        Self(Some(Box::new(owner)))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let owner = self.0.take();
        where_cuda_is_allowed(move || drop(owner));
    }
}

/// Runs a user's code for the driver. No panic leaves it; one is kept for `context` to report.
fn as_callback(context: usize, work: impl FnOnce()) {
    let was_in_callback = IS_IN_CALLBACK.replace(true);
    if let Err(payload) = catch_unwind(AssertUnwindSafe(work)) {
        note_panic(context, &*payload);
        // Its destructor is the user's too.
        RELEASER.run(Box::new(move || drop(payload)));
    }
    IS_IN_CALLBACK.set(was_in_callback);
}

fn note_panic(context: usize, payload: &(dyn Any + Send)) {
    let text = payload
        .downcast_ref::<&str>()
        .copied()
        .or(payload.downcast_ref::<String>().map(String::as_str));
    let mut panics = lock(&PANICS);
    if panics.iter().all(|(other, _)| *other != context) {
        panics.push((context, text.unwrap_or("(with a value that is not text)").to_owned()));
    }
    ANY_PANIC.store(true, Ordering::Release);
}

/// Reports, once, the first panic of a host function in `context` since the last report.
pub(crate) fn take_panic(context: BorrowedContext) -> Result<()> {
    if !ANY_PANIC.load(Ordering::Acquire) {
        return Ok(());
    }
    let mut panics = lock(&PANICS);
    let found = panics
        .iter()
        .position(|(other, _)| *other == context.as_raw().addr())
        .map(|index| panics.swap_remove(index));
    ANY_PANIC.store(!panics.is_empty(), Ordering::Release);
    found.map_or(Ok(()), |(_, message)| Err(Error::HostFunctionPanicked(message)))
}
