//! The memory that a node touches, by proof or by the user's promise.
//!
//! The planner compares ranges of addresses. A temporary is given made-up addresses for its slot,
//! which lie above all real addresses. All memory that may be mapped twice shares one range.

use super::temporaries::{Reference, SOURCE, TARGET, Temporaries, cannot_overlap};
use crate::base::address_map::AddressMap;
use crate::base::dim::Dim3;
use crate::driver::entry::EnteredContext;
use crate::driver::memory::{KnownMemory, MemoryKind};
use crate::driver::transfer_ranges::CopyAddress;
use crate::error::Result;
use crate::graph::work::{Launch, Work};
use crate::kernel::arguments::readable::ReadableArguments;
use crate::kernel::arguments::readable::Word;
use crate::kernel::function::Function;
use crate::overlap::copies::variable_address;
use crate::overlap::hindrance::Hindrance;
use crate::overlap::options::Overlap;
use cuda_launch_plan::Touch;
use cuda_launch_ptx::{Argument, Base, Footprint, LaunchValues, Reach, Unbounded, Untraced};
use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

/// Smaller numbers are taken not to be addresses, so that the driver need not be asked about sizes
/// and counts.
pub(super) const LEAST_ADDRESS: u64 = 1 << 24;

/// The most bytes that one thread stores at once.
const WIDEST_STORE: u64 = 16;

/// The range that stands for all memory that may be mapped at two addresses, and for variables
/// whose addresses the driver does not report.
const ALIASED_MEMORY: Range<u64> = 1..2;

/// The range that stands for the L2 cache, and the smallest write that is taken to need that cache.
const L2_CACHE: Range<u64> = 2..3;
const LARGE_WRITE: u64 = 2 << 20;

fn slot_start(slot: usize) -> u64 {
    (1 << 63) + ((slot as u64) << 40)
}

/// All the memory that one node may touch.
#[derive(Clone, Default)]
pub(super) struct Trace {
    pub(super) touches: Vec<Touch>,
    /// The allocations that `touches` was derived from. One may be freed later, and another
    /// allocation may take its address, which makes the trace stale.
    allocations: Vec<KnownMemory>,
    /// The [indices](Word::index) of the words that the kernel was proved to use as pointers.
    proved_pointers: Vec<usize>,
    /// Whether the kernel was proved to write at most `WIDEST_STORE` bytes through one of its
    /// pointers, as it would to set a flag.
    has_flag_sized_write: bool,
    /// Why the node keeps its order although its memory is known: it may be signalling other work.
    pub(super) signal: Option<Hindrance>,
}

/// The memory that a pointer points into.
struct Target {
    /// The pointer, in the planner's addresses.
    address: u64,
    memory: KnownMemory,
    /// Whether `memory` was looked up in the driver, and is not one of the graph's own allocations.
    is_from_driver: bool,
}

/// The cache key of a proof: a kernel's identity, its grid and block, its arguments with the
/// pointers zeroed, and the parameter and offset of each pointer.
type ProofKey = (usize, [Dim3; 2], Vec<u64>, Vec<(usize, usize)>);

/// Works out the [`Trace`] of each node. Its caches are valid for one pass over a graph.
pub(super) struct Tracer<'a> {
    driver: &'a EnteredContext,
    options: &'a Overlap,
    temporaries: &'a Temporaries,
    /// The slot of each temporary. If this is empty, each temporary has a slot of its own.
    slots: &'a [usize],
    /// The driver's answers, by address. Most buffers are used by several nodes.
    memories: RefCell<AddressMap<Option<KnownMemory>>>,
    /// The proofs so far. Most launches recur with other buffers, and then share a proof.
    proofs: HashMap<ProofKey, Result<Arc<[Reach]>, Arc<Unbounded>>>,
}

impl<'a> Tracer<'a> {
    pub(super) fn new(
        driver: &'a EnteredContext,
        options: &'a Overlap,
        temporaries: &'a Temporaries,
        slots: &'a [usize],
    ) -> Self {
        Self {
            driver,
            options,
            temporaries,
            slots,
            memories: RefCell::default(),
            proofs: HashMap::new(),
        }
    }

    fn memory_at(&self, address: u64) -> Result<Option<KnownMemory>> {
        Ok(match self.memories.borrow_mut().entry(address as usize) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(self.driver.memory_at(address)?).clone(),
        })
    }

    pub(super) fn has_temporaries(&self) -> bool {
        !self.temporaries.all.is_empty()
    }

    /// Whether the allocations that `trace` was derived from are unchanged.
    pub(super) fn is_current(&self, trace: &Trace) -> Result<bool> {
        for memory in &trace.allocations {
            if self.memory_at(memory.range.start)?.as_ref() != Some(memory) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Traces the node at `at`. If the node is a kernel, `kernel` is its function with the PTX
    /// attached, or the reason why the PTX is not known.
    pub(super) fn trace(
        &mut self,
        at: usize,
        work: &Work,
        kernel: Option<&Result<Function, Hindrance>>,
    ) -> Result<Result<Trace, Hindrance>> {
        let references = Vec::from_iter(self.temporaries.references(at).copied());
        let (Work::Kernel(launch), Some(kernel)) = (work, kernel) else {
            return self.trace_transfer(work, &references);
        };
        let trace = match kernel {
            Ok(function) => self.trace_kernel(function, launch, &references)?,
            Err(hindrance) => Err(hindrance.clone()),
        };
        self.require_movable(at, &trace, &references)
            .map_err(|error| error.with_kernel(&launch.function.name().into()))?;
        Ok(trace)
    }

    /// Refuses the graph unless `references` has every pointer by which the kernel at `at` may
    /// reach the graph's allocations, since those allocations are moved.
    fn require_movable(
        &self,
        at: usize,
        trace: &Result<Trace, Hindrance>,
        references: &[Reference],
    ) -> Result<()> {
        let is_beside_exposed =
            self.temporaries.kernels_near_exposed_memory.binary_search(&at).is_ok();
        if self.options.assumes_in_bounds {
            return match trace {
                Err(Hindrance::Untraced(cause))
                    if is_beside_exposed && matches!(**cause, Untraced::LoadedPointer(_)) =>
                {
                    Err(cannot_overlap(
                        "its allocations have to move, and this kernel follows a pointer that it loads from memory",
                        "allocate before the capture",
                    ))
                }
                _ => Ok(()),
            };
        }
        let is_proved = |it: &Reference| {
            trace.as_ref().is_ok_and(|trace| trace.proved_pointers.contains(&it.place))
        };
        if (is_beside_exposed && trace.is_err())
            || references.iter().any(|it| it.is_doubtful && !is_proved(it))
        {
            return Err(cannot_overlap(
                "its allocations have to move, and nothing proves that this kernel reaches them only through its arguments",
                "say so with `Overlap::assume_in_bounds`, or allocate before the capture",
            ));
        }
        Ok(())
    }

    /// Traces a copy or a fill. Running work may be polling what it writes, so it can be reordered
    /// only with `assume_in_bounds`.
    fn trace_transfer(
        &self,
        work: &Work,
        references: &[Reference],
    ) -> Result<Result<Trace, Hindrance>> {
        let (ends, bytes) = match work {
            _ if !self.options.assumes_in_bounds => return Ok(Err(Hindrance::NotAKernel)),
            Work::Copy(copy) => ([Some(copy.to), Some(copy.from)], copy.bytes),
            Work::Fill(fill) => {
                ([Some(CopyAddress::Device(fill.to)), None], fill.count * fill.stride)
            }
            _ => return Ok(Err(Hindrance::NotAKernel)),
        };
        let mut trace = Trace::default();
        for (place, end) in [TARGET, SOURCE].into_iter().zip(ends) {
            let target = match end {
                Some(CopyAddress::Device(address)) => self.target(address.0, place, references)?,
                Some(CopyAddress::Host(_)) => None,
                None => continue,
            };
            let Some(target) = target else { return Ok(Err(Hindrance::NotAKernel)) };
            trace.add(&target, target.address..target.address + bytes as u64, place == TARGET);
        }
        Ok(Ok(trace))
    }

    fn trace_kernel(
        &mut self,
        function: &Function,
        launch: &Launch,
        references: &[Reference],
    ) -> Result<Result<Trace, Hindrance>> {
        let arguments = launch.readable_arguments().filter(|it| !it.is_packed());
        let Some((footprint, arguments)) = function.ptx_facts().footprint().zip(arguments) else {
            return Ok(Err(Hindrance::UnknownArguments));
        };
        let is_promised = self.options.assumes_in_bounds;
        // A pointer into a declared buffer may stand for a larger one, such as the arena that it
        // was cut from.
        let is_declared = |word: Word| self.options.declared_buffer_at(word.value).is_some();
        let proof = (!is_promised || arguments.words().any(is_declared))
            .then(|| self.trace_by_proof(function, launch, arguments, references))
            .transpose()?;
        let mut trace = match proof {
            Some(proof) if !is_promised || proof.is_ok() => proof,
            _ => self.trace_by_promise(function, footprint, arguments, references)?,
        };
        if let Ok(trace) = &mut trace
            && !is_promised
            && (footprint.has_atomics || trace.has_flag_sized_write || only_writes(footprint))
        {
            trace.signal.get_or_insert(Hindrance::MayRaiseFlag);
        }
        if let (Ok(trace), Some(place)) = (&mut trace, &footprint.communicates) {
            trace.signal = Some(Hindrance::Communicates(place.clone().into()));
        }
        Ok(trace)
    }

    /// Proves which bytes the launch can reach. Each range must lie within the allocation that its
    /// pointer points into.
    fn trace_by_proof(
        &mut self,
        function: &Function,
        launch: &Launch,
        arguments: ReadableArguments,
        references: &[Reference],
    ) -> Result<Result<Trace, Hindrance>> {
        let (mut pointers, mut numbers) = (Vec::<(Word, Target)>::new(), arguments.to_vec());
        for word in arguments.words() {
            if let Some(target) = self.target(word.value, word.index, references)? {
                numbers[word.index] = 0;
                pointers.push((word, target));
            }
        }
        let Some(bounds) = function.ptx_facts().bounds() else { return Ok(Err(Hindrance::NoPtx)) };
        let (grid, block) = (launch.config.grid, launch.config.block);
        let places = pointers.iter().map(|(word, _)| (word.parameter, word.offset)).collect();
        let proof = self
            .proofs
            .entry((function.identity(), [grid, block], numbers, places))
            .or_insert_with_key(|(.., pointers)| {
                let arguments = &Vec::from_iter(arguments.bytes());
                let values =
                    LaunchValues { grid: grid.into(), block: block.into(), arguments, pointers };
                bounds.reach(&values).map(Arc::from).map_err(Arc::new)
            });
        let reaches = match proof.clone() {
            Ok(reaches) => reaches,
            Err(cause) => return Ok(Err(Hindrance::Unbounded(cause))),
        };
        let mut trace = Trace::default();
        for Reach { base, bytes, writes, .. } in reaches.iter() {
            let moved = |target: &Target| {
                Some(
                    target.address.checked_add_signed(bytes.start)?
                        ..target.address.checked_add_signed(bytes.end)?,
                )
            };
            match base {
                Base::Argument { parameter, offset } => {
                    let pointer = pointers
                        .iter()
                        .find(|(word, _)| (word.parameter, word.offset) == (*parameter, *offset));
                    let within = pointer.and_then(|(word, target)| {
                        let Range { start, end } = target.memory.range;
                        Some((
                            word,
                            target,
                            moved(target).filter(|it| start <= it.start && it.end <= end)?,
                        ))
                    });
                    let Some((word, target, range)) = within else {
                        return Ok(Err(Hindrance::MayLeaveBuffer(*parameter)));
                    };
                    trace.add_proved(target, range, *writes);
                    trace.proved_pointers.push(word.index);
                }
                Base::Variable(name) => match self.variable(function, name)? {
                    Some(target) => match moved(&target).filter(|it| {
                        target.memory.range.start <= it.start && it.end <= target.memory.range.end
                    }) {
                        Some(range) => trace.add_proved(&target, range, *writes),
                        None => return Ok(Err(Hindrance::MayLeaveVariable)),
                    },
                    None => trace.touches.push(Touch { range: ALIASED_MEMORY, writes: *writes }),
                },
            }
        }
        Ok(Ok(trace))
    }

    /// Traces a kernel under `assume_in_bounds`: it touches the whole of each buffer that its
    /// pointers point into.
    fn trace_by_promise(
        &self,
        function: &Function,
        footprint: &Footprint,
        arguments: ReadableArguments,
        references: &[Reference],
    ) -> Result<Result<Trace, Hindrance>> {
        let (mut targets, mut failure) = (Vec::with_capacity(4), Ok(()));
        let uses = footprint.buffers(|parameter, offset| {
            let Some(word) = arguments.word(parameter, offset) else { return Argument::Other };
            match self.target(word.value, word.index, references) {
                Ok(Some(target)) => targets.push((word, target)),
                Ok(None) if word.value == 0 => return Argument::Null,
                Ok(None) => return Argument::Other,
                Err(error) => failure = Err(error),
            }
            Argument::Buffer
        });
        let uses = match failure.map(|()| uses)? {
            Ok(uses) => uses,
            Err(cause) => return Ok(Err(Hindrance::Untraced(cause.into()))),
        };
        let mut trace = Trace::default();
        for (used, (_, target)) in uses.iter().zip(&targets) {
            trace.add(target, self.buffer_of(target), used.usage.writes);
        }
        // A loop down from `end` to `begin` accesses memory only through `end`, which may also be
        // the start of the next buffer. So count the buffer of `begin` as used too.
        let is_only_a_bound =
            |word: &Word| targets.iter().all(|(used, _)| used.value != word.value);
        for word in arguments.words().filter(|it| it.value >= LEAST_ADDRESS).filter(is_only_a_bound)
        {
            let Some(begin) = self.target(word.value, word.index, references)? else { continue };
            let buffer = self.buffer_of(&begin);
            for (used, _) in
                uses.iter().zip(&targets).filter(|(_, (_, end))| end.address == buffer.end)
            {
                trace.add(&begin, buffer.clone(), used.usage.writes);
            }
        }
        for variable in &footprint.variables {
            let writes = variable.usage.writes;
            match self.variable(function, &variable.name)? {
                Some(target) => trace.add(&target, self.buffer_of(&target), writes),
                None => trace.touches.push(Touch { range: ALIASED_MEMORY, writes }),
            }
        }
        Ok(Ok(trace))
    }

    /// The declared buffer that the target is in, or else its allocation. A pointer to an
    /// allocation's start may stand for the whole allocation.
    fn buffer_of(&self, Target { address, memory, .. }: &Target) -> Range<u64> {
        let Range { start, end } = memory.range;
        self.options
            .declared_buffer_at(*address)
            .filter(|_| *address != start)
            .map_or(start..end, |it| it.start.max(start)..it.end.min(end))
    }

    fn variable(&self, function: &Function, name: &str) -> Result<Option<Target>> {
        variable_address(function, name)?.map_or(Ok(None), |address| self.target(address, 0, &[]))
    }

    /// The memory that `address` points into, if any. The address is at `place` in a node that has
    /// these `references`.
    fn target(
        &self,
        address: u64,
        place: usize,
        references: &[Reference],
    ) -> Result<Option<Target>> {
        let own = |address, range| Target {
            address,
            memory: KnownMemory { range, kind: MemoryKind::Device },
            is_from_driver: false,
        };
        if address < LEAST_ADDRESS {
            return Ok(None);
        }
        if let Some(Reference { temporary, offset, .. }) =
            references.iter().find(|it| it.place == place)
        {
            let start = slot_start(*self.slots.get(*temporary).unwrap_or(temporary));
            return Ok(Some(own(
                start + offset,
                start..start + self.temporaries.all[*temporary].bytes,
            )));
        }
        if let Some(range) = self.temporaries.lasting_at(address) {
            return Ok(Some(own(address, range.clone())));
        }
        Ok(self.memory_at(address)?.map(|memory| Target { address, memory, is_from_driver: true }))
    }
}

/// Whether the kernel writes memory and reads none, as a fill does.
fn only_writes(footprint: &Footprint) -> bool {
    let uses = || footprint.parameters.iter().chain(footprint.variables.iter().map(|it| &it.usage));
    uses().any(|it| it.writes) && !uses().any(|it| it.reads)
}

impl Trace {
    /// Keeps the launches that write a large buffer in their order. If such launches fill the GPU,
    /// they gain nothing side by side, and evict each other's results before those are read.
    pub(super) fn claim_the_cache_if_large(&mut self) {
        let is_large = |it: &Touch| it.writes && it.range.end - it.range.start >= LARGE_WRITE;
        if self.touches.iter().any(is_large) {
            self.touches.push(Touch::write(L2_CACHE));
        }
    }

    /// Adds a touch. Only a written allocation is kept for `is_current`: a clash needs a writer,
    /// and the writer's allocation then contains the reader's pointer.
    fn add(&mut self, target: &Target, range: Range<u64>, writes: bool) {
        self.touches.push(Touch { range, writes });
        if writes && target.is_from_driver {
            self.allocations.push(target.memory.clone());
        }
        if writes && target.memory.kind == MemoryKind::SharedWithHost {
            self.signal = Some(Hindrance::WritesHostMemory);
        }
    }

    fn add_proved(&mut self, target: &Target, range: Range<u64>, writes: bool) {
        self.has_flag_sized_write |= writes && range.end - range.start <= WIDEST_STORE;
        self.add(
            target,
            if target.memory.kind == MemoryKind::Device { range } else { ALIASED_MEMORY },
            writes,
        );
        if !writes && target.is_from_driver {
            self.allocations.push(target.memory.clone());
        }
    }
}
