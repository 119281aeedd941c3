//! Keeping an instance of a graph from `overlap` right as its work changes.
//!
//! A change that the arrangement can follow is written node by node. For any other, the work is arranged again,
//! and the driver's instance is updated from that or replaced.

use super::handle::GraphExec;
use crate::graph::handle::Graph;
use crate::graph::holdings::Hold;
use crate::graph::overlapped::original::{Owners, Snapshot};
use crate::graph::overlapped::template::Template;
use crate::overlap::arrangement::{Arrangement, Earlier};
use crate::value::address_map::AddressMap;
use crate::value::error::Result;
use crate::value::refusal::Refusal;
use crate::value::rules;
use crate::work::node::Work;
use crate::work::outline::Outline;
use std::cell::OnceCell;
use std::mem::{replace, swap};

/// Each new arrangement takes time in proportion to the graph. After this many with no launch between them,
/// the instance gives up its branches, so that changes to all its nodes still take linear time.
const MOST_ARRANGEMENTS_IN_A_ROW: u32 = 8;

impl GraphExec {
    /// Does the work of [`commit`](Self::commit) for an instance that is rearranged.
    pub(super) fn commit_rearranged(&mut self, at: usize, old: Option<&Work>) -> Result<()> {
        let Some(rearranged) = &mut self.rearranged else { return self.write(at) };
        rearranged.require_undamaged()?;
        let work = &self.outline.work[at];
        let keeps_attributes = old
            .and_then(Work::launch)
            .zip(work.launch())
            .is_none_or(|(old, new)| old.has_attributes_of(new));
        let change = if keeps_attributes {
            rearranged.arrangement.follow_node(at, work, old)?
        } else {
            None
        };
        let Some(change) = change else { return self.rearrange(None, false) };
        self.write(at).inspect_err(|_| {
            self.rearranged
                .iter_mut()
                .zip([change])
                .for_each(|(it, change)| it.arrangement.undo(change))
        })
    }

    /// Does the work of `update`. `new` is a snapshot of `graph`, and has the instance's structure.
    pub(crate) fn update_rearranged(
        &mut self,
        graph: &Graph,
        mut new: Snapshot,
        has_same_attributes: bool,
    ) -> Result<()> {
        if !has_same_attributes || !self.patch(&mut new.outline)? {
            let copy;
            (new, copy) = graph.snapshot_with_copy(Some(&self.outline))?;
            self.outline.require_structure_of(&new.outline)?;
            self.rearrange_for(&mut new.outline, Some(copy))?;
        }
        let Owners { holdings, user_objects, allocator } = new.owners;
        (self.holdings, self.held_buffers) = (holdings, AddressMap::default());
        if let Some(rearranged) = &mut self.rearranged {
            rearranged.release_user_objects(|_| true);
            rearranged.user_objects.extend(user_objects.map(|source| (None, source)));
            (rearranged.allocator, rearranged.latest_positions) = (allocator, OnceCell::new());
        }
        Ok(())
    }

    /// Gives the child node at `at`, whose nodes lie flat in the outline, the work of `child`.
    pub(super) fn set_flat_child(
        &mut self,
        at: usize,
        child: &Graph,
        holds: Vec<Hold>,
    ) -> Result<()> {
        let (mut outline, Snapshot { outline: inner, owners }) =
            (self.outline.clone(), child.snapshot(None)?);
        rules::require(outline.replace_child(at, inner), || Refusal::Invalid {
            setting: "child",
            problem: "has other nodes, edges or attributes than the instance's, or a node that cannot be read; `update` the whole instance",
        })?;
        if !self.patch(&mut outline)? {
            self.rearrange_for(&mut outline, None)?;
        }
        self.hold_for_node(at, holds);
        if let Some(rearranged) = &mut self.rearranged {
            rearranged.release_user_objects(|key| *key == Some(at));
            rearranged.user_objects.extend(owners.user_objects.map(|source| (Some(at), source)));
        }
        Ok(())
    }

    /// Writes the nodes that differ in `new`, which has the same structure and attributes, and says whether that was enough. If so, the two outlines have
    /// changed places. If not, nothing is changed.
    fn patch(&mut self, new: &mut Outline) -> Result<bool> {
        let _current = self.context().enter()?;
        let Some(rearranged) = self.rearranged.as_mut().filter(|it| !it.is_damaged) else {
            return Ok(false);
        };
        let Some(change) = rearranged.arrangement.follow(&self.outline, new)? else {
            return Ok(false);
        };
        swap(&mut self.outline, new);
        let Some(failed) = change.nodes.iter().position(|at| self.write(*at).is_err()) else {
            return Ok(true);
        };
        let written = change.nodes[..failed].to_vec();
        swap(&mut self.outline, new);
        self.rearranged
            .iter_mut()
            .zip([change])
            .for_each(|(it, change)| it.arrangement.undo(change));
        let is_damaged = written.into_iter().filter(|at| self.write(*at).is_err()).count() > 0;
        self.rearranged.iter_mut().for_each(|it| it.is_damaged = is_damaged);
        Ok(false)
    }

    /// Has the instance do the work of `new`, and the two outlines change places. A failure changes nothing.
    fn rearrange_for(&mut self, new: &mut Outline, copy: Option<Template>) -> Result<()> {
        swap(&mut self.outline, new);
        let can_update = self.outline.has_attributes_of(new);
        self.rearrange(copy, can_update).inspect_err(|_| swap(&mut self.outline, new))
    }

    /// Has the instance do the work of its outline, of whose graph `copy` may be a new copy. `can_update` says
    /// whether the driver's instance has the outline's attributes. A failure changes nothing.
    fn rearrange(&mut self, copy: Option<Template>, can_update: bool) -> Result<()> {
        let Some(rearranged) = self.rearranged.as_deref_mut() else { return Ok(()) };
        let (old, is_whole_update) = (&rearranged.arrangement, copy.is_some());
        let in_a_row =
            if is_whole_update { 0 } else { rearranged.arrangements_since_a_launch.get() + 1 };
        let earlier =
            Earlier { arrangement: old, keeps_all_order: in_a_row > MOST_ARRANGEMENTS_IN_A_ROW };
        let arrangement = Arrangement::new(&old.planner, &self.outline, Some(earlier))?;
        let copy = copy
            .map_or_else(|| rearranged.template.try_clone(), Ok)?
            .arranged(&self.outline, &arrangement)?
            .holding_nothing(&self.outline, &arrangement)?;
        let is_updated = can_update
            && arrangement.order.links() == old.order.links()
            && copy.graph.source.lock_with(&self.versions.first.source, |locked, _| {
                Ok(locked.driver.update_instance(&mut self.raw, locked.graph)?.is_none())
            })?;
        if !is_updated {
            let mut new = copy.graph.instantiate_with(self.options)?;
            let skipped =
                arrangement.switched_off.iter().filter(|at| !arrangement.idles_when_off(**at));
            skipped
                .filter_map(|at| copy.nodes[*at])
                .try_for_each(|node| new.set_enabled(node, false))?;
            swap(&mut self.raw, &mut new.raw);
            swap(&mut self.versions, &mut new.versions);
            self.driver_nodes = copy.nodes.clone();
            self.predecessor.set(self.predecessor.get().or(Some(self.serial)));
            self.uses_the_whole_gpu = new.uses_the_whole_gpu;
            self.is_on_the_device.set(false);
        }
        if is_whole_update {
            rearranged.template = copy;
        }
        rearranged.arrangements_since_a_launch.set(in_a_row);
        let _old = replace(&mut rearranged.arrangement, arrangement);
        rearranged.is_damaged = false;
        Ok(())
    }
}
