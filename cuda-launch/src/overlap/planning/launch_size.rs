//! Estimating how large a launch is, which decides its trigger unless a plan does.

use super::planner::Planner;
use super::touches::LEAST_ADDRESS;
use crate::base::dim::Dim3;
use crate::base::sorting::sort_by_number;
use crate::error::{Error, Result};
use crate::graph::outline::Outline;
use crate::graph::work::{Launch, Work};
use crate::kernel::function::Function;
use cuda_launch_ptx::{LaunchValues, ThreadWork, Trigger, Use};
use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

/// A kernel with a loop is taken to run many rounds if it both reads and writes a buffer that has
/// more than this for each thread.
const MOST_BYTES_FOR_A_THREAD: u64 = 16;

/// The instructions of all the warps of a block, above which a launch is not short. An SM issues
/// 4,096 in about 0.6 µs. The higher limit is for a grid with at most
/// one block for every two SMs, whose blocks rarely come to share an SM.
const MOST_BLOCK_INSTRUCTIONS: u64 = 4096;
const MOST_BLOCK_INSTRUCTIONS_IN_A_SMALL_GRID: u64 = 16384;

/// Each load that waits for a store costs about 0.2 µs, and PDL saves about three times that.
const MOST_LOADS_BEHIND_STORES: usize = 2;

/// Answers questions about the launches of one graph. It caches the answers, since most launches
/// recur with other buffers.
pub(super) struct LaunchSizes<'a> {
    planner: &'a Planner,
    outline: Option<&'a Outline>,
    /// The graph's own allocations, sorted by address. The driver does not know them until the graph runs.
    allocations: OnceCell<Vec<Range<u64>>>,
    /// How many blocks run at once, by a function's identity, the threads of a block and its
    /// dynamic shared memory.
    resident: HashMap<(usize, u64, u32), u64>,
    /// The first thread's work, by a function's identity, the grid and block, and the arguments with
    /// every pointer made the same.
    threads: HashMap<(usize, [Dim3; 2], Vec<u64>), Option<ThreadWork>>,
}

impl<'a> LaunchSizes<'a> {
    pub(super) fn new(planner: &'a Planner, outline: Option<&'a Outline>) -> Self {
        let (allocations, resident, threads) = Default::default();
        Self { planner, outline, allocations, resident, threads }
    }

    /// The trigger without tuning: before the wait for a short launch, and none for any other. The
    /// next kernel starts early even with no trigger, once the last block has ended. `None` means
    /// that a copy would be slower than the kernel.
    pub(super) fn usual_trigger(
        &mut self,
        function: &Function,
        launch: &Launch,
    ) -> Result<Option<Trigger>> {
        let work = self.first_thread(function, launch).unwrap_or_default();
        if work.loads_behind_stores > MOST_LOADS_BEHIND_STORES {
            return Ok(None);
        }
        let is_short = launch.config.grid.count() <= self.resident(function, launch)? / 2
            && !computes_for_long(work, function, launch)?
            && !self.streams_large_buffers(function, launch)?;
        Ok(Some(if is_short { Trigger::BeforeWait } else { Trigger::Omitted }))
    }

    fn first_thread(&mut self, function: &Function, launch: &Launch) -> Option<ThreadWork> {
        let arguments = launch.readable_arguments().filter(|it| !it.is_packed())?;
        let (footprint, bounds) =
            function.ptx_facts().footprint().zip(function.ptx_facts().bounds())?;
        let is_accessed =
            |at: usize| footprint.parameters.get(at).is_some_and(|it| it.reads || it.writes);
        let (mut numbers, mut pointers) = (arguments.to_vec(), Vec::new());
        for word in
            arguments.words().filter(|it| it.value >= LEAST_ADDRESS && is_accessed(it.parameter))
        {
            numbers[word.index] = LEAST_ADDRESS;
            pointers.push((word.parameter, word.offset));
        }
        let (grid, block) = (launch.config.grid, launch.config.block);
        *self.threads.entry((function.identity(), [grid, block], numbers)).or_insert_with(|| {
            let (arguments, pointers) = (&Vec::from_iter(arguments.bytes()), &pointers);
            bounds.first_thread(&LaunchValues {
                grid: grid.into(),
                block: block.into(),
                arguments,
                pointers,
            })
        })
    }

    /// Whether the threads probably loop over the previous kernel's output. An early trigger slows a
    /// chain of such launches by up to 26%.
    fn streams_large_buffers(&self, function: &Function, launch: &Launch) -> Result<bool> {
        if function.ptx_facts().footprint().is_none_or(|it| !it.has_loop) {
            return Ok(false);
        }
        let most_bytes = launch
            .config
            .grid
            .count()
            .saturating_mul(launch.config.block.count() * MOST_BYTES_FOR_A_THREAD);
        let has_a_large_buffer = |is_wanted| {
            let buffers = self.buffers(function, launch, is_wanted, |address| {
                self.graph_allocation_at(address)
            })?;
            Ok::<_, Error>(
                buffers.iter().any(|(_, address, buffer)| buffer.end - address > most_bytes),
            )
        };
        Ok(has_a_large_buffer(|it| it.writes)? && has_a_large_buffer(|it| it.reads)?)
    }

    /// The allocation of the graph's own that `address` points into.
    fn graph_allocation_at(&self, address: u64) -> Option<Range<u64>> {
        let allocations = self.allocations.get_or_init(|| {
            let mut all = Vec::new();
            for work in self.outline.iter().flat_map(|it| &it.work) {
                if let Work::Allocation(range) = work {
                    all.push(range.clone());
                }
            }
            sort_by_number(&mut all, |range| range.start);
            all
        });
        let before = allocations[..allocations.partition_point(|it| it.start <= address)].last();
        before.filter(|range| range.contains(&address)).cloned()
    }

    /// How many of the launch's blocks run at once.
    pub(super) fn resident(
        &mut self,
        function: &Function,
        Launch { config, .. }: &Launch,
    ) -> Result<u64> {
        let key = (function.identity(), config.block.count(), config.dynamic_shared_memory);
        if function.ptx_facts().kernel().is_none() {
            return Ok(0);
        }
        if let Some(known) = self.resident.get(&key) {
            return Ok(*known);
        }
        let per_sm = match function.max_blocks_per_sm(config) {
            Err(error) if error.refusal().is_some() => 0,
            answer => answer?.0,
        };
        let blocks = u64::from(per_sm) * u64::from(function.sm_context().sm_count()?);
        Ok(*self.resident.entry(key).or_insert(blocks))
    }

    /// The position, the pointer and the buffer of each parameter whose use `is_wanted`.
    /// `other_memory` gives the buffer at an address that the driver does not know.
    pub(super) fn buffers(
        &self,
        function: &Function,
        launch: &Launch,
        is_wanted: fn(&Use) -> bool,
        other_memory: impl Fn(u64) -> Option<Range<u64>>,
    ) -> Result<Vec<(usize, u64, Range<u64>)>> {
        let (driver, mut found) = (self.planner.context.enter()?, Vec::new());
        let uses = function.ptx_facts().footprint().map_or(&[][..], |it| &it.parameters);
        let words = launch
            .readable_arguments()
            .into_iter()
            .filter(|it| !it.is_packed())
            .flat_map(|it| it.words());
        for word in
            words.filter(|word| word.is_whole && uses.get(word.parameter).is_some_and(is_wanted))
        {
            let memory = driver.memory_at(word.value)?.map(|it| it.range);
            let Some(memory) = memory.or_else(|| other_memory(word.value)) else { continue };
            let declared = self.planner.options.declared_buffer_at(word.value);
            let buffer = declared.map(|it| it.start..it.end.min(memory.end)).unwrap_or(memory);
            found.push((word.parameter, word.value, buffer));
        }
        Ok(found)
    }
}

/// Whether a block may have much to compute. Blocks that start early are placed wherever the previous
/// kernel has left room, so some SMs get more of them than others, and such a launch takes up to
/// twice as long.
fn computes_for_long(
    work: ThreadWork,
    function: &Function,
    Launch { config, .. }: &Launch,
) -> Result<bool> {
    let is_small_grid = config.grid.count() <= u64::from(function.sm_context().sm_count()? / 2);
    let most = if is_small_grid {
        MOST_BLOCK_INSTRUCTIONS_IN_A_SMALL_GRID
    } else {
        MOST_BLOCK_INSTRUCTIONS
    };
    Ok(work.instructions >= ThreadWork::MOST_INSTRUCTIONS
        || (work.has_unknown_loop && !is_small_grid)
        || work.instructions as u64 * config.block.count().div_ceil(32) > most)
}
