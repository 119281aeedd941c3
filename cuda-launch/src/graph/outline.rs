//! A graph's work as plain data, and how a graph that is made from it differs.
//!
//! Nodes are known by their positions in the driver's list, which two captures by the same code share.

use super::source::Locked;
use crate::driver::function::Values;
use crate::driver::node_work::RawWork;
use crate::resource::function::Function;
use crate::value::address_map::AddressMap;
use crate::value::config::LaunchConfig;
use crate::value::edge::EdgeKind;
use crate::value::error::Result;
use crate::value::generated::attributes::Attribute;
use crate::value::hindrance::Hindrance;
use crate::value::node::{Node, NodeKind};
use crate::value::touch::Touch;
use crate::value::transfer::{RawCopy, RawFill};
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::slice::from_raw_parts;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Outline {
    pub(crate) nodes: Vec<Node>,
    pub(crate) work: Vec<Work>,
    /// Sorted by their consumers.
    pub(crate) links: Vec<Link>,
    /// The positions of the kernels that an instance has ever switched off.
    pub(crate) switched: BTreeSet<usize>,
    /// Whether it shows all that the nodes do and have. It does not show another library's hints, the
    /// work of most kinds of node, and the values that the driver keeps alive for the graph.
    pub(super) is_complete: bool,
}

/// An edge, by the positions of its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Link {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) kind: EdgeKind,
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "nearly all nodes are kernels")]
pub(crate) enum Work {
    Kernel(Launch),
    Copy(RawCopy),
    Fill(RawFill),
    Other(NodeKind),
}

#[derive(Clone)]
pub(crate) struct Launch {
    pub(crate) function: Function,
    pub(crate) config: LaunchConfig<'static>,
    pub(crate) arguments: Option<Arguments>,
    /// What an [`Arranger`] last found that it may touch.
    pub(crate) touches: Result<Arc<[Touch]>, Hindrance>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Arguments {
    /// Back to back.
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

/// How to run an outline's work.
pub(crate) struct Arrangement {
    /// For each node, a kernel that gives the same results as its own.
    pub(crate) substitutes: Vec<Option<Function>>,
    /// Attributes that change no result, by the positions of their nodes.
    pub(crate) hints: Vec<(usize, Attribute<'static>)>,
    pub(crate) links: Vec<Link>,
    pub(crate) arranger: Arc<dyn Arranger>,
}

/// Knows why an [`Arrangement`] is right.
pub(crate) trait Arranger: Send + Sync {
    /// Whether it is sure to be still right, now that the kernels at `changed` have other arguments or shapes.
    fn admits(&self, outline: &mut Outline, changed: &[usize]) -> Result<bool>;

    /// Whether all that the kernels were found to touch is still in the allocations that it was in. Borrowed
    /// memory may have been freed, and its address given to a larger allocation.
    fn has_same_allocations(&self, outline: &Outline) -> Result<bool>;

    /// An arrangement by the same options. If `is_same_graph`, the outline has the nodes and edges of
    /// the last, and the result keeps its choices and all of its order.
    fn rearrange(&self, outline: &mut Outline, is_same_graph: bool) -> Result<Arrangement>;
}

impl Arguments {
    /// # Safety
    ///
    /// Each of `values` points at as many bytes as its entry of `sizes` says.
    pub(crate) unsafe fn copy(values: &Values, sizes: &[usize]) -> Self {
        // SAFETY: the caller's contract.
        let bytes =
            |(value, size): (&*mut c_void, &usize)| unsafe { from_raw_parts(value.cast(), *size) };
        Self::new(sizes, values.iter().zip(sizes).map(bytes))
    }

    /// `parts` are all the arguments' bytes.
    fn new<'a>(sizes: &[usize], parts: impl IntoIterator<Item = &'a [MaybeUninit<u8>]>) -> Self {
        let mut end = 0;
        let add = |size: &usize| {
            end += size;
            end
        };
        let ends = Vec::from_iter(sizes.iter().map(add));
        let (mut bytes, mut len) = (Vec::<u8>::with_capacity(end), 0);
        for part in parts {
            bytes.spare_capacity_mut()[len..][..part.len()].copy_from_slice(part);
            len += part.len();
        }
        // SAFETY: that many bytes were copied. An argument's padding is not initialised, but the compiler
        // must take the empty assembly to have written every byte.
        unsafe {
            std::arch::asm!("/* {} */", in(reg) bytes.as_mut_ptr(), options(nostack, preserves_flags));
            bytes.set_len(len);
        }
        Self { bytes, ends }
    }

    fn get(&self, index: usize) -> Option<&[u8]> {
        let start = index.checked_sub(1).map_or(Some(&0), |before| self.ends.get(before))?;
        Some(&self.bytes[*start..*self.ends.get(index)?])
    }

    /// The eight bytes at `offset` in the argument at `index`.
    pub(crate) fn word(&self, index: usize, offset: usize) -> Option<u64> {
        self.get(index)?.get(offset..)?.first_chunk().copied().map(u64::from_ne_bytes)
    }

    /// Every eight bytes that could be a pointer.
    pub(crate) fn words(&self) -> impl Iterator<Item = u64> {
        let arguments = (0..self.ends.len()).filter_map(|index| self.get(index));
        arguments.flat_map(|bytes| bytes.as_chunks().0).copied().map(u64::from_ne_bytes)
    }

    /// Whether the argument at `index` has just eight bytes.
    pub(crate) fn is_one_word(&self, index: usize) -> bool {
        self.get(index).is_some_and(|bytes| bytes.len() == size_of::<u64>())
    }

    #[cfg(feature = "tune")]
    pub(crate) fn push(&mut self, word: u64) {
        self.bytes.extend(word.to_ne_bytes());
        self.ends.push(self.bytes.len());
    }

    /// The driver only reads through them.
    pub(super) fn values(&self) -> Vec<*mut c_void> {
        let value = |bytes: &[u8]| bytes.as_ptr().cast_mut().cast();
        (0..self.ends.len()).filter_map(|index| self.get(index)).map(value).collect()
    }
}

impl Launch {
    pub(super) fn new(
        function: Function,
        config: LaunchConfig<'static>,
        arguments: Option<Arguments>,
    ) -> Self {
        let touches = Err(Hindrance::UnknownArguments);
        Self { function, config, arguments, touches }
    }

    /// Nothing if they are not known.
    pub(crate) fn known_touches(&self) -> &[Touch] {
        self.touches.as_deref().unwrap_or_default()
    }

    /// Whether it has the same shape, attributes and arguments.
    pub(super) fn has_values_of(&self, other: &Self) -> bool {
        self.arguments == other.arguments && self.config == other.config
    }
}

impl Work {
    /// `raw` is no kernel.
    pub(super) fn of_raw(raw: RawWork) -> Self {
        let transfer = raw.as_copy().map(Self::Copy).or_else(|| raw.as_fill().map(Self::Fill));
        transfer.unwrap_or(Self::Other(raw.kind()))
    }

    /// Whether it has the same values, as far as an outline shows them.
    pub(super) fn has_values_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Kernel(own), Self::Kernel(other)) => own.has_values_of(other),
            (Self::Copy(own), Self::Copy(other)) => own == other,
            (Self::Fill(own), Self::Fill(other)) => own == other,
            _ => self.kind() == other.kind(),
        }
    }

    pub(crate) fn kind(&self) -> NodeKind {
        match self {
            Self::Kernel(_) => NodeKind::Kernel,
            Self::Copy(_) => NodeKind::Copy,
            Self::Fill(_) => NodeKind::Fill,
            Self::Other(kind) => *kind,
        }
    }

    pub(crate) fn launch(&self) -> Option<&Launch> {
        if let Self::Kernel(launch) = self { Some(launch) } else { None }
    }

    pub(crate) fn launch_mut(&mut self) -> Option<&mut Launch> {
        if let Self::Kernel(launch) = self { Some(launch) } else { None }
    }
}

impl Outline {
    /// What the node at `at` may touch, if it is a kernel and that is known.
    pub(crate) fn touches(&self, at: usize) -> Option<&[Touch]> {
        self.work[at].launch()?.touches.as_deref().ok()
    }

    /// Each kernel, with its position.
    pub(crate) fn launches(&self) -> impl Iterator<Item = (usize, &Launch)> {
        self.work.iter().enumerate().filter_map(|(at, work)| Some((at, work.launch()?)))
    }
}

impl Locked<'_> {
    pub(super) fn outline(&mut self) -> Result<Outline> {
        self.source.require_whole()?;
        let nodes = self.list_nodes()?;
        let mut work = Vec::with_capacity(nodes.len());
        for node in &nodes {
            work.push(self.work(*node)?);
        }
        let is_shown = |work: &Work| match work {
            Work::Kernel(Launch { function, arguments, .. }) => {
                arguments.is_some() && self.table.find_function(function.identity()).is_some()
            }
            Work::Copy(_) | Work::Fill(_) => true,
            Work::Other(kind) => *kind == NodeKind::EMPTY,
        };
        let is_complete = !self.source.may_keep_values() && work.iter().all(is_shown);

        let positions =
            AddressMap::from_iter(nodes.iter().enumerate().map(|(at, node)| (node.address, at)));
        let links = self.driver.edges_by_consumer(self.graph)?.into_iter().filter_map(|edge| {
            let [from, to] = [edge.from, edge.to].map(|node| positions.get(&node.address).copied());
            Some(Link { from: from?, to: to?, kind: edge.kind })
        });
        let mut links = Vec::from_iter(links);
        links.sort_by_key(|link| (link.to, link.from));
        Ok(Outline { links, nodes, work, switched: BTreeSet::new(), is_complete })
    }

    pub(super) fn work(&mut self, node: Node) -> Result<Work> {
        let position = self.position(node)?;
        // Another library may have changed the nodes of a graph whose handle it has.
        let captured = self.table.arguments(position).filter(|_| !self.source.may_keep_values());
        if let Some(((sizes, bytes), kernel)) = captured.zip(self.table.kernel(position)) {
            let function = self.table.function(kernel.function).clone();
            let arguments = Some(Arguments::new(sizes, [bytes]));
            return Ok(Work::Kernel(Launch::new(function, kernel.config, arguments)));
        }
        let kind = self.kind(node)?;
        if kind != NodeKind::Kernel {
            let raw = self.driver.node_work(self.own_node(node)?, kind)?;
            return Ok(raw.map_or(Work::Other(kind), Work::of_raw));
        }
        let (function, config) = self.kernel(node)?;
        let values = self.driver.kernel_node_parameters(self.own_node(node)?)?.kernelParams;
        // SAFETY: the node is claimed, and has a value for each of its kernel's parameters.
        let arguments = function.parameter_sizes().and_then(|sizes| unsafe {
            let values = match sizes.len() {
                0 => &[],
                count => from_raw_parts(std::ptr::NonNull::new(values)?.as_ptr(), count),
            };
            Some(Arguments::copy(values, sizes))
        });
        Ok(Work::Kernel(Launch::new(function, config, arguments)))
    }
}
