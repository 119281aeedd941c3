//! Keeping track of the nodes that this crate adds to a capture, whoever began it.
//!
//! A capture of this crate's gathers a table and holdings for its graph. Another library's graph
//! gets user objects, which last as long as it does.

use super::holdings::{Hold, Holdings, identity};
use super::node_table::{FunctionIndex, NodeTable};
use crate::context::allocation_uses::Follow;
use crate::context::captures::{CaptureContents, HeldFunction};
use crate::context::graph_family::Family;
use crate::context::handle::Context;
use crate::driver::entry::Entered;
use crate::driver::function::Values;
use crate::resource::access::{EnteredStream, LockedCapture};
use crate::resource::arguments::Buffers;
use crate::resource::function::Function;
use crate::value::error::Result;
use crate::value::native::NativeAttributes;
use crate::value::node::Node;
use crate::value::pointer::DevicePointer;
use cuda_launch_sys::CUlaunchConfig;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a capture of this crate's has gathered.
pub(super) struct Gathered {
    pub(super) table: NodeTable,
    pub(super) holdings: Holdings,
    /// The context and the family of its graph.
    context: Context,
    pub(super) family: Arc<Family>,
    /// A number that no other capture has.
    pub(super) stamp: u64,
    /// Whether it has work that safe code added, and that depends on the holdings.
    pub(super) has_safe_work: bool,
    pub(super) unfinished_conditionals: usize,
}

thread_local! {
    /// How many nodes this thread's last capture had. Most captures are of the same step again, and
    /// lists that grow among the driver's allocations are copied each time.
    static LAST_NODE_COUNT: Cell<usize> = const { Cell::new(0) };
}

/// Room is made at first for no more nodes than this.
const MOST_EXPECTED: usize = 4096;

impl Gathered {
    pub(super) fn new(context: Context, family: Arc<Family>) -> Self {
        let nodes = LAST_NODE_COUNT.get();
        let (table, holdings) = (NodeTable::for_a_capture(nodes), Holdings::with_room_for(nodes));
        static STAMPS: AtomicU64 = AtomicU64::new(1);
        Self {
            table,
            holdings,
            context,
            family,
            stamp: STAMPS.fetch_add(1, Relaxed),
            has_safe_work: false,
            unfinished_conditionals: 0,
        }
    }

    pub(super) fn note_size(&self) {
        LAST_NODE_COUNT.set(self.table.len().min(MOST_EXPECTED));
    }
}

impl LockedCapture<'_> {
    /// Has the graph keep `function` loaded. Its facts have just been compared with the driver's,
    /// under the lock of its context's changes to functions.
    pub(crate) fn hold(&mut self, driver: &Entered, function: &Function) -> Result<HeldFunction> {
        let key = function.identity();
        let index = match self.contents.held_functions.get(&key) {
            Some(held) => held.index,
            None => {
                if self.capture.is_foreign() {
                    let releaser = &function.context().state().releaser;
                    driver.attach(self.graph(), Box::new(function.clone()), releaser)?;
                }
                self.contents
                    .gathered()
                    .map(|all| all.table.add_function(key, function.for_a_graph()).0)
            }
        };
        let checked_at = function.context().state().function_changes.mark();
        let held = HeldFunction { index, checked_at };
        self.contents.held_functions.insert(key, held);
        Ok(held)
    }

    /// Has another library's graph keep `holds` alive. It comes before the node that needs them.
    pub(crate) fn attach_if_foreign(
        &mut self,
        entered: &EnteredStream,
        holds: &[Hold],
    ) -> Result<()> {
        for hold in holds.iter().filter(|_| self.capture.is_foreign()) {
            let attach =
                |value| entered.driver.attach(self.graph(), value, &entered.state.releaser);
            match hold {
                Hold::Buffer(backing)
                    if self.contents.attached_buffers.contains_key(&identity(Some(backing))) => {}
                Hold::Buffer(backing) => {
                    backing.note_use_in_a_graph();
                    attach(Box::new(backing.clone()))?;
                    self.contents.attached_buffers.insert(identity(Some(backing)), ());
                }
                // Its launches cannot be made to wait for the allocation.
                Hold::AfterAllocation(allocated) => allocated.wait_if_unfinished()?,
                Hold::Pinned(memory, mode) => attach(Box::new(memory.lend(*mode)?))?,
                other => attach(Box::new(other.clone()))?,
            }
        }
        Ok(())
    }

    /// Orders the stream's next node after other streams' uses of one of the capture's allocations.
    pub(crate) fn follow_uses(
        &self,
        entered: &EnteredStream,
        allocation: DevicePointer,
        follow: Follow,
    ) -> Result<()> {
        let uses = &self.contents.allocation_uses;
        let nodes = uses.to_follow(allocation, entered.stream.key(), follow)?;
        // SAFETY: the nodes are of the capture's graph, from which none is removed.
        unsafe { entered.driver.continue_also_after(self.stream(), nodes) }
    }

    /// Notes the node that the stream has just been given, which is no user's kernel and has `holds`.
    /// It is `None` if the driver will not name it.
    pub(crate) fn note_node(&mut self, entered: &EnteredStream, holds: Vec<Hold>) -> Option<Node> {
        self.contents.set_programmatic(entered.stream.key(), false);
        let node = entered.driver.last_captured_node(self.stream());
        let Some(all) = self.contents.gathered() else { return node };
        for hold in &holds {
            if let Hold::Pinned(memory, mode) = hold {
                memory.note_captured(self.capture, *mode);
            }
        }
        all.holdings.add(node, holds);
        all.has_safe_work = true;
        node.map(|node| all.table.push(node))
    }
}

impl CaptureContents {
    /// The context of the capture's graph, unless another library began it.
    pub(crate) fn graph_context(&mut self) -> Option<&Context> {
        self.gathered().map(|all| &all.context)
    }

    /// Notes that the latest node is a kernel, which the table has no launch of.
    pub(crate) fn note_unlisted_kernel(&mut self) {
        self.gathered().into_iter().for_each(|all| all.table.forget_capture());
    }

    /// Whether a launch with `buffers` needs no [`LockedCapture::attach_if_foreign`].
    #[inline(always)]
    pub(crate) fn can_keep(&self, buffers: &Buffers) -> bool {
        self.nodes.is_some()
            || buffers
                .iter()
                .flatten()
                .all(|it| self.attached_buffers.contains_key(&identity(Some(it))))
    }

    /// Notes that a launch became `node`, if the driver named it, and returns that as a node of the
    /// capture's graph.
    ///
    /// # Safety
    ///
    /// `values` are the arguments of `function`.
    #[inline(always)]
    pub(crate) unsafe fn add_kernel(
        &mut self,
        node: Option<Node>,
        (function, held): (&Function, HeldFunction),
        (values, buffers): (&Values, &Buffers),
        shape: &CUlaunchConfig,
        native: &NativeAttributes,
    ) -> Option<Node> {
        let (Some(all), Some(index)) = (self.gathered(), held.index) else { return node };
        all.holdings.add_captured(node, buffers, all.stamp);
        all.table.has_unlisted_kernel |= node.is_none();
        let node = all.table.push_kernel(node?, FunctionIndex(index), shape, native);
        // SAFETY: the caller's contract.
        unsafe { all.table.keep_arguments(values, function.parameter_sizes()) };
        Some(node)
    }

    #[inline]
    pub(super) fn gathered(&mut self) -> Option<&mut Gathered> {
        self.nodes.as_mut()?.downcast_mut()
    }
}
