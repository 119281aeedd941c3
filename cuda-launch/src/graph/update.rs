//! Changing the kernels of an instance.

use super::instance::{GraphExec, UpdatedKernel};
use super::node_table::NodeTable;
use super::source::Source;
use crate::driver::function::Values;
use crate::driver::handle::Claimed;
use crate::driver::lock::Guard;
use crate::resource::arguments::KernelArgs;
use crate::resource::function::Function;
use crate::value::address_map::AddressMap;
use crate::value::dim::Dim3;
use crate::value::error::Result;
use crate::value::node::Node;
use crate::value::refusal::Refusal;
use crate::value::rules;
use std::collections::hash_map::Entry;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

impl GraphExec {
    /// Gives a kernel node new arguments for later launches, checked as a launch's are.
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
        let (source, raw) = (&self.source, &mut self.raw);
        let UpdatedKernel { function, config, arguments: kept } =
            find_kernel(&mut self.updated, &self.nodes, source, node)?;
        function.with_name(|| {
            rules::require(expected.is_none_or(|it| it.as_raw() == function.as_raw()), || Refusal::Invalid {
                setting: "node",
                problem: "launches this kernel, and not the typed function; use that of its own kernel",
            })?;
            function.check_arguments(arguments.sizes())?;
            // A typed function's were checked when it got its signature.
            if expected.is_some() { Ok(()) } else { function.check_kinds(arguments.kinds()) }
        })?;
        arguments.with_values(|values, sizes| {
            let launch = function.node_parameters(config, values);
            let (driver, unchanging) = (source.context.enter()?, lock_if_shared(source));
            // SAFETY: the node is a kernel of the graph, which no other thread is using. The caller
            // vouches for the arguments, which have these sizes.
            unsafe {
                let node = Claimed::new(source.raw.live(), &unchanging).node(node.as_raw());
                if let Err(cause) = driver.update_kernel_node(raw, node, &launch) {
                    return function.with_name(|| Err(cause.into()));
                }
                copy_arguments(kept.get_or_insert_default(), values, sizes);
            }
            Ok(())
        })
    }

    /// Gives a kernel node a new grid for later launches, checked as a launch's is.
    pub fn set_grid(&mut self, node: Node, grid: impl Into<Dim3>) -> Result<()> {
        self.replace_grid(node, grid.into())
    }

    fn replace_grid(&mut self, node: Node, grid: Dim3) -> Result<()> {
        let UpdatedKernel { function, config, arguments } =
            find_kernel(&mut self.updated, &self.nodes, &self.source, node)?;
        let changed = config.grid(grid);
        function.check(&changed)?;
        let mut values = Vec::new();
        if let Some((bytes, sizes)) = arguments {
            sizes.iter().fold(bytes.as_mut_ptr(), |start, size| {
                values.push(start.cast());
                start.wrapping_add(*size)
            });
        }
        let mut launch = function.node_parameters(&changed, &mut values);
        function.with_name(|| {
            self.source.lock(|locked| {
                let node = locked.own_node(node)?;
                if arguments.is_none() {
                    let original = locked.driver.kernel_node_parameters(node)?;
                    (launch.kernelParams, launch.extra) = (original.kernelParams, original.extra);
                }
                // SAFETY: the arguments are a copy of the last ones accepted, or the node's own.
                Ok(unsafe { locked.driver.update_kernel_node(&mut self.raw, node, &launch) }?)
            })
        })?;
        *config = changed;
        Ok(())
    }
}

#[inline(always)]
fn find_kernel<'a>(
    updated: &'a mut AddressMap<Box<UpdatedKernel>>,
    nodes: &NodeTable,
    source: &Source,
    node: Node,
) -> Result<&'a mut UpdatedKernel> {
    match updated.entry(node.address) {
        Entry::Occupied(known) if nodes.serial.may_be(node.graph) => Ok(known.into_mut()),
        entry => Ok(entry.or_insert(kernel_as_instantiated(nodes, source, node)?)),
    }
}

#[cold]
fn kernel_as_instantiated(
    nodes: &NodeTable,
    source: &Source,
    node: Node,
) -> Result<Box<UpdatedKernel>> {
    let (function, config) = match nodes.kernel(nodes.position(node).ok_or(Refusal::NotInGraph)?) {
        Some(kernel) => (nodes.function(kernel.function).clone(), kernel.config),
        None => source.lock(|locked| locked.kernel(node))?,
    };
    Ok(Box::new(UpdatedKernel { function, config, arguments: None }))
}

/// Keeps other threads off the graph, whose node an update reads. With its `Graph` and its other
/// instances gone there are none to keep off.
#[inline(always)]
fn lock_if_shared(source: &Arc<Source>) -> Option<Guard<'_, Arc<NodeTable>>> {
    if Arc::strong_count(source) == 1 {
        // Sees the changes that the other owners made before they let go.
        fence(Ordering::Acquire);
        return None;
    }
    Some(source.table.lock())
}

/// # Safety
///
/// Each of `values` points at as many bytes as its entry of `sizes` says.
#[inline(always)]
unsafe fn copy_arguments(
    (bytes, kept_sizes): &mut (Vec<MaybeUninit<u8>>, Vec<usize>),
    values: &Values,
    sizes: &[usize],
) {
    if kept_sizes != sizes {
        (*bytes, *kept_sizes) = (vec![MaybeUninit::uninit(); sizes.iter().sum()], sizes.to_vec());
    }
    let mut next = bytes.as_mut_ptr();
    for (value, size) in values.iter().zip(sizes) {
        // SAFETY: the caller's contract, and `bytes` has room for all of `sizes`.
        unsafe {
            next.copy_from_nonoverlapping(value.cast(), *size);
            next = next.add(*size);
        }
    }
}
