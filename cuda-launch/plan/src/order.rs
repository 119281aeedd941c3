//! The edges that the data needs.
//!
//! The graph is cut into runs: chains of nodes whose memory is known, with no fork or join between
//! them. Every other node is a run by itself, and the edges between runs stay. So no order is added,
//! and none is lost except between two nodes of one run that do not clash.
//!
//! A run's nodes are dealt to a few lanes, each of which is a chain. A node's clock says how far each
//! lane has come by the node's end, so each node costs the same however long its run is.
//!
//! A programmatic edge is as good as a full one if its consumer is a [`Role::WaitingKernel`], since
//! such a kernel neither touches memory nor finishes before its producers have finished.

use crate::clock::{Clock, MOST_LANES};
use crate::graph::{Cycle, EdgeKind, Link, Problem, Role, Touch, topological_order};
use crate::joints::without_joints;
use crate::uses::Uses;

/// Where a node is in an [`Order`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    pub(crate) run: usize,
    pub(crate) lane: usize,
    /// The nodes of its run that come before it, and itself.
    pub(crate) clock: Clock,
}

#[derive(Debug, Default)]
pub(crate) struct Run {
    /// In the original's order.
    pub(crate) nodes: Vec<usize>,
    pub(crate) lanes: Vec<Vec<usize>>,
    /// Runs with the same `path` lie on one path of the graph.
    pub(crate) path: usize,
    /// On its path, a run starts after the runs of lower stages have finished.
    pub(crate) stage: usize,
}

/// The edges of the faster graph.
#[derive(Debug)]
pub struct Order {
    links: Vec<Link>,
    remains: Vec<bool>,
    pub(crate) places: Vec<Place>,
    /// In a topological order.
    pub(crate) runs: Vec<Run>,
}

/// The nodes of a run that follow no other of it, and the nodes that no other follows.
struct Ends {
    first: Vec<usize>,
    last: Vec<usize>,
}

impl Order {
    /// Plans `problem`, in time that is close to linear.
    ///
    /// # Panics
    ///
    /// If a link names a node that `problem` lacks, or `touches` and `roles` differ in length.
    pub fn new(problem: &Problem) -> Result<Self, Cycle> {
        let count = problem.roles.len();
        let sorted = topological_order(count, problem.links)?;
        let (original, remains) = without_joints(problem, &sorted);
        let starts = sorted.into_iter().filter(|at| remains[*at]);
        let runs = cut_into_runs(problem, &original, starts);
        let places = vec![Place::default(); count];
        let mut order = Self { links: Vec::new(), remains, places, runs };

        let mut kept = vec![Vec::new(); count];
        problem.kept.iter().for_each(|link| kept[link.to].push(link.from));
        for (number, run) in order.runs.iter().enumerate() {
            run.nodes.iter().for_each(|at| order.places[*at].run = number);
        }
        let mut uses = Uses::new(problem.touches);
        let ends = Vec::from_iter(
            (0..order.runs.len()).map(|it| order.deal(problem, it, &kept, &mut uses)),
        );
        order.join_runs(&original, &ends);
        for Link { from, to, kind } in &mut order.links {
            let is_kernel = matches!(problem.roles[*from], Role::Kernel | Role::WaitingKernel);
            if *kind == EdgeKind::Full && is_kernel && problem.roles[*to] == Role::WaitingKernel {
                *kind = EdgeKind::Programmatic;
            }
        }
        order.links.sort_by_key(|link| link.to);
        Ok(order)
    }

    /// The edges, sorted by their consumers.
    pub fn links(&self) -> &[Link] {
        &self.links
    }

    /// Whether the faster graph has the node. Only a [`Role::Joint`] can be left out.
    pub fn has_node(&self, at: usize) -> bool {
        self.remains[at]
    }

    /// Whether these edges are enough for nodes that have other `touches` than were planned for.
    pub fn holds_for(&self, touches: &[Option<&[Touch]>]) -> bool {
        let mut uses = Uses::new(touches);
        let mut runs = self.runs.iter().enumerate().filter(|(_, run)| run.lanes.len() > 1);
        runs.all(|(number, run)| {
            run.nodes.iter().all(|&at| {
                let Place { lane, clock, .. } = &self.places[at];
                let Some(own) = touches[at] else { return self.follows_or_precedes_all(at) };
                let is_ordered = clock.covers(&uses.needed_by(number, own));
                uses.note(*lane, clock.0[*lane]);
                is_ordered
            })
        })
    }

    /// Whether the node has all the order that it had in the original.
    pub(crate) fn follows_or_precedes_all(&self, at: usize) -> bool {
        self.beside(at).next().is_none()
    }

    /// The nodes that the original has before or after this one, and this order does not.
    pub(crate) fn beside(&self, at: usize) -> impl Iterator<Item = usize> {
        let Place { run, clock, .. } = self.places[at];
        self.runs[run].lanes.iter().zip(clock.0).flat_map(move |(lane, before)| {
            lane[before as usize..].iter().copied().take_while(move |it| !self.precedes(at, *it))
        })
    }

    /// Both nodes are of one run.
    pub(crate) fn precedes(&self, earlier: usize, later: usize) -> bool {
        let Place { lane, clock, .. } = &self.places[earlier];
        self.places[later].clock.0[*lane] >= clock.0[*lane]
    }

    /// Puts the nodes of one run in lanes, and adds the edges between them.
    fn deal(
        &mut self,
        problem: &Problem,
        run: usize,
        kept: &[Vec<usize>],
        uses: &mut Uses,
    ) -> Ends {
        let (mut lanes, mut first) = (Vec::<Vec<usize>>::new(), Vec::new());
        for index in 0..self.runs[run].nodes.len() {
            let at = self.runs[run].nodes[index];
            let mut needed = uses.needed_by(run, problem.touches[at].unwrap_or_default());
            let kept = kept[at].iter().map(|from| &self.places[*from]);
            kept.filter(|place| place.run == run).for_each(|place| needed.join(&place.clock));

            let mut clock = self.with_predecessors(&lanes, &needed);
            let lane = choose_lane(&lanes, &clock, problem.lanes.clamp(1, MOST_LANES));
            if lane == lanes.len() {
                lanes.push(Vec::new());
            }
            clock.0[lane] = lanes[lane].len() as u32;
            clock = self.with_predecessors(&lanes, &clock);
            let producers = self.latest(&lanes, &clock, lane);
            first.extend(producers.is_empty().then_some(at));
            self.links.extend(producers.into_iter().map(|from| Link::full(from, at)));

            lanes[lane].push(at);
            clock.0[lane] += 1;
            self.places[at] = Place { run, lane, clock };
            uses.note(lane, clock.0[lane]);
        }
        let all = std::array::from_fn(|lane| lanes.get(lane).map_or(0, |it| it.len() as u32));
        let last = self.latest(&lanes, &Clock(all), 0);
        self.runs[run].lanes = lanes;
        Ends { first, last }
    }

    /// Adds the edges between runs, and lays the runs on paths. `original` is sorted by consumer, topologically.
    fn join_runs(&mut self, original: &[Link], ends: &[Ends]) {
        self.runs.iter_mut().enumerate().for_each(|(number, run)| run.path = number);
        let mut is_continued = vec![false; self.runs.len()];
        for link in original {
            let [from, to] = [link.from, link.to].map(|at| self.places[at].run);
            if from == to {
                continue;
            }
            for &from in &ends[from].last {
                self.links.extend(ends[to].first.iter().map(|&to| Link { from, to, ..*link }));
            }
            let orders_data = link.kind != EdgeKind::LaunchCompletion;
            if orders_data && !is_continued[from] && self.runs[to].path == to {
                let stage = self.runs[from].stage + usize::from(link.kind == EdgeKind::Full);
                (self.runs[to].path, self.runs[to].stage) = (self.runs[from].path, stage);
                is_continued[from] = true;
            }
        }
    }

    /// The nodes that `clock` counts, with all that come before them.
    fn with_predecessors(&self, lanes: &[Vec<usize>], clock: &Clock) -> Clock {
        let mut all = *clock;
        tips(lanes, clock).for_each(|at| all.join(&self.places[at].clock));
        all
    }

    /// Of the nodes that `clock` counts, the ones that come before no other. That of `first_lane` is first.
    fn latest(&self, lanes: &[Vec<usize>], clock: &Clock, first_lane: usize) -> Vec<usize> {
        let is_latest =
            |at: &usize| !tips(lanes, clock).any(|other| other != *at && self.precedes(*at, other));
        let mut latest = Vec::from_iter(tips(lanes, clock).filter(is_latest));
        latest.sort_by_key(|at| self.places[*at].lane != first_lane);
        latest
    }
}

/// The last node that `clock` counts in each lane.
fn tips(lanes: &[Vec<usize>], clock: &Clock) -> impl Iterator<Item = usize> {
    lanes.iter().zip(clock.0).filter_map(|(lane, count)| lane[..count as usize].last().copied())
}

/// A lane that the node follows anyway, or else a new one, or else the one that has been idle longest.
fn choose_lane(lanes: &[Vec<usize>], clock: &Clock, most: usize) -> usize {
    let followed = (0..lanes.len()).find(|lane| clock.0[*lane] as usize == lanes[*lane].len());
    let idle = || (0..lanes.len()).min_by_key(|lane| lanes[*lane].last()).unwrap_or(0);
    followed.unwrap_or_else(|| if lanes.len() < most { lanes.len() } else { idle() })
}

/// `nodes` are in a topological order, and so are the runs.
fn cut_into_runs(
    problem: &Problem,
    links: &[Link],
    nodes: impl Iterator<Item = usize>,
) -> Vec<Run> {
    let count = problem.roles.len();
    let (mut producers, mut consumers) = (vec![0; count], vec![0; count]);
    let mut is_free = Vec::from_iter(problem.touches.iter().map(Option::is_some));
    for link in links {
        consumers[link.from] += 1;
        producers[link.to] += 1;
        if link.kind != EdgeKind::Full {
            (is_free[link.from], is_free[link.to]) = (false, false);
        }
    }
    let (mut next, mut is_first) = (vec![None; count], vec![true; count]);
    for &Link { from, to, .. } in links {
        if is_free[from] && is_free[to] && consumers[from] == 1 && producers[to] == 1 {
            (next[from], is_first[to]) = (Some(to), false);
        }
    }
    let run_from = |first| Run {
        nodes: std::iter::successors(Some(first), |at| next[*at]).collect(),
        ..Run::default()
    };
    nodes.filter(|at| is_first[*at]).map(run_from).collect()
}
