//! The device memory that a `StepLoop` hands out to its steps. Nothing here calls the driver.
//!
//! A step makes the same allocations as the step before it, so the n-th allocation gets the same
//! slot each time. Its address then changes only if it has grown or has outlived its step, and few
//! nodes differ between two captures.

use crate::base::address_map::AddressMap;
use cuda_launch_plan::Slots;
use std::collections::VecDeque;

/// A slot is used again within a step only this many allocations after it was freed. The nodes that
/// share it are then far enough apart to be ordered anyway.
const REUSE_DISTANCE: usize = 48;

/// A block that no step has used for this many steps is freed.
const SPARE_STEPS: u64 = 16;

#[derive(Clone, Copy)]
struct Block {
    address: u64,
    capacity: u64,
}

#[derive(Default)]
struct Slot {
    block: Option<Block>,
    /// The number of this step's allocation that currently uses the slot.
    holder: Option<usize>,
    /// Whether several allocations of one step use the slot in turn.
    is_shared: bool,
}

#[derive(Default)]
pub(super) struct Arena {
    slots: Vec<Slot>,
    /// The slot of each allocation of a step, by its number.
    slot_of_allocation: Vec<usize>,
    /// Whether `slot_of_allocation` is known from an earlier step, and not being decided in this
    /// one.
    is_settled: bool,
    /// How many allocations this step has made.
    allocations: usize,
    /// While the slots are being decided: the free slots by capacity, each with the value of
    /// `allocations` when it was freed.
    freed_slots: AddressMap<VecDeque<(usize, usize)>>,
    /// The slots that this step's live allocations use, by address.
    held: AddressMap<usize>,
    /// The capacity of each block that has outlived its step and is still in use, by address.
    lent: AddressMap<u64>,
    /// The unused blocks by capacity, each as its address and the step in which it became unused.
    spare: AddressMap<Vec<(u64, u64)>>,
    /// Memory that has been freed while a step that may use it is not launched yet.
    deferred: Vec<u64>,
    steps: u64,
}

impl Arena {
    /// Allocates memory for the step that is being captured. If no spare block fits, `new_block`
    /// gets one from the driver.
    pub(super) fn allocate<E>(
        &mut self,
        bytes: u64,
        new_block: impl FnOnce(u64) -> Result<u64, E>,
    ) -> Result<u64, E> {
        let (capacity, number) = (Slots::capacity_for(bytes), self.allocations);
        let slot = self.choose_slot(capacity);
        let block = match self.slots[slot].block {
            Some(block) if block.capacity >= bytes => block,
            smaller => {
                let spare = self.spare.get_mut(&(capacity as usize)).and_then(Vec::pop);
                let address =
                    spare.map_or_else(|| new_block(capacity), |(address, _)| Ok(address))?;
                // Earlier nodes of this step may use the smaller block.
                smaller.into_iter().for_each(|block| self.retire(block));
                Block { address, capacity }
            }
        };
        (self.slots[slot].block, self.slots[slot].holder) = (Some(block), Some(number));
        self.held.insert(block.address as usize, slot);
        match self.slot_of_allocation.get_mut(number) {
            Some(own) => *own = slot,
            None => self.slot_of_allocation.push(slot),
        }
        self.allocations += 1;
        Ok(block.address)
    }

    fn choose_slot(&mut self, capacity: u64) -> usize {
        let number = self.allocations;
        let known =
            self.slot_of_allocation.get(number).filter(|slot| self.slots[**slot].holder.is_none());
        if let Some(&slot) = known {
            return slot;
        }
        let freed = self.freed_slots.get_mut(&(capacity as usize));
        let is_far = |freed: &&mut VecDeque<(usize, usize)>| {
            freed.front().is_some_and(|(_, at)| at + REUSE_DISTANCE <= number)
        };
        match freed.filter(is_far).and_then(VecDeque::pop_front) {
            Some((slot, _)) => {
                self.slots[slot].is_shared = true;
                slot
            }
            None => self.new_slot(),
        }
    }

    fn new_slot(&mut self) -> usize {
        self.slots.push(Slot::default());
        self.slots.len() - 1
    }

    fn retire(&mut self, block: Block) {
        self.lent.insert(block.address as usize, block.capacity);
        self.deferred.push(block.address);
    }

    /// Handles a free that comes while a step is being captured, or is not launched yet. The memory
    /// need not be from this arena.
    pub(super) fn free_after_step(&mut self, address: u64) {
        let Some(slot) = self.held.remove(&(address as usize)) else {
            return self.deferred.push(address);
        };
        self.slots[slot].holder = None;
        if let Some(block) = self.slots[slot].block.filter(|_| !self.is_settled) {
            self.freed_slots
                .entry(block.capacity as usize)
                .or_default()
                .push_back((slot, self.allocations));
        }
    }

    /// Like `free_after_step`, for a free on a stream that the step forked. That free is not
    /// ordered on the step's own stream, so the block cannot be reused within the step.
    pub(super) fn free_on_a_branch(&mut self, address: u64) {
        let slot = self.held.remove(&(address as usize)).map(|slot| &mut self.slots[slot]);
        match slot.and_then(|slot| slot.holder.take().and(slot.block.take())) {
            Some(block) => self.retire(block),
            None => self.deferred.push(address),
        }
    }

    /// Keeps a freed block for later steps if it came from this arena, and returns whether it did.
    /// The block may have been freed earlier by a call that the arena does not see, so `size_of`
    /// must confirm the size of the allocation that is now at its address.
    pub(super) fn take_back(&mut self, address: u64, size_of: impl Fn(u64) -> Option<u64>) -> bool {
        let lent = self.lent.remove(&(address as usize));
        let Some(capacity) = lent.filter(|capacity| size_of(address) == Some(*capacity)) else {
            return false;
        };
        self.spare.entry(capacity as usize).or_default().push((address, self.steps));
        true
    }

    /// Forgets a block that was freed without being returned to this arena.
    pub(super) fn forget(&mut self, address: u64) {
        self.lent.remove(&(address as usize));
    }

    /// Ends the capture of a step. Memory that the step has not freed now belongs to its caller.
    pub(super) fn end_step(&mut self) {
        for slot in std::mem::take(&mut self.held).into_values() {
            let Slot { block, holder, is_shared } = &mut self.slots[slot];
            self.lent.extend(block.take().map(|block| (block.address as usize, block.capacity)));
            // Give an allocation that outlives the step its own slot. A shared slot that lost its
            // block in every step would change the address of every allocation that shares it.
            if let Some(number) = holder.take().filter(|_| *is_shared) {
                self.slot_of_allocation[number] = self.new_slot();
            }
        }
        self.freed_slots.clear();
        let is_as_before = !self.is_settled || self.allocations == self.slot_of_allocation.len();
        // An allocation that finds its slot taken gets a new one, so steps that keep changing would
        // add ever more slots. Start afresh once there are too many.
        self.is_settled = is_as_before && self.slots.len() <= 2 * self.allocations;
        if !self.is_settled {
            self.slot_of_allocation.clear();
            std::mem::take(&mut self.slots)
                .into_iter()
                .filter_map(|slot| slot.block)
                .for_each(|block| self.retire(block));
        }
        (self.allocations, self.steps) = (0, self.steps + 1);
    }

    /// Call this once the last captured step is launched. Returns the addresses to free after that
    /// step.
    pub(super) fn after_launch(&mut self, size_of: impl Fn(u64) -> Option<u64>) -> Vec<u64> {
        let mut unwanted = std::mem::take(&mut self.deferred);
        unwanted.retain(|address| !self.take_back(*address, &size_of));
        self.spare.retain(|_, blocks| {
            let stale = blocks.partition_point(|(_, since)| since + SPARE_STEPS < self.steps);
            unwanted.extend(blocks.drain(..stale).map(|(address, _)| address));
            !blocks.is_empty()
        });
        unwanted
    }

    /// Empties the arena, and returns the addresses that nobody else will free.
    pub(super) fn clear(&mut self) -> Vec<u64> {
        let Self { slots, spare, deferred, .. } = std::mem::take(self);
        let in_slots = slots.into_iter().filter_map(|slot| slot.block).map(|block| block.address);
        in_slots
            .chain(spare.into_values().flatten().map(|(address, _)| address))
            .chain(deferred)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The block's owner freed it without the arena seeing, and the driver has given its address to
    /// a smaller allocation.
    #[test]
    fn a_block_is_served_again_only_if_it_still_has_its_size() {
        for (size_now, next_address) in [(4096, 1 << 30), (512, 2 << 30)] {
            let mut arena = Arena::default();
            let first = arena.allocate(4096, |_| Ok::<_, ()>(1 << 30)).unwrap();
            arena.end_step();
            assert_eq!(arena.take_back(first, |_| Some(size_now)), size_now == 4096);
            assert_eq!(arena.allocate(4096, |_| Ok::<_, ()>(2 << 30)), Ok(next_address));
        }
    }
}
