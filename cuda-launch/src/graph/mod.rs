//! Graphs: captured or built, inspected, and instantiated.

mod build;
mod by_node;
mod capture;
mod capturing;
mod edges;
mod exec;
mod node;

pub use capture::Capture;
pub(crate) use capturing::{Capturing, is_any_capture_in};
pub use edges::{Edge, EdgeKind};
pub use exec::{GraphExec, Instantiation};
pub use node::{KernelNode, Node, NodeKind};

use crate::attribute::rules;
use crate::context::Entered;
use crate::handle::{Handle, output};
use crate::lock::lock;
use crate::sys::{self, CUgraphDebugDot_flags, CUresult};
use crate::{Context, Error, Function, LaunchConfig, Refusal, Result, host};
use by_node::ByNode;
use std::ffi::CString;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

/// A graph of work, from [`Stream::capture`](crate::Stream::capture) or built node by node.
/// [`instantiate`](Self::instantiate) it to run it.
///
/// It keeps the modules of this crate's launches loaded. It owns neither the memory that they use
/// nor the module of a kernel that another library launched into it, unless those are given to
/// [`keep_alive`](Self::keep_alive).
#[doc(alias = "CUgraph")]
pub struct Graph(Arc<Source>);

/// What a graph shares with its instances, which name their nodes by the graph's.
struct Source {
    raw: Handle<sys::CUgraph_st>,
    context: Context,
    /// The driver does not synchronize graphs, so every call on `raw` holds this.
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    kernels: ByNode<Kernel>,
    /// In the order in which their kernels were added.
    recordings: Vec<Recording>,
}

/// An added kernel whose config names an event, and the edge that waiting for it gives.
#[derive(Clone, Copy)]
struct Recording {
    event: usize,
    node: Node,
    kind: EdgeKind,
}

/// What a kernel node launches, so that a change to it can be checked like a launch.
#[derive(Clone)]
struct Kernel {
    function: Function,
    config: LaunchConfig<'static>,
}

/// A graph that this thread has to itself.
struct Locked<'a> {
    source: &'a Source,
    known: MutexGuard<'a, Known>,
    driver: Entered,
}

impl Source {
    fn lock(&self) -> Result<Locked<'_>> {
        Ok(Locked { source: self, known: lock(&self.known), driver: self.context.enter()? })
    }
}

impl Locked<'_> {
    fn raw(&self) -> sys::CUgraph {
        self.source.raw.get()
    }

    fn nodes(&self) -> Result<Vec<Node>> {
        // SAFETY: the graph is ours alone, and the array is null or has the length that it is told.
        let list = |nodes: *mut sys::CUgraphNode, count: &mut usize| unsafe {
            self.driver.cuGraphGetNodes(self.raw(), nodes, count)
        };
        let mut nodes =
            vec![std::ptr::null_mut(); output(|count| list(std::ptr::null_mut(), count))?];
        if !nodes.is_empty() {
            list(nodes.as_mut_ptr(), &mut nodes.len())?;
        }
        Ok(nodes.into_iter().map(Node::from_raw).collect())
    }

    /// A `Node` is only an address, so the driver never sees one that this has not passed.
    fn require_own(&self, node: Node) -> Result<()> {
        rules::require(
            self.known.kernels.get(node).is_some() || self.nodes()?.contains(&node),
            || Refusal::NotInGraph,
        )
    }
}

impl Context {
    /// A new, empty graph.
    #[doc(alias = "cuGraphCreate")]
    pub fn graph(&self) -> Result<Graph> {
        let driver = self.enter()?;
        // SAFETY: the pointer is to a local, and the new graph is nobody else's.
        unsafe { Graph::from_raw(self, output(|raw| driver.cuGraphCreate(raw, 0))?) }
    }
}

impl Graph {
    /// Takes over a graph that someone else made, and destroys it when it is done with it.
    ///
    /// # Safety
    ///
    /// `raw` is a graph that nobody else uses or destroys. The modules of its kernels outlive it,
    /// its clones and its instances.
    pub unsafe fn from_raw(context: &Context, raw: sys::CUgraph) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe { Self::with_kernels(context, raw, ByNode::default()) }
    }

    /// # Safety
    ///
    /// As for [`from_raw`](Self::from_raw); `kernels` are nodes of the graph.
    unsafe fn with_kernels(
        context: &Context,
        raw: sys::CUgraph,
        kernels: ByNode<Kernel>,
    ) -> Result<Self> {
        rules::not_null("graph", raw)?;
        let known = Mutex::new(Known { kernels, ..Known::default() });
        Ok(Self(Arc::new(Source { raw: Handle(raw), context: context.clone(), known })))
    }

    /// The driver's handle. Do not remove nodes through it.
    pub fn as_raw(&self) -> sys::CUgraph {
        self.0.raw.get()
    }

    /// Every node.
    pub fn nodes(&self) -> Result<Vec<Node>> {
        self.0.lock()?.nodes()
    }

    /// Has the graph own `value`, such as a buffer that its kernels use.
    ///
    /// It is dropped once, on a thread where CUDA calls are allowed, some time after the graph and
    /// its later clones and instances are all gone and have finished running.
    #[doc(alias = "cuUserObjectCreate")]
    pub fn keep_alive(&self, value: impl Send + 'static) -> Result<()> {
        let graph = self.0.lock()?;
        // SAFETY: the graph is ours alone.
        unsafe { host::attach(&graph.driver, graph.raw(), value).map(drop) }
    }

    /// A copy with nodes of its own. The two share their host functions and what they keep alive.
    #[doc(alias = "cuGraphClone")]
    pub fn try_clone(&self) -> Result<Self> {
        let graph = self.0.lock()?;
        // SAFETY: the graph is ours alone, the pointer is to a local, and the copy is nobody else's.
        let copy = unsafe {
            Self::from_raw(
                &self.0.context,
                output(|raw| graph.driver.cuGraphClone(raw, graph.raw()))?,
            )?
        };
        let find = |node: Node| {
            // SAFETY: each known node is of the original, and the pointer is to a local.
            output(|twin| unsafe {
                graph.driver.cuGraphNodeFindInClone(twin, node.as_raw(), copy.as_raw())
            })
            .map(Node::from_raw)
        };
        let mut known = Known::default();
        for (node, kernel) in graph.known.kernels.iter() {
            known.kernels.insert(find(node)?, kernel.clone());
        }
        for recording in &graph.known.recordings {
            known.recordings.push(Recording { node: find(recording.node)?, ..*recording });
        }
        *lock(&copy.0.known) = known;
        Ok(copy)
    }

    /// Writes the graph to a file in Graphviz's DOT language, with every detail of every node.
    #[doc(alias = "cuGraphDebugDotPrint")]
    pub fn write_dot(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref().to_str().and_then(|path| CString::new(path).ok());
        let path = path
            .ok_or(Refusal::Invalid { setting: "path", problem: "must be Unicode with no NUL" })?;
        let graph = self.0.lock()?;
        // SAFETY: the graph is ours alone, and the path is terminated.
        unsafe {
            graph.driver.cuGraphDebugDotPrint(
                graph.raw(),
                path.as_ptr(),
                CUgraphDebugDot_flags::CU_GRAPH_DEBUG_DOT_FLAGS_VERBOSE.0,
            )
        }
        .map_err(|cause| {
            Error::from(cause)
                .hinting(CUresult::CUDA_ERROR_OPERATING_SYSTEM, "the file could not be written")
        })
    }
}

impl std::fmt::Debug for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Graph").field(&self.0.raw).finish()
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        let raw = self.raw;
        // SAFETY: the graph and all its instances are gone.
        self.context.release(move |driver| unsafe { driver.cuGraphDestroy(raw.get()) });
    }
}
