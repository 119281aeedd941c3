//! A kernel and the functions that it calls, reduced to what the analyses need. A [`Step`] describes an
//! instruction's control flow and memory access, and a [`Rule`] describes its data flow.

use super::opcodes::Access;
use crate::read::module::Function;

/// A register, a variable or a parameter, by its number within the program.
pub(crate) type Slot = usize;

/// The slot of every literal.
pub(crate) const LITERAL: Slot = 0;

#[derive(Default)]
pub(crate) struct Program<'a> {
    /// The steps of each function in turn, starting with the kernel. Each function's steps end with a return.
    pub(crate) steps: Vec<Step>,
    /// The first step of each function whose steps are here.
    pub(crate) entries: Vec<usize>,
    /// The kernel and the functions that it calls, indexed as `entries` is.
    pub(crate) functions: Vec<&'a Function>,
    /// The slots of each function's parameters and results, indexed as `functions` is.
    pub(crate) signatures: Vec<(Vec<Slot>, Vec<Slot>)>,
    /// What each slot holds before any rule is applied.
    pub(crate) slots: Vec<Content<'a>>,
    pub(crate) rules: Vec<Rule>,
    /// The source of each conversion to a global address, and its statement.
    pub(crate) conversions: Vec<(Slot, usize)>,
    /// The slots whose values are stored to memory.
    pub(crate) stored: Vec<Slot>,
    /// Each operand that names something outside its function, other than a special register or
    /// the target of a call, with its statement.
    pub(crate) outer_names: Vec<(&'a str, usize)>,
    /// Each call of a function that has no body in the module: the function's name and the call's statement.
    pub(crate) external_calls: Vec<(&'a str, usize)>,
    /// Each `.global` or `.const` variable that a function declares itself.
    pub(crate) inner_variables: Vec<&'a str>,
}

impl Program<'_> {
    /// The steps of the function at this index of [`entries`](Self::entries).
    pub(crate) fn steps_of(&self, function: usize) -> std::ops::Range<usize> {
        self.entries[function]..self.entries.get(function + 1).copied().unwrap_or(self.steps.len())
    }

    /// Whether each step begins a basic block. A call also ends a block.
    #[cfg(feature = "overlap")]
    pub(crate) fn block_starts(&self) -> Vec<bool> {
        let steps = &self.steps;
        let mut starts_a_block = vec![false; steps.len() + 1];
        for (at, step) in steps.iter().enumerate() {
            step.targets().iter().for_each(|to| starts_a_block[*to] = true);
            starts_a_block[at + 1] |= matches!(
                step.action,
                Action::Jump(_) | Action::Call(_) | Action::Return | Action::Exit | Action::Trap
            );
        }
        starts_a_block
    }

    /// Applies the rules until no value changes. `apply` gives a rule's result, and `join` adds it to
    /// what a slot may hold. A value may only gain bits, so each rule is applied a bounded number of times.
    pub(crate) fn solve<Value: PartialEq>(
        &self,
        values: &mut [Value],
        mut apply: impl FnMut(&Rule, &[Value]) -> Value,
        join: impl Fn(&Value, &Value) -> Value,
    ) {
        let mut readers = vec![Vec::new(); values.len()];
        for (index, rule) in self.rules.iter().enumerate() {
            rule.sources().iter().for_each(|slot| readers[*slot].push(index));
        }
        let mut pending = std::collections::VecDeque::from_iter(0..self.rules.len());
        let mut is_pending = vec![true; pending.len()];
        while let Some(index) = pending.pop_front() {
            is_pending[index] = false;
            let result = apply(&self.rules[index], values);
            for &slot in self.rules[index].results() {
                let grown = join(&values[slot], &result);
                if grown != values[slot] {
                    values[slot] = grown;
                    let readers = readers[slot].iter();
                    pending.extend(
                        readers.filter(|it| !std::mem::replace(&mut is_pending[**it], true)),
                    );
                }
            }
        }
    }
}

pub(crate) struct Step {
    /// The instruction's index among the module's statements.
    pub(crate) statement: usize,
    /// A predicate, and the value that it must have for the step to run.
    pub(crate) guard: Option<(Slot, bool)>,
    pub(crate) action: Action,
    /// How many of the first `words` are results.
    pub(super) result_count: usize,
    /// The slot of each word of the operands, in their order. A jump has none for its label.
    pub(crate) words: Box<[Slot]>,
}

impl Step {
    /// A step that has no guard and no operands.
    pub(super) fn bare(statement: usize, action: Action) -> Self {
        Self { statement, guard: None, action, result_count: 0, words: Box::default() }
    }

    pub(crate) fn results(&self) -> &[Slot] {
        &self.words[..self.result_count]
    }

    /// The steps that this step may jump to.
    #[cfg(feature = "overlap")]
    pub(crate) fn targets(&self) -> &[usize] {
        if let Action::Jump(targets) = &self.action { targets } else { &[] }
    }

    /// Whether the step after this one may run next.
    #[cfg(feature = "overlap")]
    pub(crate) fn may_fall_through(&self) -> bool {
        self.guard.is_some()
            || !matches!(
                self.action,
                Action::Jump(_) | Action::Return | Action::Exit | Action::Trap
            )
    }

    /// The slots that the step may write. A call may write any of its operands.
    pub(super) fn written(&self) -> &[Slot] {
        match self.action {
            Action::Call(_) | Action::CallRuntime | Action::HiddenCode => &self.words,
            _ => self.results(),
        }
    }
}

pub(crate) enum Action {
    None,
    Wait,
    Trigger,
    Barrier(Barrier),
    Access(Access<Slot>),
    /// An `ld.const` at this address.
    ReadConstant(Slot),
    /// An instruction that is not known.
    UnknownInstruction,
    /// A jump to any of these steps.
    Jump(Vec<usize>),
    /// A call of the function at this index of [`Program::functions`].
    Call(usize),
    /// A call of one of CUDA's own functions, such as `vprintf`, which may touch memory and does not wait.
    CallRuntime,
    /// A call or a jump to code that is not in the module, or whose target is not known.
    HiddenCode,
    Return,
    Exit,
    /// A `trap` or a failed assertion, which ends the whole launch with an error.
    Trap,
}

#[derive(Clone, Copy)]
pub(crate) enum Barrier {
    /// The thread arrives, and waits for this many threads. `None` stands for the whole block.
    Block {
        threads: Option<u32>,
    },
    /// The thread arrives at a barrier of the block, and is not known to wait there for other threads.
    Arrive,
    ClusterArrive {
        is_relaxed: bool,
    },
    ClusterWait,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content<'a> {
    /// A register, which holds nothing until a rule gives it a value.
    Register,
    /// A `.param` variable of a call, which holds nothing until a rule gives it a value. Its name stands for
    /// both its address and its content.
    CallParameter,
    Number,
    /// `%envreg1` or `%envreg2`, in which the driver passes the address of a cooperative launch's barrier.
    GridBarrierRegister,
    /// The address of the kernel's parameter with this position.
    AddressOfParameter(usize),
    /// The address of memory that no other kernel can touch.
    PrivateAddress,
    /// The address of a `.const` variable, which a kernel can write through its global address.
    ConstantAddress,
    /// The address of the module's `.global` variable with this name.
    Variable(&'a str),
    /// The address of any other memory.
    UnknownAddress,
}

/// The data flow of one instruction: which slots get a value, and from which other slots.
pub(crate) struct Rule {
    /// The results, and then the sources.
    pub(super) slots: Box<[Slot]>,
    pub(super) result_count: usize,
    pub(crate) operation: Operation,
    /// The constant that the instruction adds to its source address, if that is known.
    pub(crate) displacement: Option<i64>,
}

impl Rule {
    fn results(&self) -> &[Slot] {
        &self.slots[..self.result_count]
    }

    pub(crate) fn sources(&self) -> &[Slot] {
        &self.slots[self.result_count..]
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Operation {
    /// Any one of the sources.
    Copy,
    /// The sum of two sources, either of which may be the address.
    Add,
    Subtract,
    /// A `cvta` of the global space, which shows that the source is an address.
    ToAddress,
    /// A number that is made from the sources.
    Compute,
    /// A load of a 64-bit integer from the parameter whose address is the source.
    LoadParameter(Bytes),
    /// A load of any other type from a parameter.
    LoadParameterAsNumber(Bytes),
    /// A load of a 64-bit integer from memory.
    Load,
    /// A load of any other type from memory.
    LoadNumber,
}

/// A load's offset from its address register and its length, if both are known.
pub(crate) type Bytes = Option<(u32, u32)>;
