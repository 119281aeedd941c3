//! Instantiating graphs.

use super::following::Following;
use super::handle::Graph;
use super::holdings::Holdings;
use super::source::Locked;
use super::versions::{Names, Version, Versions};
use crate::context::handle::Context;
use crate::driver::handle::{Owned, RawInstance};
use crate::resource::completion::Completion;
use crate::resource::function::Function;
use crate::value::address_map::AddressMap;
use crate::value::config::LaunchConfig;
use crate::value::error::{Error, Result};
use crate::value::serial::Serial;
use cuda_launch_sys::{self as sys, CUresult};
use std::cell::OnceCell;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Options for [`Graph::instantiate_with`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instantiation {
    node_priorities: bool,
}

impl Default for Instantiation {
    fn default() -> Self {
        Self { node_priorities: true }
    }
}

impl Instantiation {
    /// Whether each node runs at its own priority, which is the default here though not the
    /// driver's. Otherwise all run at the priority of the stream that the graph is launched on.
    #[must_use]
    pub fn node_priorities(mut self, honoured: bool) -> Self {
        self.node_priorities = honoured;
        self
    }
}

/// A graph that is ready to launch. It stays valid when its [`Graph`] is dropped or changed.
///
/// Each of its nodes keeps alive the buffers and events of this crate's that it has now.
///
/// It can move between threads, and is used by one at a time, as the driver requires. Dropping it
/// does not wait: a launch already queued still runs.
#[doc(alias = "CUgraphExec")]
pub struct GraphExec {
    pub(super) raw: Owned<RawInstance>,
    pub(super) serial: Serial,
    pub(super) options: Instantiation,
    pub(super) changes: KernelChanges,
    /// By the latest graph's nodes. It is that graph's too until one of the two changes.
    pub(super) holdings: Arc<Holdings>,
    /// Recorded after each launch that copies pinned memory, or is of a graph from `overlap`.
    pub(super) completion: OnceCell<Arc<Completion>>,
    pub(super) versions: Versions,
    /// `None` unless its graph came from `overlap`.
    pub(super) following: Option<Box<Following>>,
    /// Whether it is empty because it made way for another instance, which then failed.
    pub(super) is_given_up: bool,
}

/// The kernels that have been changed one by one since the last whole update.
#[derive(Default)]
pub(super) struct KernelChanges {
    pub(super) kernels: Vec<ChangedKernel>,
    /// Each one's position there and the serial of its name, by the addresses of its nodes.
    pub(super) positions: AddressMap<(usize, Serial)>,
    /// Whether another kind of node has been changed too, or any switched off. Only the driver knows how.
    pub(super) has_others: bool,
}

/// A kernel node as one instance has it.
pub(super) struct ChangedKernel {
    pub(super) names: Names,
    pub(super) function: Function,
    /// `None` while they are those of the latest graph's node, and its table has no copy.
    pub(super) arguments: Option<KeptArguments>,
    pub(super) config: LaunchConfig<'static>,
}

/// A copy of a kernel's arguments, for a new shape to keep them.
#[derive(Clone, Default)]
pub(super) struct KeptArguments {
    /// Back to back.
    pub(super) bytes: Vec<MaybeUninit<u8>>,
    /// The size of each, and the identity of its buffer.
    pub(super) sizes_and_buffers: Vec<[usize; 2]>,
}

impl Graph {
    /// Makes the graph ready to launch, with each node at its own priority. Memory that one launch
    /// allocates and does not free is freed by the next.
    #[doc(alias = "cuGraphInstantiate")]
    pub fn instantiate(&self) -> Result<GraphExec> {
        self.instantiate_with(Instantiation::default())
    }

    /// Like [`instantiate`](Self::instantiate), with options.
    pub fn instantiate_with(&self, options: Instantiation) -> Result<GraphExec> {
        if let Some(rearranged) = &self.rearranged {
            let template = self.source.lock(|locked| self.template(locked, &rearranged.nodes))?;
            let mut instance = template.graph.instantiate_with(options)?;
            instance.holdings = rearranged.holdings.clone();
            instance.following = Some(Following::new(rearranged, template).into());
            return Ok(instance);
        }
        self.source.lock(|locked| {
            self.source.require_whole()?;
            locked.list_nodes()?;
            Ok(GraphExec {
                raw: locked
                    .driver
                    .instantiate(locked.graph, options.node_priorities)
                    .map_err(|error| explain(error, self.has_an_unused_condition(locked)))?,
                serial: Serial::next(),
                options,
                changes: KernelChanges::default(),
                holdings: self.holdings(locked),
                completion: OnceCell::new(),
                versions: Versions::new(Version::of(&self.source, locked)),
                following: None,
                is_given_up: false,
            })
        })
    }

    /// `locked` is this graph.
    fn has_an_unused_condition(&self, locked: &Locked) -> bool {
        let all = self.holdings(locked).inner_graphs(locked.table);
        let used = all.iter().map(|(_, inner)| inner.conditional_count()).sum();
        self.source.standing.conditions.load(Relaxed) > used
    }
}

fn explain(error: Error, has_an_unused_condition: bool) -> Error {
    let invalid = match has_an_unused_condition {
        true => {
            "a condition has no node, as after an `add_if` that failed or a `remove_node`, and the driver removes no condition; give it to a node, if need be with an empty body"
        }
        false => {
            "the edges may form a cycle, a condition may have no node, or a body may have a node that none can, or one of another partition than its graph"
        }
    };
    let single = "a graph with an allocation, a conditional node or a node that a kernel can update has one instance at a time";
    error
        .with_hint(CUresult::CUDA_ERROR_INVALID_VALUE, invalid)
        .with_hint(CUresult::CUDA_ERROR_NOT_SUPPORTED, single)
}

impl GraphExec {
    /// The driver's handle. A [`PinnedBuffer`](crate::PinnedBuffer) does not wait for a launch that is
    /// made through it.
    pub fn as_raw(&self) -> sys::CUgraphExec {
        self.context().state().note_untracked_work();
        self.raw.get()
    }

    pub(crate) fn context(&self) -> &Context {
        &self.versions.first.source.context
    }
}

impl std::fmt::Debug for GraphExec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("GraphExec").field(&self.raw).finish()
    }
}

impl Drop for GraphExec {
    fn drop(&mut self) {
        if self.context().state().green_contexts.has_any() {
            let serial = self.serial;
            self.context()
                .release(move |context, driver| context.state().graph_marks.retire(driver, serial));
        }
        self.versions.first.source.destroy(self.raw.take());
    }
}
