//! Sharing memory between temporary buffers, with no edge added for it.

use crate::clock::Clock;
use crate::order::{Order, Place};
use std::collections::{BTreeSet, HashMap};

/// The oldest slot may end a branch that nothing follows, so a temporary tries this many.
const MOST_CANDIDATES: usize = 16;

/// A buffer that is needed only within one launch of the graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Temporary {
    /// Its size.
    pub bytes: u64,
    /// The nodes that use it, in a topological order. None is a joint.
    pub users: Vec<usize>,
}

/// The pieces of memory that the temporaries take turns in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slots {
    /// The slot of each temporary.
    pub of_temporary: Vec<usize>,
    /// The size of each slot. It leaves room for its temporaries to grow.
    pub capacities: Vec<u64>,
}

/// The last uses of a slot, all of which lie on one path of runs.
#[derive(Clone, Copy, Default)]
struct LastUses {
    stage: usize,
    /// The one run of that stage which uses the slot, if there is only one.
    run: Option<usize>,
    clock: Clock,
}

impl Slots {
    /// The least size of a slot. Every size is a multiple of it.
    pub const ALIGNMENT: u64 = 512;

    /// Two temporaries share a slot only if `order` has every user of one before every user of the other.
    pub fn new(order: &Order, temporaries: &[Temporary]) -> Self {
        let (mut slots, mut last_uses) = (Self::default(), Vec::<LastUses>::new());
        // By capacity and path, from the slot whose last user comes first.
        let mut reusable = HashMap::<(u64, usize), BTreeSet<(usize, usize)>>::new();
        for Temporary { bytes, users } in temporaries {
            let capacity = Self::capacity_for(*bytes);
            let mut paths = users.iter().map(|at| order.runs[order.places[*at].run].path);
            let path = paths.next().filter(|first| paths.all(|it| it == *first));
            let mut queue = path.map(|path| reusable.entry((capacity, path)).or_default());
            let reused = queue.as_mut().and_then(|queue| {
                let is_free = |(_, slot): &(usize, usize)| {
                    users.iter().all(|at| last_uses[*slot].precede(order, *at))
                };
                let found = queue.iter().take(MOST_CANDIDATES).copied().find(is_free)?;
                queue.take(&found).map(|(_, slot)| slot)
            });
            let slot = reused.unwrap_or_else(|| {
                slots.capacities.push(capacity);
                last_uses.push(LastUses::default());
                last_uses.len() - 1
            });
            slots.of_temporary.push(slot);
            if let Some((queue, last)) = queue.zip(users.last()) {
                last_uses[slot] = LastUses::of(order, users);
                queue.insert((*last, slot));
            }
        }
        slots
    }

    /// `bytes`, rounded up to a power of two, or for a large buffer to an eighth of one.
    pub fn capacity_for(bytes: u64) -> u64 {
        const LARGE: u64 = 64 << 20;
        let power = bytes.max(Self::ALIGNMENT).checked_next_power_of_two().unwrap_or(bytes);
        if bytes <= LARGE {
            power
        } else {
            bytes.checked_next_multiple_of(power / 8).unwrap_or(bytes)
        }
    }
}

impl LastUses {
    fn of(order: &Order, users: &[usize]) -> Self {
        let stage_of = |place: &Place| order.runs[place.run].stage;
        let places = || users.iter().map(|at| &order.places[*at]);
        let stage = places().map(stage_of).max().unwrap_or(0);
        let last = || places().filter(|place| stage_of(place) == stage);
        let run = last().next().map(|it| it.run).filter(|run| last().all(|it| it.run == *run));
        let mut clock = Clock::default();
        last().for_each(|place| clock.join(&place.clock));
        Self { stage, run, clock }
    }

    /// Whether they have all finished before the node at `at` touches memory. It is on their path.
    fn precede(&self, order: &Order, at: usize) -> bool {
        let Place { run, lane, mut clock } = order.places[at];
        clock.0[lane] -= 1;
        self.stage < order.runs[run].stage || (self.run == Some(run) && clock.covers(&self.clock))
    }
}
