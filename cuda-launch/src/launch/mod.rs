//! The launch itself.

mod adapt;
mod checks;

pub use adapt::{Adapted, Dropped};
pub(crate) use checks::Ask;

use crate::arguments::{Many, Values, kernel_params, lend_once};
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
    /// A launch that a check refuses queues nothing and leaves a capture intact. Outside a capture,
    /// launching a config again allocates nothing and takes no lock.
    ///
    /// # Safety
    ///
    /// A kernel can do anything, so the caller vouches that:
    /// - the arguments are what the kernel takes (their number and sizes are checked from CUDA 12.4 on);
    /// - it is sound with this grid, block and shared memory, and beside whatever else runs then;
    /// - the memory that it uses and its module live until it has run;
    /// - no other thread begins, ends or adds to a capture of the stream during the call.
    #[doc(alias = "cuLaunchKernelEx")]
    // Inlined, so that the checks of attributes that the caller does not set are compiled away.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn launch(
        &self,
        stream: &(impl AsStream + ?Sized),
        config: &LaunchConfig<'_>,
        mut arguments: impl KernelArgs,
    ) -> Result<Launched> {
        let (stream, driver) = (stream.as_stream(), self.context().driver());
        let mut native = NativeAttributes::new();
        let is_plain = stream.borrowed_context() == self.context().as_borrowed()
            && config.attributes.capture_only().is_none()
            && !config.attributes.has_outputs()
            && passes(self.check_arguments(arguments.sizes()))
            && passes(self.check_with(Ask::Cache, config, &mut native))
            && !arguments.is_tracked()
            && stream.is_plain(driver);
        // SAFETY: the caller's contract.
        unsafe {
            if !is_plain {
                return self.launch_with_care(&stream, config, &mut arguments);
            }
            let shape = config.native_config(stream.raw(), &mut native);
            arguments.with_values(|values, _| self.enqueue(driver, config, &shape, values))?;
        }
        Ok(Launched::default())
    }

    /// The way of a launch that is new, refused, captured, on a default stream or with tracked memory.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[cold]
    #[inline(never)]
    unsafe fn launch_with_care(
        &self,
        stream: &BorrowedStream,
        config: &LaunchConfig,
        arguments: &mut dyn Many,
    ) -> Result<Launched> {
        self.named(|| {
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
            self.check_trusting_a_pass(config, &mut native)?;
            let shape = config.native_config(stream.raw(), &mut native);
            // SAFETY: the caller's contract.
            lend_once(arguments, stream, &mut |values| unsafe {
                self.enqueue(&driver, config, &shape, values)
            })?;
            Ok(Launched { node: None, outputs: outputs(config, &native) })
        })
    }

    /// # Safety
    ///
    /// As for [`call`](Self::call), on a stream that is not capturing.
    #[inline(always)]
    unsafe fn enqueue(
        &self,
        driver: &sys::Driver,
        config: &LaunchConfig,
        shape: &sys::CUlaunchConfig,
        values: &mut Values,
    ) -> Result<()> {
        let changes = function::changes();
        // SAFETY: the caller's contract.
        unsafe {
            match self.call(driver, shape, values) {
                Ok(()) => Ok(()),
                Err(cause) => self.look_again(cause, changes, config, shape, values),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    unsafe fn launch_captured(
        &self,
        driver: &sys::Driver,
        stream: &BorrowedStream,
        config: &LaunchConfig,
        arguments: &mut dyn Many,
    ) -> Result<Launched> {
        let (mut native, mut node) = (NativeAttributes::new(), None);
        if arguments.is_tracked() {
            self.check_trusting_a_pass(config, &mut native)?;
        }
        // The lock is taken inside the arguments' own code, which may hold locks of its own.
        lend_once(arguments, stream, &mut |values| {
            let capturing = Capturing::of(stream)?;
            // The driver's refusal would cost the whole graph, so no cached fact is trusted.
            self.check_afresh(config, &mut native)?;
            capturing.admit(self)?;
            // SAFETY: the caller's contract.
            unsafe { self.call(driver, &config.native_config(stream.raw(), &mut native), values) }
                .map_err(|cause| explain(cause, config))?;
            node = capturing.note_launch(self, config);
            Ok(())
        })?;
        Ok(Launched { node, outputs: outputs(config, &native) })
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch). `values` are the arguments, and `shape` is the native form
    /// of a config that is still borrowed, with attributes that can be written.
    #[inline(always)]
    unsafe fn call(
        &self,
        driver: &sys::Driver,
        shape: &sys::CUlaunchConfig,
        values: &mut Values,
    ) -> Result<(), sys::CallError> {
        let values = kernel_params(values);
        // SAFETY: the caller's contract.
        unsafe { driver.cuLaunchKernelEx(shape, self.as_raw(), values, std::ptr::null_mut()) }
    }

    /// The driver refused what the cached facts allowed. Fresh facts either say why, or show that
    /// the function was being changed, in which case the launch is made again.
    ///
    /// # Safety
    ///
    /// As for [`call`](Self::call).
    #[cold]
    #[inline(never)]
    unsafe fn look_again(
        &self,
        mut cause: sys::CallError,
        changes_before: u64,
        config: &LaunchConfig,
        shape: &sys::CUlaunchConfig,
        values: &mut Values,
    ) -> Result<()> {
        let is_too_large = cause.code() == Some(CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
        let is_about_the_config = matches!(
            cause.code(),
            Some(
                CUresult::CUDA_ERROR_INVALID_VALUE
                    | CUresult::CUDA_ERROR_INVALID_CLUSTER_SIZE
                    | CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
            )
        );
        if is_about_the_config || is_too_large {
            let _exclusive = crate::lock::exclusive();
            self.check(config)?;
            // Another thread's occupancy query may have had a different carveout set just then.
            if function::changes() != changes_before || is_too_large {
                // SAFETY: the caller's contract.
                match unsafe { self.call(self.context().driver(), shape, values) } {
                    Ok(()) => return Ok(()),
                    Err(again) => cause = again,
                }
            }
        }
        self.named(|| Err(explain(cause, config)))
    }
}

/// `is_ok`, for a check whose errors own nothing. Not dropping them lets them be compiled away.
#[inline(always)]
fn passes(check: Result<()>) -> bool {
    std::mem::ManuallyDrop::new(check).is_ok()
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
