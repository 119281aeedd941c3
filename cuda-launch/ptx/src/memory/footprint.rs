//! The memory that a kernel touches.

use super::bases::Sums;
use crate::bit_set::BitSet;
use crate::judge::finding::Place;
use std::fmt;

/// What [`Kernel::footprint`](crate::Kernel::footprint) found.
///
/// It rests on two rules of C. A pointer plus a number stays within its buffer, unless the kernel made
/// the number from a pointer. Nothing is read or written through a null pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// For each parameter, what the kernel may do through it.
    pub parameters: Vec<Use>,
    /// The `.global` and `.const` variables of the module that it may read or write, by name.
    pub variables: Vec<VariableUse>,
    /// The first reason why it may touch other memory too, whatever its arguments are.
    pub untraced: Option<Untraced>,
    /// An instruction which suggests that it talks to the host or to other running kernels: a volatile
    /// access, anything of system scope, a fence or an ordered access of device scope, an atomic operation
    /// whose result a loop uses, a load from an address that does not advance in a loop whose exit depends
    /// on it, or the start of an endless loop in a kernel that writes memory.
    pub communicates: Option<Place>,
    /// Whether it has an atomic operation or a reduction on memory that others can see.
    pub has_atomics: bool,
    /// In the order of the parameters and the offsets.
    pub(super) words: Vec<Word>,
    /// The addresses whose base only the arguments show.
    pub(super) sums: Vec<Sums>,
}

/// Eight bytes of an argument that go into an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Word {
    pub(super) as_base: ArgumentUse,
    pub(super) bit: usize,
    pub(super) is_pointer: bool,
    pub(super) is_offset: bool,
}

/// What a kernel may do to some memory. An atomic operation or a reduction does both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Use {
    /// Whether it may read it.
    pub reads: bool,
    /// Whether it may write it.
    pub writes: bool,
}

/// What a kernel may do to a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VariableUse {
    /// Its name in the PTX.
    pub name: String,
    /// What may be done to it.
    pub usage: Use,
}

/// What a launch may do to the buffer that eight bytes of its arguments point into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArgumentUse {
    /// The parameter's position.
    pub parameter: usize,
    /// Where the pointer is in the parameter. It is 0 unless that is a struct.
    pub offset: usize,
    /// What may be done to the buffer.
    pub usage: Use,
}

/// What eight bytes of a launch's arguments hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Argument {
    /// An address within a buffer whose extent the caller knows.
    Buffer,
    /// Zero.
    Null,
    /// A number, or the address of other memory.
    Other,
}

/// Why the memory that a kernel touches is not known. Its `Display` follows the kernel's name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Untraced {
    /// An address may be based on a value that was loaded from memory.
    LoadedPointer(Place),
    /// An address may be based on no parameter and no variable.
    NoBase(Place),
    /// An address has an offset that is made from a pointer, and may lead to another buffer.
    OffsetFromPointer(Place),
    /// It goes through a texture, a surface, a tensor map or a multicast address.
    Descriptor(Place),
    /// It calls through a pointer, or a function that is not in the PTX, such as `printf`.
    HiddenCall(Place),
    /// It has an instruction that is not known.
    UnknownInstruction(Place),
    /// The argument at this position may be an address, and points into no known buffer.
    UnknownBuffer(usize),
    /// The argument at this position points into a buffer, and an offset is made from it.
    OffsetFromArgument(usize),
}

impl Footprint {
    /// The buffers that one launch may touch, besides [`variables`](Self::variables).
    ///
    /// `classify` is given a parameter's position and an offset, and says what the eight bytes there
    /// hold. Each result is one for which it said [`Argument::Buffer`]. PTX does not tell pointers from
    /// integers, so only this, and not [`parameters`](Self::parameters), shows that the list is complete.
    pub fn buffers(
        &self,
        mut classify: impl FnMut(usize, usize) -> Argument,
    ) -> Result<Vec<ArgumentUse>, Untraced> {
        if let Some(cause) = &self.untraced {
            return Err(cause.clone());
        }
        let (mut uses, mut buffers) = (Vec::new(), BitSet::default());
        for &Word { as_base, bit, is_pointer, is_offset } in &self.words {
            let ArgumentUse { parameter, offset, .. } = as_base;
            match classify(parameter, offset) {
                Argument::Buffer if is_offset => {
                    return Err(Untraced::OffsetFromArgument(parameter));
                }
                Argument::Buffer => {
                    uses.push(as_base);
                    buffers |= &BitSet::of(bit);
                }
                Argument::Other if is_pointer => return Err(Untraced::UnknownBuffer(parameter)),
                Argument::Null | Argument::Other => {}
            }
        }
        // Here a zero is no excuse: it may be an offset, added to an address that has no source.
        let unknown = self.sums.iter().filter(|sums| !sums.in_all.intersects(&buffers));
        let unknown = unknown.fold(BitSet::default(), |all, sums| all | &sums.in_some);
        match self
            .words
            .iter()
            .find(|word| unknown.contains(word.bit) && !buffers.contains(word.bit))
        {
            Some(word) => Err(Untraced::UnknownBuffer(word.as_base.parameter)),
            None => Ok(uses),
        }
    }
}

impl fmt::Display for Untraced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LoadedPointer(place) => {
                write!(f, "may use a pointer that it loaded from memory: {place}")
            }
            Self::NoBase(place) => {
                write!(f, "may use an address that comes from no parameter: {place}")
            }
            Self::OffsetFromPointer(place) => {
                write!(f, "adds an offset that is made from a pointer: {place}")
            }
            Self::Descriptor(place) => {
                write!(f, "reaches memory through a descriptor or a multicast address: {place}")
            }
            Self::HiddenCall(place) => write!(f, "goes to code that cannot be followed: {place}"),
            Self::UnknownInstruction(place) => {
                write!(f, "has an instruction that is not known: {place}")
            }
            Self::UnknownBuffer(position) => {
                write!(f, "may use argument {position} as an address, which is in no known buffer")
            }
            Self::OffsetFromArgument(position) => {
                write!(f, "makes an offset from argument {position}, which is a pointer")
            }
        }
    }
}

impl std::error::Error for Untraced {}
