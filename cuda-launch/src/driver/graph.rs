//! Calls on graphs, their nodes and their instances. A node is claimed when its graph is.

use super::entry::{Entered, output};
use super::function::{Values, kernel_params};
use super::handle::{
    Claimed, Live, Owned, RawFunction, RawGraph, RawInstance, RawNode, RawStream, Temporary,
};
use crate::value::config::LaunchConfig;
use crate::value::edge::{Edge, EdgeKind};
use crate::value::error::Result;
use crate::value::node::{Node, NodeKind};
use cuda_launch_sys::{
    CUDA_KERNEL_NODE_PARAMS, CUgraphDebugDot_flags, CUgraphEdgeData, CUgraphInstantiate_flags,
    CUgraphNode, CUgraphNodeType, CallError,
};
use std::ffi::CStr;
use std::ptr::null_mut;

/// A launch as a kernel node takes it. The result points at `values`.
#[inline]
pub(crate) fn node_parameters(
    function: Live<RawFunction>,
    config: &LaunchConfig,
    values: &mut Values,
) -> CUDA_KERNEL_NODE_PARAMS {
    let (grid, block) = (config.grid, config.block);
    CUDA_KERNEL_NODE_PARAMS {
        func: function.get(),
        gridDimX: grid.x,
        gridDimY: grid.y,
        gridDimZ: grid.z,
        blockDimX: block.x,
        blockDimY: block.y,
        blockDimZ: block.z,
        sharedMemBytes: config.dynamic_shared_memory,
        kernelParams: kernel_params(values),
        ..Default::default()
    }
}

impl Entered {
    pub(crate) fn create_graph(&self) -> Result<Owned<RawGraph>> {
        // SAFETY: the pointer is to a local, and the new graph is ours.
        unsafe { Ok(Owned::new(output(|raw| self.raw().cuGraphCreate(raw, 0))?)) }
    }

    pub(crate) fn temporary_graph(&self) -> Result<Temporary<'_, RawGraph>> {
        // SAFETY: the graph is new.
        Ok(unsafe { self.temporary(self.create_graph()?) })
    }

    pub(crate) fn clone_graph<'g>(
        &'g self,
        graph: Claimed<'g, RawGraph>,
    ) -> Result<Temporary<'g, RawGraph>> {
        // SAFETY: the pointer is to a local. The clone is ours, and its family is claimed for as
        // long as it is temporary.
        unsafe {
            let raw = output(|raw| self.raw().cuGraphClone(raw, graph.get()))?;
            Ok(self.temporary(Owned::new(raw)))
        }
    }

    pub(crate) fn find_in_clone(
        &self,
        node: Claimed<RawNode>,
        clone: Live<RawGraph>,
    ) -> Result<Node> {
        // SAFETY: the node's family is claimed, and the pointer is to a local.
        output(|twin| unsafe { self.raw().cuGraphNodeFindInClone(twin, node.get(), clone.get()) })
            .map(Node::from_raw)
    }

    /// It takes time in proportion to the graph, as does counting the nodes.
    pub(crate) fn graph_nodes(&self, graph: Claimed<RawGraph>) -> Result<Vec<Node>> {
        // SAFETY: the graph is claimed, and the array is null or has the length that it is told.
        let list = |nodes: *mut CUgraphNode, count: &mut usize| unsafe {
            self.raw().cuGraphGetNodes(graph.get(), nodes, count)
        };
        let mut nodes = vec![null_mut(); output(|count| list(null_mut(), count))?];
        if !nodes.is_empty() {
            list(nodes.as_mut_ptr(), &mut nodes.len())?;
        }
        Ok(nodes.into_iter().map(Node::from_raw).collect())
    }

    pub(crate) fn graph_edges(&self, graph: Claimed<RawGraph>) -> Result<Vec<Edge>> {
        // SAFETY: the graph is claimed, and the arrays are null or have the length that it is told.
        let list = |from, to, data, count: &mut usize| unsafe {
            match self.raw().cuGraphGetEdges_v2(graph.get(), from, to, data, count) {
                Err(CallError::Missing { .. }) => {
                    self.raw().cuGraphGetEdges(graph.get(), from, to, count)
                }
                result => result,
            }
        };
        let mut count = output(|count| list(null_mut(), null_mut(), null_mut(), count))?;
        let (mut from, mut to) = (vec![null_mut(); count], vec![null_mut(); count]);
        let mut data = vec![CUgraphEdgeData::default(); count];
        if count > 0 {
            list(from.as_mut_ptr(), to.as_mut_ptr(), data.as_mut_ptr(), &mut count)?;
        }
        let edge = |index: usize| Edge {
            from: Node::from_raw(from[index]),
            to: Node::from_raw(to[index]),
            kind: EdgeKind::from_raw(data[index]),
        };
        Ok((0..data.len()).map(edge).collect())
    }

    /// One edge a call: some drivers give every edge of a call the first one's kind.
    pub(crate) fn add_edge(
        &self,
        graph: Claimed<RawGraph>,
        ends: [Claimed<RawNode>; 2],
        kind: EdgeKind,
    ) -> Result<()> {
        let (data, [from, to]) = (kind.to_raw()?, ends.map(Claimed::get));
        // SAFETY: the graph and the nodes are claimed, and each array has one element.
        Ok(unsafe {
            match kind {
                EdgeKind::Full => self.raw().cuGraphAddDependencies(graph.get(), &from, &to, 1),
                _ => self.raw().cuGraphAddDependencies_v2(graph.get(), &from, &to, &data, 1),
            }
        }?)
    }

    /// # Safety
    ///
    /// `launch` points at its function's arguments, and `dependencies` are nodes of `graph`.
    pub(crate) unsafe fn add_kernel_node<'g>(
        &self,
        graph: Claimed<'g, RawGraph>,
        dependencies: &[CUgraphNode],
        launch: &CUDA_KERNEL_NODE_PARAMS,
    ) -> Result<Claimed<'g, RawNode>> {
        let count = dependencies.len();
        let first = if count == 0 { std::ptr::null() } else { dependencies.as_ptr() };
        // SAFETY: the caller's contract, and the pointer is to a local. The new node is the graph's.
        unsafe {
            let node = output(|node| {
                self.raw().cuGraphAddKernelNode_v2(node, graph.get(), first, count, launch)
            })?;
            Ok(graph.node(node))
        }
    }

    /// The driver refuses in a graph that has an allocation node.
    ///
    /// # Safety
    ///
    /// The node is not used again.
    pub(crate) unsafe fn remove_node(&self, node: Claimed<RawNode>) -> Result<()> {
        // SAFETY: the caller's contract.
        Ok(unsafe { self.raw().cuGraphDestroyNode(node.get()) }?)
    }

    pub(crate) fn node_kind(&self, node: Claimed<RawNode>) -> Result<NodeKind> {
        let mut raw = CUgraphNodeType::CU_GRAPH_NODE_TYPE_EMPTY;
        // SAFETY: the node is claimed, and the pointer is to a local.
        unsafe { self.raw().cuGraphNodeGetType(node.get(), &mut raw)? };
        Ok(NodeKind::from_raw(raw))
    }

    /// The launch that a kernel node holds. Its arguments live while the node is claimed.
    pub(crate) fn kernel_node_parameters(
        &self,
        node: Claimed<RawNode>,
    ) -> Result<CUDA_KERNEL_NODE_PARAMS> {
        // SAFETY: the node is claimed, and the pointer is to a local.
        output(|launch| unsafe { self.raw().cuGraphKernelNodeGetParams_v2(node.get(), launch) })
    }

    pub(crate) fn write_dot(&self, graph: Claimed<RawGraph>, path: &CStr) -> Result<()> {
        let flags = CUgraphDebugDot_flags::CU_GRAPH_DEBUG_DOT_FLAGS_VERBOSE.0;
        // SAFETY: the graph is claimed, and the path is terminated.
        Ok(unsafe { self.raw().cuGraphDebugDotPrint(graph.get(), path.as_ptr(), flags) }?)
    }

    pub(crate) fn instantiate(
        &self,
        graph: Claimed<RawGraph>,
        uses_node_priorities: bool,
    ) -> Result<Owned<RawInstance>> {
        let flag = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY.0;
        let flags = if uses_node_priorities { flag.into() } else { 0 };
        // SAFETY: the graph is claimed, the pointer is to a local, and the instance is ours.
        unsafe {
            let raw =
                output(|raw| self.raw().cuGraphInstantiateWithFlags(raw, graph.get(), flags))?;
            Ok(Owned::new(raw))
        }
    }

    /// # Safety
    ///
    /// As for `GraphExec::launch`. No other thread uses the instance.
    pub(crate) unsafe fn launch_instance(
        &self,
        instance: Live<RawInstance>,
        stream: Claimed<RawStream>,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        Ok(unsafe { self.raw().cuGraphLaunch(instance.get(), stream.get()) }?)
    }

    /// # Safety
    ///
    /// No other thread uses the instance.
    pub(crate) unsafe fn upload_instance(
        &self,
        instance: Live<RawInstance>,
        stream: Claimed<RawStream>,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        Ok(unsafe { self.raw().cuGraphUpload(instance.get(), stream.get()) }?)
    }

    /// # Safety
    ///
    /// `node` is a kernel of the graph that `instance` was made from, and `launch` points at its
    /// arguments.
    #[inline(always)]
    pub(crate) unsafe fn update_kernel_node(
        &self,
        instance: &mut Owned<RawInstance>,
        node: Claimed<RawNode>,
        launch: &CUDA_KERNEL_NODE_PARAMS,
    ) -> Result<(), CallError> {
        // SAFETY: the caller's contract.
        unsafe { self.raw().cuGraphExecKernelNodeSetParams_v2(instance.get(), node.get(), launch) }
    }
}
