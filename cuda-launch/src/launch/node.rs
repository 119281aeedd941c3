//! A launch as a node of a graph that is built without a capture.

use super::as_function::AsFunction;
use crate::graph::handle::Graph;
use crate::resource::arguments::KernelArgs;
use crate::value::config::LaunchConfig;
use crate::value::error::Result;
use crate::value::node::Node;

impl Graph {
    /// Adds a kernel that runs after `dependencies`, checked as a launch is. A failure adds nothing.
    ///
    /// No attribute is lost. Same-stream PDL makes the edges from kernels programmatic, and a
    /// programmatic or launch completion event becomes an edge to each node given to
    /// [`add_wait`](Self::add_wait). One that the driver will not put on a node is an error.
    /// A driver older than CUDA 12.3 has only full edges, so there PDL gives no overlap.
    ///
    /// # Safety
    ///
    /// The arguments are what the kernel takes; their number and sizes are checked, if they are [known](crate::Function::parameter_sizes).
    /// A function that does not know its context, such as cudarc's, is of the graph's.
    #[doc(alias = "cuGraphAddKernelNode")]
    pub unsafe fn add_kernel(
        &self,
        function: &(impl AsFunction + ?Sized),
        config: &LaunchConfig<'_>,
        mut arguments: impl KernelArgs,
        dependencies: &[Node],
    ) -> Result<Node> {
        let context = self.context().as_borrowed();
        // SAFETY: the caller's contract.
        let function = &*unsafe { function.as_function(context)? };
        function.with_name(|| {
            function.context().as_borrowed().require_same("function", context, "graph")?;
            function.check_arguments(arguments.sizes())?;
            function.check_kinds(arguments.kinds())?;
            // SAFETY: the caller's contract.
            arguments.with_values(|values, _| unsafe {
                self.add_function(function, config, values, dependencies)
            })
        })
    }
}
