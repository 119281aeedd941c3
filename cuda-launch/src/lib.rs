//! Every CUDA kernel launch attribute, typed, checked and as fast as the bare driver call.
//!
//! ```no_run
//! use cuda_launch::{Context, DeviceBuffer, LaunchConfig, Priority};
//!
//! # fn main() -> cuda_launch::Result<()> {
//! # let ptx = "";
//! let context = Context::primary(0)?;
//! let scale = context.load_module(ptx)?.function("scale")?;
//! let stream = context.stream()?;
//! let mut data = DeviceBuffer::from_slice(&context, &[1.0f32; 1024])?;
//!
//! let config = LaunchConfig::new(4, 256).cluster_dimension(2).priority(Priority::Highest);
//! // SAFETY: `scale` takes (float *, float, unsigned) and stays within 1024 elements.
//! unsafe { scale.launch(&stream, &config, (&mut data, 2.0f32, 1024u32))? };
//! assert_eq!(data.to_vec(&stream)?, [2.0; 1024]);
//! # Ok(())
//! # }
//! ```
//!
//! | to | start at |
//! |---|---|
//! | launch a kernel with attributes | [`LaunchConfig`], [`Function::launch`] |
//! | learn why a launch was refused | [`Error`], [`Refusal`] |
//! | overlap dependent kernels | [`LaunchConfig::programmatic_event`], [`Stream::capture`] |
//! | build and update graphs | [`Graph`], [`GraphExec`] |
//! | run host code in a stream or graph | [`BorrowedStream::host_function`] |
//! | move work between priorities | [`schedule`], [`StreamPool`] |
//! | size a persistent kernel | [`Function::persistent_grid`] |
//! | use handles that you already have | [`AsStream`], [`AsEvent`], [`AsFunction`], [`DeviceMemory`] |
//!
//! The driver is loaded at run time, so building needs no CUDA toolkit. With the feature `cudarc`,
//! cudarc's functions, streams, events, slices and views work wherever this crate's own do.

mod arguments;
mod attribute;
mod buffer;
mod config;
mod context;
#[cfg(feature = "cudarc")]
mod cudarc;
mod device;
mod dim;
mod error;
mod event;
mod function;
mod graph;
mod handle;
mod host;
mod launch;
mod lock;
mod memory;
mod module;
mod scheduler;
mod stream;

// The spec chooses these names and numbers, and one form of code serves every C type.
#[allow(
    clippy::approx_constant,
    clippy::enum_variant_names,
    clippy::needless_lifetimes,
    clippy::needless_question_mark,
    clippy::should_implement_trait,
    clippy::unnecessary_cast,
    clippy::useless_conversion,
    clippy::wrong_self_convention
)]
mod generated {
    mod accessors;
    pub mod attributes;
    pub mod codecs;
    pub mod config;
    pub mod values;
}

pub use cuda_launch_sys as sys;
pub use sys::Version;

pub use arguments::{ArgList, ByValue, KernelArg, KernelArgs};
pub use attribute::{AttributeInfo, NativeAttributes, Scope};
pub use buffer::{DeviceBuffer, DeviceSlice, Plain};
pub use config::LaunchConfig;
pub use context::{BorrowedContext, Context};
pub use device::Device;
pub use dim::{Blocks, Clusters, Dim3};
pub use error::{Error, Refusal, Result};
pub use event::{AsEvent, AsUntimedEvent, BorrowedEvent, Event, TimingEvent};
pub use function::{AsFunction, CachePreference, Function, PersistentGrid};
pub use generated::attributes::{ATTRIBUTES, Attribute, FUNCTION_ATTRIBUTES, FunctionAttribute};
pub use generated::values::*;
pub use graph::{
    Capture, Edge, EdgeKind, Graph, GraphExec, Instantiation, KernelNode, Node, NodeKind,
};
pub use launch::{Adapted, Dropped, Launched};
pub use memory::{DeviceMemory, DevicePointer};
pub use module::Module;
pub use scheduler::{Pipeline, Scheduler, StreamPool, Submission, schedule};
pub use stream::{AsStream, BorrowedStream, Stream};
