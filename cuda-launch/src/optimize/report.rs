//! What `overlap` did to each kernel and edge.

use super::layout::{Layout, clash};
use super::placer::Placed;
use crate::graph::outline::{Launch, Link, Outline};
use crate::value::dim::Dim3;
use crate::value::edge::EdgeKind;
use crate::value::generated::attributes::Attribute;
use crate::value::hindrance::Hindrance;
use crate::value::node::Node;
use cuda_launch_ptx::Trigger;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

/// What [`Graph::overlap`](crate::Graph::overlap) did, by the original's nodes. `Display` gives a summary,
/// with a line for each kernel and grid.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OverlapReport {
    /// Every kernel, in the order of the original's `nodes`.
    pub kernels: Vec<KernelReport>,
    /// Every edge of the original, and then those that were added.
    pub edges: Vec<EdgeReport>,
}

/// What became of one kernel.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KernelReport {
    /// Its node in the original.
    pub node: Node,
    /// The kernel's name.
    pub name: String,
    /// Its grid.
    pub grid: Dim3,
    /// Where its rewritten copy triggers, or why it was not swapped for one.
    pub swapped: Result<Trigger, Hindrance>,
    /// The position of the parameter that the copy prefetches, if any.
    pub prefetched: Option<usize>,
    /// The hints that a plan gave it.
    pub hints: Vec<Attribute<'static>>,
    /// Why it keeps its order with every other node. With `None`, it follows only what its data needs.
    pub keeps_order: Option<Hindrance>,
}

/// What became of one edge.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EdgeReport {
    /// The producer, in the original.
    pub from: Node,
    /// The consumer, in the original.
    pub to: Node,
    /// Its kind in the original, or `None` if it was added.
    pub before: Option<EdgeKind>,
    /// Its kind now, or `None` if it was removed.
    pub after: Option<EdgeKind>,
    /// Why it is there.
    pub needed_for: Option<EdgeNeed>,
    /// Why it was not made programmatic.
    pub not_programmatic: Option<Hindrance>,
}

/// Why the faster graph has an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EdgeNeed {
    /// One of its kernels writes a buffer that the other uses.
    Data,
    /// One of its nodes is no kernel, or [keeps its order](KernelReport::keeps_order).
    KeptOrder,
    /// The original forks or joins there, or too many kernels would run side by side.
    Structure,
}

impl OverlapReport {
    pub(super) fn new(outline: &Outline, layout: &Layout) -> Self {
        let kernel = |(at, launch): (usize, &Launch)| {
            let Placed { function, swap, hints, keeps_order, .. } = layout.kernels[at].as_ref()?;
            Some(KernelReport {
                node: outline.nodes[at],
                name: function.name().to_owned(),
                grid: launch.config.grid,
                swapped: swap.as_ref().map(|it| it.trigger).map_err(Hindrance::clone),
                prefetched: swap.as_ref().ok().and_then(|it| Some(it.prefetch?.0)),
                hints: hints.clone(),
                keeps_order: keeps_order.clone(),
            })
        };
        let edge = |&Link { from, to, .. }: &Link, before, after: Option<EdgeKind>| {
            let touches = |at: usize| {
                layout.kernels[at].as_ref().filter(|it| it.keeps_order.is_none())?;
                outline.touches(at)
            };
            let need = match touches(from).zip(touches(to)) {
                Some((from, to)) if clash(from, to) => EdgeNeed::Data,
                Some(_) => EdgeNeed::Structure,
                None => EdgeNeed::KeptOrder,
            };
            let hindrance = match (&layout.kernels[from], &layout.kernels[to]) {
                (Some(_), Some(consumer)) => consumer.swap.as_ref().err().cloned(),
                _ => Some(Hindrance::NotAKernel),
            };
            EdgeReport {
                from: outline.nodes[from],
                to: outline.nodes[to],
                before,
                after,
                needed_for: after.map(|_| need),
                not_programmatic: after.and(hindrance),
            }
        };
        let new_links = &layout.order.links;
        let mut new: HashMap<_, _> =
            new_links.iter().map(|it| ((it.from, it.to), it.kind)).collect();
        let old =
            outline.links.iter().map(|it| edge(it, Some(it.kind), new.remove(&(it.from, it.to))));
        let mut edges = Vec::from_iter(old);
        let added = new_links.iter().filter(|it| new.contains_key(&(it.from, it.to)));
        edges.extend(added.map(|it| edge(it, None, Some(it.kind))));
        Self { kernels: outline.launches().filter_map(kernel).collect(), edges }
    }

    pub(super) fn of_uncopied(outline: &Outline) -> Self {
        let kernel = |(at, launch): (usize, &Launch)| KernelReport {
            node: outline.nodes[at],
            name: launch.function.name().to_owned(),
            grid: launch.config.grid,
            swapped: Err(Hindrance::NotCopyable),
            prefetched: None,
            hints: Vec::new(),
            keeps_order: Some(Hindrance::NotCopyable),
        };
        let edge = |link: &Link| EdgeReport {
            from: outline.nodes[link.from],
            to: outline.nodes[link.to],
            before: Some(link.kind),
            after: Some(link.kind),
            needed_for: Some(EdgeNeed::KeptOrder),
            not_programmatic: Some(Hindrance::NotCopyable),
        };
        Self {
            kernels: outline.launches().map(kernel).collect(),
            edges: outline.links.iter().map(edge).collect(),
        }
    }
}

impl fmt::Display for OverlapReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let edges = |is_it: &dyn Fn(&&EdgeReport) -> bool| self.edges.iter().filter(is_it).count();
        write!(
            f,
            "kernels: {} of {} swapped; edges: {} removed, {} added, {} of {} programmatic",
            self.kernels.iter().filter(|it| it.swapped.is_ok()).count(),
            self.kernels.len(),
            edges(&|it| it.after.is_none()),
            edges(&|it| it.before.is_none()),
            edges(&|it| it.after.is_some_and(EdgeKind::is_programmatic)),
            edges(&|it| it.after.is_some()),
        )?;
        let mut lines = BTreeMap::<String, (usize, usize)>::new();
        for (at, kernel) in self.kernels.iter().enumerate() {
            lines.entry(kernel.to_string()).or_insert((at, 0)).1 += 1;
        }
        let mut lines = Vec::from_iter(lines);
        lines.sort_by_key(|(_, (first, _))| *first);
        lines.iter().try_for_each(|(line, (_, count))| write!(f, "\n{count:6} x {line}"))
    }
}

impl fmt::Display for KernelReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`, grid {}: ", self.name.escape_debug(), self.grid)?;
        match &self.swapped {
            Ok(Trigger::BeforeWait) => f.write_str("triggers, then waits"),
            Ok(Trigger::AfterWait) => f.write_str("waits, then triggers"),
            Ok(Trigger::InLastBlocks(blocks)) => {
                write!(f, "waits, then triggers in its last {blocks} blocks")
            }
            Ok(_) => f.write_str("waits, with no trigger"),
            Err(hindrance) => write!(f, "not swapped, as {hindrance}"),
        }?;
        self.prefetched.iter().try_for_each(|at| write!(f, "; prefetches parameter {at}"))?;
        self.hints.iter().try_for_each(|hint| write!(f, "; {hint}"))?;
        match &self.keeps_order {
            None | Some(Hindrance::TurnedOff) => Ok(()),
            Some(same) if self.swapped.as_ref().err() == Some(same) => {
                f.write_str("; keeps its order")
            }
            Some(hindrance) => write!(f, "; keeps its order, as {hindrance}"),
        }
    }
}
