//! The planner's input. Nodes are known by their positions, from 0.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

/// When an edge lets its consumer start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EdgeKind {
    /// Once the producer has finished.
    Full,
    /// Once every block of the producer has triggered.
    Programmatic,
    /// The same, with each block triggering as it starts.
    ProgrammaticAtBlockStart,
    /// Once every block of the producer has started. The consumer cannot wait for the data.
    LaunchCompletion,
}

/// An edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    /// The producer.
    pub from: usize,
    /// The consumer.
    pub to: usize,
    /// When the consumer may start.
    pub kind: EdgeKind,
}

impl Link {
    /// An ordinary edge.
    pub fn full(from: usize, to: usize) -> Self {
        Self { from, to, kind: EdgeKind::Full }
    }
}

/// What a node is, as far as its edges go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It does no work, and is left out unless it joins several producers to several consumers.
    Joint,
    /// It does work and is no kernel.
    Other,
    /// A kernel that must not start before its producers have finished.
    Kernel,
    /// A kernel in which every thread waits for its producers before anything else.
    WaitingKernel,
}

/// Bytes that a node may read or write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Touch {
    /// Their addresses.
    pub range: Range<u64>,
    /// Whether the node may write them.
    pub writes: bool,
}

impl Touch {
    /// Bytes that are only read.
    pub fn read(range: Range<u64>) -> Self {
        Self { range, writes: false }
    }

    /// Bytes that may be written, and read too.
    pub fn write(range: Range<u64>) -> Self {
        Self { range, writes: true }
    }

    /// Whether the results depend on the order of two nodes with these touches.
    pub fn any_clash(one: &[Self], other: &[Self]) -> bool {
        let clash = |one: &Self, other: &Self| {
            (one.writes || other.writes)
                && one.range.start.max(other.range.start) < one.range.end.min(other.range.end)
        };
        one.iter().any(|own| other.iter().any(|it| clash(own, it)))
    }
}

/// A graph that is to be ordered. `roles` and `touches` have an entry for each node.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    /// What each node is.
    pub roles: &'a [Role],
    /// The original's edges. Only an edge between two kernels may be of another kind than `Full`.
    pub links: &'a [Link],
    /// All the memory that each node touches. A node with `None` keeps its order with every other.
    pub touches: &'a [Option<&'a [Touch]>],
    /// The edges of an earlier order of the same graph, whose order is to be kept too.
    pub kept: &'a [Link],
    /// The most nodes side by side in place of one chain, from 1 to [`MOST_LANES`](crate::MOST_LANES).
    pub lanes: usize,
}

/// The edges form a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cycle;

impl std::fmt::Display for Cycle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the edges form a cycle")
    }
}

impl std::error::Error for Cycle {}

/// The positions of `count` nodes, each after its producers, and otherwise from the lowest.
pub fn topological_order(count: usize, links: &[Link]) -> Result<Vec<usize>, Cycle> {
    if links.iter().all(|link| link.from < link.to) {
        return Ok((0..count).collect());
    }
    let (mut waits, mut consumers) = (vec![0usize; count], vec![Vec::new(); count]);
    for link in links {
        waits[link.to] += 1;
        consumers[link.from].push(link.to);
    }
    let mut ready = BinaryHeap::from_iter((0..count).filter(|at| waits[*at] == 0).map(Reverse));
    let mut order = Vec::with_capacity(count);
    while let Some(Reverse(at)) = ready.pop() {
        order.push(at);
        for &consumer in &consumers[at] {
            waits[consumer] -= 1;
            ready.extend((waits[consumer] == 0).then_some(Reverse(consumer)));
        }
    }
    if order.len() == count { Ok(order) } else { Err(Cycle) }
}
