//! The edges that the data needs. Nothing here calls the driver.
//!
//! The graph is cut into runs: chains of kernels whose memory is known, with no fork or join between
//! them. Every other node is a run by itself, and the edges between runs stay. So no order is added,
//! and none is lost but between two kernels of a run that do not clash.
//!
//! A run's kernels are dealt to a few lanes, each of which is a chain. A clock says how far each lane
//! must have come before a kernel, so each kernel costs the same however long its run is.

use crate::graph::outline::Link;
use crate::value::edge::EdgeKind;
use crate::value::touch::Touch;
use std::collections::HashMap;

/// The most kernels that a run has side by side.
pub(super) const MOST_LANES: usize = 8;

/// For each lane, a number of its kernels.
type Clock = [u32; MOST_LANES];

fn join(clock: &mut Clock, other: &Clock) {
    clock.iter_mut().zip(other).for_each(|(own, other)| *own = (*own).max(*other));
}

#[derive(Clone, Copy, Default)]
struct Place {
    run: usize,
    lane: usize,
    /// The kernels that come before it, and itself.
    clock: Clock,
}

/// The order of a graph's nodes.
#[derive(Default)]
pub(super) struct Order {
    /// Each has the kind of the original's edge that it stands for, or is `Full`.
    pub(super) links: Vec<Link>,
    places: Vec<Place>,
    /// For each run, the positions of the nodes of each lane.
    runs: Vec<Vec<Vec<usize>>>,
}

/// What is to be ordered.
pub(super) struct Problem<'a> {
    /// The original's edges.
    pub(super) links: &'a [Link],
    /// For each node, the memory that it touches, or `None` if it keeps its place.
    pub(super) touches: &'a [Option<&'a [Touch]>],
    /// Edges that are wanted besides those that the data needs. None runs against the original's.
    pub(super) wanted: &'a [Link],
    pub(super) lanes: usize,
}

/// The latest kernels that used some memory.
#[derive(Default)]
struct Uses {
    reads: Clock,
    writes: Clock,
}

/// The keys by which the uses of memory are kept.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Memory {
    Whole(u64),
    /// Any declared part of that allocation.
    Parts(u64),
    Part(u64),
}

impl Memory {
    /// Those that `touch` clashes with, and those that it counts as.
    fn of(touch: &Touch) -> ([Self; 2], [Self; 2]) {
        let (whole, parts) =
            (Self::Whole(touch.allocation.start), Self::Parts(touch.allocation.start));
        let part = Self::Part(touch.extent.start);
        if touch.is_part { ([whole, part], [parts, part]) } else { ([whole, parts], [whole; 2]) }
    }
}

impl Order {
    pub(super) fn new(problem: &Problem) -> Self {
        let count = problem.touches.len();
        let mut order = Self { places: vec![Place::default(); count], ..Self::default() };
        let mut wanted = vec![Vec::new(); count];
        problem.wanted.iter().for_each(|link| wanted[link.to].push(link.from));
        let (runs, mut ends) = (runs(problem), Vec::new());
        for run in &runs {
            ends.push(order.deal(problem, run, &wanted));
        }
        for link in problem.links {
            let [from, to] = [link.from, link.to].map(|at| order.places[at].run);
            // Only an edge within a run is gone, and one that closes a cycle is none.
            if from != to || runs[to][0] == link.to {
                for (&from, &to) in ends[from]
                    .last
                    .iter()
                    .flat_map(|it| ends[to].first.iter().map(move |to| (it, to)))
                {
                    order.links.push(Link { from, to, kind: link.kind });
                }
            }
        }
        order.links.sort_by_key(|link| link.to);
        order
    }

    /// Puts the kernels of one run in lanes, and adds the edges between them.
    fn deal(&mut self, problem: &Problem, run: &[usize], wanted: &[Vec<usize>]) -> Ends {
        let (number, mut lanes) = (self.runs.len(), Vec::<Vec<usize>>::new());
        let (mut uses, mut first) = (HashMap::<Memory, Uses>::new(), Vec::new());
        for &at in run {
            let touches = problem.touches[at].unwrap_or_default();
            let mut needed = Clock::default();
            for touch in touches {
                for earlier in Memory::of(touch).0.iter().filter_map(|it| uses.get(it)) {
                    join(&mut needed, &earlier.writes);
                    if touch.writes {
                        join(&mut needed, &earlier.reads);
                    }
                }
            }
            for place in wanted[at].iter().map(|from| &self.places[*from]) {
                if place.run == number {
                    join(&mut needed, &place.clock);
                }
            }

            let mut clock = self.closure(&lanes, &needed);
            let lane = choose_lane(&lanes, &clock, problem.lanes);
            if lane == lanes.len() {
                lanes.push(Vec::new());
            }
            clock[lane] = lanes[lane].len() as u32;
            clock = self.closure(&lanes, &clock);
            let producers = self.latest(&lanes, &clock, lane);
            first.extend(producers.is_empty().then_some(at));
            self.links.extend(producers.into_iter().map(|from| Link {
                from,
                to: at,
                kind: EdgeKind::Full,
            }));

            lanes[lane].push(at);
            clock[lane] += 1;
            self.places[at] = Place { run: number, lane, clock };
            for touch in touches {
                for memory in Memory::of(touch).1 {
                    let own = uses.entry(memory).or_default();
                    let latest = if touch.writes { &mut own.writes } else { &mut own.reads };
                    latest[lane] = clock[lane];
                }
            }
        }
        let all = std::array::from_fn(|lane| lanes.get(lane).map_or(0, |it| it.len() as u32));
        let last = self.latest(&lanes, &all, 0);
        self.runs.push(lanes);
        Ends { first, last }
    }

    /// The kernels that `clock` counts, with all that come before them.
    fn closure(&self, lanes: &[Vec<usize>], clock: &Clock) -> Clock {
        let mut all = *clock;
        tips(lanes, clock).for_each(|at| join(&mut all, &self.places[at].clock));
        all
    }

    /// Of the kernels that `clock` counts, those that come before no other. That of `first_lane` is first.
    fn latest(&self, lanes: &[Vec<usize>], clock: &Clock, first_lane: usize) -> Vec<usize> {
        let is_latest =
            |at: &usize| !tips(lanes, clock).any(|other| other != *at && self.precedes(*at, other));
        let mut latest = Vec::from_iter(tips(lanes, clock).filter(is_latest));
        latest.sort_by_key(|at| self.places[*at].lane != first_lane);
        latest
    }

    /// Both are of one run.
    fn precedes(&self, earlier: usize, later: usize) -> bool {
        let Place { lane, clock, .. } = &self.places[earlier];
        self.places[later].clock[*lane] >= clock[*lane]
    }

    /// The nodes that the original has before or after the one at `at`, and this order does not.
    pub(super) fn beside(&self, at: usize) -> impl Iterator<Item = usize> {
        let Place { run, clock, .. } = self.places[at];
        self.runs[run].iter().zip(clock).flat_map(move |(lane, before)| {
            lane[before as usize..].iter().copied().take_while(move |it| !self.precedes(at, *it))
        })
    }
}

/// The nodes of a run that follow no other of it, and those that no other follows.
struct Ends {
    first: Vec<usize>,
    last: Vec<usize>,
}

/// The last kernel that `clock` counts in each lane.
fn tips(lanes: &[Vec<usize>], clock: &Clock) -> impl Iterator<Item = usize> {
    lanes.iter().zip(*clock).filter_map(|(lane, count)| lane[..count as usize].last().copied())
}

/// A lane that the kernel follows anyway, or else a new one, or else the one that has been idle longest.
fn choose_lane(lanes: &[Vec<usize>], clock: &Clock, most: usize) -> usize {
    let followed = (0..lanes.len()).find(|lane| clock[*lane] as usize == lanes[*lane].len());
    let idle = || (0..lanes.len()).min_by_key(|lane| lanes[*lane].last()).unwrap_or(0);
    followed.unwrap_or_else(|| if lanes.len() < most { lanes.len() } else { idle() })
}

/// Every node, in runs.
fn runs(Problem { links, touches, .. }: &Problem) -> Vec<Vec<usize>> {
    let count = touches.len();
    let (mut producers, mut consumers) = (vec![0; count], vec![0; count]);
    for link in *links {
        consumers[link.from] += 1;
        producers[link.to] += 1;
    }
    let (mut next, mut is_first) = (vec![None; count], vec![true; count]);
    for &Link { from, to, kind } in *links {
        let are_known = touches[from].is_some() && touches[to].is_some();
        if are_known && kind == EdgeKind::Full && consumers[from] == 1 && producers[to] == 1 {
            (next[from], is_first[to]) = (Some(to), false);
        }
    }
    let from = |first| Vec::from_iter(std::iter::successors(Some(first), |at| next[*at]));
    let mut runs = Vec::from_iter((0..count).filter(|at| is_first[*at]).map(from));
    // The nodes of a cycle are in none yet. They keep their edges, which the driver will refuse.
    let mut is_placed = vec![false; count];
    runs.iter().flatten().for_each(|at| is_placed[*at] = true);
    runs.extend((0..count).filter(|at| !is_placed[*at]).map(|at| vec![at]));
    runs
}
