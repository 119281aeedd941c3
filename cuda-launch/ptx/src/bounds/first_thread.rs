//! Estimates a launch's work by running its first thread.

use super::code::Action;
use super::condition::Condition;
use super::evaluation::{Evaluation, Inputs};
use super::facts::Facts;
use super::reach::{Bounds, LaunchValues};
use super::state::State;
use super::symbols::Symbols;
use crate::judge::loops::Loops;

/// What thread 0 of block 0 does in one launch, from [`Bounds::first_thread`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadWork {
    /// About how many PTX instructions the thread runs. The thread is followed no further once this
    /// reaches [`MOST_INSTRUCTIONS`](Self::MOST_INSTRUCTIONS).
    pub instructions: usize,
    /// How often a non-coherent load comes after a store. ptxas may issue such a load ahead of the
    /// store, but not the ordinary load that replaces it in a rewritten kernel.
    pub loads_behind_stores: usize,
    /// Whether the thread meets a loop whose count is not known, as when it is loaded from memory.
    pub has_unknown_loop: bool,
}

impl ThreadWork {
    /// The limit on [`instructions`](Self::instructions), which one basic block can exceed.
    pub const MOST_INSTRUCTIONS: usize = 4096;
}

impl Bounds {
    /// Runs thread 0 of block 0 with the launch's values. `None` if the kernel's code cannot be followed.
    ///
    /// This is an estimate. A branch whose condition is not known is not taken, unless that is the way out
    /// of a loop.
    pub fn first_thread(&self, launch: &LaunchValues<'_>) -> Option<ThreadWork> {
        let (code, symbols) = (self.code.as_ref().ok()?, Symbols::default());
        let inputs = Inputs::new(launch, code.tables.constraints, &symbols).of_first_thread();
        let mut state = State { registers: Vec::new(), facts: Facts::new(&symbols) };
        let (mut work, mut next, mut has_stored) = (ThreadWork::default(), Some(0), false);
        while let Some(index) = next.filter(|_| work.instructions < ThreadWork::MOST_INSTRUCTIONS) {
            let block = &code.blocks[index];
            state.keep_only(&block.live);
            work.instructions += block.original_length;
            next = block.next;
            for operation in &block.operations {
                let mut evaluation = Evaluation { inputs: &inputs, state: &mut state };
                let guard = evaluation.guard_of(operation);
                let may_hold = |it: &Condition| evaluation.state.facts.assuming(it).is_some();
                if !guard.as_ref().is_none_or(may_hold) {
                    continue;
                }
                match operation.action {
                    Action::Jump(_) => {
                        let may_be_skipped = guard.is_some_and(|it| may_hold(&it.negated()));
                        let target = block.targets.first().copied();
                        next = match target.zip(next).filter(|_| may_be_skipped) {
                            None => target,
                            Some((target, following)) => {
                                let exit = loop_exit(&code.loops, index, [target, following]);
                                work.has_unknown_loop |= exit.is_some();
                                exit.or(next)
                            }
                        };
                    }
                    Action::Access { writes: true, .. } => has_stored = true,
                    Action::Access { is_non_coherent: true, .. } => {
                        work.loads_behind_stores += usize::from(std::mem::take(&mut has_stored));
                    }
                    Action::SplitCases => {}
                    _ => evaluation.assign(operation, guard),
                }
            }
        }
        Some(work)
    }
}

/// The one of the block's two `successors` that leaves a loop, if the other stays in it.
fn loop_exit(loops: &Loops, block: usize, successors: [usize; 2]) -> Option<usize> {
    let mut heads =
        loops.order[..=loops.rank[block]].iter().rev().filter(|head| loops.contains(**head, block));
    heads.find_map(|head| match successors.map(|it| loops.contains(*head, it)) {
        [false, true] => Some(successors[0]),
        [true, false] => Some(successors[1]),
        _ => None,
    })
}
