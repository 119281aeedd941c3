//! Memory that a launch may touch.

use std::ops::Range;

/// A buffer that a kernel may read or write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Touch {
    /// Where the allocation that it is in starts.
    pub(crate) allocation: u64,
    /// The whole allocation, or a part that the user has declared. Two parts never overlap.
    pub(crate) extent: Range<u64>,
    pub(crate) is_part: bool,
    pub(crate) writes: bool,
    /// The parameter that is its pointer, and that pointer. A variable and a struct's member have none.
    pub(crate) argument: Option<(usize, u64)>,
}

impl Touch {
    /// Whether the order of the two matters.
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        (self.writes || other.writes)
            && self.extent.start < other.extent.end
            && other.extent.start < self.extent.end
    }
}
