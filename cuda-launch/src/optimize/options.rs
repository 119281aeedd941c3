//! The options of `overlap`.

use crate::resource::function::Function;
use crate::resource::memory::{DeviceMemory, private::Token};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

/// Options for [`Graph::overlap_with`](crate::Graph::overlap_with).
#[derive(Clone, Debug)]
#[must_use]
pub struct Overlap {
    pub(super) pdl: bool,
    pub(super) branches: bool,
    /// By their raw handles.
    functions: BTreeMap<usize, Function>,
    /// The end of each declared buffer, by its start. Those that overlapped are merged.
    buffers: BTreeMap<u64, u64>,
}

impl Default for Overlap {
    fn default() -> Self {
        Self { pdl: true, branches: true, functions: BTreeMap::new(), buffers: BTreeMap::new() }
    }
}

impl Overlap {
    /// PDL and branches, as [`Graph::overlap`](crate::Graph::overlap) has them.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether kernels are rewritten and their edges made programmatic.
    pub fn pdl(self, is_on: bool) -> Self {
        Self { pdl: is_on, ..self }
    }

    /// Whether kernels that share no written memory may run side by side.
    pub fn branches(self, is_on: bool) -> Self {
        Self { branches: is_on, ..self }
    }

    /// Uses what `function` knows, such as its [PTX](Function::with_ptx), for every node that launches its
    /// kernel. This is for launches that another library made.
    pub fn function(mut self, function: &Function) -> Self {
        self.functions.insert(function.as_raw().addr(), function.for_a_graph());
        self
    }

    /// Declares that a kernel which is given a pointer into `memory` stays within it. Otherwise it is taken
    /// to use the whole allocation, so this is for buffers that were cut from one. Those that overlap count as one.
    pub fn buffer(mut self, memory: &(impl DeviceMemory + ?Sized)) -> Self {
        let mut start = memory.address_for_tracked_use(Token(())).0;
        let mut end = start.saturating_add(memory.byte_len() as u64);
        if start == end {
            return self;
        }
        while let Some((&other, &other_end)) =
            self.buffers.range(..end).next_back().filter(|(_, other_end)| **other_end > start)
        {
            self.buffers.remove(&other);
            (start, end) = (start.min(other), end.max(other_end));
        }
        self.buffers.insert(start, end);
        self
    }

    /// What is known of the kernel that a node has as `function`.
    pub(super) fn known<'a>(&'a self, function: &'a Function) -> Cow<'a, Function> {
        let known = self.functions.get(&function.as_raw().addr());
        known.map_or(Cow::Borrowed(function), |known| Cow::Owned(known.on_sms_of(function.sms())))
    }

    pub(super) fn declared_buffer_at(&self, address: u64) -> Option<Range<u64>> {
        range_at(&self.buffers, address)
    }
}

/// `ranges` has the end of each by its start, and no two overlap.
pub(super) fn range_at(ranges: &BTreeMap<u64, u64>, address: u64) -> Option<Range<u64>> {
    let (start, end) = ranges.range(..=address).next_back()?;
    Some(*start..*end).filter(|range| range.contains(&address))
}
