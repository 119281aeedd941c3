//! Drafts what the header has and the spec lacks. No text of the header's comments is copied.

use super::document::{Draft, Place};
use super::history::History;
use super::naming;
use crate::header::{CType, Constant, Header, Member, Remarks, VALUE_UNION};
use crate::model::Model;
use crate::project::Spec;
use crate::spec::{Entry, Family, Value};
use crate::version::Version;
use heck::ToUpperCamelCase;
use std::collections::BTreeMap;
use toml_edit::{Array, Item, Table, value};

/// The drafts, and notes on what the header does not tell. `model` is of `spec` and `header`.
pub fn missing(
    spec: &Spec,
    model: &Model,
    header: &Header,
    history: &mut History,
) -> (Vec<Draft>, Vec<String>) {
    let enums = model.enums.iter().map(|ty| (ty.c_type.clone(), ty.rust.clone())).collect();
    let mut drafter =
        Drafter { header, model, history, enums, drafts: Vec::new(), notes: Vec::new() };
    for entry in &spec.entries {
        drafter.extend(entry);
    }
    for family in Family::ALL {
        for id in header.real_constants(family.id_type()) {
            if spec.entries.iter().all(|entry| entry.id.value != id.name) {
                let table = drafter.entry(family, id);
                drafter.drafts.push(Draft::Entry(family, table));
            }
        }
    }
    (drafter.drafts, drafter.notes)
}

struct Drafter<'a, 'h> {
    header: &'a Header,
    model: &'a Model,
    history: &'a mut History<'h>,
    /// The Rust name of each C enum that is declared or drafted.
    enums: BTreeMap<String, String>,
    drafts: Vec<Draft>,
    notes: Vec<String>,
}

impl Drafter<'_, '_> {
    fn entry(&mut self, family: Family, id: &Constant) -> Table {
        let since = self.history.first_with(&id.name);
        let member = self.header.member_of(id).filter(|_| family == Family::Launch);
        let remarks = id.remarks(member);
        let mut table = Table::new();
        table["id"] = value(&id.name);
        if let Some(member) = member {
            table["member"] = value(&member.name);
        }
        if family == Family::Launch {
            if id.scopes().is_empty() {
                self.notes.push(format!("the header does not give the `scopes` of `{}`", id.name));
            }
            table["scopes"] = value(Array::from_iter(id.scopes()));
        }
        table["since"] = value(since.to_string());
        if family == Family::Function && id.is_writable() {
            table["writable"] = value(true);
        }
        if remarks.say_hint() {
            table["hint"] = value(true);
        }
        let ty = match family {
            Family::Launch => member.map(|member| member.ty.as_str()),
            Family::Function => {
                id.value_type().filter(|ty| !self.header.constants(ty).is_empty()).or(Some("i32"))
            }
        };
        let rust = family.default_name(&id.name).to_upper_camel_case();
        match ty.and_then(|ty| Some((ty, self.kind(ty, &remarks)?))) {
            Some((ty, kind)) => self.describe(&mut table, kind, ty, rust, &remarks, since),
            None => self.notes.push(format!(
                "the header gives `{}` no `member` that a `type` of the spec fits",
                id.name
            )),
        }
        unconfirmed(table)
    }

    fn kind(&self, ty: &str, remarks: &Remarks) -> Option<&'static str> {
        let kind = self.header.natural_type(ty)?;
        Some(if kind == "int" && remarks.say_flag() { "flag" } else { kind })
    }

    /// Adds the keys of a value of the C type `ty`. A new Rust type is named `rust`.
    fn describe(
        &mut self,
        table: &mut Table,
        kind: &str,
        ty: &str,
        rust: String,
        remarks: &Remarks,
        since: Version,
    ) {
        table["type"] = value(kind);
        match (kind, self.header.classify(ty)) {
            ("enum", CType::Enum(c_type)) => {
                if !self.enums.contains_key(&c_type) {
                    let constants = self.header.real_constants(ty).into_iter();
                    table["variants"] = named(constants.map(|it| self.variant(it, ty, since)));
                }
                table["rust"] = value(self.enums.entry(c_type).or_insert(rust).as_str());
            }
            ("struct", _) => {
                table["rust"] = value(rust);
                let members = self.header.members(ty).iter();
                table["fields"] = named(members.map(|it| self.field(it, remarks, since, false)));
            }
            ("output", _) => table["rust"] = value(rust),
            _ => {}
        }
    }

    fn variant(&mut self, constant: &Constant, ty: &str, entry_since: Version) -> (String, Table) {
        let mut table = Table::new();
        table["id"] = value(&constant.name);
        let since = self.history.first_with(&constant.name);
        if since > entry_since {
            table["since"] = value(since.to_string());
        }
        (naming::of_variant(constant, &self.header.real_constants(ty)), unconfirmed(table))
    }

    /// A field that `joins` an existing struct must leave `new` as it is, so it gets a default: the
    /// zero that the member held so far. If its type has no zero, it stays hidden.
    fn field(
        &mut self,
        member: &Member,
        on_struct: &Remarks,
        since: Version,
        joins: bool,
    ) -> (String, Table) {
        let remarks = on_struct.on_field(member);
        let kind = match self.kind(&member.ty, &remarks) {
            Some("pointer") if remarks.say_output() => "output",
            Some(kind) if kind != "struct" && (!joins || self.zero(kind, member).is_some()) => kind,
            _ => {
                self.notes.push(format!("member `{}` is drafted as always zero", member.name));
                "zero"
            }
        };
        let mut table = Table::new();
        table["member"] = value(&member.name);
        let source = if kind == "enum" { &member.ty } else { &member.name };
        self.describe(&mut table, kind, &member.ty, naming::of_type(source), &remarks, since);
        if let Some(zero) = self.zero(kind, member).filter(|_| joins) {
            table["default"] = zero;
        }
        (naming::of_field(&member.name), unconfirmed(table))
    }

    fn zero(&self, kind: &str, member: &Member) -> Option<Item> {
        match kind {
            "flag" => Some(value(false)),
            "int" | "pointer" => Some(value(0)),
            "float" => Some(value(0.0)),
            "enum" => {
                let constants = self.header.real_constants(&member.ty);
                let zero = constants.iter().find(|constant| constant.value == 0)?;
                let mut declared = self.model.enums.iter().flat_map(|ty| &ty.variants);
                let name =
                    declared.find(|variant| variant.id == zero.name).map(|it| it.name.clone());
                Some(value(name.unwrap_or_else(|| naming::of_variant(zero, &constants))))
            }
            _ => None,
        }
    }

    /// Drafts the new values of the enums that `entry` declares, and the new members of its struct.
    fn extend(&mut self, entry: &Entry) {
        let header = self.header;
        let since = entry.since.as_ref().map_or(Version::FIRST, |since| since.value);
        let place = |field: Option<&str>, key| Place {
            family: entry.family,
            id: entry.id.value.clone(),
            field: field.map(String::from),
            key,
        };
        for (field, written) in entry.values().filter(|(_, value)| value.variants.is_some()) {
            let rust = written.rust.as_ref().map(|rust| &rust.value);
            let Some(ty) = self.model.enums.iter().find(|ty| Some(&ty.rust) == rust) else {
                continue;
            };
            for constant in header.real_constants(&ty.c_type) {
                if ty.variants.iter().all(|variant| variant.value != constant.value) {
                    let (name, table) = self.variant(constant, &ty.c_type, since);
                    self.drafts.push(Draft::Part(place(field, "variants"), name, table));
                }
            }
        }
        let holds = |value: &Value, member: &Member| {
            value.member.as_ref().is_some_and(|name| name.value == member.name)
        };
        let own = header.members(VALUE_UNION).iter().find(|member| holds(&entry.value, member));
        let (Some(own), Some((_, id))) = (own, header.find_constant(&entry.id.value)) else {
            return;
        };
        let fields = &entry.value.fields;
        for member in header.members(&own.ty).iter().filter(|_| !fields.is_empty()) {
            if !fields.iter().any(|(_, field)| holds(field, member)) {
                let (name, table) = self.field(member, &id.remarks(Some(own)), since, true);
                self.drafts.push(Draft::Part(place(None, "fields"), name, table));
            }
        }
    }
}

fn unconfirmed(mut table: Table) -> Table {
    table["draft"] = value(true);
    table
}

fn named(parts: impl Iterator<Item = (String, Table)>) -> Item {
    Item::Table(parts.map(|(name, table)| (name, table.into_inline_table())).collect())
}
