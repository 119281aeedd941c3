//! The verdict on PDL, with every place of each fault.

use super::constant::Constant;
use super::finding::{AccessKind, Fault, Finding, Place};
use super::flow::Timing;
use super::linking::{Linked, link};
use super::summary::{Hazard, Hoisting};
use crate::read::module::{Function, Kernel, Module};
use std::fmt;
use std::sync::Arc;

/// What [`Kernel::judge`] found.
pub struct Verdict<'a> {
    pub(super) module: &'a Module,
    /// The kernel, and then all that it calls.
    pub(super) functions: Vec<Linked<'a>>,
    /// Each fault, with some statements that have it.
    faults: Vec<(Fault, AccessKind, Arc<Vec<u32>>)>,
}

/// One instruction that has a fault.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Site<'a> {
    /// What is wrong.
    pub fault: Fault,
    /// What the instruction does.
    pub access: AccessKind,
    module: &'a Module,
    pub(crate) statement: usize,
}

/// The instructions of one kind that have one fault.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tally<'a> {
    /// What is wrong.
    pub fault: Fault,
    /// What the instructions do.
    pub access: AccessKind,
    /// How many there are.
    pub count: usize,
    /// The first few.
    pub first: Vec<Site<'a>>,
}

impl<'a> Kernel<'a> {
    /// Judges the kernel, with all that it calls, as the consumer of a programmatic dependent launch.
    ///
    /// It is safe if no thread touches memory that another kernel could before a wait, its own or one that
    /// a barrier orders it behind. A load that provably goes through `constants` may come first.
    ///
    /// ```
    /// use cuda_launch_ptx::{AccessKind, Constant, Module};
    ///
    /// let module = Module::read(".target sm_90 .entry k(.param .align 8 .b8 pointers[16]) {
    ///     .reg .u64 weights, input;
    ///     ld.param.u64 weights, [pointers];   ld.global.u64 %w, [weights];
    ///     ld.param.u64 input, [pointers+8];   ld.global.u64 %x, [input];
    ///     griddepcontrol.wait; }")?;
    /// let verdict = module.kernel("k").unwrap().judge(&[Constant::field(0, 0)]);
    /// let sites = Vec::from_iter(verdict.sites().map(|site| (site.line(), site.access)));
    /// assert_eq!(sites, [(4, AccessKind::Load)]);
    /// # Ok::<(), cuda_launch_ptx::Error>(())
    /// ```
    pub fn judge(self, constants: &[Constant]) -> Verdict<'a> {
        let mut verdict =
            Verdict { module: self.module, functions: link(self, constants), faults: Vec::new() };
        verdict.faults = verdict.find_faults();
        verdict
    }
}

impl<'a> Verdict<'a> {
    /// The first place of each fault, from the most certain. With none, the kernel is safe.
    pub fn findings(&self) -> Vec<Finding> {
        let first_with = |wanted: &Fault| {
            let with_it = self.faults.iter().filter(|(fault, ..)| fault == wanted);
            let firsts = with_it.map(|(fault, access, all)| self.site(*fault, *access, all[0]));
            Some(firsts.min_by_key(|site| self.rank(site))?.finding())
        };
        Fault::ALL.iter().filter_map(first_with).collect()
    }

    /// Every place of each fault, from the most certain fault. The places of one fault are in the order of
    /// the text, with the kernel's own before those in other functions.
    pub fn sites(&self) -> impl Iterator<Item = Site<'a>> {
        Fault::ALL.iter().flat_map(|fault| self.sites_of(*fault))
    }

    pub(crate) fn sites_of(&self, wanted: Fault) -> Vec<Site<'a>> {
        let mut sites = Vec::new();
        for (fault, access, all) in self.faults.iter().filter(|(fault, ..)| *fault == wanted) {
            sites.extend(all.iter().map(|statement| self.site(*fault, *access, *statement)));
        }
        sites.sort_by_key(|site| self.rank(site));
        sites
    }

    /// The [sites](Self::sites) by fault and by kind of access, in the order of each tally's first site.
    /// Each has up to `most` of its sites, and the time taken does not depend on how many more there are.
    pub fn tallies(&self, most: usize) -> Vec<Tally<'a>> {
        let mut tallies = Vec::<Tally>::new();
        for &(fault, access, ref all) in &self.faults {
            let known = tallies.iter().position(|it| (it.fault, it.access) == (fault, access));
            let at = known.unwrap_or_else(|| {
                tallies.push(Tally { fault, access, count: 0, first: Vec::new() });
                tallies.len() - 1
            });
            tallies[at].count += all.len();
            tallies[at]
                .first
                .extend(all.iter().take(most.max(1)).map(|it| self.site(fault, access, *it)));
        }
        tallies.iter_mut().for_each(|it| it.first.sort_by_key(|site| self.rank(site)));
        tallies.sort_by_key(|it| {
            (Fault::ALL.iter().position(|fault| *fault == it.fault), self.rank(&it.first[0]))
        });
        tallies.iter_mut().for_each(|it| it.first.truncate(most));
        tallies
    }

    /// Each fault with each kind of access that has it. A pair may come more than once.
    pub fn kinds(&self) -> impl Iterator<Item = (Fault, AccessKind)> {
        self.faults.iter().map(|(fault, access, _)| (*fault, *access))
    }

    /// Whether the kernel or a function that it calls has a wait.
    pub fn waits(&self) -> bool {
        self.functions.iter().any(|it| it.summary.waits)
    }

    /// Whether the kernel or a function that it calls has a trigger.
    pub fn triggers(&self) -> bool {
        self.functions.iter().any(|it| it.summary.triggers)
    }

    /// Whether the kernel [waits](Self::waits) or [triggers](Self::triggers).
    pub fn uses_pdl(&self) -> bool {
        self.waits() || self.triggers()
    }

    /// The kernel, and then all that it calls.
    pub(crate) fn functions(&self) -> impl Iterator<Item = &'a Function> {
        self.functions.iter().map(|it| it.function)
    }

    /// The statements of the accesses that ptxas may move in this way, in lists that kernels share.
    pub(crate) fn movable(
        &self,
        hoisting: Hoisting,
    ) -> impl Iterator<Item = (AccessKind, &Arc<Vec<u32>>)> {
        let hazards = self.functions.iter().flat_map(|it| &it.summary.hazards);
        hazards
            .filter(move |(hazard, _)| hazard.hoisting == hoisting)
            .map(|(hazard, all)| (hazard.kind, all))
    }

    fn site(&self, fault: Fault, access: AccessKind, statement: u32) -> Site<'a> {
        Site { fault, access, module: self.module, statement: statement as usize }
    }

    fn rank(&self, site: &Site) -> (bool, usize) {
        (!self.functions[0].function.body.contains(&site.statement), site.statement)
    }

    fn find_faults(&self) -> Vec<(Fault, AccessKind, Arc<Vec<u32>>)> {
        let may_wait = self.waits() || self.functions.iter().any(|it| it.summary.has_hidden_code);
        let too_early = if may_wait { Fault::AccessBeforeWait } else { Fault::NeverWaits };
        // Without any wait, a call is of CUDA's runtime, which touches memory.
        let by_a_call = if may_wait { Fault::CannotJudge } else { Fault::NeverWaits };
        let mut faults = Vec::new();
        for function in &self.functions {
            for (&Hazard { kind, timing, hoisting, fate }, statements) in &function.summary.hazards
            {
                let entry =
                    if kind == AccessKind::Exit { function.first_thread } else { function.timing };
                let by_timing = match (kind, timing.min(entry)) {
                    (_, Timing::Late) | (AccessKind::Exit, Timing::Unsure) => None,
                    (AccessKind::Exit, _) => Some(Fault::EndsWithoutWait),
                    (AccessKind::Call, _) => {
                        fate.is_survival(function.survives).then_some(by_a_call)
                    }
                    (_, Timing::Unsure) => Some(Fault::CannotJudge),
                    (_, Timing::Early) => Some(too_early),
                };
                let may_move = hoisting != Hoisting::Never;
                let by_hoisting = (may_move && may_wait && by_timing != Some(too_early))
                    .then_some(Fault::MovableLoad);
                faults.extend(
                    by_timing
                        .into_iter()
                        .chain(by_hoisting)
                        .map(|fault| (fault, kind, statements.clone())),
                );
            }
        }
        if !self.uses_pdl() || faults.iter().any(|(fault, ..)| *fault == Fault::NeverWaits) {
            faults.retain(|(fault, ..)| *fault != Fault::EndsWithoutWait);
        }
        faults
    }
}

impl Site<'_> {
    /// The instruction's line in the PTX, counting from 1.
    pub fn line(&self) -> u32 {
        self.module.line_of(self.statement)
    }

    /// The instruction, and the source that it was compiled from.
    pub fn place(&self) -> Place {
        self.module.place(self.statement)
    }

    /// The same as a value that does not borrow the module.
    pub fn finding(&self) -> Finding {
        Finding { fault: self.fault, access: self.access, place: self.place() }
    }
}

impl fmt::Debug for Site<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.finding(), f)
    }
}

impl fmt::Debug for Verdict<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Verdict").field(&self.findings()).finish()
    }
}
