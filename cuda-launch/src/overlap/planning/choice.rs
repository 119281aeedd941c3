//! The choices that change how fast a graph runs, and never its results.

use crate::attribute::generated::attributes::Attribute;
use crate::graph::work::Launch;
use crate::kernel::function::{Function, UNNAMED_KERNEL};
use cuda_launch_plan::MOST_LANES;
use cuda_launch_ptx::Trigger;
use std::collections::BTreeMap;

/// A kernel with one grid and block. All launches in a class share one [`Choice`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LaunchClass {
    pub(crate) kernel: String,
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
}

impl LaunchClass {
    /// `function` is the launch's kernel, with its PTX if that is known.
    pub(crate) fn new(function: &Function, Launch { config, .. }: &Launch) -> Self {
        let kernel = function.name();
        // An old driver reports no name, and the address that stands in for the name would differ
        // in the next process.
        let kernel = if kernel.starts_with(UNNAMED_KERNEL) { UNNAMED_KERNEL } else { kernel };
        Self { kernel: kernel.to_owned(), grid: config.grid.into(), block: config.block.into() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Choice {
    /// `None` leaves the kernel as it is.
    pub(crate) trigger: Option<Trigger>,
    pub(crate) prefetch: Option<Prefetch>,
    pub(crate) hints: Vec<Attribute<'static>>,
}

/// How the blocks of a kernel prefetch its largest constant buffer before they wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "tune", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "tune", serde(rename_all = "kebab-case"))]
#[cfg_attr(not(feature = "tune"), expect(dead_code, reason = "only a plan chooses one"))]
pub(crate) enum Prefetch {
    /// The buffer is divided evenly among all blocks, and each block prefetches its share.
    OwnShare,
    /// The buffer is divided among the first wave of blocks, which start while the producer still
    /// runs.
    FirstWave,
}

/// The choices for a whole graph.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Choices {
    /// The most kernels that may run side by side.
    pub(crate) lanes: usize,
    /// A class that is missing gets its usual trigger.
    pub(crate) by_class: BTreeMap<LaunchClass, Choice>,
}

impl Default for Choices {
    fn default() -> Self {
        Self { lanes: MOST_LANES, by_class: BTreeMap::new() }
    }
}

impl Choice {
    /// A choice with no prefetch and no hints.
    pub(crate) fn of_trigger(trigger: Option<Trigger>) -> Self {
        Self { trigger, prefetch: None, hints: Vec::new() }
    }
}
