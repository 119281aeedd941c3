//! Graphs, their instances and user objects. An instance is a copy that keeps the nodes' handles.

use super::kernel::arguments;
use super::{current_context, give, load, store};
use crate::addresses::Kind;
use crate::entry::entry_points;
use crate::queue::Task;
use crate::state::{Graph, Launch, Outcome, STALE, State, UserObject, Work, find, handle, require};
use cuda_launch_sys::*;
use std::ffi::{c_char, c_void};

const INVALID: CUresult = CUresult::CUDA_ERROR_INVALID_VALUE;

/// Adds `graph`, which takes a reference to each of its objects.
fn add<H>(state: &mut State, graph: Graph) -> Outcome<*mut H> {
    state.retain(&graph.objects)?;
    let new = state.addresses.take(Kind::Graph);
    state.graphs.insert(new, graph);
    Ok(handle(new))
}

fn owner(state: &mut State, node: CUgraphNode) -> Outcome<&mut Graph> {
    let graph = find(&mut state.node_owners, node)?;
    state.graphs.get_mut(graph).ok_or(STALE)
}

/// A graph with an allocation cannot be cloned, and nothing can be removed from it.
fn require_no_allocation(graph: &Graph) -> Outcome {
    let allocates = graph.nodes.values().any(|work| matches!(work, Work::Allocate(_)));
    require(!allocates, CUresult::CUDA_ERROR_NOT_SUPPORTED)
}

fn kernel(graph: &mut Graph, node: CUgraphNode) -> Outcome<&mut Launch> {
    match find(&mut graph.nodes, node)? {
        Work::Kernel(launch) => Ok(launch),
        _ => Err(INVALID),
    }
}

/// # Safety
///
/// `parameters` has the arguments of its function.
unsafe fn launch_of(state: &mut State, parameters: &CUDA_KERNEL_NODE_PARAMS) -> Outcome<Launch> {
    Ok(Launch {
        function: parameters.func.addr(),
        grid: [parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ],
        block: [parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ],
        shared_memory: parameters.sharedMemBytes,
        // SAFETY: the caller's contract.
        arguments: unsafe { arguments(state, parameters.func, parameters.kernelParams)? },
        ..Launch::default()
    })
}

fn join(graph: &mut Graph, from: CUgraphNode, to: CUgraphNode, edge: CUgraphEdgeData) -> Outcome {
    find(&mut graph.nodes, from)?;
    find(&mut graph.nodes, to)?;
    require(
        from != to
            && graph.edges.iter().all(|known| (known.0, known.1) != (from.addr(), to.addr())),
        INVALID,
    )?;
    graph.edges.push((from.addr(), to.addr(), edge));
    Ok(())
}

/// # Safety
///
/// The arrays are null or have `*count` elements.
unsafe fn list_edges(
    graph: &Graph,
    from: *mut CUgraphNode,
    to: *mut CUgraphNode,
    data: *mut CUgraphEdgeData,
    count: *mut usize,
) {
    // SAFETY: the caller's contract.
    unsafe {
        for (index, edge) in
            graph.edges.iter().enumerate().take(if from.is_null() { 0 } else { *count })
        {
            (*from.add(index), *to.add(index)) = (handle(edge.0), handle(edge.1));
            give(if data.is_null() { data } else { data.add(index) }, edge.2);
        }
        *count = graph.edges.len();
    }
}

entry_points! {
    state;
    fn cuGraphCreate(graph: *mut CUgraph, flags: u32) {
        let family = state.new_serial();
        *graph = add(state, Graph { family, ..Graph::default() })?;
    }
    fn cuGraphDestroy(graph: CUgraph) {
        state.destroy_graph(graph.addr())?;
    }
    fn cuGraphClone(clone: *mut CUgraph, original: CUgraph) {
        let mut copy = find(&mut state.graphs, original)?.clone();
        require_no_allocation(&copy)?;
        copy.twins = copy.nodes.keys().map(|node| (*node, state.addresses.take(Kind::Node))).collect();
        copy.nodes = copy.nodes.into_iter().map(|(node, work)| (copy.twins[&node], work)).collect();
        copy.edges.iter_mut().for_each(|(from, to, _)| (*from, *to) = (copy.twins[from], copy.twins[to]));
        let nodes = Vec::from_iter(copy.nodes.keys().copied());
        *clone = add(state, copy)?;
        state.node_owners.extend(nodes.into_iter().map(|node| (node, (*clone).addr())));
    }
    fn cuGraphNodeFindInClone(twin: *mut CUgraphNode, node: CUgraphNode, clone: CUgraph) {
        *twin = handle(*find(&mut find(&mut state.graphs, clone)?.twins, node)?);
    }
    fn cuGraphDebugDotPrint(graph: CUgraph, path: *const c_char, flags: u32) {
        find(&mut state.graphs, graph)?;
    }
    fn cuGraphGetNodes(graph: CUgraph, nodes: *mut CUgraphNode, count: *mut usize) {
        let all = &find(&mut state.graphs, graph)?.nodes;
        all.keys().enumerate().take(if nodes.is_null() { 0 } else { *count }).for_each(|(index, node)| *nodes.add(index) = handle(*node));
        *count = all.len();
    }
    fn cuGraphGetEdges(graph: CUgraph, from: *mut CUgraphNode, to: *mut CUgraphNode, count: *mut usize) {
        list_edges(find(&mut state.graphs, graph)?, from, to, std::ptr::null_mut(), count);
    }
    fn cuGraphGetEdges_v2(graph: CUgraph, from: *mut CUgraphNode, to: *mut CUgraphNode, data: *mut CUgraphEdgeData, count: *mut usize) {
        list_edges(find(&mut state.graphs, graph)?, from, to, data, count);
    }
    fn cuGraphAddDependencies(graph: CUgraph, from: *const CUgraphNode, to: *const CUgraphNode, count: usize) {
        (0..count).try_for_each(|index| join(find(&mut state.graphs, graph)?, *from.add(index), *to.add(index), CUgraphEdgeData::default()))?;
    }
    fn cuGraphAddDependencies_v2(graph: CUgraph, from: *const CUgraphNode, to: *const CUgraphNode, data: *const CUgraphEdgeData, count: usize) {
        (0..count).try_for_each(|index| join(find(&mut state.graphs, graph)?, *from.add(index), *to.add(index), *data.add(index)))?;
    }
    fn cuGraphAddKernelNode_v2(node: *mut CUgraphNode, graph: CUgraph, dependencies: *const CUgraphNode, count: usize, parameters: *const CUDA_KERNEL_NODE_PARAMS) {
        let (launch, dependencies) = (launch_of(state, &*parameters)?, Vec::from_iter((0..count).map(|index| *dependencies.add(index))));
        // A refusal adds nothing.
        for (index, from) in dependencies.iter().enumerate() {
            find(&mut find(&mut state.graphs, graph)?.nodes, *from)?;
            require(!dependencies[..index].contains(from), INVALID)?;
        }
        *node = handle(state.add_node(graph.addr(), Work::Kernel(launch))?);
        dependencies.into_iter().try_for_each(|from| join(find(&mut state.graphs, graph)?, from, *node, CUgraphEdgeData::default()))?;
    }
    fn cuGraphDestroyNode(node: CUgraphNode) {
        let graph = owner(state, node)?;
        require_no_allocation(graph)?;
        graph.nodes.remove(&node.addr());
        graph.edges.retain(|(from, to, _)| ![*from, *to].contains(&node.addr()));
        state.node_owners.remove(&node.addr());
        state.addresses.free(Kind::Node, node.addr());
    }
    fn cuGraphNodeGetType(node: CUgraphNode, kind: *mut CUgraphNodeType) {
        *kind = match find(&mut owner(state, node)?.nodes, node)? {
            Work::Kernel(_) => CUgraphNodeType::CU_GRAPH_NODE_TYPE_KERNEL,
            Work::Host(..) => CUgraphNodeType::CU_GRAPH_NODE_TYPE_HOST,
            Work::Allocate(_) => CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEM_ALLOC,
            Work::Free => CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEM_FREE,
        };
    }
    fn cuGraphKernelNodeSetAttribute(node: CUgraphNode, id: CUlaunchAttributeID, value: *const CUlaunchAttributeValue) {
        require(!state.refused_on_nodes.contains(&id), INVALID)?;
        store(&mut kernel(owner(state, node)?, node)?.attributes, id, value);
        state.node_settings.push((node.addr(), id));
    }
    fn cuGraphKernelNodeGetAttribute(node: CUgraphNode, id: CUlaunchAttributeID, value: *mut CUlaunchAttributeValue) {
        load(&kernel(owner(state, node)?, node)?.attributes, id, value);
    }
    fn cuGraphKernelNodeGetParams_v2(node: CUgraphNode, parameters: *mut CUDA_KERNEL_NODE_PARAMS) {
        let (launch, out) = (kernel(owner(state, node)?, node)?, &mut *parameters);
        ([out.gridDimX, out.gridDimY, out.gridDimZ], [out.blockDimX, out.blockDimY, out.blockDimZ]) = (launch.grid, launch.block);
        (out.func, out.sharedMemBytes) = (handle(launch.function), launch.shared_memory);
        let arguments = launch.arguments.iter().map(|bytes| bytes.as_ptr().expose_provenance()).collect();
        let lent = state.lent_arguments.entry(node.addr()).or_default();
        *lent = arguments;
        out.kernelParams = lent.as_mut_ptr().cast();
    }
    fn cuGraphInstantiateWithFlags(instance: *mut CUgraphExec, graph: CUgraph, flags: u64) {
        let copy = Graph { flags, ..find(&mut state.graphs, graph)?.clone() };
        *instance = add(state, copy)?;
    }
    fn cuGraphExecDestroy(instance: CUgraphExec) {
        state.destroy_graph(instance.addr())?;
    }
    fn cuGraphExecKernelNodeSetParams_v2(instance: CUgraphExec, node: CUgraphNode, parameters: *const CUDA_KERNEL_NODE_PARAMS) {
        // The real driver crashes here on a thread with no context.
        current_context().map_err(|_| STALE)?;
        let new = launch_of(state, &*parameters)?;
        let old = kernel(find(&mut state.graphs, instance)?, node)?;
        *old = Launch { attributes: std::mem::take(&mut old.attributes), ..new };
    }
    fn cuGraphUpload(instance: CUgraphExec, stream: CUstream) {
        state.forbid_capture(stream)?;
        find(&mut state.graphs, instance)?;
    }
    fn cuGraphLaunch(instance: CUgraphExec, stream: CUstream) {
        let stream = state.forbid_capture(stream)?;
        let Graph { nodes, objects, flags, .. } = find(&mut state.graphs, instance)?.clone();
        state.retain(&objects)?;
        for mut work in nodes.into_values() {
            if let (Work::Kernel(launch), 0) = (&mut work, flags & u64::from(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY.0)) {
                launch.attributes.remove(&CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PRIORITY.0);
            }
            state.push(stream, Task::Run(work));
        }
        state.push(stream, Task::Release(objects));
    }
    fn cuUserObjectCreate(object: *mut CUuserObject, data: *mut c_void, destroy: CUhostFn, references: u32, flags: u32) {
        *object = handle(state.addresses.take(Kind::UserObject));
        state.objects.insert((*object).addr(), UserObject { references, destroy: destroy.ok_or(STALE)?, data: data.expose_provenance() });
    }
    fn cuUserObjectRelease(object: CUuserObject, count: u32) {
        (0..count).try_for_each(|_| state.release(object.addr()))?;
    }
    fn cuGraphRetainUserObject(graph: CUgraph, object: CUuserObject, count: u32, flags: u32) {
        find(&mut state.objects, object)?.references += count * u32::from(flags == 0);
        find(&mut state.graphs, graph)?.objects.extend(vec![object.addr(); count as usize]);
    }
}
