//! Changing the kernels of an instance, one by one.

use super::holdings::{Hold, Holdings, identity};
use super::instance::{ChangedKernel, GraphExec, KeptArguments};
use super::kernel_changes::{Reshape, check_successor};
use super::node_table::NodeTable;
use super::outline::{Arguments, Launch};
use super::source::{Locked, Source};
use super::versions::{Version, require_present};
use crate::driver::function::Values;
use crate::driver::handle::Claimed;
use crate::driver::lock::Guard;
use crate::driver::node_work::RawWork;
use crate::resource::arguments::{Buffers, KernelArgs};
use crate::resource::function::Function;
use crate::value::config::LaunchConfig;
use crate::value::dim::Dim3;
use crate::value::error::{Error, Result};
use crate::value::node::Node;
use crate::value::refusal::Refusal;
use crate::value::rules;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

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
        if let Some(mut follower) = self.follower() {
            let (at, launch) = follower.launch(node)?;
            check_arguments(&launch.function, expected, &arguments)?;
            let launch = launch.clone();
            return arguments.with_values(|values, sizes, buffers| {
                // SAFETY: the values have those sizes.
                let arguments = Some(unsafe { Arguments::copy(values, sizes) });
                follower.set_launch(
                    at,
                    Launch { arguments, ..launch },
                    Some(Hold::of_buffers(buffers)),
                )
            });
        }
        let position = self.find_kernel(node)?;
        let ChangedKernel { names, function, config, arguments: kept } =
            &mut self.changes.kernels[position];
        check_arguments(function, expected, &arguments)?;
        let source = &self.versions.first.source;
        arguments.with_values(|values, sizes, buffers| {
            let launch = RawWork::Kernel(function.node_parameters(config, values));
            let (driver, unchanging) = (source.context.enter()?, lock_unless_alone(source));
            if source.has_removed_nodes.load(Ordering::Relaxed) {
                unchanging.iter().try_for_each(|table| require_present(table, names.first))?;
            }
            // SAFETY: the node is a kernel of the graph, which no other thread is using. The caller
            // vouches for the arguments, which have these sizes.
            unsafe {
                let node = Claimed::new(source.raw.live(), &unchanging).node(names.first.as_raw());
                if let Err(cause) = driver.set_instance_node(&mut self.raw, node, launch) {
                    return function.with_name(|| Err(cause.into()));
                }
                keep(kept, (&mut self.holdings, names.latest), values, sizes, buffers);
            }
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
        if let Some(mut follower) = self.follower() {
            let (at, launch) = follower.launch(node)?;
            let new = Launch { config: reshape(launch.config), ..launch.clone() };
            new.function.check_as_a_node(&new.config)?;
            return follower.set_launch(at, new, None);
        }
        let position = self.find_kernel(node)?;
        let ChangedKernel { names, function, config, arguments } =
            &mut self.changes.kernels[position];
        // A kernel has no copy of its arguments only if the latest graph is kept.
        let (changed, latest) =
            (reshape(*config), self.versions.latest().1.unwrap_or(&self.versions.first));
        let mut values = arguments.as_mut().map(KeptArguments::values).unwrap_or_default();
        function.with_name(|| {
            self.versions.first.source.lock_with(&latest.source, |first, other| {
                function.check_for_a_node(first.driver, &changed)?;
                let mut launch = function.node_parameters(&changed, &mut values);
                let node = Version::own_node(first, names.first)?;
                if arguments.is_none() {
                    let mut read = |locked: &mut Locked| {
                        latest.require_unchanged(locked, names.latest)?;
                        let own =
                            locked.driver.kernel_node_parameters(locked.own_node(names.latest)?)?;
                        (launch.kernelParams, launch.extra) = (own.kernelParams, own.extra);
                        Ok::<_, Error>(())
                    };
                    match other {
                        Some(other) => read(other)?,
                        None => read(first)?,
                    }
                }
                // SAFETY: the arguments are a copy of the last ones accepted, or the node's own.
                Ok(unsafe {
                    first.driver.set_instance_node(&mut self.raw, node, RawWork::Kernel(launch))
                }?)
            })
        })?;
        *config = changed;
        Ok(())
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
        if let Some(mut follower) = self.follower() {
            let (at, old) = follower.launch(node)?;
            let function = &function.on_sms_of(old.function.sms());
            let driver = function.context().enter()?;
            let config = check_successor(&driver, (&old.function, old.config), (function, shape))?;
            if follower.follows_a_trigger(at) {
                function.require_can_wait()?;
            }
            // SAFETY: the caller's contract.
            let arguments = Some(unsafe { Arguments::copy(values, sizes) });
            let new = Launch { function: function.for_a_graph(), config, arguments, ..old.clone() };
            return follower.set_launch(at, new, Some(Hold::of_buffers(buffers)));
        }
        let position = self.find_kernel(node)?;
        let kernel = &mut self.changes.kernels[position];
        let function = &function.on_sms_of(kernel.function.sms());
        self.versions.first.source.lock(|locked| {
            let node = Version::own_node(locked, kernel.names.first)?;
            let config = locked.check_replacement(
                kernel.names.first,
                (&kernel.function, kernel.config),
                (function, shape),
            )?;
            // SAFETY: the caller's contract.
            unsafe {
                locked.driver.set_instance_node(
                    &mut self.raw,
                    node,
                    RawWork::Kernel(function.node_parameters(&config, values)),
                )?;
                keep(
                    &mut kernel.arguments,
                    (&mut self.holdings, kernel.names.latest),
                    values,
                    sizes,
                    buffers,
                );
            }
            (kernel.function, kernel.config) = (function.for_a_graph(), config);
            Ok(())
        })
    }

    /// The node's position among the changed kernels, to which it is added if need be.
    #[inline(always)]
    fn find_kernel(&mut self, node: Node) -> Result<usize> {
        match self.changes.positions.get(&node.address) {
            Some(&(position, serial)) if serial.may_be(node.graph) => Ok(position),
            _ => self.add_changed_kernel(node),
        }
    }

    #[cold]
    fn add_changed_kernel(&mut self, node: Node) -> Result<usize> {
        let (names, (table, kept)) = (self.versions.names(node)?, self.versions.latest());
        let at = table.position(names.latest);
        let (function, config) = match (at.and_then(|at| table.kernel(at)), kept) {
            (Some(kernel), _) => (table.function(kernel.function).clone(), kernel.config),
            (None, Some(latest)) => latest.source.lock(|locked| {
                latest.require_unchanged(locked, names.latest)?;
                locked.kernel(names.latest)
            })?,
            (None, None) => return Err(Refusal::NotAKernelNode.into()),
        };
        // No buffer has that identity, so the first new arguments replace what the node holds.
        let arguments = at.and_then(|at| table.arguments(at)).map(|(sizes, bytes)| KeptArguments {
            bytes: bytes.to_vec(),
            sizes_and_buffers: sizes.iter().map(|size| [*size, usize::MAX]).collect(),
        });
        let position = self.changes.kernels.len();
        self.changes.kernels.push(ChangedKernel { names, function, config, arguments });
        self.changes
            .positions
            .extend([names.first, names.latest].map(|name| (name.address, (position, name.graph))));
        Ok(position)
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

/// Keeps other threads off the graph, whose node an update reads. With its `Graph` and its other
/// instances gone there are none to keep off, and the table is needed only to see what was removed.
#[inline(always)]
fn lock_unless_alone(source: &Arc<Source>) -> Option<Guard<'_, Arc<NodeTable>>> {
    if Arc::strong_count(source) == 1 {
        // Sees the changes that the other owners made before they let go.
        fence(Ordering::Acquire);
        if !source.has_removed_nodes.load(Ordering::Relaxed) {
            return None;
        }
    }
    Some(source.table.lock())
}

/// Copies the arguments that a node has been given into `kept`, and has it hold their buffers.
///
/// # Safety
///
/// Each of `values` points at as many bytes as its entry of `sizes` says.
#[inline(always)]
unsafe fn keep(
    kept: &mut Option<KeptArguments>,
    node: (&mut Arc<Holdings>, Node),
    values: &Values,
    sizes: &[usize],
    buffers: &Buffers,
) {
    let given =
        || sizes.iter().zip(buffers).map(|(size, buffer)| [*size, identity(buffer.as_ref())]);
    let kept = match kept {
        Some(kept)
            if kept.sizes_and_buffers.len() == sizes.len()
                && given().zip(&kept.sizes_and_buffers).all(|(new, old)| new == *old) =>
        {
            kept
        }
        _ => kept.get_or_insert_default().refit(node, sizes, buffers),
    };
    let mut next = kept.bytes.as_mut_ptr();
    for (value, size) in values.iter().zip(sizes) {
        // SAFETY: the caller's contract, and `bytes` has room for all of `sizes`.
        unsafe {
            next.copy_from_nonoverlapping(value.cast(), *size);
            next = next.add(*size);
        }
    }
}

impl KeptArguments {
    #[inline(never)]
    fn refit(
        &mut self,
        (holdings, node): (&mut Arc<Holdings>, Node),
        sizes: &[usize],
        buffers: &Buffers,
    ) -> &mut Self {
        Arc::make_mut(holdings).replace(node, Hold::of_buffers(buffers));
        self.bytes.resize(sizes.iter().sum(), MaybeUninit::uninit());
        self.sizes_and_buffers.clear();
        self.sizes_and_buffers.extend(
            sizes.iter().zip(buffers).map(|(size, buffer)| [*size, identity(buffer.as_ref())]),
        );
        self
    }

    pub(super) fn values(&mut self) -> Vec<*mut c_void> {
        let mut next = self.bytes.as_mut_ptr();
        let value = |[size, _]: &[usize; 2]| {
            let start = next;
            next = next.wrapping_add(*size);
            start.cast()
        };
        self.sizes_and_buffers.iter().map(value).collect()
    }
}
