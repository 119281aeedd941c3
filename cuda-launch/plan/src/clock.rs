//! Vector clocks over the lanes of a run.

/// The most nodes that run side by side in place of one chain.
pub const MOST_LANES: usize = 8;

/// For each lane, how many of its first nodes are meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Clock(pub(crate) [u32; MOST_LANES]);

impl Clock {
    /// Adds the nodes that `other` counts.
    pub(crate) fn join(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = (*own).max(other));
    }

    /// Whether it counts every node that `other` counts.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).fold(true, |so_far, (own, other)| so_far & (*own >= other))
    }
}
