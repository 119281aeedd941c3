//! Gathers a kernel's faulty instructions into findings, and applies the user's allowances.

use super::allowance::Allowance;
use crate::place::Place;
use cuda_launch_ptx::{AccessKind, Fault, Site, Verdict};
use std::cell::OnceCell;
use std::iter;

/// How many instructions of one tally are kept for the report.
const MOST_PLACES: usize = 16;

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

/// Instructions that have one fault and one kind of access.
pub struct Sites<MakePlace> {
    pub fault: Fault,
    pub access: AccessKind,
    /// How many there are. They are allowed if the first is.
    pub count: usize,
    /// Makes the place of the first, which is seldom needed.
    pub first: MakePlace,
}

/// `all` come sorted by fault.
pub fn gather(
    all: impl Iterator<Item = Sites<impl Fn() -> Place>>,
    allowances: &[&Allowance],
) -> Vec<Finding> {
    let mut findings = Vec::<Finding>::new();
    for Sites { fault, access, count, first } in all {
        let place = OnceCell::new();
        // Every allowance is tried, so that each learns whether it is used.
        let covering =
            allowances.iter().filter(|it| it.covers(fault, access, || place.get_or_init(&first)));
        let status = if covering.count() > 0 { Status::Allowed } else { Status::Failing };

        let mut finding = findings
            .pop_if(|it| it.fault == fault)
            .unwrap_or(Finding { fault, tallies: Vec::new() });
        let tally = finding.tally(access, status);
        tally.count += count;
        // In a kernel with no wait, every access has the same cause.
        if tally.places.len() < if fault == Fault::NeverWaits { 1 } else { MOST_PLACES } {
            tally.places.push(place.into_inner().unwrap_or_else(first));
        }
        findings.push(finding);
    }
    findings
}

/// The findings of a kernel in PTX.
pub fn gather_from_ptx(verdict: &Verdict, allowances: &[&Allowance]) -> Vec<Finding> {
    fn sites(site: Site, count: usize) -> Sites<impl Fn() -> Place> {
        Sites { fault: site.fault, access: site.access, count, first: move || site.place().into() }
    }
    if allowances.iter().any(|allowance| allowance.names_a_place()) {
        return gather(verdict.sites().map(|site| sites(site, 1)), allowances);
    }
    // Many kernels may share a function with many sites, so the first site stands for those not kept.
    let tallies = verdict.tallies(MOST_PLACES).into_iter().flat_map(|tally| {
        let counts = iter::once(tally.count + 1 - tally.first.len()).chain(iter::repeat(1));
        tally.first.into_iter().zip(counts).map(|(site, count)| sites(site, count))
    });
    gather(tallies, allowances)
}

impl Finding {
    fn tally(&mut self, access: AccessKind, status: Status) -> &mut Tally {
        let known = self.tallies.iter().position(|it| (it.access, it.status) == (access, status));
        let index = known.unwrap_or_else(|| {
            self.tallies.reserve_exact(1);
            self.tallies.push(Tally { access, status, count: 0, places: Vec::with_capacity(1) });
            self.tallies.len() - 1
        });
        &mut self.tallies[index]
    }

    /// The first tally with the worst status. Its first place stands for the finding.
    pub fn worst(&self) -> &Tally {
        let worst = self.tallies.iter().min_by_key(|tally| tally.status);
        worst.expect("a finding has an instruction")
    }

    /// What the kernel does, to follow its name.
    pub fn description(&self) -> &'static str {
        self.fault.description_for(self.worst().access)
    }

    pub fn remedy(&self) -> &'static str {
        self.fault.remedy_for(self.worst().access)
    }

    pub fn is_failing(&self) -> bool {
        self.worst().status == Status::Failing
    }

    pub fn failing(&self) -> impl Iterator<Item = &Tally> {
        self.tallies.iter().filter(|tally| tally.status == Status::Failing)
    }
}
