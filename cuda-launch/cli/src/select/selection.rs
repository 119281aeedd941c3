//! The arguments that name kernels, and what they say about each.

use super::names::{Name, Pattern};
use anyhow::{Result, ensure};
use cuda_launch_ptx::Fault;
use std::convert::Infallible;

#[derive(clap::Args)]
pub struct Selection {
    /// Take only these kernels (may be repeated)
    #[arg(long = "kernel", value_name = "KERNEL", value_parser = parse_pattern)]
    kernels: Vec<Pattern>,

    /// Accept early and non-coherent loads through these parameters, counted from 0, as no running kernel writes
    /// their memory (may be repeated)
    #[arg(long = "constant", value_name = "KERNEL=N,...", value_parser = parse_constant)]
    constants: Vec<Constant>,

    /// Let a finding pass, in these kernels or in all (may be repeated)
    #[arg(long = "allow", value_name = "[KERNEL=]FINDING,...", value_parser = parse_allowance)]
    allowances: Vec<Allowance>,
}

#[derive(Clone)]
struct Constant {
    kernels: Pattern,
    positions: Vec<usize>,
}

#[derive(Clone)]
struct Allowance {
    /// `None` for all kernels.
    kernels: Option<Pattern>,
    faults: Vec<Fault>,
}

impl Selection {
    pub fn selects(&self, name: &Name) -> bool {
        // Every pattern is tried, so that each learns whether it has matched.
        self.kernels.is_empty() || self.kernels.iter().filter(|it| it.matches(name)).count() > 0
    }

    /// The positions of the constant parameters of a kernel that has `count` parameters.
    pub fn constant_parameters(&self, name: &Name, count: usize) -> Result<Vec<usize>> {
        let matching = self.constants.iter().filter(|constant| constant.kernels.matches(name));
        let positions = Vec::from_iter(matching.flat_map(|it| &it.positions).copied());
        for position in &positions {
            ensure!(
                *position < count,
                "--constant names parameter {position} of `{}`, which has {count}; they are counted from 0",
                name.readable()
            );
        }
        Ok(positions)
    }

    pub fn allowed_faults(&self, name: &Name) -> Vec<Fault> {
        let applies = |it: &&Allowance| it.kernels.as_ref().is_none_or(|it| it.matches(name));
        self.allowances.iter().filter(applies).flat_map(|it| &it.faults).copied().collect()
    }

    /// Each pattern that has matched no kernel, with its option.
    pub fn unmatched_patterns(&self) -> impl Iterator<Item = (&str, &Pattern)> {
        let kernels = self.kernels.iter().map(|it| ("--kernel", it));
        let constants = self.constants.iter().map(|it| ("--constant", &it.kernels));
        let allowed =
            self.allowances.iter().filter_map(|it| Some(("--allow", it.kernels.as_ref()?)));
        kernels.chain(constants).chain(allowed).filter(|(_, pattern)| !pattern.has_matched())
    }
}

fn parse_pattern(text: &str) -> Result<Pattern, Infallible> {
    Ok(Pattern::new(text))
}

fn parse_constant(text: &str) -> Result<Constant, &'static str> {
    const EXPECTED: &str = "expected a kernel and positions of its parameters, such as `gemv=1,2`";
    let (kernels, positions) = text.rsplit_once('=').ok_or(EXPECTED)?;
    let positions = positions.split(',').map(|it| it.trim().parse().map_err(|_| EXPECTED));
    Ok(Constant { kernels: Pattern::new(kernels), positions: positions.collect::<Result<_, _>>()? })
}

fn parse_allowance(text: &str) -> Result<Allowance, String> {
    let (kernels, faults) =
        text.rsplit_once('=').map_or((None, text), |(it, rest)| (Some(it), rest));
    let faults = faults.split(',').map(|name| {
        Fault::ALL.iter().copied().find(|fault| fault.name() == name.trim()).ok_or_else(|| {
            let names = Vec::from_iter(Fault::ALL.iter().map(|fault| fault.name()));
            format!("the findings are {}", names.join(", "))
        })
    });
    Ok(Allowance { kernels: kernels.map(Pattern::new), faults: faults.collect::<Result<_, _>>()? })
}
