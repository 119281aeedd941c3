//! Changing the kernels of an instance, one by one.

use super::handle::GraphExec;
use super::versions::Version;
use crate::driver::function::Values;
use crate::graph::holdings::{Hold, identity};
use crate::graph::kernel_changes::{Reshape, check_successor};
use crate::resource::arguments::{Buffers, KernelArgs};
use crate::resource::function::Function;
use crate::value::config::LaunchConfig;
use crate::value::dim::Dim3;
use crate::value::edge::EdgeKind;
use crate::value::error::Result;
use crate::value::node::{Node, NodeKind};
use crate::value::refusal::Refusal;
use crate::value::rules;
use crate::work::arguments::Arguments;
use crate::work::node::{Launch, Work};
use std::mem::replace;
use std::sync::Arc;

impl GraphExec {
    /// Gives a kernel node new arguments for later launches, checked as a launch's are. It keeps their
    /// buffers alive, and lets go of those that it had.
    ///
    /// # Safety
    ///
    /// The arguments are what the kernel takes; their number and sizes are checked, if they are [known](crate::Function::parameter_sizes).
    #[doc(alias = "cuGraphExecKernelNodeSetParams")]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn set_arguments(&mut self, node: Node, arguments: impl KernelArgs) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.set_arguments_of(None, node, arguments) }
    }

    /// The same, if the node launches `expected`.
    ///
    /// # Safety
    ///
    /// As for [`set_arguments`](Self::set_arguments).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn set_arguments_of(
        &mut self,
        expected: Option<&Function>,
        node: Node,
        mut arguments: impl KernelArgs,
    ) -> Result<()> {
        let at = self.position(node)?;
        check_arguments(&self.launch_at(at)?.function, expected, &arguments)?;
        arguments.with_values(|values, sizes, buffers| {
            // SAFETY: the caller's contract, and the values have those sizes.
            unsafe { self.commit_arguments(at, values, sizes)? };
            self.hold_buffers(at, buffers);
            Ok(())
        })
    }

    /// Gives a kernel node a new grid for later launches, checked as a launch's is.
    pub fn set_grid(&mut self, node: Node, grid: impl Into<Dim3>) -> Result<()> {
        let grid = grid.into();
        self.reshape(node, &|config| config.grid(grid))
    }

    /// The same for its block.
    pub fn set_block(&mut self, node: Node, block: impl Into<Dim3>) -> Result<()> {
        let block = block.into();
        self.reshape(node, &|config| config.block(block))
    }

    /// The same for its dynamic shared memory.
    pub fn set_dynamic_shared_memory(&mut self, node: Node, bytes: u32) -> Result<()> {
        self.reshape(node, &|config| config.dynamic_shared_memory(bytes))
    }

    fn reshape(&mut self, node: Node, reshape: Reshape) -> Result<()> {
        let at = self.position(node)?;
        let launch = self.launch_at(at)?;
        let (function, config) = (launch.function.clone(), reshape(launch.config));
        function.check_as_a_node(&config)?;
        let old = replace(&mut launch.config, config);
        function.with_name(|| self.commit(at, None)).or_else(|error| {
            self.launch_at(at)?.config = old;
            Err(error)
        })
    }

    /// Does the work of `set_kernel`.
    ///
    /// # Safety
    ///
    /// `values` are the arguments of `function`, which is of the instance's context, and have these `sizes`.
    pub(crate) unsafe fn set_function(
        &mut self,
        node: Node,
        function: &Function,
        shape: &LaunchConfig,
        (values, sizes, buffers): (&mut Values, &[usize], &Buffers),
    ) -> Result<()> {
        let at = self.position(node)?;
        let old = self.launch_at(at)?;
        let (function, old_cluster) =
            (function.on_sms_of(old.function.sms()).for_a_graph(), old.cluster());
        let config = check_successor(
            &function.context().enter()?,
            (&old.function, old.config),
            (&function, shape),
        )?;
        if !function.can_wait() && self.follows_a_trigger(at)? {
            function.require_can_wait()?;
        }
        let mut arguments = Arguments::default();
        // SAFETY: the caller's contract.
        unsafe { arguments.assign(values, sizes) };
        let new = Launch { function, config, arguments: Some(arguments) };
        let has_other_cluster = new.cluster() != old_cluster;
        self.set_work(at, Work::Kernel(new))?;
        self.unchecked.has_other_cluster |= has_other_cluster;
        self.hold_buffers(at, buffers);
        Ok(())
    }

    /// Whether the user's graph has a programmatic edge to the node at `at`.
    fn follows_a_trigger(&self, at: usize) -> Result<bool> {
        let (None, Some(node)) = (&self.rearranged, self.driver_nodes[at]) else {
            return Ok(self
                .outline
                .links_to(at)
                .any(|link| EdgeKind::of_link(link).is_programmatic()));
        };
        self.versions.first.source.lock(|locked| {
            Version::own_node(locked, node)?;
            locked.follows_a_trigger(node)
        })
    }

    #[inline(always)]
    fn launch_at(&mut self, at: usize) -> Result<&mut Launch> {
        if matches!(self.outline.work[at], Work::Unread(NodeKind::Kernel)) {
            self.read_launch(at)?;
        }
        Ok(self.outline.work[at].launch_mut().ok_or(Refusal::NotAKernelNode)?)
    }

    /// Reads the kernel at `at` from the graph that the instance was last made or updated from.
    #[cold]
    fn read_launch(&mut self, at: usize) -> Result<()> {
        let (node, (table, kept)) = (self.outline.nodes[at], self.versions.latest());
        let position = table.position(node);
        let (function, config) = match (position.and_then(|it| table.kernel(it)), kept) {
            (Some(kernel), _) => (table.function(kernel.function).clone(), kernel.config),
            (None, Some(latest)) => latest.source.lock(|locked| {
                latest.require_unchanged(locked, node)?;
                locked.kernel(node)
            })?,
            (None, None) => return Err(Refusal::NotAKernelNode.into()),
        };
        let arguments = position.and_then(|it| table.arguments(it));
        let arguments = arguments.map(|(sizes, bytes)| Arguments::from_bytes(sizes, bytes));
        self.outline.work[at] = Work::Kernel(Launch { function, config, arguments });
        Ok(())
    }

    /// Has the kernel at `at` keep `buffers` alive, in place of what it kept.
    #[inline(always)]
    fn hold_buffers(&mut self, at: usize, buffers: &Buffers) {
        let identities = || buffers.iter().map(|buffer| identity(buffer.as_ref()));
        if !self.held_buffers.get(&at).is_some_and(|held| identities().eq(held.iter().copied())) {
            Arc::make_mut(&mut self.holdings)
                .replace(self.outline.nodes[at], Hold::of_buffers(buffers));
            self.held_buffers.insert(at, identities().collect());
        }
    }
}

/// `function` is a node's, and `expected` the typed function that the arguments are for, if any.
#[inline(always)]
fn check_arguments(
    function: &Function,
    expected: Option<&Function>,
    arguments: &impl KernelArgs,
) -> Result<()> {
    function.with_name(|| {
        rules::require(expected.is_none_or(|it| it.as_raw() == function.as_raw()), || Refusal::Invalid {
            setting: "node",
            problem: "launches this kernel, and not the typed function; use that of its own kernel",
        })?;
        function.check_arguments(arguments.sizes())?;
        // A typed function's were checked when it got its signature.
        if expected.is_some() { Ok(()) } else { function.check_kinds(arguments.kinds()) }
    })
}
