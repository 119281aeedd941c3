//! The launch into a capture.
//!
//! The driver's refusal would cost the whole graph. So the facts that the launch depends on are
//! compared with the driver's, and no thread of ours changes a function until the launch is made.
//! A function's required cluster is compared once in each capture, and again if we change any function.

use super::enqueue::explain;
use crate::context::captures::{CaptureContents, HeldFunction, Member};
use crate::driver::entry::Api;
use crate::driver::function::Values;
use crate::driver::handle::{Claimed, RawEvent, RawStream};
use crate::resource::access::{EnteredStream, LockedCapture};
use crate::resource::arguments::{Many, lend_once};
use crate::resource::event::live;
use crate::resource::function::Function;
use crate::resource::stream::BorrowedStream;
use crate::value::config::LaunchConfig;
use crate::value::error::Result;
use crate::value::generated::attributes::Attribute;
use crate::value::native::NativeAttributes;
use crate::value::node::Node;
use cuda_launch_sys::{CUlaunchConfig, CallError};

impl Function {
    /// Makes a launch that the cached facts have passed, if the stream's capture has seen the
    /// function before and nothing else is unusual. It returns whether it did, and sets `node` if so.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch) and [`BorrowedStream::lock_last_capture`]. `values` are the
    /// arguments, and `shape` is the native form of `config`, which has no outputs.
    #[inline(never)]
    pub(super) unsafe fn launch_captured_again(
        &self,
        (stream, is_certain): (&BorrowedStream, bool),
        config: &LaunchConfig,
        shape: &CUlaunchConfig,
        values: &mut Values,
        node: &mut Option<Node>,
    ) -> Result<bool, CallError> {
        if config.attributes.has_borrows()
            || config.get_cooperative() == Some(true)
            || !self.can_wait()
        {
            return Ok(false);
        }
        let (state, mut failure) = (self.context().state(), None);
        // SAFETY: the caller's contract.
        let launched = unsafe {
            stream.lock_last_capture(state.api, is_certain, |contents, claimed| {
                let unchanging = state.function_changes.read();
                let held = *contents.held_functions.get(&self.identity())?;
                if held.changes != *unchanging.0
                    || (self.depends_on_opt_ins(config)
                        && !self.are_opt_ins_current(&self.context().enter().ok()?, config))
                {
                    return None;
                }
                if let Err(cause) = state.api.launch_kernel(self.live(), shape, values) {
                    failure = Some(cause);
                    return None;
                }
                *node = note_launch(state.api, contents, claimed, held, config);
                Some(())
            })
        };
        failure.map_or(Ok(launched.is_some()), Err)
    }

    /// Returns the launch's node, and leaves its attributes in `native`.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline]
    pub(super) unsafe fn launch_captured(
        &self,
        entered: &EnteredStream,
        config: &LaunchConfig,
        native: &mut NativeAttributes,
        arguments: &mut dyn Many,
    ) -> Result<Option<Node>> {
        let (driver, mut node) = (&entered.driver, None);
        if arguments.is_tracked() {
            self.check_cached_then_fresh(driver, config, native)?;
        }
        // The locks are taken inside the arguments' own code, which may hold locks of its own.
        // SAFETY: the caller's contract. Each way has checked `config` into `native`.
        lend_once(arguments, entered.stream, &mut |values| unsafe {
            entered.lock_capture(|capture| {
                let shared_lock = entered.state.function_changes.read();
                let exclusive_lock;
                let changes = if self.passes_current_facts(driver, config, native) {
                    *shared_lock.0
                } else {
                    drop(shared_lock);
                    exclusive_lock = self.lock(driver);
                    exclusive_lock.check_fresh(config, native)?;
                    exclusive_lock.changes()
                };
                node = self.add_to_capture(entered, capture, changes, config, native, values)?;
                Ok(())
            })
        })?;
        Ok(node)
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch). `values` are the arguments, and `native` has the attributes.
    #[inline]
    unsafe fn add_to_capture(
        &self,
        entered: &EnteredStream,
        mut capture: LockedCapture,
        changes: u64,
        config: &LaunchConfig,
        native: &mut NativeAttributes,
        values: &mut Values,
    ) -> Result<Option<Node>> {
        let driver = &entered.driver;
        if !self.can_wait() && gets_programmatic_edge(entered, &capture)? {
            self.require_can_wait()?;
        }
        let held = capture.hold(driver, self, changes)?;
        if config.attributes.has_borrows() {
            admit_events(entered, &mut capture, config)?;
        }
        let shape = config.native_config(capture.stream().get(), native);
        // SAFETY: the caller's contract.
        unsafe { driver.launch_kernel(self.live(), &shape, values) }
            .map_err(|cause| explain(cause, config))?;
        // SAFETY: the capture is locked.
        let stream = unsafe { Claimed::new(entered.stream.live(), entered) };
        Ok(note_launch(**driver, &mut capture.contents, stream, held, config))
    }
}

/// The node of the launch just made. The launch stands even if the driver will not say.
#[inline(always)]
fn note_launch(
    api: Api,
    contents: &mut CaptureContents,
    stream: Claimed<RawStream>,
    function: HeldFunction,
    config: &LaunchConfig,
) -> Option<Node> {
    contents.set_programmatic(RawStream::key(stream.get()), false);
    Some(contents.add_kernel(api.last_captured_node(stream)?, function, config))
}

/// Whether the stream's next kernel follows a programmatic event.
fn gets_programmatic_edge(entered: &EnteredStream, capture: &LockedCapture) -> Result<bool> {
    if entered.driver.has_edge_kinds() {
        entered.driver.waits_programmatically(capture.stream())
    } else {
        Ok(capture.contents.is_programmatic(entered.stream.key()))
    }
}

/// Makes the events that `config` records members of the capture.
#[inline(never)]
fn admit_events(
    entered: &EnteredStream,
    capture: &mut LockedCapture,
    config: &LaunchConfig,
) -> Result<()> {
    for (event, kind) in config.attributes().filter_map(Attribute::recorded_event) {
        capture.admit_event(&entered.state, live(event))?;
        capture.contents.set_programmatic(RawEvent::key(event.as_raw()), kind.is_programmatic());
    }
    Ok(())
}
