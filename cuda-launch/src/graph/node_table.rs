//! What this crate knows of a graph's nodes. Nothing here calls the driver.

use crate::context::panics::Replays;
use crate::resource::function::Function;
use crate::value::address_map::AddressMap;
use crate::value::config::LaunchConfig;
use crate::value::edge::EdgeKind;
use crate::value::error::Result;
use crate::value::event::BorrowedEvent;
use crate::value::node::Node;
use crate::value::serial::Serial;
use std::sync::{Arc, OnceLock};

/// A function's place in its [`NodeTable`].
#[derive(Clone, Copy)]
pub(crate) struct FunctionIndex(usize);

/// What a kernel node launches, so that a change to it can be checked like a launch.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    pub(super) function: FunctionIndex,
    pub(super) config: LaunchConfig<'static>,
}

#[derive(Clone)]
struct Entry {
    node: Node,
    /// `None` for other kinds of node, and for another library's kernel until it is needed.
    kernel: Option<Kernel>,
}

/// The added kernels whose configs name one event.
#[derive(Clone)]
struct Recordings {
    event: Serial,
    /// Each kernel's position, in rising order, and the edge that a wait for it becomes.
    kernels: Vec<(usize, EdgeKind)>,
}

#[derive(Clone)]
pub(super) struct NodeTable {
    /// It is unknown for a graph that another library made.
    pub(super) serial: Serial,
    /// An entry keeps its position, in clones too. Nodes that another library added may be missing.
    entries: Vec<Entry>,
    /// Made on first use, since most captured graphs are only instantiated.
    positions: OnceLock<AddressMap<usize>>,
    pub(super) functions: Vec<Function>,
    function_indices: AddressMap<usize>,
    recordings: AddressMap<Recordings>,
    pub(super) closures: Vec<Arc<Replays>>,
}

impl NodeTable {
    pub(super) fn new(serial: Serial) -> Self {
        Self {
            serial,
            entries: Vec::new(),
            positions: OnceLock::new(),
            functions: Vec::new(),
            function_indices: AddressMap::default(),
            recordings: AddressMap::default(),
            closures: Vec::new(),
        }
    }

    /// The table of a clone, in which `twin_of` finds each node.
    pub(super) fn for_clone(&self, twin_of: &dyn Fn(Node) -> Result<Node>) -> Result<Self> {
        let mut table = Self { serial: Serial::next(), positions: OnceLock::new(), ..self.clone() };
        for entry in &mut table.entries {
            entry.node = twin_of(entry.node)?.of_graph(table.serial);
        }
        Ok(table)
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn position(&self, node: Node) -> Option<usize> {
        let positions = self.positions.get_or_init(|| {
            self.entries.iter().enumerate().map(|(at, entry)| (entry.node.address, at)).collect()
        });
        positions.get(&node.address).copied().filter(|_| self.serial.may_be(node.graph))
    }

    pub(super) fn node(&self, position: usize) -> Node {
        self.entries[position].node
    }

    pub(super) fn kernel(&self, position: usize) -> Option<Kernel> {
        self.entries[position].kernel
    }

    pub(super) fn set_kernel(&mut self, position: usize, kernel: Kernel) {
        self.entries[position].kernel = Some(kernel);
    }

    /// Adds a node that the table lacks, and returns it as a node of this graph.
    #[inline]
    pub(super) fn push(&mut self, node: Node, kernel: Option<Kernel>) -> Node {
        if let Some(positions) = self.positions.get_mut() {
            positions.insert(node.address, self.entries.len());
        }
        let node = node.of_graph(self.serial);
        self.entries.push(Entry { node, kernel });
        node
    }

    pub(super) fn function(&self, index: FunctionIndex) -> &Function {
        &self.functions[index.0]
    }

    /// `key` is a [`Function::identity`], or the raw handle of another library's kernel.
    #[inline]
    pub(super) fn find_function(&self, key: usize) -> Option<FunctionIndex> {
        self.function_indices.get(&key).copied().map(FunctionIndex)
    }

    pub(super) fn add_function(&mut self, key: usize, function: Function) -> FunctionIndex {
        self.function_indices.insert(key, self.functions.len());
        self.functions.push(function);
        FunctionIndex(self.functions.len() - 1)
    }

    /// Notes that the newest node records `event`.
    pub(super) fn add_recording(&mut self, event: BorrowedEvent, kind: EdgeKind) {
        let empty = || Recordings { event: event.serial, kernels: Vec::new() };
        let recordings = self.recordings.entry(event.as_raw().addr()).or_insert_with(empty);
        if !recordings.event.may_be(event.serial) {
            *recordings = empty();
        }
        recordings.kernels.push((self.entries.len() - 1, kind));
    }

    /// The last kernel that records `event`, or the one before `waiter` if that records it too.
    pub(super) fn producer(&self, event: BorrowedEvent, waiter: Node) -> Option<(Node, EdgeKind)> {
        let recordings = self.recordings.get(&event.as_raw().addr());
        let kernels = &recordings.filter(|all| all.event.may_be(event.serial))?.kernels;
        let own = self.position(waiter).and_then(|waiter| {
            let first = kernels.partition_point(|(position, _)| *position < waiter);
            (kernels.get(first)?.0 == waiter).then_some(first)
        });
        let (position, kind) = *kernels[..own.unwrap_or(kernels.len())].last()?;
        Some((self.node(position), kind))
    }
}
