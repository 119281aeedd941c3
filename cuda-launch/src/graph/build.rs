//! Adding kernels to a graph without a capture.

use super::{EdgeKind, Graph, Kernel, Locked, Recording};
use crate::arguments::{Values, kernel_params};
use crate::handle::output;
use crate::{
    AsFunction, Attribute, KernelArgs, LaunchConfig, Node, NodeKind, Result, Scope, host, sys,
};

impl Graph {
    /// Adds a kernel that runs after `dependencies`, checked as a launch is. A failure adds nothing.
    ///
    /// No attribute is lost. Same-stream PDL makes the edges from kernels programmatic, and a
    /// programmatic or launch completion event becomes an edge to each node given to
    /// [`add_wait`](Self::add_wait). One that the driver will not put on a node is an error.
    ///
    /// # Safety
    ///
    /// The arguments are what the kernel takes; their number and sizes are checked from CUDA 12.4 on.
    /// A function that does not know its context, such as cudarc's, is of the graph's.
    #[doc(alias = "cuGraphAddKernelNode")]
    pub unsafe fn add_kernel(
        &self,
        function: &(impl AsFunction + ?Sized),
        config: &LaunchConfig<'_>,
        mut arguments: impl KernelArgs,
        dependencies: &[Node],
    ) -> Result<Node> {
        let context = self.0.context.as_borrowed();
        let kernel = Kernel {
            // SAFETY: the caller's contract.
            function: unsafe { function.as_function(context)? }.into_owned(),
            config: config.detached(),
        };
        let function = &kernel.function;
        function.named(|| {
            function.context().as_borrowed().require_same("function", context, "graph")?;
            function.check_arguments(arguments.sizes())?;
            function.check(config)?;
            function.raise_limit_despite_mode(config)?;
            // SAFETY: the caller's contract.
            arguments.with_values(|values, _| unsafe {
                self.0.lock()?.add_kernel(&kernel, config, values, dependencies)
            })
        })
    }
}

impl Kernel {
    /// The result points at `values`.
    #[inline]
    pub(super) fn parameters(&self, values: &mut Values) -> sys::CUDA_KERNEL_NODE_PARAMS {
        let LaunchConfig { grid, block, dynamic_shared_memory, .. } = self.config;
        sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.function.as_raw(),
            gridDimX: grid.x,
            gridDimY: grid.y,
            gridDimZ: grid.z,
            blockDimX: block.x,
            blockDimY: block.y,
            blockDimZ: block.z,
            sharedMemBytes: dynamic_shared_memory,
            kernelParams: kernel_params(values),
            ..Default::default()
        }
    }
}

impl Locked<'_> {
    /// # Safety
    ///
    /// `values` are the kernel's arguments.
    unsafe fn add_kernel(
        &mut self,
        kernel: &Kernel,
        config: &LaunchConfig,
        values: &mut Values,
        dependencies: &[Node],
    ) -> Result<Node> {
        dependencies.iter().try_for_each(|node| self.require_own(*node))?;
        let launch = kernel.parameters(values);
        // SAFETY: the graph is ours alone, the caller vouches for the arguments, and the pointer is to a local.
        let node = unsafe {
            // Clones and instances outlive our own record of the kernel.
            host::attach(&self.driver, self.raw(), kernel.function.clone())?;
            Node::from_raw(output(|node| {
                self.driver.cuGraphAddKernelNode_v2(node, self.raw(), std::ptr::null(), 0, &launch)
            })?)
        };
        self.known.kernels.insert(node, kernel.clone());
        self.connect(node, kernel, config, dependencies).inspect_err(|_| {
            self.known.kernels.remove(node);
            // SAFETY: the node is this graph's, and nobody has been told of it.
            let _ = unsafe { self.driver.cuGraphDestroyNode(node.as_raw()) };
        })?;
        Ok(node)
    }

    /// Gives a new node its edges and attributes.
    fn connect(
        &mut self,
        node: Node,
        kernel: &Kernel,
        config: &LaunchConfig,
        dependencies: &[Node],
    ) -> Result<()> {
        let is_pdl = config.get_programmatic_stream_serialization() == Some(true);
        for &from in dependencies {
            let kind = if is_pdl && self.kind(from)? == NodeKind::Kernel {
                EdgeKind::Programmatic
            } else {
                EdgeKind::Full
            };
            self.add_edge(from, node, kind)?;
        }
        // A large cluster needs its opt-in first. A device-updatable node cannot be removed
        // again, so that attribute goes last.
        let mut turns = [Vec::new(), Vec::new(), Vec::new()];
        for attribute in config.attributes() {
            let turn = match attribute {
                Attribute::PortableClusterSizeMode(_) => 0,
                other if other.info().allows(Scope::Launch) => 1,
                _ => 2,
            };
            turns[turn].push(attribute);
        }
        let mut events = Vec::new();
        for attribute in turns.concat() {
            match attribute {
                Attribute::ProgrammaticStreamSerialization(_) => {}
                Attribute::ProgrammaticEvent(value) if value.trigger_at_block_start => {
                    events.push((value.event, EdgeKind::ProgrammaticAtBlockStart))
                }
                Attribute::ProgrammaticEvent(value) => {
                    events.push((value.event, EdgeKind::Programmatic))
                }
                Attribute::LaunchCompletionEvent(value) => {
                    events.push((value.event, EdgeKind::LaunchCompletion))
                }
                other => self.write_attribute(node, &kernel.function, other)?,
            }
        }
        for (event, kind) in events {
            self.known.recordings.push(Recording { event: event.as_raw().addr(), node, kind });
        }
        Ok(())
    }
}
