//! Deciding for each kernel whether it is swapped, and for which copy.

use super::choice::{Choice, LaunchClass, Prefetch};
use super::launch_size::LaunchSizes;
use super::planner::Planner;
use crate::attribute::config::LaunchConfig;
use crate::attribute::generated::attributes::Attribute;
use crate::base::dim::Dim3;
use crate::base::scope::Scope;
use crate::error::Result;
use crate::graph::outline::Outline;
use crate::graph::work::Launch;
use crate::kernel::function::Function;
use crate::overlap::copies::rewritten;
use crate::overlap::hindrance::Hindrance;
use cuda_launch_ptx::{Footprint, Rewrite, Trigger};
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// What was decided for one kernel node.
#[derive(Clone)]
pub(crate) struct KernelPlan {
    /// The node's original function, block and dynamic shared memory.
    original: (Function, Dim3, u32),
    /// The kernel with its PTX attached, or why the PTX is not known.
    pub(crate) known: Result<Function, Hindrance>,
    pub(crate) choice: Choice,
    pub(crate) swap: Result<Swap, Hindrance>,
    /// The hints of `choice` that are valid for this launch.
    pub(crate) hints: Vec<Attribute<'static>>,
    /// Why the kernel is neither swapped nor reordered, whatever its PTX shows.
    pub(super) fixed_because: Option<Hindrance>,
    /// Whether the grid has at least as many blocks as can be resident.
    pub(super) fills_the_gpu: bool,
}

/// The rewritten copy that replaces a kernel.
#[derive(Clone)]
pub(crate) struct Swap {
    pub(crate) function: Function,
    pub(crate) trigger: Trigger,
    /// The position of the pointer parameter to prefetch from, and the number of bytes.
    pub(crate) prefetch: Option<(usize, u64)>,
}

impl KernelPlan {
    /// Whether this plan is also valid for a new launch with the same attributes as the launch that
    /// it was made for.
    pub(super) fn is_valid_for(&self, Launch { function, config, .. }: &Launch) -> bool {
        let (own, block, shared_memory) = &self.original;
        own.is_same_kernel(function)
            && (*block, *shared_memory) == (config.block, config.dynamic_shared_memory)
            && !self.swap.as_ref().is_ok_and(|swap| swap.prefetch.is_some())
    }

    /// The kernel, with its PTX if known, which supplies the name if the driver reports none.
    pub(crate) fn function(&self) -> &Function {
        self.known.as_ref().unwrap_or(&self.original.0)
    }
}

/// Plans the kernels of one graph. It caches the driver's answers, since most kernels recur.
pub(super) struct KernelPlanner<'a> {
    planner: &'a Planner,
    /// The whole graph. With `None`, no buffer is known to be written.
    outline: Option<&'a Outline>,
    /// The first addresses of the buffers that a kernel is seen to write. Only a prefetch needs
    /// them.
    written: Option<HashSet<u64>>,
    /// Each kernel with its PTX, by the identity of the node's function.
    known: HashMap<usize, Result<Function, Hindrance>>,
    sizes: LaunchSizes<'a>,
    copies: HashMap<(usize, Rewrite), Result<Function, Hindrance>>,
    /// The last config that passed the launch checks, by the function's identity.
    passed: HashMap<usize, LaunchConfig<'static>>,
}

impl<'a> KernelPlanner<'a> {
    pub(super) fn new(planner: &'a Planner, outline: Option<&'a Outline>) -> Self {
        let (known, copies, passed) = Default::default();
        Self {
            planner,
            outline,
            written: None,
            known,
            sizes: LaunchSizes::new(planner, outline),
            copies,
            passed,
        }
    }

    /// Plans one kernel node. `earlier` is the plan that the same node had before a change.
    pub(super) fn plan(
        &mut self,
        launch: &Launch,
        has_early_edge: bool,
        earlier: Option<&KernelPlan>,
    ) -> Result<KernelPlan> {
        // Reuse the earlier function, which caches the copies that were already compiled.
        let earlier = earlier.filter(|it| it.original.0.is_same_kernel(&launch.function));
        let known =
            earlier.map_or_else(|| self.known(&launch.function), |it| Ok(it.known.clone()))?;
        let function = known.as_ref().unwrap_or(&launch.function);
        let fixed_because = if has_early_edge {
            Some(Hindrance::EarlyEdge)
        } else {
            (launch.config.get_cooperative() == Some(true)).then_some(Hindrance::Cooperative)
        };
        let choices = &self.planner.choices;
        let planned = || {
            let class =
                (!choices.by_class.is_empty()).then(|| LaunchClass::new(function, launch))?;
            choices.by_class.get(&class)
        };
        let choice = match earlier.map(|it| &it.choice).or_else(planned) {
            Some(choice) => choice.clone(),
            None => Choice::of_trigger(self.sizes.usual_trigger(function, launch)?),
        };
        let is_slower = choice.trigger.is_none() && planned().is_none();
        let hindrance =
            self.planner.lack_of_pdl.as_ref().or(known.as_ref().err()).or(fixed_because.as_ref());
        let swap = match (hindrance, function.ptx_facts().footprint()) {
            (None, _) if is_slower => Err(Hindrance::LoadsBehindStores),
            (None, Some(footprint)) => self.swap(function, footprint, launch, &choice, earlier)?,
            _ => Err(hindrance.cloned().unwrap_or(Hindrance::NoPtx)),
        };
        let runs = swap.as_ref().map_or(function, |swap| &swap.function);
        // A hint may leave fewer blocks resident, and a kernel whose blocks wait for each other
        // would then never end.
        let is_self_contained = |it: &Footprint| it.communicates.is_none() && it.untraced.is_none();
        let takes_hints = !choice.hints.is_empty()
            && function.ptx_facts().footprint().is_some_and(is_self_contained)
            && launch.config.get_cooperative() != Some(true);
        let hints = if takes_hints { self.hints(runs, launch, &choice)? } else { Vec::new() };
        let original =
            (launch.function.clone(), launch.config.block, launch.config.dynamic_shared_memory);
        let fills_the_gpu = launch.config.grid.count() >= self.sizes.resident(function, launch)?;
        Ok(KernelPlan { original, known, choice, swap, hints, fixed_because, fills_the_gpu })
    }

    fn known(&mut self, function: &Function) -> Result<Result<Function, Hindrance>> {
        if let Some(known) = self.known.get(&function.identity()) {
            return Ok(known.clone());
        }
        let known = self.planner.options.with_known_ptx(function)?;
        Ok(self.known.entry(function.identity()).or_insert(known).clone())
    }

    fn swap(
        &mut self,
        function: &Function,
        footprint: &Footprint,
        launch: &Launch,
        choice: &Choice,
        earlier: Option<&KernelPlan>,
    ) -> Result<Result<Swap, Hindrance>> {
        let trigger = match choice.trigger {
            _ if launch.readable_arguments().is_none() => {
                return Ok(Err(Hindrance::UnknownArguments));
            }
            None => return Ok(Err(Hindrance::TurnedOff)),
            _ if !function.ptx_facts().can_be_copied() => {
                return Ok(Err(Hindrance::UnknownOptions));
            }
            // After a trigger, waiting consumers could fill the SMs and keep out a kernel that this
            // kernel is waiting for.
            Some(_) if footprint.communicates.is_some() => Trigger::Omitted,
            Some(trigger) => trigger,
        };
        if let Some(place) = function.ptx_facts().unstable_product() {
            return Ok(Err(Hindrance::UnstableProduct(place.clone())));
        }
        if let Some(place) = function.ptx_facts().reused_predicate() {
            return Ok(Err(Hindrance::ReusedPredicate(place.clone())));
        }
        // Parameters that are declared constant get ordinary loads too, since an earlier node may
        // write them.
        let mut rewrite = Rewrite::new(trigger);
        // A late wait makes each block of a long launch up to 3% slower, and gains only in a short one.
        if trigger == Trigger::BeforeWait {
            rewrite = rewrite.with_late_wait();
        }
        let prefetch =
            if choice.prefetch.is_some() { self.largest_constant(function, launch)? } else { None };
        // A buffer that shrinks from step to step would otherwise need a new copy each time.
        let earlier = earlier.and_then(|it| it.swap.as_ref().ok()).map(|it| it.prefetch);
        let prefetch = earlier.map_or(prefetch, |earlier| {
            earlier
                .filter(|(at, bytes)| prefetch.is_some_and(|now| now.0 == *at && now.1 >= *bytes))
        });
        if let Some((parameter, bytes)) = prefetch {
            let mut blocks = launch.config.grid.count();
            if choice.prefetch == Some(Prefetch::FirstWave) {
                blocks = blocks.min(self.sizes.resident(function, launch)?);
            }
            rewrite = rewrite.with_prefetch(parameter, bytes.div_ceil(blocks.max(1)), bytes);
        }
        let key = (function.identity(), rewrite);
        let copy = match self.copies.get(&key) {
            Some(copy) => copy.clone(),
            None => {
                let copy = rewritten(function, &key.1)?.map_err(Hindrance::from);
                self.copies.entry(key).or_insert(copy).clone()
            }
        };
        let copy = match copy {
            Ok(copy) => copy,
            Err(hindrance) => return Ok(Err(hindrance)),
        };
        // A kernel with its own grid-wide barrier needs as many resident blocks as it had before.
        if let Some(plan) = &footprint.communicates
            && self.sizes.resident(&copy, launch)? < self.sizes.resident(function, launch)?
        {
            return Ok(Err(Hindrance::Communicates(plan.clone().into())));
        }
        Ok(self.check(&copy, &launch.config)?.map(|()| Swap { function: copy, trigger, prefetch }))
    }

    /// The parameter to prefetch, and the bytes from its pointer to the end of its buffer. This is
    /// the largest among those that are declared constant, or whose buffers no kernel is seen to
    /// write.
    fn largest_constant(
        &mut self,
        function: &Function,
        launch: &Launch,
    ) -> Result<Option<(usize, u64)>> {
        if self.written.is_none() {
            let mut written = HashSet::new();
            for (_, other) in self.outline.into_iter().flat_map(Outline::launches) {
                if let Ok(known) = self.known(&other.function)? {
                    written.extend(
                        self.sizes
                            .buffers(&known, other, |it| it.writes, |_| None)?
                            .into_iter()
                            .map(|(.., buffer)| buffer.start),
                    );
                }
            }
            self.written = Some(written);
        }
        let mut read =
            self.sizes.buffers(function, launch, |it| it.reads && !it.writes, |_| None)?;
        let is_written =
            |buffer: &Range<u64>| self.written.iter().any(|all| all.contains(&buffer.start));
        let is_constant = |at: usize| {
            function.ptx_facts().constant.iter().any(|it| it.parameter == at && it.bytes.is_none())
        };
        read.retain(|(at, _, buffer)| is_constant(*at) || !is_written(buffer));
        let all = read.into_iter().map(|(at, address, buffer)| (at, buffer.end - address));
        Ok(all.max_by_key(|(_, bytes)| *bytes))
    }

    /// The hints of `choice` that change no result and are valid for `function`. An attribute that
    /// the launch already sets is not overridden.
    fn hints(
        &mut self,
        function: &Function,
        launch: &Launch,
        choice: &Choice,
    ) -> Result<Vec<Attribute<'static>>> {
        let (mut taken, mut config) = (Vec::new(), launch.config);
        for hint in &choice.hints {
            let (info, mut with_it) = (hint.info(), config);
            if info.hint
                && info.allows(Scope::Node)
                && config.attributes().all(|own| own.info() != info)
                && with_it.attributes.set(*hint)
                && self.check(function, &with_it)?.is_ok()
            {
                taken.push(hint.check(&function.target())?);
                config = with_it;
            }
        }
        Ok(taken)
    }

    fn check(
        &mut self,
        function: &Function,
        config: &LaunchConfig<'static>,
    ) -> Result<Result<(), Hindrance>> {
        if self.passed.get(&function.identity()) != Some(config) {
            match function.check_as_a_node(config) {
                Err(error) if error.refusal().is_some() => {
                    return Ok(Err(Hindrance::CopyFailed(error.to_string().into())));
                }
                checked => checked?,
            }
            self.passed.insert(function.identity(), *config);
        }
        Ok(Ok(()))
    }
}
