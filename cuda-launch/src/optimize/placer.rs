//! Deciding for each kernel whether it is swapped, and for which copy.

use super::choice::{Choice, Class, Prefetch};
use super::recipe::Recipe;
use crate::graph::outline::{Launch, Outline};
use crate::resource::function::Function;
use crate::value::config::LaunchConfig;
use crate::value::edge::EdgeKind;
use crate::value::error::Result;
use crate::value::generated::attributes::Attribute;
use crate::value::hindrance::Hindrance;
use crate::value::scope::Scope;
use crate::value::touch::Touch;
use cuda_launch_ptx::{Rewrite, Trigger};
use std::collections::{BTreeSet, HashMap, HashSet};

/// A smaller buffer is not worth a prefetch.
const LEAST_PREFETCH: u64 = 16 << 10;

/// What became of one kernel.
pub(super) struct Placed {
    /// What is known of it.
    pub(super) function: Function,
    pub(super) choice: Choice,
    pub(super) swap: Result<Swap, Hindrance>,
    /// Those of the choice that the launch takes.
    pub(super) hints: Vec<Attribute<'static>>,
    /// Why it keeps its order with every other node.
    pub(super) keeps_order: Option<Hindrance>,
}

#[derive(Clone)]
pub(super) struct Swap {
    pub(super) function: Function,
    pub(super) trigger: Trigger,
    /// A parameter, and how many bytes behind it.
    pub(super) prefetch: Option<(usize, u64)>,
}

/// Places the kernels of one graph. It remembers the driver's answers, since most kernels recur.
pub(super) struct Placer<'a> {
    recipe: &'a Recipe,
    lack_of_pdl: Option<Hindrance>,
    has_early_edge: Vec<bool>,
    switched: &'a BTreeSet<usize>,
    /// The allocations and the declared parts that a kernel is known to write, by their starts.
    written: HashSet<(u64, bool)>,
    /// By a function's identity, the threads of a block and its dynamic shared memory.
    resident: HashMap<(usize, u64, u32), u64>,
    copies: HashMap<(usize, Rewrite), Result<Function, Hindrance>>,
    /// For each function, by its identity, the last config that it passed with.
    passed: HashMap<usize, LaunchConfig<'static>>,
}

impl<'a> Placer<'a> {
    pub(super) fn new(recipe: &'a Recipe, outline: &'a Outline) -> Result<Self> {
        let mut has_early_edge = vec![false; outline.work.len()];
        for link in outline.links.iter().filter(|link| link.kind != EdgeKind::Full) {
            (has_early_edge[link.from], has_early_edge[link.to]) = (true, true);
        }
        let touches = outline.launches().flat_map(|(_, it)| it.known_touches());
        Ok(Self {
            recipe,
            lack_of_pdl: recipe.lack_of_pdl()?,
            has_early_edge,
            switched: &outline.switched,
            written: touches
                .filter(|it| it.writes)
                .map(|it| (it.extent.start, it.is_part))
                .collect(),
            resident: HashMap::new(),
            copies: HashMap::new(),
            passed: HashMap::new(),
        })
    }

    pub(super) fn place(
        &mut self,
        at: usize,
        launch: &Launch,
        earlier: Option<&Placed>,
    ) -> Result<Placed> {
        let function = self.recipe.options.known(&launch.function).into_owned();
        let pinned = if self.has_early_edge[at] {
            Some(Hindrance::EarlyEdge)
        } else {
            (launch.config.get_cooperative() == Some(true)).then_some(Hindrance::Cooperative)
        };
        let (choices, earlier) =
            (&self.recipe.choices, earlier.filter(|it| it.function.is_same_kernel(&function)));
        let planned = || {
            let class = (!choices.by_class.is_empty()).then(|| Class::new(&function, launch))?;
            choices.by_class.get(&class)
        };
        let choice = match earlier.map(|it| &it.choice).or_else(planned) {
            Some(choice) => choice.clone(),
            None => Choice::usual(launch.config.grid.count(), self.resident(&function, launch)?),
        };

        let switched = self.switched.contains(&at).then_some(Hindrance::SwitchedOff);
        let swap = match self.lack_of_pdl.clone().or(pinned.clone()).or(switched) {
            Some(hindrance) => Err(hindrance),
            None => self.swap(&function, launch, &choice, earlier)?,
        };
        let runs = swap.as_ref().map_or(&function, |swap| &swap.function);
        let hints = self.hints(runs, launch, &choice)?;
        let has_branches = self.recipe.options.branches && choices.lanes > 1;
        let keeps_order = (!has_branches)
            .then_some(Hindrance::TurnedOff)
            .or(pinned)
            .or_else(|| launch.touches.as_ref().err().cloned());
        Ok(Placed { function, choice, swap, hints, keeps_order })
    }

    /// How many of the launch's blocks run at once.
    fn resident(&mut self, function: &Function, Launch { config, .. }: &Launch) -> Result<u64> {
        let key = (function.identity(), config.block.count(), config.dynamic_shared_memory);
        if function.text().kernel().is_none() {
            return Ok(0);
        }
        if let Some(known) = self.resident.get(&key) {
            return Ok(*known);
        }
        let per_sm = match function.max_blocks_per_sm(config) {
            Err(error) if error.refusal().is_some() => 0,
            answer => answer?.0,
        };
        let blocks = u64::from(per_sm) * u64::from(function.sms().sm_count()?);
        Ok(*self.resident.entry(key).or_insert(blocks))
    }

    fn swap(
        &mut self,
        function: &Function,
        launch: &Launch,
        choice: &Choice,
        earlier: Option<&Placed>,
    ) -> Result<Result<Swap, Hindrance>> {
        let (footprint, trigger) = match (function.text().footprint(), choice.trigger) {
            (Ok(_), _) if launch.arguments.is_none() => {
                return Ok(Err(Hindrance::UnknownArguments));
            }
            (Ok(footprint), Some(trigger)) => (footprint, trigger),
            (footprint, _) => return Ok(footprint.and(Err(Hindrance::TurnedOff))),
        };
        // Its waiting consumers could keep out the kernel that it waits for.
        let trigger = if footprint.communicates.is_some() { Trigger::Omitted } else { trigger };
        let mut rewrite = Rewrite::new(trigger).with_constant_parameters(&function.text().constant);
        let prefetch = choice.prefetch.and_then(|_| self.largest_constant(function, launch));
        // A buffer that shrinks from step to step would otherwise need a new copy each time.
        let earlier = earlier.and_then(|it| it.swap.as_ref().ok()).map(|it| it.prefetch);
        let prefetch = earlier.map_or(prefetch, |earlier| {
            earlier
                .filter(|(at, bytes)| prefetch.is_some_and(|now| now.0 == *at && now.1 >= *bytes))
        });
        if let Some((parameter, bytes)) = prefetch {
            let mut blocks = launch.config.grid.count();
            if choice.prefetch == Some(Prefetch::FirstWave) {
                blocks = blocks.min(self.resident(function, launch)?);
            }
            rewrite = rewrite.with_prefetch(parameter, bytes.div_ceil(blocks.max(1)), bytes);
        }
        let key = (function.identity(), rewrite);
        let copy = match self.copies.get(&key) {
            Some(copy) => copy.clone(),
            None => {
                let copy = function.rewritten(&key.1)?;
                self.copies.entry(key).or_insert(copy).clone()
            }
        };
        let copy = match copy {
            Ok(copy) => copy,
            Err(hindrance) => return Ok(Err(hindrance)),
        };
        Ok(self.check(&copy, &launch.config)?.map(|()| Swap { function: copy, trigger, prefetch }))
    }

    /// Of the parameters that are declared constant, or whose buffers no kernel is seen to write.
    fn largest_constant(&self, function: &Function, launch: &Launch) -> Option<(usize, u64)> {
        let is_constant = |touch: &&Touch| {
            touch.argument.is_some_and(|(at, _)| function.text().constant.contains(&at))
                || !self.written.contains(&(touch.extent.start, touch.is_part))
        };
        let all = launch.known_touches().iter().filter(is_constant).filter_map(Touch::prefetchable);
        all.max_by_key(|(_, bytes)| *bytes).filter(|(_, bytes)| *bytes >= LEAST_PREFETCH)
    }

    /// Those of `choice` that change no result and that `function` takes. The launch's own come first.
    fn hints(
        &mut self,
        function: &Function,
        launch: &Launch,
        choice: &Choice,
    ) -> Result<Vec<Attribute<'static>>> {
        let (mut taken, mut config) = (Vec::new(), launch.config);
        // With fewer blocks resident, a kernel that waits for its own would never end.
        let may_be_hinted = launch.touches.is_ok() && config.get_cooperative() != Some(true);
        for hint in choice.hints.iter().filter(|_| may_be_hinted) {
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
