//! Memory that a launch may touch.

use std::ops::Range;

/// A buffer that a kernel may read or write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Touch {
    /// The one that it is in.
    pub(crate) allocation: Range<u64>,
    /// The whole allocation, or a part that the user has declared. Two parts never overlap.
    pub(crate) extent: Range<u64>,
    pub(crate) is_part: bool,
    pub(crate) writes: bool,
    /// The parameter that is its pointer, and that pointer. A variable and a struct's member have none.
    pub(crate) argument: Option<(usize, u64)>,
}

impl Touch {
    /// The parameter through which it only reads, and the bytes from its pointer to the buffer's end.
    pub(crate) fn prefetchable(&self) -> Option<(usize, u64)> {
        let (parameter, address) = self.argument.filter(|_| !self.writes)?;
        Some((parameter, self.extent.end - address))
    }

    /// Whether the order of the two matters.
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        (self.writes || other.writes)
            && self.extent.start < other.extent.end
            && other.extent.start < self.extent.end
    }
}
