//! The contenders that do not go through the library: bare driver calls, and cudarc.

use cuda_launch::sys::{
    self, CUlaunchAttribute, CUlaunchAttributeID as Id, CUlaunchAttributeValue,
};
use cuda_launch::{Result, Stream};
use cuda_launch_tests::kernels;
use cudarc::driver::{CudaContext, CudaFunction, CudaStream};
use std::ffi::c_void;
use std::sync::Arc;

pub const THREADS: u32 = 256;

#[inline]
pub fn attribute(id: Id, fill: impl FnOnce(&mut CUlaunchAttributeValue)) -> CUlaunchAttribute {
    let mut attribute = CUlaunchAttribute { id, ..Default::default() };
    fill(&mut attribute.value);
    attribute
}

#[inline]
pub fn pdl() -> CUlaunchAttribute {
    attribute(Id::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, |value| {
        value.programmaticStreamSerializationAllowed = 1
    })
}

#[inline]
pub fn address<T>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

/// # Safety
///
/// `arguments` are the kernel's, and it is sound with this many blocks.
#[inline]
pub unsafe fn launch(
    function: sys::CUfunction,
    stream: &Stream,
    blocks: u32,
    attributes: &mut [CUlaunchAttribute],
    arguments: &mut [*mut c_void],
) -> Result<()> {
    let config = sys::CUlaunchConfig {
        gridDimX: blocks,
        gridDimY: 1,
        gridDimZ: 1,
        blockDimX: THREADS,
        blockDimY: 1,
        blockDimZ: 1,
        sharedMemBytes: 0,
        hStream: stream.as_raw(),
        attrs: attributes.as_mut_ptr(),
        numAttrs: attributes.len() as u32,
    };
    // SAFETY: the caller's contract.
    unsafe {
        sys::driver()?.cuLaunchKernelEx(
            &config,
            function,
            arguments.as_mut_ptr(),
            std::ptr::null_mut(),
        )
    }
    .map_err(Into::into)
}

/// cudarc, on the primary context like everything else.
pub struct Peer {
    pub stream: Arc<CudaStream>,
    pub function: CudaFunction,
}

impl Peer {
    pub fn new(kernel: &str, is_tracking: bool) -> Result<Self> {
        let context = CudaContext::new(0)?;
        if !is_tracking {
            // SAFETY: each peer has one stream.
            unsafe { context.disable_event_tracking() };
        }
        Ok(Self {
            stream: context.new_stream()?,
            function: context.load_module(kernels::BENCH.into())?.load_function(kernel)?,
        })
    }

    pub fn shape(blocks: u32) -> cudarc::driver::LaunchConfig {
        cudarc::driver::LaunchConfig {
            grid_dim: (blocks, 1, 1),
            block_dim: (THREADS, 1, 1),
            shared_mem_bytes: 0,
        }
    }
}
