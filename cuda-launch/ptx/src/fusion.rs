//! Finds the products whose rounding could change when a kernel is edited.
//!
//! ptxas may fuse a `mul` and an `add` that have no rounding modifier into one `fma`, which rounds
//! once instead of twice. Whether it does so can depend on how it has unrolled loops, merged blocks
//! and moved instructions, and any inserted instruction can change those decisions.

use crate::judge::finding::Place;
use crate::judge::instruction::Instruction;
use crate::judge::lowering::lower;
use crate::judge::program::{Content, LITERAL, Program, Slot, Step};
use crate::read::module::{Kernel, Module};
use crate::rounding::contractible_types;
use std::collections::HashMap;

/// What a step does with the values that it reads.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// A multiplication that ptxas may fuse. An approximate division ends with one.
    Product,
    /// An addition or a subtraction that ptxas may fuse.
    Sum,
    /// A `mov`, `neg` or `abs`, or the passing of a parameter. None keeps a product from being fused.
    Copy,
    /// A store with no guard, which ptxas cannot drop.
    Store,
    /// A shuffle with no guard, which ptxas can drop only if its result is not needed.
    Shuffle,
    Other,
    /// Not a step: the value leaves its basic block.
    Border,
}

impl Use {
    fn passes_on(self) -> bool {
        matches!(self, Self::Copy | Self::Border)
    }
}

/// What becomes of a step's result, directly or through copies.
#[derive(Clone, Copy, Default)]
struct Fate {
    /// All uses in other basic blocks count as one.
    uses: u8,
    is_summed_elsewhere: bool,
    /// Whether the step's own basic block stores or shuffles the result. ptxas fuses no product that it has to
    /// compute for such a use.
    is_kept: bool,
}

/// The flow of values. Its nodes are the steps, then one node for each slot, which stands for the slot's
/// value at the borders of all basic blocks, and a last node for all arguments and results of calls.
struct Flow {
    uses: Vec<Use>,
    /// For each node, the nodes that its value comes from.
    sources: Vec<Vec<usize>>,
    /// The nodes whose values come from memory or from a special register.
    inputs: Vec<usize>,
    /// The steps that write memory.
    outputs: Vec<usize>,
}

impl Kernel<'_> {
    /// A multiplication that ptxas may fuse with an addition in the kernel and not in a rewritten copy, or the
    /// other way round. The copy's results could then differ in their last bits.
    ///
    /// This is a `mul` whose product reaches an `add` or `sub`, both without a rounding modifier. Its own basic
    /// block does not store or shuffle the product, and one of these holds:
    ///
    /// - the sum is in another basic block or function, or the multiplication has a guard;
    /// - the product has several uses;
    /// - the factors are made from parameters and literals alone.
    ///
    /// NVIDIA does not document when ptxas fuses. These rules come from comparing random kernels with their copies
    /// on a GPU.
    ///
    /// ```
    /// use cuda_launch_ptx::Module;
    ///
    /// let module = Module::read(".target sm_90
    ///     .entry near() { .reg .f32 x; mov.b32 x, %clock; mul.f32 x, x, x; add.f32 x, x, 1.0; }
    ///     .entry far() { .reg .f32 x; mov.b32 x, %clock; mul.f32 x, x, x; bra L; L: add.f32 x, x, 1.0; }")?;
    /// assert!(module.kernel("near").unwrap().unstable_product().is_none());
    /// assert!(module.kernel("far").unwrap().unstable_product().is_some());
    /// # Ok::<(), cuda_launch_ptx::Error>(())
    /// ```
    pub fn unstable_product(self) -> Option<Place> {
        let program = lower(self);
        let at = Flow::of(self.module, &program).first_unstable_product()?;
        Some(self.module.place(program.steps[at].statement))
    }
}

impl Flow {
    fn of(module: &Module, program: &Program) -> Self {
        let (steps, nodes) = (&program.steps, program.steps.len() + program.slots.len() + 1);
        let (border, calls) = (|slot: Slot| steps.len() + slot, nodes - 1);
        let starts_a_block = program.block_starts();
        let is_special = |slot: &Slot| *slot != LITERAL && program.slots[*slot] == Content::Number;
        let mut flow = Self {
            uses: vec![Use::Border; nodes],
            sources: vec![Vec::new(); nodes],
            inputs: (0..program.slots.len()).filter(is_special).map(border).collect(),
            outputs: Vec::new(),
        };
        // ptxas may drop a store that is overwritten, unless a load between the two has become an ordinary load.
        let text_of = |step: &Step| Instruction::new(module.text_of(step.statement));
        let keeps_stores = !steps.iter().any(|step| text_of(step).has("nc"));
        // The step that last wrote each slot in the current block.
        let mut writers = HashMap::<Slot, usize>::new();
        for (at, step) in steps.iter().enumerate() {
            if starts_a_block[at] {
                for (slot, writer) in std::mem::take(&mut writers) {
                    flow.sources[border(slot)].push(writer);
                }
            }
            let instruction = text_of(step);
            let read = &step.words[step.results().len()..];
            let mut sources = Vec::from_iter(
                read.iter().map(|slot| *writers.get(slot).unwrap_or(&border(*slot))),
            );
            let is_of_the_kernel =
                |slot: &Slot| matches!(program.slots[*slot], Content::AddressOfParameter(_));
            match (instruction.opcode, instruction.has("param")) {
                ("ld", true) if read.iter().any(is_of_the_kernel) => sources.clear(),
                ("ld", true) => sources = vec![calls],
                ("ld" | "ldu" | "atom" | "shfl", false) => flow.inputs.push(at),
                ("st" | "red", false) => flow.outputs.push(at),
                ("st", true) => flow.sources[calls].push(at),
                _ => {}
            }

            (flow.uses[at], flow.sources[at]) = (use_of(&instruction, keeps_stores), sources);
            for &slot in step.results() {
                let earlier = writers.insert(slot, at);
                // A guard is a branch around one instruction.
                if step.guard.is_some() {
                    flow.sources[border(slot)]
                        .extend(earlier.into_iter().chain(writers.remove(&slot)));
                }
            }
        }
        flow
    }

    /// Whether each node's value depends on one of the `inputs`.
    fn varies(&self) -> Vec<bool> {
        let mut readers = vec![Vec::new(); self.uses.len()];
        for (at, sources) in self.sources.iter().enumerate() {
            sources.iter().for_each(|source| readers[*source].push(at));
        }
        let (mut varies, mut pending) = (vec![false; self.uses.len()], self.inputs.clone());
        while let Some(at) = pending.pop() {
            if !std::mem::replace(&mut varies[at], true) {
                pending.extend(&readers[at]);
            }
        }
        varies
    }

    /// Whether each node's value reaches one of the nodes in `pending`, directly or through nodes that `passes`.
    fn reaches(&self, mut pending: Vec<usize>, passes: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut reaches = vec![false; self.uses.len()];
        while let Some(at) = pending.pop() {
            for &source in &self.sources[at] {
                if !std::mem::replace(&mut reaches[source], true) && passes(source) {
                    pending.push(source);
                }
            }
        }
        reaches
    }

    /// Whether each node's value reaches, directly or through copies, a use that `is_wanted`.
    fn reaches_a_use(&self, is_wanted: impl Fn(Use) -> bool) -> Vec<bool> {
        let wanted = (0..self.uses.len()).filter(|at| is_wanted(self.uses[*at]));
        self.reaches(wanted.collect(), |at| self.uses[at].passes_on())
    }

    fn first_unstable_product(&self) -> Option<usize> {
        let (is_summed, is_used) =
            (self.reaches_a_use(|it| it == Use::Sum), self.reaches_a_use(|it| !it.passes_on()));
        let varies = self.varies();
        // If several blocks write a register, some of their values may never be read.
        let has_one_value = |at: usize| self.uses[at] != Use::Border || self.sources[at].len() == 1;
        let is_needed = self.reaches(self.outputs.clone(), has_one_value);
        // A step's sources in its own block come before it, so going backwards visits its readers first.
        let mut fates = vec![Fate::default(); self.uses.len()];
        for (at, &own_use) in self.uses.iter().enumerate().rev() {
            let fate = match own_use {
                Use::Copy => fates[at],
                Use::Border => Fate {
                    uses: is_used[at].into(),
                    is_summed_elsewhere: is_summed[at],
                    is_kept: false,
                },
                _ => Fate {
                    uses: 1,
                    is_summed_elsewhere: false,
                    is_kept: own_use == Use::Store || (own_use == Use::Shuffle && is_needed[at]),
                },
            };
            for &source in &self.sources[at] {
                fates[source].uses = fates[source].uses.saturating_add(fate.uses);
                fates[source].is_summed_elsewhere |= fate.is_summed_elsewhere;
                fates[source].is_kept |= fate.is_kept;
            }
        }
        (0..self.uses.len()).filter(|at| self.uses[*at] == Use::Product && is_summed[*at]).find(
            |at| {
                let Fate { uses, is_summed_elsewhere, is_kept } = fates[*at];
                !is_kept && (is_summed_elsewhere || uses > 1 || !varies[*at])
            },
        )
    }
}

fn use_of(instruction: &Instruction, keeps_stores: bool) -> Use {
    let is_contractible = contractible_types(instruction) != 0;
    match instruction.opcode {
        "mul" | "div" if is_contractible => Use::Product,
        "add" | "sub" if is_contractible => Use::Sum,
        "mov" | "neg" | "abs" => Use::Copy,
        "ld" | "st" if instruction.has("param") => Use::Copy,
        "st" if !keeps_stores => Use::Other,
        "st" if instruction.guard.is_none() => Use::Store,
        "shfl" if instruction.guard.is_none() => Use::Shuffle,
        _ => Use::Other,
    }
}
