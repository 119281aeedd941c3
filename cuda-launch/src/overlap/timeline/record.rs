//! Recording when each kernel of a replay ran.

use super::critical_path::{CriticalPath, Observed};
use super::untimed::{CLOCK, Dependencies, StandIns};
use crate::attribute::config::LaunchConfig;
use crate::base::dim::Dim3;
use crate::base::node::Node;
use crate::base::pointer::DevicePointer;
use crate::base::token::Sealed;
use crate::driver::edge::EdgeKind;
use crate::error::{Error, Result};
use crate::graph::handle::Graph;
use crate::graph::work::{Launch, Work};
use crate::kernel::function::Function;
use crate::memory::buffer::DeviceBuffer;
use crate::memory::traits::DeviceMemory;
use crate::overlap::copies::load_copy;
use crate::overlap::graph::snapshot::outline_with_clone;
use crate::overlap::hindrance::Hindrance;
use crate::overlap::options::Overlap;
use crate::stream::handle::BorrowedStream;
use cuda_launch_ptx::Stamps;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

/// The last of these replays is the one that is timed.
const REPLAYS: usize = 3;

/// When each kernel of one replay ran, by the GPU's own timer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Timeline {
    /// The timed kernels, in the order of the graph's `nodes`. Remove those that a picture need not
    /// show.
    pub kernels: Vec<KernelSpan>,
    /// The kernels that could not be given a timer, and why. Other kinds of node are in neither
    /// list.
    pub untimed: Vec<(Node, Hindrance)>,
    /// The chain of nodes that decided how long the replay took, including untimed nodes.
    pub critical_path: CriticalPath,
}

/// When one kernel ran, measured from the start of the replay.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KernelSpan {
    /// The kernel's node in the graph that was timed.
    pub node: Node,
    /// The kernel's name.
    pub name: String,
    /// The launch's grid.
    pub grid: Dim3,
    /// When the kernel's first block started.
    pub start: Duration,
    /// When the first block finished waiting for the kernel's producers. Without PDL, this is the
    /// start.
    pub ready: Duration,
    /// When the kernel's last thread returned. A thread that exits inside a called function is not
    /// seen.
    pub end: Duration,
}

/// # Safety
///
/// As for [`Graph::timeline`].
pub(crate) unsafe fn record_timeline(
    graph: &Graph,
    stream: &BorrowedStream,
    options: &Overlap,
    restore: &mut dyn FnMut() -> Result<()>,
) -> Result<Timeline> {
    let (outline, clone) = outline_with_clone(graph)?;
    let count = outline.top_level_count();
    // Each node has a slot, and may need a clock. One more clock may mark the start.
    let words = DeviceBuffer::<u64>::zeroed(graph.context(), (2 * count + 1) * Stamps::WORDS)?;
    let address_of = |slot: usize| -> Result<DevicePointer> {
        Ok(words.slice(slot * Stamps::WORDS..)?.address_for_tracked_use(Sealed(())))
    };
    let (mut timed, mut untimed, mut copies) = (Vec::new(), Vec::new(), HashMap::new());
    for (at, launch) in outline.launches().take_while(|(at, _)| *at < count) {
        let copy = match copies.entry(launch.function.identity()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(timed_copy(&launch.function, options)?),
        };
        let address = address_of(at)?;
        match copy.clone().and_then(|copy| with_timer(launch, copy, address.0)) {
            Ok(launch) => timed.push((at, Work::Kernel(launch))),
            Err(hindrance) => untimed.push((outline.nodes[at], hindrance)),
        }
    }
    let mut is_timed = vec![false; count];
    timed.iter().for_each(|(at, _)| is_timed[*at] = true);
    let dependencies = Dependencies::of(&outline);
    let StandIns { slots: stand_ins, clocks } = dependencies.stand_ins(&outline, &is_timed);

    let twins = clone.nodes.clone();
    // SAFETY: each copy takes its kernel's arguments and then a pointer into `words`, which
    // outlives the replays.
    let clone = unsafe { clone.with_work(timed.iter().map(|(at, work)| (*at, work)))? };
    if !clocks.is_empty() {
        let clock = graph.context().load_module(CLOCK)?.function("timeline_clock")?;
        let clock = timed_copy(&clock, options)?.map_err(|it| Error::other(it.to_string()))?;
        let (clock, config) = (clock.on(stream)?, LaunchConfig::new(1, 1));
        for (slot, follows) in (count..).zip(&clocks) {
            let producer = follows.and_then(|at| twins[at]);
            // SAFETY: a clock takes only the pointer into `words`.
            let node = unsafe {
                clone.add_kernel(&clock, &config, (address_of(slot)?,), producer.as_slice())?
            };
            // With no edges, the clock for the start could be queued behind the nodes that it times.
            if follows.is_none() {
                for root in dependencies.untimed_roots(&is_timed).filter_map(|at| twins[at]) {
                    clone.add_edge(node, root, EdgeKind::Full)?;
                }
            }
        }
    }
    let instance = clone.instantiate()?;
    for _ in 0..REPLAYS {
        restore()?;
        // SAFETY: the caller's contract.
        unsafe { instance.launch(stream)? };
    }

    let words = words.to_vec(stream)?;
    let stamps_of = |slot: usize| Stamps::read(words[slot * Stamps::WORDS..].first_chunk()?);
    let origin = (0..count + clocks.len()).filter_map(stamps_of).map(|it| it.start).min();
    let time = |stamp: u64| Duration::from_nanos(stamp - origin.unwrap_or(0));
    let span = |(at, work): &(usize, Work)| {
        let launch = work.launch()?;
        stamps_of(*at).map(|stamps| KernelSpan {
            node: outline.nodes[*at],
            name: launch.function.name().to_owned(),
            grid: launch.config.grid,
            start: time(stamps.start),
            ready: time(stamps.ready),
            end: time(stamps.end),
        })
    };
    let observed = |at: usize| {
        let work = &outline.work[at];
        let (own, stand_in) = (stamps_of(at), stand_ins[at].and_then(stamps_of));
        Observed {
            node: outline.nodes[at],
            name: work.launch().map_or(work.kind().in_words(), |it| it.function.name()),
            producers: &dependencies.producers[at],
            ready: own.map(|it| time(it.ready)),
            end: own.map(|it| it.end).or(stand_in.map(|it| it.ready)).map(time),
        }
    };
    let nodes = Vec::from_iter((0..count).map(observed));
    Ok(Timeline {
        kernels: timed.iter().filter_map(span).collect(),
        untimed,
        critical_path: CriticalPath::through(&nodes, &dependencies.order),
    })
}

fn timed_copy(function: &Function, options: &Overlap) -> Result<Result<Function, Hindrance>> {
    let function = match options.with_known_ptx(function)? {
        Ok(known) => known,
        unknown => return Ok(unknown),
    };
    match load_copy(&function, |_, kernel, address_of| kernel.stamped(address_of))? {
        // The copy writes its start time before the wait. That is safe, as no other kernel reads
        // it.
        Ok(copy) => copy.vouched_for().map(Ok),
        Err(cause) => Ok(Err(cause.into())),
    }
}

/// Changes `launch` to run the timed `copy`, which writes its timestamps at `address`.
fn with_timer(launch: &Launch, copy: Function, address: u64) -> Result<Launch, Hindrance> {
    let mut arguments =
        launch.arguments.clone().filter(|it| !it.is_packed()).ok_or(Hindrance::UnknownArguments)?;
    arguments.push(&address.to_ne_bytes());
    let checked = copy.check_as_a_node(&launch.config);
    checked.map_err(|error| Hindrance::CopyFailed(error.to_string().into()))?;
    Ok(Launch { function: copy, arguments: Some(arguments), ..launch.clone() })
}
