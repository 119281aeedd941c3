//! A graph as users hold it.

use super::node_table::NodeTable;
use super::source::Source;
use crate::context::handle::Context;
use crate::driver::handle::Owned;
use crate::value::error::Result;
use crate::value::node::{Node, NodeKind};
use crate::value::refusal::Refusal;
use crate::value::rules;
use crate::value::serial::Serial;
use cuda_launch_sys::{self as sys, CUresult};
use std::ffi::CString;
use std::path::Path;
use std::sync::Arc;

/// A graph of work, from [`Stream::capture`](crate::Stream::capture) or built node by node.
/// [`instantiate`](Self::instantiate) it to run it.
///
/// It keeps the modules of this crate's launches loaded. It owns neither the memory that they use
/// nor the module of a kernel that another library launched into it, unless those are given to
/// [`keep_alive`](Self::keep_alive).
///
/// Any thread can use it. Calls on a graph and on its clones take turns.
#[doc(alias = "CUgraph")]
pub struct Graph(pub(super) Arc<Source>);

impl Context {
    /// A new, empty graph.
    #[doc(alias = "cuGraphCreate")]
    pub fn graph(&self) -> Result<Graph> {
        let raw = self.enter()?.create_graph()?;
        Ok(Graph(Source::new(self, raw, NodeTable::new(Serial::next()), None)))
    }
}

impl Graph {
    /// Takes over a graph that someone else made, and destroys it when it is done with it.
    ///
    /// # Safety
    ///
    /// `raw` is a graph that nobody else uses or destroys. The modules of its kernels outlive it,
    /// its clones and its instances. If it is a clone or has any, no other thread clones,
    /// instantiates or destroys one of those beside a call on it, unless that one was taken over too.
    pub unsafe fn from_raw(context: &Context, raw: sys::CUgraph) -> Result<Self> {
        rules::not_null("graph", raw)?;
        let family = Some(context.state().foreign_graphs.clone());
        // SAFETY: the caller's contract.
        let raw = unsafe { Owned::new(raw) };
        Ok(Self(Source::new(context, raw, NodeTable::new(Serial::UNKNOWN), family)))
    }

    /// The driver's handle. Do not remove nodes through it, or use it beside a call on this graph
    /// or its clones on another thread.
    pub fn as_raw(&self) -> sys::CUgraph {
        self.0.context.state().note_untracked_work();
        self.0.raw.get()
    }

    pub(crate) fn context(&self) -> &Context {
        &self.0.context
    }

    /// Every node.
    pub fn nodes(&self) -> Result<Vec<Node>> {
        self.0.lock(|locked| locked.list_nodes())
    }

    /// What `node` does.
    pub fn node_kind(&self, node: Node) -> Result<NodeKind> {
        self.0.lock(|locked| locked.kind(node))
    }

    /// Has the graph own `value`, such as a buffer that its kernels use.
    ///
    /// It is dropped once, on a thread where CUDA calls are allowed, some time after the graph and
    /// its later clones and instances are all gone and have finished running.
    #[doc(alias = "cuUserObjectCreate")]
    pub fn keep_alive(&self, value: impl Send + 'static) -> Result<()> {
        self.attach(Box::new(value))
    }

    fn attach(&self, value: Box<dyn Send>) -> Result<()> {
        let releaser = &self.0.context.state().releaser;
        self.0.lock(|locked| locked.driver.attach(locked.graph, value, releaser))
    }

    /// A copy with nodes of its own. The two share their host functions and what they keep alive.
    #[doc(alias = "cuGraphClone")]
    pub fn try_clone(&self) -> Result<Self> {
        self.0.lock(|locked| {
            let copy = locked.driver.clone_graph(locked.graph)?;
            let table = locked.table.for_clone(&|node| {
                // SAFETY: the table has only the graph's own nodes.
                let node = unsafe { locked.graph.node(node.as_raw()) };
                locked.driver.find_in_clone(node, copy.claimed().live())
            })?;
            Ok(Self(Source::new(locked.context, copy.keep(), table, Some(self.0.family.clone()))))
        })
    }

    /// Writes the graph to a file in Graphviz's DOT language, with every detail of every node.
    #[doc(alias = "cuGraphDebugDotPrint")]
    pub fn write_dot(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref().to_str().and_then(|path| CString::new(path).ok());
        let path = path
            .ok_or(Refusal::Invalid { setting: "path", problem: "must be Unicode with no NUL" })?;
        self.0.lock(|locked| locked.driver.write_dot(locked.graph, &path)).map_err(|error| {
            error.with_hint(CUresult::CUDA_ERROR_OPERATING_SYSTEM, "the file could not be written")
        })
    }
}

impl std::fmt::Debug for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Graph").field(&self.0.raw).finish()
    }
}
