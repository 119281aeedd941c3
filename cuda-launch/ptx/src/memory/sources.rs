//! The things that an address can be made from, each as a bit of a set.

use std::collections::HashMap;

/// A bit for each [`Source`] that has been met, and these three.
pub(super) type Sources = u128;
/// Memory that no other kernel can touch.
pub(super) const PRIVATE: Sources = 1 << 125;
/// A value that was loaded from memory.
pub(super) const LOADED: Sources = 1 << 126;
/// An address of which nothing is known, or a source for which no bit is left.
pub(super) const UNKNOWN: Sources = 1 << 127;

pub(super) const MAX_SOURCES: usize = PRIVATE.ilog2() as usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source<'a> {
    /// The 8 bytes of an argument at an offset.
    Word { parameter: usize, offset: usize },
    /// The address of a `.global` variable of the module.
    Variable(&'a str),
}

/// Gives out the bits, in the order in which they are asked for.
#[derive(Default)]
pub(super) struct SourceTable<'a> {
    sources: Vec<Source<'a>>,
    bits: HashMap<Source<'a>, Sources>,
}

impl<'a> SourceTable<'a> {
    pub(super) fn bit(&mut self, source: Source<'a>) -> Sources {
        if self.sources.len() == MAX_SOURCES {
            return self.bits.get(&source).copied().unwrap_or(UNKNOWN);
        }
        *self.bits.entry(source).or_insert_with(|| {
            self.sources.push(source);
            1 << (self.sources.len() - 1)
        })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Source<'a>, Sources)> {
        self.sources.iter().enumerate().map(|(index, source)| (*source, 1 << index))
    }
}
