//! Finding when the nodes end that cannot hold a timer, such as cuBLAS's kernels and copies.
//!
//! An untimed node has ended when a timed kernel that waits only for it is ready. If the graph has no
//! such kernel, a *clock* is added: an empty timed kernel that no other node waits for. One more clock
//! goes ahead of the untimed nodes that have no producer, to mark the graph's start.

use crate::graph::outline::Outline;
use crate::graph::work::Work;
use cuda_launch_plan::{EdgeKind, topological_order};

pub(super) const CLOCK: &str =
    ".version 7.0 .target sm_50 .address_size 64 .visible .entry timeline_clock() { ret; }";

/// The order among a graph's top-level nodes.
pub(super) struct Dependencies {
    /// For each node, the nodes whose results it waits for.
    pub(super) producers: Vec<Vec<usize>>,
    /// The nodes, each after its producers.
    pub(super) order: Vec<usize>,
}

/// The timers that stand in for the untimed nodes. A timer is known by its slot: a timed kernel's
/// slot is its position, and the clocks have the slots after the last node's.
pub(super) struct StandIns {
    /// For each untimed node that does work, the slot whose ready time is the node's end.
    pub(super) slots: Vec<Option<usize>>,
    /// The node that each clock follows, or `None` for a clock that marks the graph's start.
    pub(super) clocks: Vec<Option<usize>>,
}

impl Dependencies {
    pub(super) fn of(outline: &Outline) -> Self {
        let count = outline.top_level_count();
        let mut producers = vec![Vec::new(); count];
        for link in outline.top_level_links().filter(|it| it.kind != EdgeKind::LaunchCompletion) {
            producers[link.to].push(link.from);
        }
        // The driver has no graph with a cycle that can be instantiated.
        let mut order = topological_order(outline.work.len(), &outline.links).unwrap_or_default();
        order.retain(|at| *at < count);
        Self { producers, order }
    }

    /// The untimed nodes that have no producer.
    pub(super) fn untimed_roots(&self, is_timed: &[bool]) -> impl Iterator<Item = usize> {
        (0..self.producers.len()).filter(|at| !is_timed[*at] && self.producers[*at].is_empty())
    }

    pub(super) fn stand_ins(&self, outline: &Outline, is_timed: &[bool]) -> StandIns {
        let count = self.producers.len();
        let (mut slots, mut clocks) = (vec![None; count], Vec::new());
        let needs_one = |at: usize| !is_timed[at] && !matches!(outline.work[at], Work::Empty);
        for (at, producers) in self.producers.iter().enumerate().filter(|(at, _)| is_timed[*at]) {
            if let [only] = producers[..]
                && needs_one(only)
            {
                slots[only].get_or_insert(at);
            }
        }
        for at in (0..count).filter(|at| needs_one(*at)) {
            slots[at].get_or_insert_with(|| {
                clocks.push(Some(at));
                count + clocks.len() - 1
            });
        }
        if self.untimed_roots(is_timed).next().is_some() {
            clocks.push(None);
        }
        StandIns { slots, clocks }
    }
}
