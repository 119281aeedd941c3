//! Threads that take over from the driver's callbacks, where CUDA calls are forbidden.

use crate::lock::lock;
use crate::sys::{self, CUstreamCaptureMode};
use crate::{Error, Result};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, Once, PoisonError};
use std::time::{Duration, Instant};

type Job = Box<dyn FnOnce() + Send>;

/// Drops what callbacks and graphs leave behind.
pub(crate) static RELEASER: Worker = Worker::new("cuda-launch-release");
/// Wakes futures. It is apart because freeing memory waits for the device.
pub(crate) static WAKER: Worker = Worker::new("cuda-launch-wake");

/// How long an exiting process waits for a job that has begun.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static RUNNING_JOBS: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Worker {
    name: &'static str,
    /// It is `None` until the thread runs.
    queue: Mutex<Option<Vec<Job>>>,
    has_jobs: Condvar,
}

impl Worker {
    const fn new(name: &'static str) -> Self {
        Self { name, queue: Mutex::new(None), has_jobs: Condvar::new() }
    }

    /// Starts the thread unless it runs. Call it where a failure can still be reported.
    pub(crate) fn start(&'static self) -> Result<()> {
        let mut queue = lock(&self.queue);
        if queue.is_none() {
            std::thread::Builder::new()
                .name(self.name.to_owned())
                .spawn(|| work_for(self))
                .map_err(Error::other)?;
            *queue = Some(Vec::new());
            stop_at_exit();
        }
        Ok(())
    }

    /// Queues `job`. With no thread to take it, it is leaked: it must not be dropped here.
    pub(crate) fn run(&self, job: Job) {
        match &mut *lock(&self.queue) {
            Some(queue) => queue.push(job),
            None => std::mem::forget(job),
        }
        self.has_jobs.notify_one();
    }

    fn next_jobs(&self) -> Vec<Job> {
        let is_idle = |queue: &mut Option<Vec<Job>>| queue.as_ref().is_none_or(Vec::is_empty);
        let queue = self.has_jobs.wait_while(lock(&self.queue), is_idle);
        queue.unwrap_or_else(PoisonError::into_inner).replace(Vec::new()).unwrap_or_default()
    }
}

fn work_for(worker: &Worker) {
    if let Ok(driver) = sys::driver() {
        // Otherwise freeing memory here would break a capture on any other thread.
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the pointer is to a local.
        let _ = unsafe { driver.cuThreadExchangeStreamCaptureMode(&mut mode) };
    }
    for job in std::iter::repeat_with(|| worker.next_jobs()).flatten() {
        RUNNING_JOBS.fetch_add(1, SeqCst);
        if IS_EXITING.load(SeqCst) {
            std::mem::forget(job);
        } else if let Err(payload) = catch_unwind(AssertUnwindSafe(job)) {
            // The panic hook has printed it. Dropping it could panic again.
            let _ = catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(std::mem::forget);
        }
        RUNNING_JOBS.fetch_sub(1, SeqCst);
    }
}

/// The driver tears itself down at exit, and must not be called meanwhile. Handlers run in the
/// reverse of their order, so this one, added after the driver started, comes first.
fn stop_at_exit() {
    unsafe extern "C" {
        fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    extern "C" fn stop() {
        IS_EXITING.store(true, SeqCst);
        let start = Instant::now();
        while RUNNING_JOBS.load(SeqCst) > 0 && start.elapsed() < EXIT_PATIENCE {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: this is the C library's `atexit`, and the handler does not unwind.
        unsafe { atexit(stop) };
    });
}
