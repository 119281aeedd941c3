//! The launch itself.

mod adapt;
mod checks;

pub use adapt::{Adapted, Dropped};

use crate::arguments::{Many, Values, lend_once};
use crate::generated::config::Outputs;
use crate::graph::Capturing;
use crate::sys::{self, CUresult};
use crate::{
    AsStream, Attribute, BorrowedStream, Error, Function, KernelArgs, LaunchConfig,
    NativeAttributes, Node, Refusal, Result, function,
};

/// What a launch gives back. Outside a capture it is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Launched {
    node: Option<Node>,
    pub(crate) outputs: Outputs,
}

impl Launched {
    /// The graph node that a captured launch became.
    pub fn node(&self) -> Option<Node> {
        self.node
    }
}

impl Function {
    /// Checks the launch and queues it on `stream`, from any thread.
    ///
    /// A launch that a check refuses queues nothing and leaves a capture intact. Once a config has
    /// been seen, launching it allocates nothing and takes no lock.
    ///
    /// # Safety
    ///
    /// A kernel can do anything, so the caller vouches that:
    /// - the arguments are what the kernel takes (their number and sizes are checked from CUDA 12.4 on);
    /// - it is sound with this grid, block and shared memory, and beside whatever else runs then;
    /// - the memory that it uses and its module live until it has run;
    /// - if the stream is capturing, no other thread uses that stream during the call.
    #[doc(alias = "cuLaunchKernelEx")]
    #[inline]
    pub unsafe fn launch(
        &self,
        stream: &(impl AsStream + ?Sized),
        config: &LaunchConfig<'_>,
        mut arguments: impl KernelArgs,
    ) -> Result<Launched> {
        let stream = stream.as_stream();
        // SAFETY: the caller's contract.
        unsafe {
            if !arguments.is_tracked()
                && let Some(launched) = arguments.with_values(|values, sizes| {
                    self.launch_if_plain(&stream, config, values, sizes)
                })
            {
                return launched.map(|()| Launched::default());
            }
            self.named(|| self.launch_with_care(&stream, config, &mut arguments))
        }
    }

    /// The usual launch, in one run of code: the driver's call leaves little of ours in the caches.
    /// It gives `None`, having queued nothing, if anything calls for more care.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch); `values` are the arguments.
    unsafe fn launch_if_plain(
        &self,
        stream: &BorrowedStream,
        config: &LaunchConfig,
        values: &mut Values,
        sizes: &[usize],
    ) -> Option<Result<()>> {
        let (driver, mut native) = (self.context().driver(), NativeAttributes::new());
        let is_plain = stream.borrowed_context() == self.context().as_borrowed()
            && config.attributes.capture_only().is_none()
            && !config.attributes.has_outputs()
            && passes(self.check_arguments(sizes))
            && passes(self.check_cached(config, &mut native))
            && stream.is_plain(driver);
        // SAFETY: the caller's contract.
        is_plain.then(|| {
            self.named(|| unsafe { self.enqueue(driver, stream, config, &mut native, values) })
        })
    }

    /// The way of a launch that is refused, captured, on a default stream or with tracked memory.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline(never)]
    unsafe fn launch_with_care(
        &self,
        stream: &BorrowedStream,
        config: &LaunchConfig,
        arguments: &mut dyn Many,
    ) -> Result<Launched> {
        stream.borrowed_context().require_same(
            "stream",
            self.context().as_borrowed(),
            "function",
        )?;
        self.check_arguments(arguments.sizes())?;
        let driver = stream.enter()?;
        if stream.capture_status(&driver)? {
            // SAFETY: the caller's contract.
            return unsafe { self.launch_captured(&driver, stream, config, arguments) };
        }
        if let Some(attribute) = config.attributes.capture_only() {
            attribute.require_driver(driver.version())?;
            return Err(Refusal::NeedsCapture { setting: attribute.name }.into());
        }
        let mut native = NativeAttributes::new();
        if self.check_cached(config, &mut native).is_err() {
            self.check_afresh(config, &mut native)?;
        }
        // SAFETY: the caller's contract.
        lend_once(arguments, stream, &mut |values| unsafe {
            self.enqueue(&driver, stream, config, &mut native, values)
        })?;
        Ok(Launched { node: None, outputs: outputs(config, &native) })
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch), on a stream that is not capturing.
    #[inline(always)]
    unsafe fn enqueue(
        &self,
        driver: &sys::Driver,
        stream: &BorrowedStream,
        config: &LaunchConfig,
        native: &mut NativeAttributes,
        values: &mut Values,
    ) -> Result<()> {
        let changes = function::changes();
        // SAFETY: the caller's contract.
        unsafe {
            let Err(cause) = self.call(driver, stream, config, native, values) else {
                return Ok(());
            };
            self.look_again(cause, changes, config, native, &mut |native| {
                self.call(driver, stream, config, native, values)
            })
        }
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[cold]
    unsafe fn launch_captured(
        &self,
        driver: &sys::Driver,
        stream: &BorrowedStream,
        config: &LaunchConfig,
        arguments: &mut dyn Many,
    ) -> Result<Launched> {
        // The driver's refusal would cost the whole graph, so no cached fact is trusted.
        let capturing = Capturing::of(stream)?;
        let mut native = NativeAttributes::new();
        self.check_afresh(config, &mut native)?;
        capturing.admit(self)?;
        let mut node = None;
        lend_once(arguments, stream, &mut |values| {
            // SAFETY: the caller's contract.
            unsafe { self.call(driver, stream, config, &mut native, values) }
                .map_err(|cause| explain(cause, config))?;
            node = capturing.note_launch(self, config);
            Ok(())
        })?;
        Ok(Launched { node, outputs: outputs(config, &native) })
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch); `values` are the arguments.
    #[inline(always)]
    unsafe fn call(
        &self,
        driver: &sys::Driver,
        stream: &BorrowedStream,
        config: &LaunchConfig,
        attributes: &mut NativeAttributes,
        values: &mut Values,
    ) -> Result<(), sys::CallError> {
        let native = config.native_config(stream.raw(), attributes);
        let values = if values.is_empty() { std::ptr::null_mut() } else { values.as_mut_ptr() };
        // SAFETY: the caller's contract. The config borrows its events, and the attributes are writable.
        unsafe { driver.cuLaunchKernelEx(&native, self.as_raw(), values, std::ptr::null_mut()) }
    }

    /// The driver refused what the cached facts allowed. Fresh facts either say why, or show that
    /// the function was being changed, in which case the launch is made again.
    #[cold]
    fn look_again(
        &self,
        cause: sys::CallError,
        changes_before: u64,
        config: &LaunchConfig,
        native: &mut NativeAttributes,
        call: &mut dyn FnMut(&mut NativeAttributes) -> Result<(), sys::CallError>,
    ) -> Result<()> {
        let is_about_the_config = matches!(
            cause.code(),
            Some(
                CUresult::CUDA_ERROR_INVALID_VALUE
                    | CUresult::CUDA_ERROR_INVALID_CLUSTER_SIZE
                    | CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
                    | CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE
            )
        );
        if is_about_the_config {
            let _exclusive = crate::lock::exclusive();
            self.check_afresh(config, native)?;
            // Another thread's occupancy query may have had a different carveout set just then.
            if function::changes() != changes_before
                || cause.code() == Some(CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE)
            {
                return call(native).map_err(|cause| explain(cause, config));
            }
        }
        Err(explain(cause, config))
    }
}

/// `is_ok`, without the call that dropping a whole `Result` makes.
#[inline(always)]
fn passes(check: Result<()>) -> bool {
    check.map_err(drop).is_ok()
}

fn outputs(config: &LaunchConfig, native: &NativeAttributes) -> Outputs {
    let mut outputs = Outputs::default();
    if config.attributes.has_outputs() {
        // SAFETY: every slot is initialised, and its event is the config's, which is still borrowed.
        native
            .iter()
            .filter_map(|native| unsafe { Attribute::decode(native) }.ok())
            .for_each(|attribute| outputs.take_from(&attribute));
    }
    outputs
}

/// The causes that no check can see beforehand.
#[cold]
fn explain(cause: sys::CallError, config: &LaunchConfig) -> Error {
    let error = Error::from(cause)
        .hinting(
            CUresult::CUDA_ERROR_INVALID_HANDLE,
            "a borrowed function, stream or event is destroyed, or of another context",
        )
        .hinting(
            CUresult::CUDA_ERROR_INVALID_VALUE,
            "every check passed; a kernel compiled with an exact block size takes no other",
        );
    if config.attributes().any(|attribute| attribute.info().borrows) {
        let hint = "a launch can record only an event made with CU_EVENT_DISABLE_TIMING that is not shared between processes, and a borrowed event's flags cannot be checked";
        return error.hinting(CUresult::CUDA_ERROR_NOT_SUPPORTED, hint);
    }
    error
}
