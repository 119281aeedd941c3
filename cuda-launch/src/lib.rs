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
//! | catch mistakes that the driver takes | [`Context::set_strict`], [`Function::pdl_verdict`], [`Function::typed`] |
//! | make a whole step faster | [`Graph::overlap`]; with the feature `tune`, `Tuner` and `Graph::timeline` |
//! | run another library's decode loop as faster graphs | [`StepLoop`], [`serve_allocations!`], [`PtxSources`] |
//! | overlap dependent kernels by hand | [`LaunchConfig::programmatic_event`], [`Stream::capture`] |
//! | copy, fill and allocate between launches | [`BorrowedStream::copy`], [`PinnedBuffer`], [`Stream::allocate`] |
//! | build and update graphs | [`Graph`], [`NodeWork`], [`GraphExec::update`], [`GraphCache`] |
//! | loop or branch on the device | [`Graph::add_while`], [`Capture::add_while`] |
//! | call what this crate lacks | [`Context::with_current`], [`Context::driver_symbol`] |
//! | run host code in a stream or graph | [`BorrowedStream::host_function`] |
//! | move work between priorities | [`schedule`], [`StreamPool`] |
//! | run branches side by side | [`Pipeline::fork`], [`when_all`] |
//! | give work its own SMs | [`Context::split`], [`Function::on`] |
//! | size a persistent kernel | [`Function::persistent_grid`] |
//! | use handles that you already have | [`AsStream`], [`AsEvent`], [`AsFunction`], [`DeviceMemory`] |
//!
//! The driver is loaded at run time, so building needs no CUDA toolkit. With the feature `cudarc`,
//! cudarc's functions, streams, events, slices and views work wherever this crate's own do. With
//! `serde`, a [`LaunchConfig`] and the types of its values can be kept in TOML or JSON. With `half`,
//! that crate's `f16` and `bf16` are elements and arguments. `tune` adds the tuner, its plans and timelines, and
//! `embedded` finds the PTX in a program.

// The layers, from the bottom up. Each imports only from those before it.
mod value;

mod driver;

mod context;

mod resource;

mod check;

mod work;

mod overlap;

mod graph;

mod launch;

mod scheduler;

mod step_loop;

#[cfg(feature = "tune")]
mod tuning {
    mod bench;
    mod moves;
    pub(crate) mod plan;
    mod subject;
    pub(crate) mod tuner;
}

#[cfg(feature = "tune")]
mod timeline {
    mod draw;
    pub(crate) mod record;
}

// The spec chooses these names, and not every spec needs every import.
#[allow(unused_imports, clippy::needless_lifetimes)]
mod generated {
    mod accessors;
}

#[cfg(feature = "cudarc")]
mod cudarc;

pub use cuda_launch_ptx as ptx;
pub use cuda_launch_sys as sys;
pub use sys::Version;

pub use check::persistent::PersistentGrid;
pub use context::handle::Context;
pub use context::partition::Partition;
pub use driver::device::Device;
pub use graph::capture::Capture;
pub use graph::handle::Graph;
pub use graph::instance::cache::GraphCache;
pub use graph::instance::handle::{GraphExec, Instantiation};
pub use graph::instance::whole_update::UpdateOutcome;
pub use graph::kernel_node::KernelNode;
pub use graph::node_contents::NodeContents;
pub use graph::node_work::NodeWork;
pub use launch::adapt::{Adapted, Dropped};
pub use launch::as_function::AsFunction;
pub use launch::typed::TypedFunction;
pub use overlap::hindrance::Hindrance;
pub use overlap::options::Overlap;
pub use overlap::report::{EdgeNeed, EdgeReport, KernelReport, OverlapReport};
pub use overlap::sources::PtxSources;
pub use resource::argument_list::ArgList;
pub use resource::arguments::{ByValue, KernelArg, KernelArgs};
pub use resource::borrowed_memory::BorrowedMemory;
pub use resource::buffer::DeviceBuffer;
pub use resource::copy_ends::{CopySource, CopyTarget};
pub use resource::device_slice::{DeviceSlice, DeviceSliceMut};
pub use resource::event::{Event, OwnedEvent, TimingEvent};
pub use resource::function::Function;
pub use resource::function_attributes::CachePreference;
pub use resource::kernel_text::{PdlVerdict, PtxModule};
pub use resource::memory::{CopyableMemory, DeviceMemory, TypedMemory, WritableMemory};
pub use resource::module::Module;
pub use resource::pinned::{PinnedBuffer, PinnedRead, PinnedSlice, PinnedSliceMut, PinnedWrite};
pub use resource::plain::Plain;
pub use resource::signature::{ArgumentsFor, Fits, Signature};
pub use resource::stream::{AsStream, BorrowedStream, Stream};
pub use resource::tensor_map::{TensorElement, TensorMap, TensorMapBuilder};
pub use scheduler::pipeline::{Pipeline, schedule, when_all};
pub use scheduler::pool::{Scheduler, StreamPool};
pub use scheduler::submission::Submission;
#[doc(hidden)]
pub use step_loop::hooks as served_calls;
pub use step_loop::{
    handle::{StepLoop, Steps},
    statistics::StepStatistics,
};
pub use value::attribute::AttributeInfo;
pub use value::condition::Condition;
pub use value::config::LaunchConfig;
pub use value::decline::{DeclineReason, DeclinedNode, DeclinedUpdate};
pub use value::dim::{Blocks, Clusters, Dim3};
pub use value::driver_handle::DriverHandle;
pub use value::edge::{Edge, EdgeKind};
pub use value::error::{Error, Result};
pub use value::event::{AsEvent, AsUntimedEvent, BorrowedEvent};
pub use value::generated::attributes::{
    ATTRIBUTES, Attribute, FUNCTION_ATTRIBUTES, FunctionAttribute,
};
pub use value::generated::values::*;
pub use value::handle::BorrowedContext;
pub use value::launched::Launched;
pub use value::native::NativeAttributes;
pub use value::node::{Node, NodeKind};
pub use value::plan_problem::PlanProblem;
pub use value::pointer::DevicePointer;
pub use value::refusal::Refusal;
pub use value::scope::Scope;
pub use value::tensor_layout::{TensorInterleave, TensorL2Promotion, TensorSwizzle};
pub use value::transfer::CopyAddress;
#[cfg(feature = "tune")]
pub use {
    timeline::record::{KernelSpan, Timeline},
    tuning::plan::TuningPlan,
    tuning::tuner::{Tuned, Tuner, TuningProgress},
};
