//! What a run has found, in no particular output format.

use crate::select::names::Name;
use cuda_launch_ptx::{Constraints, Fault};
use std::fmt;

#[derive(Default)]
pub struct Report {
    pub images: Vec<Image>,
    /// Each input that could not be read, and the cause.
    pub errors: Vec<(Origin, String)>,
}

/// A file that the user named, or something embedded in one.
#[derive(Clone)]
pub struct Origin {
    pub file: String,
    /// The member of a static library.
    pub member: Option<String>,
    /// The name under which `cuobjdump` extracts it.
    pub embedded: Option<String>,
}

/// One PTX text or cubin.
pub struct Image {
    pub origin: Origin,
    pub code: Code,
    pub architecture: u32,
    pub kernels: Vec<Kernel>,
}

#[derive(Clone, Copy)]
pub enum Code {
    Ptx,
    Machine,
}

pub struct Kernel {
    pub name: Name,
    pub parameters: Vec<Parameter>,
    pub constraints: Constraints,
    /// From the most certain.
    pub findings: Vec<Finding>,
}

pub struct Parameter {
    pub size: usize,
    /// What its declaration says that it holds. A cubin does not say.
    pub kind: Option<&'static str>,
    pub is_constant: bool,
}

pub struct Finding {
    pub fault: Fault,
    pub is_allowed: bool,
    pub instruction: String,
    pub location: Location,
    /// What it was compiled from, and then each call that this was inlined at.
    pub source: Vec<SourcePosition>,
}

pub enum Location {
    /// A line of PTX, and its text unless that is too long to show.
    Line { number: u32, text: Option<String> },
    /// A distance in bytes from the start of the section that holds `function`.
    Offset { function: Name, offset: u64 },
}

pub struct SourcePosition {
    pub file: String,
    pub line: u32,
    pub column: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Safe,
    /// It has findings, and the user has allowed them all.
    Allowed,
    /// Its first finding that is not allowed.
    NotSafe(Fault),
}

/// How many kernels have each verdict.
#[derive(Default)]
pub struct Summary {
    pub kernels: usize,
    pub safe: usize,
    pub allowed: usize,
    pub not_safe: usize,
}

impl Report {
    pub fn summary(&self) -> Summary {
        let mut summary = Summary::default();
        for kernel in self.images.iter().flat_map(|image| &image.kernels) {
            summary.kernels += 1;
            match kernel.verdict() {
                Verdict::Safe => summary.safe += 1,
                Verdict::Allowed => summary.allowed += 1,
                Verdict::NotSafe(_) => summary.not_safe += 1,
            }
        }
        summary
    }
}

impl Kernel {
    pub fn verdict(&self) -> Verdict {
        match self.findings.iter().find(|finding| !finding.is_allowed) {
            Some(finding) => Verdict::NotSafe(finding.fault),
            None if self.findings.is_empty() => Verdict::Safe,
            None => Verdict::Allowed,
        }
    }
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Safe => "safe",
            Self::Allowed => "allowed",
            Self::NotSafe(fault) => fault.name(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.member.iter().chain(&self.embedded).try_for_each(|part| write!(f, "({part})"))
    }
}

impl fmt::Display for SourcePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        self.column.map_or(Ok(()), |column| write!(f, ":{column}"))
    }
}
