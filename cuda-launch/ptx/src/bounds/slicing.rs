//! Splits operations into blocks, and removes those that no access or jump depends on.

use super::code::{Action, Block, Cause, Code, Operation, Register, Tables};
use super::reach::Unbounded;
use crate::judge::loops::Loops;
use crate::sorting::sort_by;
use std::collections::BTreeSet;

/// The limit on the operations and live registers that the liveness analysis visits.
const MAX_WORK: usize = 20_000_000;

pub(super) fn slice((operations, tables): (Vec<Operation>, Tables)) -> Result<Code, Unbounded> {
    let mut blocks = into_blocks(operations);
    let successors = |block: &Block| block.targets.iter().copied().chain(block.next).collect();
    let loops = Loops::find(&Vec::from_iter(blocks.iter().map(successors)));
    let Some(loops) = loops.filter(|loops| find_live_registers(&mut blocks, loops)) else {
        return Err(Unbounded { place: tables.places[0].clone(), cause: Cause::TooComplex });
    };
    for index in 0..blocks.len() {
        let (mut live, operations) = (live_at_end(&blocks, index), &mut blocks[index].operations);
        operations.reverse();
        operations.retain(|operation| step_back(operation, &mut live));
        operations.reverse();
    }
    Ok(Code { blocks, loops, tables })
}

fn into_blocks(operations: Vec<Operation>) -> Vec<Block> {
    let mut starts = vec![0];
    for (index, operation) in operations.iter().enumerate() {
        match &operation.action {
            Action::Jump(targets) => starts.extend(targets.iter().copied().chain([index + 1])),
            Action::SplitCases => starts.push(index + 1),
            _ => {}
        }
    }
    sort_by(&mut starts, usize::cmp);
    starts.dedup();
    // The last block starts after all operations. It is empty, and a thread that ends goes there.
    let (mut blocks, end) = (vec![Block::default(); starts.len()], starts.len() - 1);
    let block_of = |operation: usize| starts.partition_point(|start| *start <= operation) - 1;
    for (index, operation) in operations.into_iter().enumerate() {
        let block = &mut blocks[block_of(index)];
        block.next = Some(block_of(index + 1));
        if let Action::Jump(targets) = &operation.action {
            block.targets = targets.iter().map(|target| block_of(*target)).collect();
            block.targets.extend(targets.is_empty().then_some(end));
            block.next = block.next.filter(|_| operation.guard.is_some());
        }
        block.operations.push(operation);
        block.original_length += 1;
    }
    blocks
}

/// Fills in each block's live registers. Returns false if that exceeds [`MAX_WORK`].
fn find_live_registers(blocks: &mut [Block], loops: &Loops) -> bool {
    let (mut work, mut has_changed) = (0, true);
    while std::mem::take(&mut has_changed) {
        for &index in loops.order.iter().rev() {
            let (mut live, block) = (live_at_end(blocks, index), &mut blocks[index]);
            work += block.operations.len() + (1 + live.len()) * (1 + block.targets.len());
            if work > MAX_WORK {
                return false;
            }
            block.operations.iter().rev().for_each(|it| _ = step_back(it, &mut live));
            has_changed |= live.len() != block.live.len();
            block.live = Vec::from_iter(live);
        }
    }
    true
}

fn live_at_end(blocks: &[Block], index: usize) -> BTreeSet<Register> {
    let successors = blocks[index].targets.iter().chain(&blocks[index].next);
    let mut live = BTreeSet::new();
    successors.for_each(|next| live.extend(&blocks[*next].live));
    live
}

/// Updates `live` from the registers that are live after `operation` to those that are live before it. Returns
/// true if the operation is needed.
fn step_back(operation: &Operation, live: &mut BTreeSet<Register>) -> bool {
    let is_needed = match operation.result {
        Some(result) if operation.guard.is_some() => live.contains(&result),
        Some(result) => live.remove(&result),
        None => true,
    };
    if is_needed {
        live.extend(operation.inputs());
    }
    is_needed
}
