//! Whether a kernel can be rewritten, and which of its loads have to change.

use super::edits::Edits;
use super::outcome::{Outcome, Reason, Rewritten};
use super::prologue;
use super::request::Rewrite;
use crate::judge::analysis::Traced;
use crate::judge::instruction::Instruction;
use crate::judge::opcodes::{AccessKind, Route};
use crate::judge::program::{Action, Program};
use crate::read::declaration::ParameterKind;
use crate::read::error::Error;
use crate::read::module::{Function, Kernel, Module};
use std::collections::HashSet;

/// How the names of the device runtime's functions that launch work start.
const LAUNCH_PREFIXES: [&str; 4] =
    ["cudaLaunchDevice", "cudaGetParameterBuffer", "cudaGraphLaunch", "__cudaCDP"];

pub(super) struct Plan<'a> {
    pub(super) kernel: Kernel<'a>,
    pub(super) rewrite: Rewrite,
    /// The kernel and all that it calls.
    pub(super) functions: Vec<&'a Function>,
    /// The statements of the loads that have to become coherent.
    loads: Vec<usize>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(kernel: Kernel<'a>, rewrite: Rewrite) -> Result<(Self, Program<'a>), Reason> {
        check_parameters(kernel, &rewrite)?;
        let (module, traced) = (kernel.module, Traced::new(kernel, &rewrite.constant));
        check_code(module, &traced.program)?;
        let mut loads = Vec::new();
        for step in &traced.program.steps {
            let Action::Access(access) = &step.action else { continue };
            if access.kind == AccessKind::NonCoherentRead && traced.may_race(access) {
                if access.route == Route::Handle {
                    return Err(Reason::TextureLoad(module.place(step.statement)));
                }
                loads.push(step.statement);
            }
        }
        let functions = traced.program.functions.clone();
        Ok((Self { kernel, rewrite, functions, loads }, traced.program))
    }

    /// Adds the edits of the kernel itself to `own`, and those of what it calls to `shared`. An ordinary
    /// load is right wherever a non-coherent one is, so a function stays right for its other callers.
    pub(super) fn edit(&self, stem: &str, own: &mut Edits, shared: &mut Edits) {
        prologue::insert(self.kernel, &self.rewrite, stem, own);
        for statement in &self.loads {
            let is_own = self.kernel.function.body.contains(statement);
            let edits = if is_own { &mut *own } else { &mut *shared };
            edits.make_coherent(self.kernel.module, *statement);
        }
    }
}

fn check_parameters(kernel: Kernel, rewrite: &Rewrite) -> Result<(), Reason> {
    let parameters = kernel.parameters();
    if let Some(position) = rewrite.constant.iter().find(|it| **it >= parameters.len()) {
        return Err(Reason::NoSuchParameter(*position));
    }
    let may_be_pointer = |at: &usize| {
        parameters.get(*at).is_some_and(|it| it.size == 8 && it.kind != ParameterKind::Float)
    };
    let mut prefetched = rewrite.prefetches.iter().map(|it| it.parameter);
    prefetched.find(|at| !may_be_pointer(at)).map_or(Ok(()), |at| Err(Reason::CannotPrefetch(at)))
}

/// Refuses code that uses PDL, or that may hold a non-coherent load out of sight.
fn check_code(module: &Module, program: &Program) -> Result<(), Reason> {
    let first = |is_wanted: &dyn Fn(&Action, usize) -> bool| {
        let step = program.steps.iter().find(|step| is_wanted(&step.action, step.statement));
        step.map(|step| step.statement)
    };
    let is_pdl = |_: &Action, statement| {
        let text = module.statement(statement).text;
        text.contains("griddepcontrol") && Instruction::new(text).opcode == "griddepcontrol"
    };
    if let Some(statement) = first(&is_pdl) {
        return Err(Reason::UsesPdl(module.place(statement)));
    }
    let is_launch = |name: &str| LAUNCH_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    if let Some((_, statement)) = program.external_calls.iter().find(|(name, _)| is_launch(name)) {
        return Err(Reason::DeviceLaunch(module.place(*statement)));
    }
    if let Some(statement) = first(&|action, _| matches!(action, Action::Leave)) {
        let is_external = program.external_calls.iter().any(|(_, call)| *call == statement);
        let reason = if is_external { Reason::ExternalCall } else { Reason::IndirectCall };
        return Err(reason(module.place(statement)));
    }
    if let Some(called) = program.functions[1..].iter().find(|function| function.is_kernel) {
        return Err(Reason::DeviceLaunch(module.place(called.body.start)));
    }
    let unknown = first(&|action, _| matches!(action, Action::Anything));
    unknown.map_or(Ok(()), |statement| Err(Reason::UnknownInstruction(module.place(statement))))
}

/// The start of names for new registers, with which no name in `functions` starts.
pub(super) fn unused_stem<'a>(
    module: &Module,
    functions: impl Iterator<Item = &'a Function>,
) -> String {
    const STEM: &str = "%overlap";
    let mut taken = HashSet::new();
    for Function { body, .. } in functions {
        let text =
            &module.text[module.range_of(body.start - 1).start..module.range_of(body.end - 1).end];
        taken.extend(text.split(STEM).skip(1).filter_map(|rest| Some(rest.split_once('_')?.0)));
    }
    let number = (0..=taken.len()).find(|it| !taken.contains(it.to_string().as_str()));
    format!("{STEM}{}_", number.unwrap_or_default())
}

/// A kernel's name in the new module, and its plan or why it has none.
pub(super) type Entry<P> = (String, Result<P, Reason>);

/// Writes the module, and judges each kernel in it. If one fails, it is written again without that one.
pub(super) fn write_and_verify<'a, P: AsRef<Plan<'a>>>(
    mut entries: Vec<Entry<P>>,
    write: impl Fn(&[(&str, &P)]) -> String,
) -> Rewritten {
    let planned = |entries: &[Entry<P>]| {
        let plans = entries.iter().filter_map(|(name, plan)| Some((&**name, plan.as_ref().ok()?)));
        write(&Vec::from_iter(plans))
    };
    let written = Module::read(planned(&entries));
    let mut has_failed = false;
    for (name, entry) in &mut entries {
        let Ok(plan) = entry else { continue };
        if let Err(reason) = verify(written.as_ref(), name, &plan.as_ref().rewrite.constant) {
            (*entry, has_failed) = (Err(reason), true);
        }
    }
    // Each plan has all the edits that its own kernel needs, so the others still pass.
    let text = match written {
        Ok(module) if !has_failed => module.text,
        _ => planned(&entries),
    };
    let outcomes = entries.into_iter().map(|(name, plan)| Outcome {
        name,
        changed_loads: plan.as_ref().map_or(0, |plan| plan.as_ref().loads.len()),
        left_alone: plan.err(),
    });
    Rewritten { text, outcomes: outcomes.collect() }
}

fn verify(written: Result<&Module, &Error>, name: &str, constant: &[usize]) -> Result<(), Reason> {
    let module = written.map_err(|error| Reason::Unreadable(error.clone()))?;
    let kernel = module.kernel(name).ok_or(Reason::NoSuchKernel)?;
    let finding = Traced::new(kernel, constant).findings().into_iter().next();
    finding.map_or(Ok(()), |finding| Err(Reason::StillNotSafe(finding)))
}

impl<'a> AsRef<Plan<'a>> for Plan<'a> {
    fn as_ref(&self) -> &Self {
        self
    }
}
