//! Checking a change to one node, in time that does not grow with the graph.

use crate::graph::Touch;
use crate::order::{Order, Place};
use crate::uses::Segments;
use std::collections::BTreeSet;

/// Stands for the segments of a touch that has too many to list.
const WIDE: usize = usize::MAX;

/// A segment, whether it is written, and a node's run, lane and index in that lane.
type Use = (usize, bool, usize, usize, usize);

/// The nodes that use each piece of memory. It keeps earlier uses too, so it only finds the nodes to compare.
#[derive(Clone, Debug)]
pub struct UserIndex {
    segments: Segments,
    uses: BTreeSet<Use>,
}

impl UserIndex {
    /// An index of the `touches` that `order` holds for.
    pub fn new(order: &Order, touches: &[Option<&[Touch]>]) -> Self {
        let segments = Segments::new(touches.iter().flatten().copied().flatten());
        let mut index = Self { segments, uses: BTreeSet::new() };
        for (at, own) in touches.iter().enumerate().filter(|(at, _)| order.has_node(*at)) {
            index.add(order, at, own.unwrap_or_default());
        }
        index
    }

    /// Whether `order` still holds once the node at `at` has its entry of `touches_of`, and no other has
    /// changed since the last call.
    pub fn admits<'a>(
        &mut self,
        order: &Order,
        at: usize,
        touches_of: impl Fn(usize) -> Option<&'a [Touch]>,
    ) -> bool {
        let Some(own) = touches_of(at) else { return order.follows_or_precedes_all(at) };
        self.add(order, at, own);
        let is_apart = |other| touches_of(other).is_some_and(|it| !Touch::any_clash(own, it));
        own.iter().all(|touch| match self.segments.of(&touch.range) {
            None => order.beside(at).all(is_apart),
            Some(segments) => segments.chain([WIDE]).all(|segment| {
                let mut modes = [true, false].into_iter().filter(|writes| *writes || touch.writes);
                modes.all(|writes| self.users_beside(order, at, segment, writes).all(is_apart))
            }),
        })
    }

    fn add(&mut self, order: &Order, at: usize, touches: &[Touch]) {
        let Place { run, lane, clock } = order.places[at];
        let index = clock.0[lane] as usize - 1;
        for touch in touches {
            let of_segment = |segment| (segment, touch.writes, run, lane, index);
            match self.segments.of(&touch.range) {
                Some(segments) => self.uses.extend(segments.map(of_segment)),
                None => self.uses.extend([of_segment(WIDE)]),
            }
        }
    }

    /// The nodes that read, or write, `segment` and may run beside the node at `at`.
    fn users_beside(
        &self,
        order: &Order,
        at: usize,
        segment: usize,
        writes: bool,
    ) -> impl Iterator<Item = usize> {
        let Place { run, clock, .. } = order.places[at];
        order.runs[run].lanes.iter().enumerate().flat_map(move |(lane, nodes)| {
            let key = |index| (segment, writes, run, lane, index);
            let later = self.uses.range(key(clock.0[lane] as usize)..key(usize::MAX));
            later.map(|(.., index)| nodes[*index]).take_while(move |it| !order.precedes(at, *it))
        })
    }
}
