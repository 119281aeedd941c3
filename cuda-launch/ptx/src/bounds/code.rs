//! A kernel reduced to integer operations, accesses and jumps.

use crate::judge::finding::Place;
use crate::judge::loops::Loops;
use crate::read::declaration::Constraints;

/// A register of the PTX, or some bytes of a call's parameter.
pub(super) type Register = usize;

#[derive(Clone, Debug)]
pub(super) struct Code {
    /// A thread starts in the first block.
    pub(super) blocks: Vec<Block>,
    pub(super) loops: Loops,
    pub(super) tables: Tables,
}

/// What the operations refer to by index, and what is known of the kernel as a whole.
#[derive(Clone, Debug)]
pub(super) struct Tables {
    /// The instructions that an error may name. The first entry is the kernel's signature.
    pub(super) places: Vec<Place>,
    pub(super) variables: Vec<String>,
    pub(super) constraints: Constraints,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Block {
    /// Only the last operation may be an [`Action::Jump`] or an [`Action::SplitCases`].
    pub(super) operations: Vec<Operation>,
    /// The blocks that the last operation jumps to.
    pub(super) targets: Vec<usize>,
    /// The block that follows if no jump is taken.
    pub(super) next: Option<usize>,
    /// The registers whose values at the block's start may matter, sorted.
    pub(super) live: Vec<Register>,
    /// How many operations the block had before those that no address or branch needs were removed.
    pub(super) original_length: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Operation {
    /// A predicate, and the value that it must have for the operation to run.
    pub(super) guard: Option<(Source, bool)>,
    pub(super) action: Action,
    pub(super) result: Option<Register>,
    pub(super) sources: Vec<Source>,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    /// The result becomes unknown.
    Forget,
    Compute(Function, Type),
    /// The sources are the address and the number of bytes.
    Access {
        offset: i64,
        space: AddressSpace,
        writes: bool,
        /// Whether this is a load that a rewrite makes an ordinary load, such as `ld.global.nc`.
        is_non_coherent: bool,
        place: usize,
    },
    /// If a thread may reach this operation, the kernel has no known bounds.
    Refuse {
        cause: Cause,
        place: usize,
    },
    /// A jump to any of the operations at these indices. A jump with no target ends the thread.
    Jump(Vec<usize>),
    /// If the source, a quotient, has two possible values, each is followed separately.
    SplitCases,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    NoBase,
    UnboundedOffset,
    Descriptor,
    HiddenCall,
    UnknownInstruction,
    TooComplex,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum AddressSpace {
    Global,
    Generic,
    Constant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    Register(Register),
    Literal(i64),
    /// `%tid`, along an axis.
    ThreadIndex(usize),
    /// `%ctaid`.
    BlockIndex(usize),
    /// `%ntid`.
    BlockSize(usize),
    /// `%nctaid`.
    GridSize(usize),
    Lane,
    /// The address of one of [`Tables::variables`].
    Variable(usize),
    /// The address of the kernel's parameter with this position.
    Parameter(usize),
    Unknown,
}

/// An integer type. A predicate has one bit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Type {
    pub(super) bits: u32,
    pub(super) is_signed: bool,
}

impl Type {
    pub(super) const fn unsigned(bits: u32) -> Self {
        Self { bits, is_signed: false }
    }

    pub(super) fn lowest(self) -> i128 {
        if self.is_signed { -(1 << (self.bits - 1)) } else { 0 }
    }

    pub(super) fn highest(self) -> i128 {
        self.lowest() + (1 << self.bits) - 1
    }

    /// The value of this type that has the low bits of `number`.
    pub(super) fn wrap(self, number: i128) -> i128 {
        (number.wrapping_sub(self.lowest()) & ((1 << self.bits) - 1)) + self.lowest()
    }
}

/// The operation that computes a result. The [`Type`] in [`Action::Compute`] is the type of the sources.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Function {
    /// The source, which may be a predicate.
    Copy,
    /// Any value of the type, extended to the register's width.
    Load,
    /// Bytes of a kernel's parameter, at this offset from the source.
    LoadParameter(i64),
    Convert(Type),
    /// The generic address of shared, local or parameter memory.
    PrivateAddress,
    /// The generic address of `.const` memory.
    ConstantAddress,
    Add,
    Subtract,
    Negate,
    Absolute,
    /// A part of the product, plus the third source if there is one.
    Multiply(Product),
    Divide,
    Remainder,
    Minimum,
    Maximum,
    ShiftLeft,
    ShiftRight,
    Not,
    Bitwise(Logic),
    /// `bfe` of an unsigned type.
    ExtractField,
    /// `bfi`.
    InsertField,
    /// `prmt` in its default mode.
    PermuteBytes,
    /// Joins a low and a high half into a value of twice the type's width.
    Pack,
    /// `setp`, with the way in which it combines the comparison with a third source.
    Compare(Comparison, Option<Logic>),
    /// `selp`.
    Select,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Product {
    Low,
    High,
    Wide,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Logic {
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Operation {
    pub(super) fn new(action: Action, result: Option<Register>, sources: Vec<Source>) -> Self {
        Self { guard: None, action, result, sources }
    }

    pub(super) fn forget(register: Register) -> Self {
        Self::new(Action::Forget, Some(register), Vec::new())
    }

    /// The registers that the operation reads, including its guard's predicate.
    pub(super) fn inputs(&self) -> impl Iterator<Item = Register> {
        let guard = self.guard.iter().map(|(predicate, _)| predicate);
        self.sources.iter().chain(guard).filter_map(|source| match source {
            Source::Register(register) => Some(*register),
            _ => None,
        })
    }
}
