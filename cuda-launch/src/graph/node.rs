//! Nodes, and the attributes of kernel nodes.

use super::{Graph, Kernel, Locked};
use crate::attribute::{native, rules};
use crate::handle::output;
use crate::sys::{self, CUgraphNodeType};
use crate::{Attribute, AttributeInfo, Dim3, Function, LaunchConfig, Refusal, Result, Scope};

/// The name of a node within its graph and that graph's instances. Any other graph refuses it.
#[doc(alias = "CUgraphNode")]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(usize);

impl Node {
    /// The node with this handle. A graph makes sure that it is its own before using it.
    pub fn from_raw(raw: sys::CUgraphNode) -> Self {
        Self(raw.expose_provenance())
    }

    /// The driver's handle.
    pub fn as_raw(self) -> sys::CUgraphNode {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Node({:#x})", self.0)
    }
}

/// What a node does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NodeKind {
    /// It launches a kernel.
    Kernel,
    /// It calls a host function.
    HostFunction,
    /// It copies memory.
    Copy,
    /// It fills memory.
    Fill,
    /// Something that only another library adds.
    Other(CUgraphNodeType),
}

/// A kernel node of a graph, with a typed setter and getter for each attribute that a node has.
///
/// A change is checked as a launch is. It does not reach instances made earlier.
#[derive(Clone, Copy, Debug)]
pub struct KernelNode<'g> {
    graph: &'g Graph,
    node: Node,
}

impl Graph {
    /// What `node` does.
    pub fn node_kind(&self, node: Node) -> Result<NodeKind> {
        self.0.lock()?.kind(node)
    }

    /// The attributes of `node`, which must be a kernel.
    pub fn kernel_node(&self, node: Node) -> Result<KernelNode<'_>> {
        self.0.lock()?.kernel(node)?;
        Ok(KernelNode { graph: self, node })
    }
}

impl Locked<'_> {
    pub(super) fn kind(&self, node: Node) -> Result<NodeKind> {
        self.require_own(node)?;
        let mut raw = CUgraphNodeType::CU_GRAPH_NODE_TYPE_EMPTY;
        // SAFETY: the node is this graph's, and the pointer is to a local.
        unsafe { self.driver.cuGraphNodeGetType(node.as_raw(), &mut raw)? };
        Ok(match raw {
            CUgraphNodeType::CU_GRAPH_NODE_TYPE_KERNEL => NodeKind::Kernel,
            CUgraphNodeType::CU_GRAPH_NODE_TYPE_HOST => NodeKind::HostFunction,
            CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEMCPY => NodeKind::Copy,
            CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEMSET => NodeKind::Fill,
            other => NodeKind::Other(other),
        })
    }

    /// What `node` launches. For one that another library added, the driver is asked.
    pub(super) fn kernel(&mut self, node: Node) -> Result<Kernel> {
        if let Some(kernel) = self.known.kernels.get(node) {
            return Ok(kernel.clone());
        }
        rules::require(self.kind(node)? == NodeKind::Kernel, || Refusal::NotAKernelNode)?;
        let (launch, context) = (self.parameters(node)?, &self.source.context);
        // SAFETY: a launch is unsafe in any library, and whoever made this one into a graph
        // answers for its module. The function never leaves the graph and its instances.
        let function = unsafe {
            if launch.func.is_null() {
                Function::from_kernel(context, launch.kern)?
            } else {
                Function::from_raw(context, launch.func)?
            }
        };
        let grid = Dim3::new(launch.gridDimX, launch.gridDimY, launch.gridDimZ);
        let mut config =
            LaunchConfig::new(grid, [launch.blockDimX, launch.blockDimY, launch.blockDimZ])
                .dynamic_shared_memory(launch.sharedMemBytes);
        for info in crate::ATTRIBUTES.iter().filter(|info| info.allows(Scope::Node) && !info.hint) {
            // An attribute that the driver cannot report is one that the node does not have.
            if let Ok(Some(attribute)) =
                native::read_unborrowed(info, || self.read_attribute(node, info))
            {
                config.attributes.set(attribute);
            }
        }
        let kernel = Kernel { function, config };
        self.known.kernels.insert(node, kernel.clone());
        Ok(kernel)
    }

    /// The launch that `node`, a kernel of this graph, holds. Its arguments live as long as it does.
    pub(super) fn parameters(&self, node: Node) -> Result<sys::CUDA_KERNEL_NODE_PARAMS> {
        // SAFETY: the node is this graph's, and the pointer is to a local.
        output(|launch| unsafe { self.driver.cuGraphKernelNodeGetParams_v2(node.as_raw(), launch) })
    }

    /// `node` is a kernel of this graph.
    fn read_attribute(&self, node: Node, info: &AttributeInfo) -> Result<sys::CUlaunchAttribute> {
        // SAFETY: the node is this graph's, and the value has room for any attribute.
        native::ask(info, Scope::Node, |native| unsafe {
            self.driver.cuGraphKernelNodeGetAttribute(node.as_raw(), native.id, &mut native.value)
        })
    }

    /// `node` is a kernel of this graph.
    pub(super) fn write_attribute(
        &self,
        node: Node,
        function: &Function,
        attribute: Attribute,
    ) -> Result<()> {
        attribute.info().require(Scope::Node)?;
        let mut native = attribute.check(&function.target())?.encode();
        // SAFETY: the node is this graph's, and the value is of the id's type and writable, for an output.
        unsafe {
            self.driver.cuGraphKernelNodeSetAttribute(
                node.as_raw(),
                native.id,
                &raw mut native.value,
            )
        }
        .map_err(native::explain)
    }
}

impl KernelNode<'_> {
    /// The name of the kernel that the node launches.
    pub fn kernel_name(&self) -> Result<String> {
        Ok(self.graph.0.lock()?.kernel(self.node)?.function.name().to_owned())
    }

    /// Sets an attribute that is not known in advance.
    #[doc(alias = "cuGraphKernelNodeSetAttribute")]
    pub fn set_attribute(&self, attribute: Attribute<'_>) -> Result<()> {
        attribute.info().require_unborrowed()?;
        self.write_attribute(attribute)
    }

    /// Gets an attribute that is not known in advance, or `None` if it has no value yet.
    #[doc(alias = "cuGraphKernelNodeGetAttribute")]
    pub fn get_attribute(&self, attribute: &AttributeInfo) -> Result<Option<Attribute<'static>>> {
        native::read_unborrowed(attribute, || self.read_attribute(attribute))
    }

    pub(crate) fn write_attribute(&self, attribute: Attribute<'_>) -> Result<()> {
        let mut graph = self.graph.0.lock()?;
        let Kernel { function, config } = graph.kernel(self.node)?;
        let mut config: LaunchConfig = config;
        config.attributes.set(attribute);
        function.named(|| {
            attribute.info().require(Scope::Node)?;
            function.check(&config)?;
            graph.write_attribute(self.node, &function, attribute)
        })?;
        graph.known.kernels.insert(self.node, Kernel { function, config: config.detached() });
        Ok(())
    }

    pub(crate) fn read_attribute(
        &self,
        attribute: &AttributeInfo,
    ) -> Result<sys::CUlaunchAttribute> {
        self.graph.0.lock()?.read_attribute(self.node, attribute)
    }
}
