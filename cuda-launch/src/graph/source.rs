//! A driver graph, its locks, and making sure that a node is its own.
//!
//! The driver crashes if clones or instances of related graphs are made or destroyed at once. So a
//! graph and all that descends from it share one lock, which every call on a graph holds.

use super::node_table::{FunctionIndex, Kernel, NodeTable};
use crate::context::handle::Context;
use crate::driver::entry::Entered;
use crate::driver::handle::{Claimed, Destroy, Owned, RawGraph, RawNode};
use crate::driver::lock::{Lock, Rank};
use crate::resource::function::Function;
use crate::value::config::LaunchConfig;
use crate::value::error::Result;
use crate::value::generated::attributes::{ATTRIBUTES, Attribute};
use crate::value::generated::config::Attributes;
use crate::value::native;
use crate::value::node::{Node, NodeKind};
use crate::value::refusal::Refusal;
use crate::value::rules;
use crate::value::scope::Scope;
use crate::value::serial::Serial;
use cuda_launch_sys::CUDA_KERNEL_NODE_PARAMS;
use std::sync::Arc;

/// What a graph shares with its instances, which name their nodes by the graph's.
pub(super) struct Source {
    pub(super) raw: Owned<RawGraph>,
    pub(super) family: Arc<Lock<()>>,
    /// Each instance shares the table that it was made from, until the graph changes.
    pub(super) table: Lock<Arc<NodeTable>>,
    pub(super) context: Context,
}

impl Source {
    /// `family` is that of the graph's relatives, if it has any.
    pub(super) fn new(
        context: &Context,
        raw: Owned<RawGraph>,
        table: NodeTable,
        family: Option<Arc<Lock<()>>>,
    ) -> Arc<Self> {
        // Kernels of another context run on none of that context's streams.
        let others =
            table.functions.iter().map(Function::context).filter(|other| *other != context);
        others.for_each(|other| other.state().note_untracked_work());
        Arc::new(Self {
            raw,
            family: family.unwrap_or_else(|| Arc::new(Lock::new(Rank::GraphFamily, ()))),
            table: Lock::new(Rank::NodeTable, Arc::new(table)),
            context: context.clone(),
        })
    }

    /// Runs `work` with the graph and its family to itself.
    pub(super) fn lock<T>(&self, work: impl FnOnce(&mut Locked) -> Result<T>) -> Result<T> {
        let driver = self.context.enter()?;
        let (family, mut table) = (self.family.lock(), self.table.lock());
        // SAFETY: every use of the graph holds one of these locks, and its relatives hold the first.
        let graph = unsafe { Claimed::new(self.raw.live(), &family) };
        work(&mut Locked { graph, table: &mut table, driver: &driver, context: &self.context })
    }

    /// Destroys the graph or one of its instances.
    pub(super) fn destroy<T: Destroy + 'static>(&self, object: Owned<T>) {
        let family = self.family.clone();
        self.context.release(move |_, driver| {
            let _locked = family.lock();
            // SAFETY: nothing borrows the object, and its family is locked.
            unsafe { driver.destroy(object) };
        });
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        // The functions go first. The graph is then the last to hold a module, and has it unloaded,
        // which waits for the device, on another thread.
        let table = Arc::new(NodeTable::new(Serial::UNKNOWN));
        let table = std::mem::replace(&mut *self.table.lock(), table);
        drop(table);
        let raw = self.raw.take();
        self.destroy(raw);
    }
}

/// A graph that this thread has to itself.
pub(super) struct Locked<'a> {
    pub(super) graph: Claimed<'a, RawGraph>,
    pub(super) table: &'a mut Arc<NodeTable>,
    pub(super) driver: &'a Entered,
    pub(super) context: &'a Context,
}

impl<'a> Locked<'a> {
    pub(super) fn table_mut(&mut self) -> &mut NodeTable {
        Arc::make_mut(self.table)
    }

    /// Every node. Those that another library added go into the table.
    pub(super) fn list_nodes(&mut self) -> Result<Vec<Node>> {
        let mut nodes = self.driver.graph_nodes(self.graph)?;
        let is_complete = nodes.len() == self.table.len();
        for node in &mut nodes {
            *node = node.of_graph(self.table.serial);
            if !is_complete && self.table.position(*node).is_none() {
                self.table_mut().push(*node);
            }
        }
        Ok(nodes)
    }

    fn position(&mut self, node: Node) -> Result<usize> {
        if self.table.position(node).is_none() && self.table.serial.may_be(node.graph) {
            self.list_nodes()?;
        }
        Ok(self.table.position(node).ok_or(Refusal::NotInGraph)?)
    }

    /// Anyone can make a `Node`, so the driver sees only one that this has passed.
    pub(super) fn own_node(&mut self, node: Node) -> Result<Claimed<'a, RawNode>> {
        self.position(node)?;
        // SAFETY: the table has only the graph's own nodes.
        Ok(unsafe { self.graph.node(node.as_raw()) })
    }

    pub(super) fn kind(&mut self, node: Node) -> Result<NodeKind> {
        self.driver.node_kind(self.own_node(node)?)
    }

    /// What `node` launches. For one that another library added, the driver is asked.
    pub(super) fn kernel(&mut self, node: Node) -> Result<(Function, LaunchConfig<'static>)> {
        let position = self.position(node)?;
        let kernel = match self.table.kernel(position) {
            Some(kernel) => kernel,
            None => {
                let kernel = self.read_kernel(node)?;
                self.table_mut().set_kernel(position, kernel);
                kernel
            }
        };
        Ok((self.table.function(kernel.function).clone(), kernel.config))
    }

    pub(super) fn set_config(&mut self, node: Node, config: LaunchConfig<'static>) -> Result<()> {
        let position = self.position(node)?;
        let kernel = self.table.kernel(position).ok_or(Refusal::NotAKernelNode)?;
        self.table_mut().set_kernel(position, Kernel { config, ..kernel });
        Ok(())
    }

    fn read_kernel(&mut self, node: Node) -> Result<Kernel> {
        rules::require(self.kind(node)? == NodeKind::Kernel, || Refusal::NotAKernelNode)?;
        let node = self.own_node(node)?;
        let launch = self.driver.kernel_node_parameters(node)?;
        let grid = [launch.gridDimX, launch.gridDimY, launch.gridDimZ];
        let block = [launch.blockDimX, launch.blockDimY, launch.blockDimZ];
        let mut config =
            LaunchConfig::new(grid, block).dynamic_shared_memory(launch.sharedMemBytes);
        for info in ATTRIBUTES.iter().filter(|info| info.allows(Scope::Node) && !info.hint) {
            // An attribute that the driver cannot report is one that the node does not have.
            if let Ok(Some(attribute)) =
                native::read_unborrowed(info, || self.driver.node_attribute(node, info))
            {
                config.attributes = with_reported(config.attributes, attribute);
            }
        }
        config.attributes = config.attributes.without_unmet_needs();
        Ok(Kernel { function: self.foreign_function(&launch)?, config })
    }

    /// `launch` is that of one of the graph's nodes.
    fn foreign_function(&mut self, launch: &CUDA_KERNEL_NODE_PARAMS) -> Result<FunctionIndex> {
        let key = if launch.func.is_null() { launch.kern.addr() } else { launch.func.addr() };
        if let Some(index) = self.table.find_function(key) {
            return Ok(index);
        }
        // SAFETY: a launch is unsafe in any library, and whoever made this one into a graph
        // answers for its module. The function never leaves the graph and its instances.
        let function = unsafe {
            if launch.func.is_null() {
                Function::from_kernel(self.context, launch.kern)?
            } else {
                Function::from_raw(self.context, launch.func)?
            }
        };
        Ok(self.table_mut().add_function(key, function))
    }
}

/// The driver reports a value for an attribute that was never set, too. That is zero, or else need not
/// pass the checks that a launch with the value would get.
fn with_reported<'a>(others: Attributes<'a>, reported: Attribute<'a>) -> Attributes<'a> {
    let mut with_it = others;
    with_it.set(reported);
    let is_set = !reported.is_all_zeros()
        && reported.validate().is_ok()
        && with_it.check_conflicts(false).is_ok();
    if is_set { with_it } else { others }
}
