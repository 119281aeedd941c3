//! Freeing memory and unloading modules once no work uses them, without holding up other threads.
//!
//! `cuMemFree` waits for the device, and every other thread's calls wait with it. So the wait is made
//! apart, in the first of these ways that covers all the work that could use the memory:
//!
//! 1. On an event of each of this crate's streams, if only their work can know the address.
//! 2. By unloading a spare module, which waits for the whole context and holds up nobody. Loading does
//!    hold up others, so new spares are loaded just after the last one's wait.
//! 3. With no spare, in `cuMemFree` itself, once this crate's streams have caught up.
//!
//! Pinned memory has only a call like `cuMemFree`, which is made once those streams are idle.

use super::handle::Context;
use super::state::Unfreed;
use crate::driver::entry::Entered;
use crate::driver::handle::{Owned, RawModule};
use crate::driver::{callback, worker};
use std::time::{Duration, Instant};

/// A wait for this crate's streams that takes no longer than this found them idle.
const IDLE_WAIT: Duration = Duration::from_millis(1);
/// How often to wait for them to be idle before holding up other threads regardless.
const IDLE_ATTEMPTS: usize = 8;

fn may_wait_here() -> bool {
    callback::may_release_here() && !worker::is_worker_thread()
}

/// Repeats `wait` until it finds nothing to wait for, or has been tried often enough.
fn wait_until_idle(wait: &dyn Fn() -> bool) {
    for _ in 0..IDLE_ATTEMPTS {
        let start = Instant::now();
        wait();
        if start.elapsed() < IDLE_WAIT {
            return;
        }
    }
}

impl Context {
    /// Frees `unfreed` after the work queued so far. It waits for that if this thread may.
    pub(crate) fn free(&self, unfreed: Unfreed) {
        if may_wait_here() { self.wait_and_free(unfreed) } else { self.free_later(unfreed) }
    }

    /// The same, and leaves the wait to a thread of this crate's.
    pub(crate) fn free_later(&self, more: Unfreed) {
        let mut unfreed = self.state().unfreed.lock();
        unfreed.allocations.extend(more.allocations);
        unfreed.pinned.extend(more.pinned);
        unfreed.closures.extend(more.closures);
        unfreed.green_contexts.extend(more.green_contexts);
        unfreed.is_exposed |= more.is_exposed;
        drop(unfreed);
        // Each job keeps its own `Context` alive, and the first takes all that has gathered.
        let context = self.clone();
        self.state().reclaimer.run_once(Box::new(move || {
            let unfreed = std::mem::take(&mut *context.state().unfreed.lock());
            context.wait_and_free(unfreed);
        }));
    }

    fn wait_and_free(&self, unfreed: Unfreed) {
        let Unfreed { allocations, pinned, closures, green_contexts, is_exposed } = unfreed;
        let has_more_than_memory = !closures.is_empty() || !green_contexts.is_empty();
        if allocations.is_empty() && pinned.is_empty() && !has_more_than_memory {
            return;
        }
        let (state, Ok(driver)) = (self.state(), self.enter()) else {
            return std::mem::forget(closures);
        };
        let _relaxed = driver.relax_capture_mode();
        let is_unused = self.wait_for_queued_work(&driver, is_exposed);
        if !is_unused {
            allocations.into_iter().for_each(|memory| driver.free_after_all_work(memory));
        } else if !allocations.is_empty() {
            // SAFETY: all the work that could use the memory is done.
            unsafe { driver.free_unused(allocations) }
        }
        if !pinned.is_empty() {
            wait_until_idle(&|| state.own_streams.wait_for_all(&driver, &state.captures));
            pinned.into_iter().for_each(|memory| driver.free_pinned(memory));
        }
        if !has_more_than_memory {
            return;
        }
        // The first wait has left spare modules for a second. If that fails too, the context is lost.
        if is_unused || self.wait_for_queued_work(&driver, true) {
            state.releaser.drop_later(Box::new(closures));
        } else {
            std::mem::forget(closures);
        }
        state.graph_marks.forget_finished(&driver);
        // SAFETY: their streams and graphs are destroyed, and their work is done or lost.
        green_contexts.into_iter().for_each(|green| unsafe { driver.destroy(green) });
    }

    /// Returns whether it could. `is_exposed` says whether other libraries' work counts.
    fn wait_for_queued_work(&self, driver: &Entered, is_exposed: bool) -> bool {
        let state = self.state();
        let wait_for_own_streams = || state.own_streams.wait_for_all(driver, &state.captures);
        let is_tracked = || !is_exposed && !state.has_untracked_work();
        // A stream that is destroyed during the wait can leave work untracked, so that is asked twice.
        if is_tracked() && wait_for_own_streams() && is_tracked() {
            return true;
        }
        let is_done = state.graph_marks.wait(driver, 0).is_ok()
            && state.helper_modules.wait_for_all_work(driver);
        if !state.helper_modules.has_spares() {
            wait_until_idle(&wait_for_own_streams);
            state.helper_modules.load_spares(driver);
        }
        is_done
    }

    /// Unloads `module` after the work queued so far.
    pub(crate) fn unload(&self, module: Owned<RawModule>) {
        let context = self.clone();
        let unload = move || {
            let Ok(driver) = context.enter() else { return };
            let _ = context.state().graph_marks.wait(&driver, 0);
            let _ = driver.unload_module(module);
        };
        if may_wait_here() { unload() } else { self.state().reclaimer.run_once(Box::new(unload)) }
    }
}
