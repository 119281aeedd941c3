//! Gathers a kernel's faulty instructions into findings, and applies the user's allowances.

use super::allowance::Allowance;
use crate::place::Place;
use cuda_launch_ptx::{AccessKind, Fault, Verdict};
use std::cell::OnceCell;

/// How many instructions of one tally are kept for the report.
const MOST_SITES: usize = 16;

/// All the instructions of a kernel that have one fault.
pub struct Finding {
    pub fault: Fault,
    /// In the order in which their first instructions come. There is at least one.
    pub tallies: Vec<Tally>,
}

/// The instructions of a finding that have one kind of access and one status.
pub struct Tally {
    pub access: AccessKind,
    pub status: Status,
    pub count: usize,
    /// The first few. There is at least one.
    pub places: Vec<Place>,
}

/// From the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Failing,
    /// The baseline has it.
    Recorded,
    Allowed,
}

/// `sites` come sorted by fault. Each has a function that makes its place, since most are never needed.
pub fn gather(
    sites: impl Iterator<Item = (Fault, AccessKind, impl Fn() -> Place)>,
    allowances: &[&Allowance],
) -> Vec<Finding> {
    let mut findings = Vec::<Finding>::new();
    for (fault, access, make_place) in sites {
        let place = OnceCell::new();
        // Every allowance is tried, so that each learns whether it is used.
        let covering = allowances
            .iter()
            .filter(|it| it.covers(fault, access, || place.get_or_init(&make_place)));
        let status = if covering.count() > 0 { Status::Allowed } else { Status::Failing };

        if findings.last().is_none_or(|finding| finding.fault != fault) {
            findings.push(Finding { fault, tallies: Vec::new() });
        }
        let Some(Finding { tallies, .. }) = findings.last_mut() else { continue };
        let known = tallies.iter().position(|it| (it.access, it.status) == (access, status));
        let index = known.unwrap_or_else(|| {
            tallies.push(Tally { access, status, count: 0, places: Vec::with_capacity(1) });
            tallies.len() - 1
        });
        let tally = &mut tallies[index];
        tally.count += 1;
        // In a kernel with no wait, every access has the same cause.
        if tally.count <= if fault == Fault::NeverWaits { 1 } else { MOST_SITES } {
            tally.places.push(place.into_inner().unwrap_or_else(make_place));
        }
    }
    findings
}

/// The findings of a kernel in PTX.
pub fn gather_from_ptx(verdict: &Verdict, allowances: &[&Allowance]) -> Vec<Finding> {
    gather(
        verdict.sites().map(|site| (site.fault, site.access, move || site.place().into())),
        allowances,
    )
}

impl Finding {
    /// The first tally with the worst status. Its first place stands for the finding.
    pub fn worst(&self) -> &Tally {
        let worst = self.tallies.iter().min_by_key(|tally| tally.status);
        worst.expect("a finding has an instruction")
    }

    pub fn is_failing(&self) -> bool {
        self.worst().status == Status::Failing
    }

    pub fn failing(&self) -> impl Iterator<Item = &Tally> {
        self.tallies.iter().filter(|tally| tally.status == Status::Failing)
    }
}
