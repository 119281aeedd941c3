//! The relations that rest on several entries at once: that needs and conflicts can be met together,
//! and the order of attributes on a node.

use crate::base::diagnostic::Reporter;
use crate::input::spec::entry::Entry;
use crate::model::attribute::Attribute;
use crate::model::types::Type;
use crate::model::words::{Family, Scope};
use std::collections::{BTreeMap, BTreeSet};

/// A launch attribute, and its entry.
type Resolved<'a> = (&'a Entry, Attribute);
/// The place of each among all, by its name.
type Places = BTreeMap<String, usize>;

/// Completes the relations of `all`, which are in the order of their ids.
pub fn resolve(all: &mut [Resolved], report: &mut Reporter) {
    let launch = all.iter().enumerate().filter(|(_, (entry, _))| entry.family == Family::Launch);
    let places: Places = launch.map(|(place, (_, it))| (it.name.clone(), place)).collect();
    for place in 0..all.len() {
        complete_companions(all, &places, place, report);
        let name = all[place].1.name.clone();
        for later in all[place].0.relations.set_before.iter().filter(|it| it.value != name) {
            if let Some(&later) = places.get(&later.value) {
                all[later].1.relations.set_after.insert(name.clone());
            }
        }
    }
    order_for_nodes(all, &places, report);
    report_orders_in_conflict(all, &places, report);
    report_unused_limits(all, report);
}

/// `names`, and all that those need.
fn with_needs(all: &[Resolved], places: &Places, names: &BTreeSet<String>) -> BTreeSet<String> {
    let (mut found, mut unvisited) = (BTreeSet::new(), Vec::from_iter(names));
    while let Some(name) = unvisited.pop() {
        if let Some(&place) = places.get(name).filter(|_| found.insert(name.clone())) {
            unvisited.extend(&all[place].1.relations.needs);
        }
    }
    found
}

fn conflict_among<'a>(
    all: &'a [Resolved],
    places: &Places,
    names: &'a BTreeSet<String>,
) -> Option<(&'a String, &'a String)> {
    names.iter().find_map(|name| {
        let conflicts = &all[*places.get(name)?].1.relations.conflicts;
        Some((name, conflicts.intersection(names).next()?))
    })
}

/// An order between two attributes that no launch can have together is a mistake.
fn report_orders_in_conflict(all: &[Resolved], places: &Places, report: &mut Reporter) {
    for (entry, attribute) in all {
        for other in entry.relations.set_before.iter().chain(&entry.relations.set_after) {
            let Some(&place) = places.get(&other.value) else { continue };
            let mut both = &attribute.relations.companions | &all[place].1.relations.companions;
            both.extend([attribute.name.clone(), other.value.clone()]);
            if let Some((one, another)) = conflict_among(all, places, &both) {
                let message =
                    format!("no node can have both `{}` and `{}`", attribute.name, other.value);
                report.error(&other.span, message, format!("`{one}` and `{another}` conflict"));
            }
        }
    }
}

fn complete_companions(all: &mut [Resolved], places: &Places, place: usize, report: &mut Reporter) {
    let (entry, attribute) = &all[place];
    let Some(first) = entry.relations.needs.iter().chain(&entry.example_with).next() else {
        return;
    };
    let mut together = &attribute.relations.needs | &attribute.relations.companions;
    together.insert(attribute.name.clone());
    let mut together = with_needs(all, places, &together);
    if let Some((one, other)) = conflict_among(all, places, &together) {
        let hint = format!("it takes both `{one}` and `{other}`, which conflict");
        report.error(&first.span, format!("no launch can have `{}`", attribute.name), hint);
    }
    together.remove(&attribute.name);
    all[place].1.relations.companions = together;
}

/// Each attribute comes after those that it needs or is set after, and otherwise by its id.
fn order_for_nodes(all: &mut [Resolved], places: &Places, report: &mut Reporter) {
    let earlier_than = |attribute: &Attribute| {
        let relations = &attribute.relations;
        let needs = relations.needs.iter().filter(|_| attribute.has(Scope::Node));
        let earlier = needs.chain(&relations.set_after).filter_map(|name| places.get(name));
        BTreeSet::from_iter(earlier.copied())
    };
    let mut unplaced = Vec::from_iter(all.iter().map(|(_, attribute)| earlier_than(attribute)));
    let mut starts = Vec::from_iter(places.values().copied());
    starts.sort_by_key(|place| (all[*place].1.relations.set_last, *place));
    let (mut placed, mut trail) = (BTreeSet::new(), Vec::new());
    for start in starts {
        trail.extend((!placed.contains(&start)).then_some(start));
        while let Some(&place) = trail.last() {
            let Some(earlier) = unplaced[place].pop_first() else {
                all[place].1.relations.node_turn = placed.len();
                placed.extend(trail.pop());
                continue;
            };
            let [one, other] = [place, earlier].map(|place| &all[place].1);
            let reason = if trail.contains(&earlier) {
                "that needs this one or is to be set after it too, directly or through others"
            } else if other.relations.set_last && !one.relations.set_last {
                "that is to be set last"
            } else {
                trail.extend((!placed.contains(&earlier)).then_some(earlier));
                continue;
            };
            let message = format!("a node cannot get `{}` after `{}`", one.name, other.name);
            let [later, earlier] = [place, earlier].map(|place| all[place].0);
            let named_here = later.relations.set_after.iter().chain(&later.relations.needs);
            let key = (named_here.into_iter().find(|it| it.value == other.name)).or(earlier
                .relations
                .set_before
                .iter()
                .find(|it| it.value == one.name));
            report.error(&key.unwrap_or(&later.id).span, message, reason);
        }
    }
}

/// A `limit` that nothing selects would be checked by nothing.
fn report_unused_limits(all: &[Resolved], report: &mut Reporter) {
    let selecting = all.iter().filter(|(entry, _)| entry.relations.selects_limit.is_some());
    let selected =
        BTreeSet::from_iter(selecting.filter_map(|(_, attribute)| match &attribute.ty {
            Type::Enum { of, .. } => Some(&of.name),
            _ => None,
        }));
    for ty in all.iter().flat_map(|(entry, _)| entry.value.all()) {
        if let Some(variant) = ty.variants.iter().flatten().find(|variant| variant.limit.is_some())
            && ty.rust.as_ref().is_some_and(|name| !selected.contains(&name.value))
        {
            let hint = "add `selects_limit` to an attribute of this type";
            report.error(&variant.name.span, "no attribute selects this `limit`", hint);
        }
    }
}
