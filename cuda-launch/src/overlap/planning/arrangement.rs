//! The plan of an overlapped graph: its swapped kernels, its edges and its temporary memory.

use super::kernel_planner::{KernelPlan, KernelPlanner};
use super::planner::Planner;
use super::temporaries::{SOURCE, Temporaries, cycle, possible_pointers};
use super::touches::{Trace, Tracer};
use crate::base::address_map::AddressSet;
use crate::base::pointer::DevicePointer;
use crate::driver::transfer_ranges::CopyAddress;
use crate::error::Result;
use crate::graph::outline::Outline;
use crate::graph::work::{BufferIds, Launch, Work};
use crate::memory::backing::SharedAllocation;
use crate::overlap::hindrance::Hindrance;
use cuda_launch_plan::{EdgeKind, Order, Problem, Role, Slots, Touch, UserIndex};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

/// How the work of one outline runs in an overlapped graph. The lists are indexed by position.
#[derive(Clone)]
pub(crate) struct Arrangement {
    pub(crate) planner: Arc<Planner>,
    /// The plan for each node that is a kernel.
    pub(crate) kernels: Vec<Option<KernelPlan>>,
    /// The memory that each node touches, or why that is not known.
    pub(super) traces: Vec<Result<Trace, Hindrance>>,
    /// Each node's buffer ids, as of the last time that the whole graph was examined.
    pub(super) buffer_ids: Vec<Option<BufferIds>>,
    pub(crate) order: Arc<Order>,
    /// An index of which nodes use which memory, built at the first change to a single node.
    pub(super) users: Option<UserIndex>,
    pub(super) temporaries: Temporaries,
    pub(crate) slots: Arc<Slots>,
    /// Where each slot begins in `memory`.
    slot_offsets: Arc<[u64]>,
    pub(crate) memory: Option<Arc<SharedAllocation>>,
    /// The positions of the nodes that an instance has switched off.
    pub(crate) switched_off: AddressSet,
}

/// The arrangement that an instance had before, when a new one is planned.
#[derive(Clone, Copy)]
pub(crate) struct PreviousArrangement<'a> {
    /// Planned for an outline with the same kinds of node and the same edges. The new arrangement
    /// keeps its choices and all of its order.
    pub(crate) arrangement: &'a Arrangement,
    /// Whether to give up the branches, so that no later change needs another edge.
    pub(crate) keeps_all_order: bool,
}

impl Arrangement {
    pub(crate) fn new(
        planner: &Arc<Planner>,
        outline: &Outline,
        earlier: Option<PreviousArrangement>,
    ) -> Result<Self> {
        let (count, previous) = (outline.work.len(), earlier.map(|it| it.arrangement));
        let driver = planner.context.enter()?;
        let temporaries = Temporaries::find(outline, &planner.options, &driver)?;

        let mut has_early_edge = vec![false; count];
        for link in outline.links.iter().filter(|link| link.kind != EdgeKind::Full) {
            (has_early_edge[link.from], has_early_edge[link.to]) = (true, true);
        }
        let (mut kernel_planner, mut kernels) =
            (KernelPlanner::new(planner, Some(outline)), vec![None; count]);
        for (at, launch) in outline.launches() {
            let before = previous.and_then(|it| it.kernels[at].as_ref());
            kernels[at] = Some(kernel_planner.plan(launch, has_early_edge[at], before)?);
        }
        let trace_all = |slots: &[usize]| {
            let mut tracer = Tracer::new(&driver, &planner.options, &temporaries, slots);
            let trace =
                |at: usize| trace(planner, &mut tracer, at, &outline.work[at], &kernels[at]);
            (0..count).map(trace).collect::<Result<Vec<_>>>()
        };
        let mut traces = trace_all(&[])?;

        let role = |(work, kernel_plan): (&Work, &Option<KernelPlan>)| match kernel_plan {
            Some(kernel_plan) if kernel_plan.swap.is_ok() => Role::WaitingKernel,
            Some(_) => Role::Kernel,
            None if work.only_orders() => Role::Joint,
            None => Role::Other,
        };
        let has_branches = planner.has_branches() && !earlier.is_some_and(|it| it.keeps_all_order);
        let order = Order::new(&Problem {
            roles: &Vec::from_iter(outline.work.iter().zip(&kernels).map(role)),
            links: &outline.links,
            touches: &Vec::from_iter(
                (0..count).map(|at| reorderable_touches(&kernels[at], &traces[at])),
            ),
            kept: previous.map_or(&[], |it| it.order.links()),
            lanes: if has_branches { planner.choices.lanes } else { 1 },
        })
        .map_err(|_| cycle())?;

        let slots = Slots::new(&order, &temporaries.all);
        if !temporaries.all.is_empty() {
            traces = trace_all(&slots.of_temporary)?;
        }
        let offsets = slots
            .capacities
            .iter()
            .scan(0, |next, bytes| Some(std::mem::replace(next, *next + bytes)));
        let mut arrangement = Self {
            planner: planner.clone(),
            kernels,
            traces,
            buffer_ids: outline.buffer_ids(&driver)?,
            order: order.into(),
            users: None,
            temporaries,
            slot_offsets: offsets.collect(),
            slots: slots.into(),
            memory: None,
            switched_off: previous.map(|it| it.switched_off.clone()).unwrap_or_default(),
        };
        arrangement.allocate().map(|()| arrangement)
    }

    /// Allocates new memory for the temporaries, so that this arrangement and a clone of it can run
    /// at the same time.
    pub(crate) fn allocate(&mut self) -> Result<()> {
        let (context, bytes) = (&self.planner.context, self.slots.capacities.iter().sum::<u64>());
        if bytes > 0 {
            let driver = context.enter()?;
            let _relaxed = driver.relax_capture_mode()?;
            self.memory =
                Some(SharedAllocation::new(context, driver.allocate(bytes as usize)?, None).into());
        }
        Ok(())
    }

    /// The original's allocations that outlive its launch.
    pub(crate) fn lasting_allocations(&self) -> &[Range<u64>] {
        &self.temporaries.lasting
    }

    /// Whether a copy or a fill in `outline` uses an allocation that outlives the launch.
    pub(crate) fn transfers_lasting_memory(&self, outline: &Outline) -> bool {
        let transfers = outline.work.iter().filter(|work| work.launch().is_none());
        transfers
            .flat_map(possible_pointers)
            .any(|(_, address)| self.temporaries.lasting_at(address).is_some())
    }

    /// The memory that the node at `at` touches, or `None` if it keeps its order with every other
    /// node.
    pub(crate) fn touches(&self, at: usize) -> Option<&[Touch]> {
        reorderable_touches(&self.kernels[at], &self.traces[at])
    }

    /// Why the node at `at` keeps its order with every other node, if it does.
    pub(crate) fn keeps_order(&self, at: usize) -> Option<Hindrance> {
        let kernel_plan = self.kernels[at].as_ref();
        let of_trace = || self.traces[at].as_ref().map_or_else(Some, |trace| trace.signal.as_ref());
        let of_kernel =
            kernel_plan.and_then(|it| it.known.as_ref().err().or(it.fixed_because.as_ref()));
        self.planner.lack_of_branches().or_else(|| of_kernel.or_else(of_trace).cloned())
    }

    /// Whether switching off the node at `at` runs a kernel that only waits, instead of disabling
    /// the node in the driver.
    pub(crate) fn idles_when_off(&self, at: usize) -> bool {
        self.kernels[at].is_some() && self.planner.lack_of_pdl.is_none()
    }

    /// The work that the overlapped graph's node at `at` really does for `work`: with the swapped
    /// kernel, and with pointers to temporaries moved to their slots.
    pub(crate) fn planned_work<'a>(&self, at: usize, work: &'a Work) -> Result<Cow<'a, Work>> {
        if let Some(launch) =
            work.launch().filter(|_| self.idles_when_off(at) && self.switched_off.contains(&at))
        {
            return Ok(Cow::Owned(Work::Kernel(self.planner.idle_launch(launch)?)));
        }
        let mut actual = Cow::Borrowed(work);
        if let Some(KernelPlan { swap: Ok(swap), .. }) = &self.kernels[at] {
            actual
                .to_mut()
                .launch_mut()
                .into_iter()
                .for_each(|it| it.function = swap.function.clone());
        }
        let start = self.memory.as_ref().map_or(0, |memory| memory.address().0);
        for reference in self.temporaries.references(at) {
            let address = start
                + self.slot_offsets[self.slots.of_temporary[reference.temporary]]
                + reference.offset;
            match actual.to_mut() {
                Work::Kernel(Launch { arguments: Some(arguments), .. }) => {
                    arguments.set_word(reference.place, address)
                }
                Work::Copy(copy) if reference.place == SOURCE => {
                    copy.from = CopyAddress::Device(DevicePointer(address))
                }
                Work::Copy(copy) => copy.to = CopyAddress::Device(DevicePointer(address)),
                Work::Fill(fill) => fill.to = DevicePointer(address),
                _ => {}
            }
        }
        Ok(actual)
    }
}

/// Traces the node at `at`, unless neither branches nor temporaries need the result.
pub(super) fn trace(
    planner: &Planner,
    tracer: &mut Tracer,
    at: usize,
    work: &Work,
    kernel_plan: &Option<KernelPlan>,
) -> Result<Result<Trace, Hindrance>> {
    if !planner.has_branches() && !tracer.has_temporaries() {
        return Ok(Err(Hindrance::TurnedOff));
    }
    let mut trace = tracer.trace(at, work, kernel_plan.as_ref().map(|it| &it.known))?;
    if kernel_plan.as_ref().is_some_and(|it| it.fills_the_gpu) {
        trace.iter_mut().for_each(Trace::claim_the_cache_if_large);
    }
    Ok(trace)
}

/// The memory that a node touches, if the node is free to be reordered.
fn reorderable_touches<'a>(
    kernel_plan: &Option<KernelPlan>,
    trace: &'a Result<Trace, Hindrance>,
) -> Option<&'a [Touch]> {
    let is_fixed = kernel_plan.as_ref().is_some_and(|it| it.fixed_because.is_some());
    trace
        .as_ref()
        .ok()
        .filter(|trace| trace.signal.is_none() && !is_fixed)
        .map(|trace| &trace.touches[..])
}
