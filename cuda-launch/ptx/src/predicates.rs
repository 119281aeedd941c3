//! Finds a use of predicates that ptxas 13.0 can miscompile.
//!
//! If a predicate decides a branch ahead of a loop and is set again in the loop, ptxas may use the value that
//! the branch implied in every round. Any inserted instruction can bring that fault on or hide it.

use crate::judge::finding::Place;
use crate::judge::instruction::Instruction;
use crate::judge::lowering::lower;
use crate::judge::program::Action;
use crate::read::module::Kernel;

/// How a kernel uses one register.
#[derive(Clone, Copy, Default)]
struct Usage {
    /// How many `setp` instructions write the register.
    comparisons: usize,
    decides_a_branch: bool,
    /// The last basic block with an unguarded write of the register.
    written_in: Option<usize>,
    /// The first step that reads a value which may come from another basic block.
    first_distant_read: Option<usize>,
}

impl Kernel<'_> {
    /// An instruction for which ptxas may generate wrong code in only one of the kernel and a rewritten copy.
    ///
    /// The kernel has a backward branch, and the instruction reads a predicate from another basic block. That
    /// predicate decides a branch, and is written by several comparisons. A new register for each comparison
    /// avoids the fault.
    pub fn reused_predicate(self) -> Option<Place> {
        let program = lower(self);
        let (steps, starts_a_block) = (&program.steps, program.block_starts());
        if !steps.iter().enumerate().any(|(at, step)| step.targets().iter().any(|to| *to <= at)) {
            return None;
        }
        let (mut usages, mut block) = (vec![Usage::default(); program.slots.len()], 0);
        for (at, step) in steps.iter().enumerate() {
            block += usize::from(starts_a_block[at]);
            let guard = step.guard.map(|(predicate, _)| predicate);
            for &slot in guard.iter().chain(&step.words[step.results().len()..]) {
                if usages[slot].written_in != Some(block) {
                    usages[slot].first_distant_read.get_or_insert(at);
                }
            }
            if let (Some(predicate), Action::Jump(_) | Action::Return | Action::Exit) =
                (guard, &step.action)
            {
                usages[predicate].decides_a_branch = true;
            }
            let is_comparison =
                Instruction::new(self.module.text_of(step.statement)).opcode == "setp";
            for &slot in step.results() {
                usages[slot].comparisons += usize::from(is_comparison);
                if guard.is_none() {
                    usages[slot].written_in = Some(block);
                }
            }
        }
        let reused = usages.iter().filter(|it| it.comparisons > 1 && it.decides_a_branch);
        let at = reused.filter_map(|it| it.first_distant_read).min()?;
        Some(self.module.place(steps[at].statement))
    }
}
