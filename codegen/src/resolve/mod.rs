//! Holds the spec against the header, both ways, and gives every error or a model.

mod attribute;
mod enums;
mod names;
mod number;
mod value;

pub use names::{Reserved, is_keyword};

use crate::diagnostic::{Diagnostics, Reporter};
use crate::header::{Header, is_word_character};
use crate::model::{DriverFunction, EnumType, Model};
use crate::project::Spec;
use crate::source::At;
use crate::spec::{Driver, Entry, Family};
use crate::version::Version;
use names::Names;
use std::cell::LazyCell;
use std::collections::BTreeSet;

struct Resolver<'a> {
    header: &'a Header,
    entries: &'a [Entry],
    report: Reporter<'a>,
    names: Names<'a>,
    enums: Vec<EnumType>,
}

/// The model, which is whole only if nothing was added to `diagnostics`.
pub fn resolve(
    spec: &Spec,
    header: &Header,
    reserved: &Reserved,
    diagnostics: &mut Diagnostics,
) -> Model {
    let functions = functions(&spec.driver, header, &mut diagnostics.about(&spec.driver_source));
    report_ids_without_entry(&spec.entries, header, &mut diagnostics.about(&header.source));

    let report = diagnostics.about(&spec.attributes_source);
    let mut resolver = Resolver {
        header,
        entries: &spec.entries,
        report,
        names: Names::new(reserved),
        enums: Vec::new(),
    };
    // Enums first, so that an entry may use one that a later entry declares.
    for entry in &spec.entries {
        resolver.declare_enums(entry);
    }
    let mut attributes = Vec::new();
    for entry in &spec.entries {
        // Each entry is held against the others, which a flood of wrong ones would make slow.
        if !resolver.report.is_full() {
            attributes.extend(resolver.attribute(entry));
        }
    }
    attributes.sort_by_key(|attribute| (attribute.family, attribute.number));
    let mut enums = resolver.enums;
    enums.sort_by(|a, b| a.rust.cmp(&b.rust));
    Model { attributes, enums, functions }
}

fn report_ids_without_entry(entries: &[Entry], header: &Header, report: &mut Reporter) {
    for family in Family::ALL {
        for id in header.real_constants(family.id_type()) {
            if !entries.iter().any(|entry| entry.family == family && entry.id.value == id.name) {
                let hint = format!(
                    "add an `[[{}]]` to spec/attributes.toml; `cargo xtask upgrade` drafts it",
                    family.table()
                );
                report.error(
                    &header.span_of(&id.name),
                    format!("`{}` has no entry in the spec", id.name),
                    hint,
                );
            }
        }
    }
}

fn functions(driver: &Driver, header: &Header, report: &mut Reporter) -> Vec<DriverFunction> {
    let words = |prefix| {
        let all = header.source.text.split(|character| !is_word_character(character));
        all.filter(|word| word.starts_with(prefix)).collect::<BTreeSet<_>>()
    };
    let [types, symbols] = ["CU", "cu"].map(|prefix| LazyCell::new(move || words(prefix)));
    for At { value: item, span } in &driver.items {
        let is_bound = header.aliases.contains_key(item)
            || header.enums.contains_key(item)
            || header.records.contains_key(item)
            || header.macros.contains(item);
        if !is_bound {
            report.unknown(span, "type or macro", item, types.iter().copied());
        }
    }
    let mut functions = Vec::new();
    for (name, since) in &driver.functions {
        check_since(since, header, report);
        match header.signature(&name.value) {
            None => report.unknown(&name.span, "function", &name.value, symbols.iter().copied()),
            Some(signature) if signature.result != "CUresult" => {
                report.error(
                    &name.span,
                    format!("`{}` does not return a CUresult", name.value),
                    "only such functions can be bound",
                );
            }
            Some(signature) => functions.push(DriverFunction {
                name: name.value.clone(),
                since: since.value,
                signature: signature.clone(),
            }),
        }
    }
    functions
}

fn check_since(since: &At<Version>, header: &Header, report: &mut Reporter) {
    if since.value < Version::FIRST {
        report.error(
            &since.span,
            format!("CUDA {} had no launch attributes", since.value),
            format!("write \"{}\" for that or anything earlier", Version::FIRST),
        );
    } else if since.value > header.version {
        let hint = format!("the header of CUDA {} already has it", header.version);
        report.error(&since.span, format!("CUDA {} is later than the header", since.value), hint);
    }
}
