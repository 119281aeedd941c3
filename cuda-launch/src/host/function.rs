//! Closures in streams and graphs.

use super::{RELEASER, as_callback};
use crate::graph::Capturing;
use crate::lock::lock;
use crate::sys::{self, CUresult};
use crate::{BorrowedStream, Refusal, Result};
use std::ffi::c_void;
use std::sync::Mutex;

impl BorrowedStream<'_> {
    /// Runs `function` on a thread of the driver after the work queued so far. Later work waits
    /// for it.
    ///
    /// Under capture, whoever began it, the graph owns the closure and calls it on every replay. It
    /// is dropped once, after the graph, its clones and its instances are all gone.
    ///
    /// The closure may not call CUDA, but it may own buffers and events: it is dropped on another
    /// thread, where they can be freed. If it panics, the next `synchronize` or pipeline wait in
    /// this context returns [`HostFunctionPanicked`](crate::Error::HostFunctionPanicked). After a
    /// kernel fault it is not called.
    #[doc(alias = "cuLaunchHostFunc")]
    pub fn host_function(&self, mut function: impl FnMut() + Send + 'static) -> Result<()> {
        if self.is_capturing()? {
            return self.capture_host_function(function);
        }
        self.queue_host_function(move || {
            // The closure goes to the releasing thread, even from a panic.
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(&mut function));
            release_later(function);
            outcome.unwrap_or_else(|payload| std::panic::resume_unwind(payload));
        })
    }

    /// Like [`host_function`](Self::host_function), for a closure that can run only once. A graph
    /// would call it again, so under capture it is refused.
    ///
    /// What it consumes is dropped as it ends, on the driver's thread. This crate's own handles
    /// know to put that off; return any others, and they are dropped where CUDA calls are allowed.
    pub fn host_function_once<R: Send + 'static>(
        &self,
        function: impl FnOnce() -> R + Send + 'static,
    ) -> Result<()> {
        if self.is_capturing()? {
            return Err(Refusal::OneShotUnderCapture.into());
        }
        self.queue_host_function(function)
    }

    /// Queues or captures a C function and its data, both unchanged.
    ///
    /// # Safety
    ///
    /// Calling `function` with `data` from another thread is sound, whenever the stream gets there
    /// and on every replay of a graph that captured it. It does not call CUDA or unwind.
    pub unsafe fn host_function_raw(
        &self,
        function: unsafe extern "C" fn(*mut c_void),
        data: *mut c_void,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.enter()?.cuLaunchHostFunc(self.raw(), Some(function), data) }
            .map_err(Into::into)
    }

    fn queue_host_function<R: Send + 'static>(
        &self,
        function: impl FnOnce() -> R + Send + 'static,
    ) -> Result<()> {
        after_stream(self, move |status| {
            if status == CUresult::CUDA_SUCCESS {
                release_later(function())
            } else {
                release_later(function)
            }
        })
    }

    fn capture_host_function<F: FnMut() + Send + 'static>(&self, function: F) -> Result<()> {
        /// The context's address, and the closure, which two instances may call at once.
        type Repeatable<F> = (usize, Mutex<F>);

        unsafe extern "C" fn call<F: FnMut()>(data: *mut c_void) {
            // SAFETY: every graph that has this node owns the data until it has finished running.
            let (context, function) = unsafe { &*data.cast::<Repeatable<F>>() };
            as_callback(*context, || lock(function)());
        }

        let capturing = Capturing::of(self)?;
        // Owned first and added second: if adding fails, no node points at freed memory.
        let data = capturing.attach::<Repeatable<F>>((
            self.borrowed_context().as_raw().addr(),
            Mutex::new(function),
        ))?;
        // SAFETY: our threads cannot end the capture meanwhile and other libraries may not,
        // so the node lands in the graph that owns `data`.
        unsafe { self.host_function_raw(call::<F>, data.cast()) }
    }
}

fn release_later<T: Send + 'static>(value: T) {
    if std::mem::needs_drop::<T>() {
        RELEASER.run(Box::new(move || drop(value)));
    }
}

/// Calls `callback` exactly once with the stream's status, even after a fault, which
/// `cuLaunchHostFunc` would not. The driver refuses to capture this call, so it cannot be replayed.
pub(crate) fn after_stream<F: FnOnce(CUresult) + Send + 'static>(
    stream: &BorrowedStream,
    callback: F,
) -> Result<()> {
    unsafe extern "C" fn call<F: FnOnce(CUresult)>(
        _: sys::CUstream,
        status: CUresult,
        data: *mut c_void,
    ) {
        // SAFETY: the driver calls this once, with the box made below.
        let (context, callback) = *unsafe { Box::from_raw(data.cast::<(usize, F)>()) };
        as_callback(context, || callback(status));
    }

    RELEASER.start()?;
    let driver = stream.enter()?;
    let data = Box::into_raw(Box::new((stream.borrowed_context().as_raw().addr(), callback)));
    // SAFETY: the box is the callback's if the driver takes it, and otherwise still ours.
    unsafe {
        driver.cuStreamAddCallback(stream.raw(), Some(call::<F>), data.cast(), 0).map_err(|cause| {
            drop(Box::from_raw(data));
            cause.into()
        })
    }
}
