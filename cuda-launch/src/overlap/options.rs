//! The options of `overlap`.

use super::hindrance::Hindrance;
use super::sources::PtxSources;
use crate::base::address_map::AddressMap;
use crate::base::token::Sealed;
use crate::error::Result;
use crate::graph::work::Work;
use crate::kernel::function::Function;
use crate::memory::traits::DeviceMemory;
use std::collections::BTreeMap;
use std::ops::Range;

/// Options for [`Graph::overlap_with`](crate::Graph::overlap_with).
#[derive(Clone, Debug)]
#[must_use]
pub struct Overlap {
    pub(super) pdl: bool,
    /// `None` means branches on the whole GPU, and none on a partition.
    pub(super) branches: Option<bool>,
    pub(super) assumes_in_bounds: bool,
    /// Each kernel's name, and the position of its scratch parameter.
    pub(super) scratch: Vec<(String, usize)>,
    sources: PtxSources,
    /// The functions that were passed to `function`, by their raw handles.
    functions: AddressMap<Function>,
    /// Maps the start of each declared buffer to its end. Overlapping buffers are merged.
    buffers: BTreeMap<u64, u64>,
}

impl Default for Overlap {
    fn default() -> Self {
        Self {
            pdl: true,
            branches: None,
            assumes_in_bounds: false,
            scratch: Vec::new(),
            sources: PtxSources::new(),
            functions: AddressMap::default(),
            buffers: BTreeMap::new(),
        }
    }
}

impl Overlap {
    /// The default options, which [`Graph::overlap`](crate::Graph::overlap) uses.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether kernels are rewritten and their edges made programmatic, as they are by default.
    pub fn pdl(self, is_on: bool) -> Self {
        Self { pdl: is_on, ..self }
    }

    /// Whether kernels that share no written memory may run side by side.
    ///
    /// By default they may, except in a graph on a partition or another green context. Each branch
    /// needs a hardware queue, so with branches a step waits for other partitions' work once about
    /// four other streams are busy, and otherwise only once eight are.
    pub fn branches(self, is_on: bool) -> Self {
        Self { branches: Some(is_on), ..self }
    }

    /// Uses what `function` knows, such as its [PTX](Function::with_ptx), for every node that
    /// launches the same kernel. This is for launches that another library made.
    pub fn function(mut self, function: &Function) -> Self {
        self.functions.insert(function.as_raw().addr(), function.clone_for_graph());
        self
    }

    /// Looks in `sources` for the PTX of each kernel that has none, in place of any sources given
    /// before.
    ///
    /// PTX is used only if it is the only candidate with the kernel's name, parameters and target,
    /// its module has as many kernels as the loaded module, and no machine code is known to have
    /// been assembled from it in a way that could round differently. The report says why any other
    /// kernel was left alone.
    ///
    /// # Safety
    ///
    /// A kernel that passes those checks must have been loaded from that PTX, or from the fatbin
    /// that contains it, and not from a look-alike that `sources` lacks. This crate cannot verify
    /// that, because the driver does not show a loaded kernel's code.
    pub unsafe fn ptx(self, sources: &PtxSources) -> Self {
        Self { sources: sources.clone(), ..self }
    }

    /// Assumes that each kernel stays within the buffers that its arguments point into.
    ///
    /// Without this option, that is proved for each launch, or else not relied on. With it, more
    /// kernels run side by side, copies and fills do too, and updates are quicker. A kernel that is
    /// seen to signal other work, or to follow a pointer that it loaded from memory, still keeps
    /// its order.
    ///
    /// # Safety
    ///
    /// The following holds for the graph, and for every change and update of its instances:
    ///
    /// - A kernel that is given a pointer into an allocation, or into a [declared](Self::buffer)
    ///   buffer, reaches only that through it. So no buffer is reached only by a pointer one past
    ///   its end or before its start, or by an offset from another buffer.
    /// - No memory is mapped at two addresses.
    /// - No write tells running work, inside the graph or outside it, that other data is ready.
    /// - The address of memory that the graph allocates and frees is only in copies, fills and
    ///   aligned 8-byte words of kernel arguments, and any such word that lies in that memory is a
    ///   pointer.
    pub unsafe fn assume_in_bounds(self) -> Self {
        Self { assumes_in_bounds: true, ..self }
    }

    /// Declares that the kernels named `kernel` overwrite a scratch buffer, which they take as the
    /// parameter at `position`, counted from 0.
    ///
    /// Each launch of such a kernel then gets a buffer of its own, which the nodes after it use
    /// until the next such launch. So work that shares only the scratch can run side by side. The
    /// last launch keeps the original buffer. An instance refuses to switch such a launch off.
    ///
    /// # Safety
    ///
    /// The scratch is the whole allocation that the argument points into, or the
    /// [declared](Self::buffer) buffer. After such a launch, no work reads a value that was in the
    /// scratch before the launch. The scratch's address meets the last condition of
    /// [`assume_in_bounds`](Self::assume_in_bounds), just like memory that the graph allocates.
    pub unsafe fn scratch(mut self, kernel: &str, position: usize) -> Self {
        self.scratch.push((kernel.to_owned(), position));
        self
    }

    /// Declares `memory` as a buffer that was cut from a larger allocation.
    ///
    /// With [`assume_in_bounds`](Self::assume_in_bounds), a kernel that is given a pointer into the
    /// buffer is then assumed to stay within the buffer, and not just within the allocation. That
    /// does not apply if the kernel's PTX shows how far it reaches, or if the pointer is to the
    /// allocation's start. Buffers that overlap count as one.
    pub fn buffer(mut self, memory: &(impl DeviceMemory + ?Sized)) -> Self {
        let mut start = memory.address_for_tracked_use(Sealed(())).0;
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

    /// Returns a node's `function` with its PTX attached, or the reason why the PTX is not known.
    pub(crate) fn with_known_ptx(
        &self,
        function: &Function,
    ) -> Result<Result<Function, Hindrance>> {
        let given = self.functions.get(&function.as_raw().addr()).unwrap_or(function);
        let known = match given.ptx_facts().kernel() {
            Some(_) if given.ptx_facts().can_be_copied() => Ok(given.clone()),
            Some(_) => self.sources.identify(given)?.or_else(|_| Ok(given.clone())),
            None if given.ptx_facts().read_error().is_some() => {
                Err(Hindrance::of_missing_ptx(given))
            }
            None => self.sources.identify(given)?,
        };
        Ok(known.map(|known| known.on_sms_of(function.sm_context())))
    }

    /// The positions of the parameters that `work` overwrites as scratch.
    pub(crate) fn scratch_of(&self, work: &Work) -> impl Iterator<Item = usize> {
        let kernel = work.launch().map(|launch| launch.function.name());
        self.scratch
            .iter()
            .filter(move |(name, _)| Some(&**name) == kernel)
            .map(|(_, position)| *position)
    }

    pub(super) fn declared_buffer_at(&self, address: u64) -> Option<Range<u64>> {
        let (start, end) = self.buffers.range(..=address).next_back()?;
        Some(*start..*end).filter(|range| range.contains(&address))
    }
}
