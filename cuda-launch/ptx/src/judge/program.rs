//! A kernel and all that it calls, reduced to what the analyses need.

use super::opcodes::Access;

/// A register, a variable or a parameter, by its number within the program.
pub(super) type Slot = usize;

/// The slot of every literal.
pub(super) const LITERAL: Slot = 0;

#[derive(Default)]
pub(super) struct Program {
    /// The kernel's come first. Each function's are in order, and end with a return.
    pub(super) steps: Vec<Step>,
    /// The first step of each function.
    pub(super) entries: Vec<usize>,
    /// What each slot holds before any rule.
    pub(super) slots: Vec<Content>,
    pub(super) rules: Vec<Rule>,
    /// The source of each conversion to a global address, and its statement.
    pub(super) conversions: Vec<(Slot, usize)>,
    /// What is stored to memory.
    pub(super) stored: Vec<Slot>,
}

pub(super) struct Step {
    /// Its place among the module's statements.
    pub(super) statement: usize,
    /// A predicate, and the value that it must have for the step to run.
    pub(super) guard: Option<(Slot, bool)>,
    pub(super) action: Action,
    pub(super) results: Vec<Slot>,
}

pub(super) enum Action {
    None,
    Wait,
    Access(Access<Slot>),
    /// An instruction that is not known.
    Anything,
    /// To any of these steps.
    Jump(Vec<usize>),
    /// Of the function with this place in [`Program::entries`].
    Call(usize),
    /// Of a function of CUDA's own, such as `vprintf`, which may touch memory and does not wait.
    CallRuntime,
    /// A call or jump to code that is not here.
    Leave,
    /// From the function with this place.
    Return(usize),
    Exit,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    /// Nothing, until a rule gives it something.
    Register,
    /// The same for a `.param` of a call, whose name stands for both its address and its content.
    CallParameter,
    Number,
    /// One of the registers through which the driver passes a cooperative launch's barrier.
    Environment,
    /// The address of the kernel's parameter with this position.
    AddressOfParameter(usize),
    /// The address of memory that no other kernel can touch.
    PrivateAddress,
    /// The address of any other memory.
    UnknownAddress,
}

/// One way in which a slot gets a value.
pub(super) struct Rule {
    pub(super) to: Vec<Slot>,
    pub(super) operation: Operation,
    pub(super) from: Vec<Slot>,
}

#[derive(Clone, Copy)]
pub(super) enum Operation {
    /// Any one of the sources.
    Copy,
    /// The first source moved by the second, or the second by the first.
    Add,
    Subtract,
    /// The source, which is now known to be an address.
    ToAddress,
    /// A number that is made from the sources.
    Compute,
    /// 64 bits of the parameter at the source.
    LoadParameter,
    /// 64 bits from memory.
    Load,
}
