//! Instantiated graphs.

use super::{ByNode, Graph, Kernel, Known, Source};
use crate::arguments::Values;
use crate::context::Entered;
use crate::handle::{Handle, output};
use crate::lock::lock;
use crate::sys::{self, CUgraphInstantiate_flags, CUresult};
use crate::{AsStream, BorrowedStream, Dim3, KernelArgs, Node, Refusal, Result};
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, fence};
use std::sync::{Arc, MutexGuard};

/// Options for [`Graph::instantiate_with`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instantiation {
    node_priorities: bool,
}

impl Default for Instantiation {
    fn default() -> Self {
        Self { node_priorities: true }
    }
}

impl Instantiation {
    /// Whether each node runs at its own priority, which is the default here though not the
    /// driver's. Otherwise all run at the priority of the stream that the graph is launched on.
    #[must_use]
    pub fn node_priorities(mut self, honoured: bool) -> Self {
        self.node_priorities = honoured;
        self
    }
}

/// A graph that is ready to launch. It stays valid when its [`Graph`] is dropped or changed.
///
/// It can move between threads, and is used by one at a time, as the driver requires. Dropping it
/// does not wait: a launch already queued still runs.
#[doc(alias = "CUgraphExec")]
pub struct GraphExec {
    raw: Handle<sys::CUgraphExec_st>,
    source: Arc<Source>,
    /// Every node, with its launch once that is known.
    nodes: ByNode<Option<Instance>>,
    one_thread: PhantomData<Cell<()>>,
}

/// A kernel node as this instance has it.
struct Instance {
    kernel: Kernel,
    /// The arguments that replaced the source's, back to back, for a new grid to keep.
    arguments: Option<(Vec<MaybeUninit<u8>>, Vec<usize>)>,
}

impl Graph {
    /// Makes the graph ready to launch, with each node at its own priority.
    #[doc(alias = "cuGraphInstantiate")]
    pub fn instantiate(&self) -> Result<GraphExec> {
        self.instantiate_with(Instantiation::default())
    }

    /// Like [`instantiate`](Self::instantiate), with options.
    pub fn instantiate_with(&self, options: Instantiation) -> Result<GraphExec> {
        let flags = if options.node_priorities {
            CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY.0
        } else {
            0
        };
        let graph = self.0.lock()?;
        let mut nodes = ByNode::default();
        for node in graph.nodes()? {
            let kernel = graph.known.kernels.get(node).cloned();
            nodes.insert(node, kernel.map(|kernel| Instance { kernel, arguments: None }));
        }
        // SAFETY: the graph is ours alone, and the pointer is to a local.
        let raw = output(|raw| unsafe {
            graph.driver.cuGraphInstantiateWithFlags(raw, graph.raw(), flags.into())
        })
        .map_err(|error| {
            error.hinting(CUresult::CUDA_ERROR_INVALID_VALUE, "the edges may form a cycle")
        })?;
        Ok(GraphExec { raw: Handle(raw), source: self.0.clone(), nodes, one_thread: PhantomData })
    }
}

impl GraphExec {
    /// Queues the whole graph on `stream`.
    ///
    /// # Safety
    ///
    /// What [`Function::launch`](crate::Function::launch) asks holds now for each of its kernels:
    /// above all, the memory that they use is still alive. So is whatever its other nodes use,
    /// such as the host memory of a copy that another library captured, and nothing else is using it.
    #[doc(alias = "cuGraphLaunch")]
    pub unsafe fn launch(&self, stream: &(impl AsStream + ?Sized)) -> Result<()> {
        let stream = stream.as_stream();
        self.admit(&stream)?;
        // SAFETY: the caller's contract; both handles are alive.
        unsafe { stream.enter()?.cuGraphLaunch(self.as_raw(), stream.raw()) }.map_err(Into::into)
    }

    /// Sends the graph to the device without running it. That takes time off its first launch, and
    /// a graph whose kernels update its own nodes needs it.
    #[doc(alias = "cuGraphUpload")]
    pub fn upload(&self, stream: &(impl AsStream + ?Sized)) -> Result<()> {
        let stream = stream.as_stream();
        self.admit(&stream)?;
        // SAFETY: both handles are alive.
        unsafe { stream.enter()?.cuGraphUpload(self.as_raw(), stream.raw()) }.map_err(Into::into)
    }

    fn admit(&self, stream: &BorrowedStream) -> Result<()> {
        stream.borrowed_context().require_same(
            "stream",
            self.source.context.as_borrowed(),
            "graph",
        )?;
        stream.refuse_under_capture(
            "using an instantiated graph",
            "launch its kernels into the capture instead",
        )
    }

    /// Gives a kernel node new arguments for later launches, checked as a launch's are.
    ///
    /// # Safety
    ///
    /// The arguments are what the kernel takes; their number and sizes are checked from CUDA 12.4 on.
    #[doc(alias = "cuGraphExecKernelNodeSetParams")]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn set_arguments(
        &mut self,
        node: Node,
        mut arguments: impl KernelArgs,
    ) -> Result<()> {
        let Instance { kernel, arguments: kept } = instance(&mut self.nodes, &self.source, node)?;
        kernel.function.named(|| kernel.function.check_arguments(arguments.sizes()))?;
        // SAFETY: the caller vouches for the arguments, which have these sizes.
        arguments.with_values(|values, sizes| unsafe {
            {
                let (_source, driver) = (hold(&self.source), self.source.context.enter()?);
                update(&driver, self.raw, node, kernel, &kernel.parameters(values))?;
            }
            keep(kept.get_or_insert_default(), values, sizes);
            Ok(())
        })
    }

    /// Gives a kernel node a new grid for later launches, checked as a launch's is.
    pub fn set_grid(&mut self, node: Node, grid: impl Into<Dim3>) -> Result<()> {
        let Instance { kernel, arguments } = instance(&mut self.nodes, &self.source, node)?;
        let changed =
            Kernel { config: kernel.config.grid(grid), function: kernel.function.clone() };
        changed.function.named(|| {
            changed.function.check(&changed.config)?;
            let (source, mut values) = (self.source.lock()?, Vec::new());
            let launch = match arguments {
                Some((bytes, sizes)) => {
                    sizes.iter().fold(bytes.as_mut_ptr(), |start, size| {
                        values.push(start.cast());
                        start.wrapping_add(*size)
                    });
                    changed.parameters(&mut values)
                }
                None => {
                    let source = source.parameters(node)?;
                    sys::CUDA_KERNEL_NODE_PARAMS {
                        kernelParams: source.kernelParams,
                        extra: source.extra,
                        ..changed.parameters(&mut [])
                    }
                }
            };
            // SAFETY: the arguments are a copy of the last ones accepted, or the source node's own.
            unsafe { update(&source.driver, self.raw, node, &changed, &launch) }
        })?;
        *kernel = changed;
        Ok(())
    }

    /// The driver's handle.
    pub fn as_raw(&self) -> sys::CUgraphExec {
        self.raw.get()
    }
}

#[inline(always)]
fn instance<'a>(
    nodes: &'a mut ByNode<Option<Instance>>,
    source: &Source,
    node: Node,
) -> Result<&'a mut Instance> {
    match nodes.get_mut(node) {
        Some(Some(instance)) => Ok(instance),
        unknown => learn(unknown, source, node),
    }
}

#[cold]
fn learn<'a>(
    slot: Option<&'a mut Option<Instance>>,
    source: &Source,
    node: Node,
) -> Result<&'a mut Instance> {
    let slot = slot.ok_or(Refusal::NotInGraph)?;
    Ok(slot.insert(Instance { kernel: source.lock()?.kernel(node)?, arguments: None }))
}

/// Keeps other threads off the source graph. With its `Graph` gone there are none to keep off.
#[inline(always)]
fn hold(source: &Arc<Source>) -> Option<MutexGuard<'_, Known>> {
    if Arc::strong_count(source) == 1 {
        // Sees the changes that the other owners made before they let go.
        fence(Ordering::Acquire);
        return None;
    }
    Some(lock(&source.known))
}

/// # Safety
///
/// `node` is a kernel of the graph that `raw` is an instance of, which the driver reads and so no
/// other thread is using. `launch` has the node's arguments.
#[inline(always)]
unsafe fn update(
    driver: &Entered,
    raw: Handle<sys::CUgraphExec_st>,
    node: Node,
    kernel: &Kernel,
    launch: &sys::CUDA_KERNEL_NODE_PARAMS,
) -> Result<()> {
    // SAFETY: the caller's contract.
    match unsafe { driver.cuGraphExecKernelNodeSetParams_v2(raw.get(), node.as_raw(), launch) } {
        Ok(()) => Ok(()),
        Err(cause) => kernel.function.named(|| Err(cause.into())),
    }
}

/// # Safety
///
/// Each of `values` points at as many bytes as its entry of `sizes` says.
#[inline(always)]
unsafe fn keep(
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

impl std::fmt::Debug for GraphExec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("GraphExec").field(&self.raw).finish()
    }
}

impl Drop for GraphExec {
    fn drop(&mut self) {
        let raw = self.raw;
        // SAFETY: the instance is ours, and the driver keeps it for a launch in flight.
        self.source.context.release(move |driver| unsafe { driver.cuGraphExecDestroy(raw.get()) });
    }
}
