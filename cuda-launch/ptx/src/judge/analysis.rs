//! What a kernel's text shows: the verdict on PDL, its addresses, and a grid-wide barrier.

use super::finding::{Fault, Finding, Place};
use super::instruction::Instruction;
use super::opcodes::{Access, AccessKind, Route};
use super::origins::{self, Origins, PRIVATE, Pointers, UNKNOWN, Value};
use super::program::{Action, Program, Slot};
use super::{flow, lowering};
use crate::read::declaration::{Parameter, ParameterKind};
use crate::read::module::Kernel;

/// What [`Kernel::analyze`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Analysis {
    /// At most one of each fault, from the most certain. With none, the kernel is safe as the
    /// consumer of a programmatic dependent launch.
    pub findings: Vec<Finding>,
    /// For each parameter, an instruction that uses it as an address, if one surely does.
    pub address_uses: Vec<Option<Place>>,
    /// For each parameter, an instruction that writes through it on some path, if one is seen to.
    pub writes: Vec<Option<Place>>,
    /// Its `grid.sync()`, which needs a cooperative launch.
    pub grid_sync: Option<Place>,
}

impl Kernel<'_> {
    /// Follows the kernel and all that it calls.
    ///
    /// It is safe if every thread, on every path, waits before it touches memory that another kernel
    /// could. `constant` has the positions of the parameters whose memory no running kernel writes:
    /// a load that provably goes through those may come first.
    pub fn analyze(self, constant: &[usize]) -> Analysis {
        let traced = Traced::new(self, constant);
        Analysis {
            findings: traced.findings(),
            address_uses: traced.address_uses(),
            writes: traced.first_uses(traced.addresses(|kind| kind == AccessKind::Write)),
            grid_sync: traced.grid_sync(),
        }
    }
}

/// A kernel, and where each of its addresses comes from.
pub(crate) struct Traced<'a> {
    kernel: Kernel<'a>,
    pub(crate) program: Program<'a>,
    values: Vec<Value>,
    constant: Origins,
}

impl<'a> Traced<'a> {
    pub(crate) fn new(kernel: Kernel<'a>, constant: &[usize]) -> Self {
        let (program, parameters) = (lowering::lower(kernel), kernel.parameters());
        let constant = constant.iter().fold(0, |all, at| all | origins::parameter(*at)) & !UNKNOWN;
        let all_that = |holds: fn(&Parameter) -> bool| {
            let positions = (0..parameters.len()).filter(|at| holds(&parameters[*at]));
            positions.fold(0, |all, at| all | origins::parameter(at)) & !UNKNOWN
        };
        let pointers = Pointers {
            declared: all_that(|it| it.kind == ParameterKind::Pointer),
            named: constant & all_that(|it| it.size == 8),
        };
        Self { kernel, values: origins::trace(&program, pointers), program, constant }
    }

    /// Whether the access may be to memory that a running kernel touches.
    pub(crate) fn may_race(&self, access: &Access<Slot>) -> bool {
        let value = self.values[access.address];
        let reached = match access.route {
            Route::Generic => value.origins() & !PRIVATE,
            // CUDA's own tables count as private.
            Route::Global if access.kind != AccessKind::Write => {
                value.origins() & !PRIVATE | value.of_parameter
            }
            Route::TensorMap if value.origins() == 0 => value.of_parameter,
            Route::Handle => value.origins() | value.of_parameter,
            Route::Global | Route::TensorMap => UNKNOWN,
        };
        reached & if access.kind == AccessKind::Write { Origins::MAX } else { !self.constant } != 0
    }

    pub(crate) fn findings(&self) -> Vec<Finding> {
        let steps = &self.program.steps;
        let may_wait = steps.iter().any(|step| matches!(step.action, Action::Wait | Action::Leave));
        let too_early = if may_wait { Fault::AccessBeforeWait } else { Fault::NeverWaits };
        let faults =
            Vec::from_iter(steps.iter().zip(flow::before_the_wait(&self.program)).filter_map(
                |(step, is_early)| {
                    let fault = match &step.action {
                        Action::Access(access) if !self.may_race(access) => return None,
                        Action::Access(_) | Action::Anything if is_early => too_early,
                        Action::Access(access)
                            if access.kind == AccessKind::NonCoherentRead && may_wait =>
                        {
                            Fault::MovableLoad
                        }
                        Action::Leave | Action::CallRuntime if is_early => Fault::CannotJudge,
                        _ => return None,
                    };
                    Some((fault, step.statement))
                },
            ));
        let first_with = |wanted: &Fault| {
            let (fault, statement) = *faults.iter().find(|(fault, _)| fault == wanted)?;
            Some(Finding { fault, place: self.kernel.module.place(statement) })
        };
        Fault::ALL.iter().filter_map(first_with).collect()
    }

    fn accesses(&self) -> impl Iterator<Item = (&Access<Slot>, usize)> {
        self.program.steps.iter().filter_map(|step| match &step.action {
            Action::Access(access) => Some((access, step.statement)),
            _ => None,
        })
    }

    /// The addresses of the accesses that `is_wanted` takes, each with its statement.
    fn addresses(&self, is_wanted: fn(AccessKind) -> bool) -> impl Iterator<Item = (Slot, usize)> {
        let is_direct = |route| matches!(route, Route::Global | Route::Generic);
        let wanted =
            self.accesses().filter(move |(it, _)| is_direct(it.route) && is_wanted(it.kind));
        wanted.map(|(access, statement)| (access.address, statement))
    }

    fn bases(&self, address: Slot) -> Origins {
        self.values[address].address | self.values[address].either
    }

    /// Of an address that is made from two parameters, either could be the offset.
    fn address_uses(&self) -> Vec<Option<Place>> {
        let uses = self.addresses(|_| true).chain(self.program.conversions.iter().copied());
        self.first_uses(uses.filter(|(address, _)| self.bases(*address).is_power_of_two()))
    }

    /// For each parameter, the first of `uses` that may come from it.
    fn first_uses(&self, uses: impl Iterator<Item = (Slot, usize)>) -> Vec<Option<Place>> {
        let (mut places, mut seen) =
            (vec![None; self.kernel.parameters().len()], PRIVATE | UNKNOWN);
        for (address, statement) in uses {
            while let new @ 1.. = self.bases(address) & !seen {
                places[new.ilog2() as usize] = Some(self.kernel.module.place(statement));
                seen |= 1 << new.ilog2();
            }
        }
        places
    }

    /// The barrier is an atomic addition at an address that the driver passes in two registers. If that
    /// address goes through memory, the barrier is known by its form.
    fn grid_sync(&self) -> Option<Place> {
        let is_stored = self.program.stored.iter().any(|slot| self.values[*slot].from_environment);
        let is_barrier = |(access, statement): &(&Access<Slot>, usize)| {
            let value = self.values[access.address];
            (value.from_environment || (is_stored && value.origins() & UNKNOWN != 0)) && {
                let instruction = Instruction::new(self.kernel.module.statement(*statement).text);
                instruction.opcode == "atom"
                    && (value.from_environment || instruction.has("release"))
            }
        };
        self.accesses().find(is_barrier).map(|(_, statement)| self.kernel.module.place(statement))
    }
}
