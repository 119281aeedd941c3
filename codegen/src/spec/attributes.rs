//! Reads `attributes.toml`.

use super::table::{self, Table, is_one_of};
use super::{DriverRefuses, Entry, Family, Literal, Value, Variant, keys};
use crate::diagnostic::{Reporter, UNCONFIRMED};
use crate::source::{At, Source};

/// The entries that have an id, or `None` if the file as a whole cannot be read.
pub fn read_entries(source: &Source, report: &mut Reporter) -> Option<Vec<Entry>> {
    let document = table::parse(source, report)?;
    let top = Table::top(&document);
    top.allow_only(keys::FILE, report);
    let mut entries = Vec::new();
    for family in Family::ALL {
        for table in top.tables(family.table(), report) {
            entries.extend(entry(family, &table, report));
        }
    }
    Some(entries)
}

fn entry(family: Family, table: &Table, report: &mut Reporter) -> Option<Entry> {
    let (own_keys, required): (_, &[&str]) = match family {
        Family::Launch => (keys::LAUNCH_ENTRY, &["id", "member", "scopes", "since"]),
        Family::Function => (keys::FUNCTION_ENTRY, &["id", "since"]),
    };
    table.require(required, report);
    let id = table.text("id", report);
    let entry = Entry {
        family,
        id: id.clone().unwrap_or_default(),
        name: table.text("name", report),
        scopes: table.choices("scopes", "scope", keys::SCOPES, report),
        since: table.version("since", report),
        min_compute: table.version("min_compute", report).map(|at| at.value),
        min_kernel_target: table.version("min_kernel_target", report).map(|at| at.value),
        hint: is_set(table, "hint", report),
        droppable: is_set(table, "droppable", report),
        writable: is_set(table, "writable", report),
        example_with: table.texts("example_with", report),
        driver_refuses: table
            .table("driver_refuses", report)
            .and_then(|table| driver_refuses(&table, report)),
        unset: table.integer("unset", report),
        value: value(table, &[keys::ENTRY, own_keys].concat(), report),
    };
    id.map(|_| entry)
}

fn is_set(table: &Table, key: &str, report: &mut Reporter) -> bool {
    table.flag(key, report).is_some_and(|at| at.value)
}

fn driver_refuses(table: &Table, report: &mut Reporter) -> Option<DriverRefuses> {
    table.allow_only(keys::DRIVER_REFUSES, report);
    table.require(keys::DRIVER_REFUSES, report);
    let mut calls: Vec<_> = table
        .choices("calls", "call", keys::CALLS, report)
        .into_iter()
        .map(|at| at.value)
        .collect();
    calls.sort();
    Some(DriverRefuses { up_to: table.version("up_to", report)?.value, calls })
}

/// Reads the keys that describe a value, from a table that may also hold `other_keys`.
fn value(table: &Table, other_keys: &[&str], report: &mut Reporter) -> Value {
    let types: Vec<&str> = keys::TYPES.iter().map(|(name, _)| *name).collect();
    let kind = table.text("type", report).filter(|kind| is_one_of(kind, "type", &types, report));
    let kind_name = kind.as_ref().map_or("", |kind| &kind.value);
    check_keys(table, other_keys, kind_name, report);
    let required: &[&str] = match kind_name {
        "enum" | "output" => &["type", "rust"],
        "struct" => &["type", "rust", "fields"],
        "int" if table.has("variants") || table.has("rust") => &["type", "rust", "variants"],
        _ => &["type"],
    };
    table.require(required, report);
    let fields = table.named_tables("fields", report).into_iter().map(|(name, field)| {
        field.require(&["member"], report);
        (name, value(&field, keys::FIELD, report))
    });
    Value {
        fields: fields.collect(),
        member: table.text("member", report),
        doc: doc(table, report),
        rust: table.text("rust", report),
        range: range(table, report),
        at_most: table.text("at_most", report),
        below: table.text("below", report),
        within: table
            .text("within", report)
            .filter(|name| is_one_of(name, "device range", keys::DEVICE_RANGES, report)),
        refuse: table.texts("refuse", report),
        default: table.literal("default", report),
        example: table.literal("example", report),
        variants: (table.has("variants") && kind.is_some())
            .then(|| variants(table, kind_name == "int", report)),
        kind,
    }
}

fn check_keys(table: &Table, other_keys: &[&str], kind: &str, report: &mut Reporter) {
    let mut known = [other_keys, keys::VALUE].concat();
    known.extend(keys::TYPES.iter().flat_map(|(_, keys)| *keys));
    known.sort_unstable();
    known.dedup();
    table.allow_only(&known, report);
    for key in table.keys() {
        let takers: Vec<&str> = keys::TYPES
            .iter()
            .filter(|(_, keys)| keys.contains(&key.value.as_str()))
            .map(|(name, _)| *name)
            .collect();
        if !kind.is_empty() && !takers.is_empty() && !takers.contains(&kind) {
            let message = format!("`{}` does not apply to type `{kind}`", key.value);
            report.error(&key.span, message, format!("it applies to `{}`", takers.join("`, `")));
        }
    }
}

/// The documentation, which a draft does not have yet.
fn doc(table: &Table, report: &mut Reporter) -> String {
    let doc = table.text("doc", report);
    if let Some(At { value: true, span }) = table.flag("draft", report) {
        report.error(&span, UNCONFIRMED, "check it, write its `doc`, and remove `draft`");
    } else if let Some(doc) = doc.as_ref().filter(|doc| doc.value.trim().is_empty()) {
        report.error(&doc.span, "`doc` is empty", "say what it does, in your own words");
    } else {
        table.require(&["doc"], report);
    }
    doc.map(|doc| doc.value).unwrap_or_default()
}

fn range(table: &Table, report: &mut Reporter) -> Option<At<[Literal; 2]>> {
    let At { value, span } = table.literal("range", report)?;
    let message = match value {
        Literal::List(bounds) if bounds.is_empty() => "the range is empty",
        Literal::List(bounds) => match bounds.try_into() {
            Ok(value) => return Some(At { value, span }),
            Err(_) => "a range has two bounds",
        },
        _ => "a range is a list",
    };
    report.error(
        &span,
        message,
        "write the least and the greatest valid value, such as `[0, 100]`",
    );
    None
}

fn variants(table: &Table, of_int: bool, report: &mut Reporter) -> Vec<Variant> {
    let (known, meaning) =
        if of_int { (keys::INT_VARIANT, "is") } else { (keys::ENUM_VARIANT, "id") };
    let variants = table.named_tables("variants", report).into_iter().map(|(name, variant)| {
        variant.allow_only(known, report);
        variant.require(&[meaning], report);
        Variant {
            name,
            stands_for: variant.text(meaning, report),
            since: variant.version("since", report),
            doc: doc(&variant, report),
        }
    });
    variants.collect()
}
