//! Judges machine code.
//!
//! Registers are traced here, since machine code reuses them. Which paths come before the wait is
//! left to `cuda-launch-ptx`, which is given a translation.

// Each imports only from those before it: cubin, listing, instruction, opcodes, program, word,
// banks, registers, trace, translate.
mod banks;
pub mod cubin;
mod instruction;
pub mod listing;
mod opcodes;
mod program;
mod registers;
#[cfg(test)]
mod tests;
mod trace;
mod translate;
mod word;

use anyhow::{Context, Result};
use cubin::{Cubin, Kernel};
use cuda_launch_ptx::{Fault, Module};
use listing::{Line, Listing};

/// A fault, and the first machine instruction that has it.
pub struct Finding<'a> {
    pub fault: Fault,
    /// The function that the instruction is in.
    pub function: &'a str,
    pub line: &'a Line<'a>,
}

/// `constant` has the positions of the parameters whose memory no running kernel writes.
pub fn analyze<'a>(
    cubin: &Cubin,
    listing: &'a Listing<'a>,
    kernel: &Kernel,
    constant: &[usize],
) -> Result<Vec<Finding<'a>>> {
    let program = program::Program::new(listing, &kernel.name);
    let program = program.context("nvdisasm printed no code for it")?;
    let banks = banks::Banks::new(cubin, kernel, constant);
    let ptx = translate::to_ptx(&program, &trace::trace(&program, &banks))?;
    let module = Module::read(&ptx).context("its machine code has a form that is not known")?;
    let findings = module.kernels().flat_map(|kernel| kernel.analyze(&[]).findings);
    let findings = findings.map(|finding| {
        let step = program.steps.get(finding.place.line as usize - 1);
        let step = step.context("a finding has no machine instruction")?;
        Ok(Finding { fault: finding.fault, function: step.function_name, line: step.line })
    });
    findings.collect()
}
