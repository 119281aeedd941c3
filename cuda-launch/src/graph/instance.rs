//! Instantiating graphs, and launching the instances.

use super::handle::Graph;
use super::node_table::NodeTable;
use super::source::Source;
use crate::context::captures::Use;
use crate::driver::entry::Entered;
use crate::driver::handle::{Claimed, Owned, RawInstance, RawStream};
use crate::resource::function::Function;
use crate::resource::stream::{AsStream, BorrowedStream};
use crate::value::address_map::AddressMap;
use crate::value::config::LaunchConfig;
use crate::value::error::Result;
use cuda_launch_sys::{self as sys, CUresult};
use std::borrow::Cow;
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::Arc;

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
/// It can move between threads, and is used by one at a time, as the driver requires. Dropping it
/// does not wait: a launch already queued still runs.
#[doc(alias = "CUgraphExec")]
pub struct GraphExec {
    pub(super) raw: Owned<RawInstance>,
    /// Every node that the graph had when this was made.
    pub(super) nodes: Arc<NodeTable>,
    /// The kernels that have been updated, by their nodes' addresses.
    pub(super) updated: AddressMap<Box<UpdatedKernel>>,
    /// Dropped last, for the reason given in its destructor.
    pub(super) source: Arc<Source>,
    one_thread: PhantomData<Cell<()>>,
}

/// A kernel node as one instance has it.
pub(super) struct UpdatedKernel {
    pub(super) function: Function,
    pub(super) config: LaunchConfig<'static>,
    /// The arguments that replaced the source's, back to back, and their sizes. A new grid keeps them.
    pub(super) arguments: Option<(Vec<MaybeUninit<u8>>, Vec<usize>)>,
}

impl Graph {
    /// Makes the graph ready to launch, with each node at its own priority.
    #[doc(alias = "cuGraphInstantiate")]
    pub fn instantiate(&self) -> Result<GraphExec> {
        self.instantiate_with(Instantiation::default())
    }

    /// Like [`instantiate`](Self::instantiate), with options.
    pub fn instantiate_with(&self, options: Instantiation) -> Result<GraphExec> {
        self.0.lock(|locked| {
            locked.list_nodes()?;
            let raw = locked.driver.instantiate(locked.graph, options.node_priorities).map_err(
                |error| {
                    error
                        .with_hint(CUresult::CUDA_ERROR_INVALID_VALUE, "the edges may form a cycle")
                },
            )?;
            Ok(GraphExec {
                raw,
                nodes: locked.table.clone(),
                updated: AddressMap::default(),
                source: self.0.clone(),
                one_thread: PhantomData,
            })
        })
    }
}

impl GraphExec {
    /// Queues the whole graph on `stream`.
    ///
    /// # Safety
    ///
    /// What [`Function::launch`](crate::Function::launch) asks holds now for each of its kernels:
    /// above all, the memory that they use is still alive. So is whatever its other nodes use,
    /// such as the host memory of a copy that another library captured, and nothing else is using it.
    #[doc(alias = "cuGraphLaunch")]
    pub unsafe fn launch(&self, stream: &(impl AsStream + ?Sized)) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.launch_on(&stream.as_stream()) }
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    unsafe fn launch_on(&self, stream: &BorrowedStream) -> Result<()> {
        let (state, closures) = (self.source.context.state(), &self.nodes.closures);
        self.with_stream(stream, &|driver, claimed| {
            stream.note_launch(state);
            if !closures.is_empty() {
                let destination = state.panics.destination_of(stream.key());
                closures.iter().for_each(|closure| closure.queue(destination.clone()));
            }
            // SAFETY: the caller's contract, and an instance is not `Sync`.
            unsafe { driver.launch_instance(self.raw.live(), claimed) }
                .inspect_err(|_| closures.iter().for_each(|closure| closure.cancel_newest()))
        })
    }

    /// Sends the graph to the device without running it. That takes time off its first launch, and
    /// a graph whose kernels update its own nodes needs it.
    #[doc(alias = "cuGraphUpload")]
    pub fn upload(&self, stream: &(impl AsStream + ?Sized)) -> Result<()> {
        // SAFETY: an instance is not `Sync`.
        self.with_stream(&stream.as_stream(), &|driver, stream| unsafe {
            driver.upload_instance(self.raw.live(), stream)
        })
    }

    fn with_stream(
        &self,
        stream: &BorrowedStream,
        call: &dyn Fn(&Entered, Claimed<RawStream>) -> Result<()>,
    ) -> Result<()> {
        let context = &self.source.context;
        stream.borrowed_context().require_same("stream", context.as_borrowed(), "graph")?;
        let entered = stream.enter_with(Cow::Borrowed(context.state()))?;
        let remedy = "launch its kernels into the capture instead";
        let claim = entered.claim_uncaptured(Use::Brief, "using an instantiated graph", remedy)?;
        let _turn = entered.state.stream_turns.take(stream.key());
        call(&entered.driver, claim.handle())
    }

    /// The driver's handle.
    pub fn as_raw(&self) -> sys::CUgraphExec {
        self.source.context.state().note_untracked_work();
        self.raw.get()
    }
}

impl std::fmt::Debug for GraphExec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("GraphExec").field(&self.raw).finish()
    }
}

impl Drop for GraphExec {
    fn drop(&mut self) {
        self.source.destroy(self.raw.take());
    }
}
