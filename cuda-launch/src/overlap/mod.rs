//! Making a whole graph faster, with the same results bit for bit. This module needs the feature
//! `overlap`.
//!
//! [`Graph::overlap`](crate::Graph::overlap) reads each kernel's PTX and arguments. It replaces a
//! kernel with a copy that starts while the kernel before it still runs (programmatic dependent
//! launch), and runs kernels side by side if they share no written memory. An [`OverlapReport`]
//! says what was done, and why anything was left alone.
//!
//! ```no_run
//! # use cuda_launch::*;
//! # fn faster(stream: &Stream, step: impl Fn() -> Result<()>) -> Result<GraphExec> {
//! let (fast, report) = stream.capture(|_| step())?.overlap()?;
//! println!("{report}");
//! fast.instantiate()
//! # }
//! ```
//!
//! | to | see |
//! |---|---|
//! | give the PTX of another library's kernels | [`Overlap`], [`PtxSources`] |
//! | run another library's decode loop as graphs | [`StepLoop`], [`serve_allocations!`](crate::serve_allocations) |
//! | choose by measurement, or see when each kernel ran | `Tuner` and `Graph::timeline`, with the feature `tune` |

pub(crate) mod copies;
pub(crate) mod graph;
pub(crate) mod hindrance;
pub(crate) mod identify;
pub(crate) mod kernel_names;
pub(crate) mod options;
pub(crate) mod planning;
pub(crate) mod report;
pub(crate) mod sources;
pub(crate) mod step_loop;
pub(crate) mod summary;
#[cfg(feature = "tune")]
pub(crate) mod timeline;
#[cfg(feature = "tune")]
pub(crate) mod tuning;

pub use hindrance::Hindrance;
pub use options::Overlap;
pub use report::{EdgeReason, EdgeReport, KernelReport, OverlapReport};
pub use sources::PtxSources;
pub use step_loop::handle::{StepLoop, Steps};
pub use step_loop::statistics::StepStatistics;
#[cfg(feature = "tune")]
pub use {
    timeline::critical_path::{CriticalPath, PathShare, PathStep},
    timeline::record::{KernelSpan, Timeline},
    tuning::plan::TuningPlan,
    tuning::tuner::{TunedGraph, Tuner, TuningProgress},
};
