//! The facts about an attribute in words, for rustdoc and the reference page.

use super::{code, text};
use crate::model::{Attribute, DeviceLimit, Kind, Leaf, Model, Scopes, bounds_of};
use crate::spec::Family;
use serde::Serialize;

/// An attribute's part of the reference page, in Markdown.
#[derive(Serialize)]
pub struct Reference {
    number: String,
    ty: String,
    scopes: String,
    since: String,
    min_compute: String,
    text: String,
    facts: String,
    /// Each field or variant: its name and what it means.
    rows: Vec<[String; 2]>,
}

pub fn of(model: &Model, attribute: &Attribute) -> Reference {
    let mut rows = Vec::new();
    for (field, leaf) in attribute.leaves() {
        if let Some(field) = field {
            let name = match leaf.kind {
                Kind::Zero => format!("(`{}`, always zero)", field.name),
                _ => format!("`{}: {}`", field.name, code::leaf_type(leaf)),
            };
            let default = field.default.as_ref().map(|default| format!("Default `{default}`."));
            let sentences = [Some(text::markdown_cell(&field.doc)), valid_values(leaf), default];
            rows.push([name, sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")]);
        }
        for row in variant_rows(model, leaf, attribute) {
            if !rows.contains(&row) {
                rows.push(row);
            }
        }
    }
    Reference {
        number: attribute.number.to_string(),
        ty: code::value_type(attribute),
        scopes: scopes(attribute),
        since: attribute.since.to_string(),
        min_compute: attribute.min_compute.map_or("any".to_owned(), |least| least.to_string()),
        text: text::markdown_lines(&attribute.doc).join("\n"),
        facts: text::markdown_lines(&facts(attribute)).join("\n"),
        rows,
    }
}

/// The documentation of an attribute's setters.
pub fn rustdoc(attribute: &Attribute) -> String {
    text::rustdoc(&format!("{}\n\n{}", attribute.doc, facts(attribute)))
}

fn variant_rows(model: &Model, leaf: &Leaf, attribute: &Attribute) -> Vec<[String; 2]> {
    let row =
        |ty: &str, name: &str, doc: &str| [format!("`{ty}::{name}`"), text::markdown_cell(doc)];
    match &leaf.kind {
        Kind::Enum { rust, .. } => model
            .variants(rust)
            .iter()
            .map(|variant| {
                let later = (variant.since > attribute.since)
                    .then(|| format!(" Since CUDA {}.", variant.since));
                row(rust, &variant.name, &format!("{}{}", variant.doc, later.unwrap_or_default()))
            })
            .collect(),
        Kind::Int(int) => {
            let Some(named) = &int.named else { return Vec::new() };
            let other = row(&named.rust, &format!("{}({})", named.other.0, int.ty), &named.other.1);
            named
                .names
                .iter()
                .map(|value| row(&named.rust, &value.name, &value.doc))
                .chain([other])
                .collect()
        }
        _ => Vec::new(),
    }
}

fn scopes(attribute: &Attribute) -> String {
    let Scopes { launch, capture_only, stream, node, function } = attribute.scopes;
    let scopes = [
        (launch && !capture_only, "launch"),
        (capture_only, "launch under capture"),
        (stream, "stream"),
        (node, "graph node"),
        (attribute.family == Family::Function, "get"),
        (function, "set"),
    ];
    scopes
        .iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, scope)| *scope)
        .collect::<Vec<_>>()
        .join(", ")
}

fn facts(attribute: &Attribute) -> String {
    let mut sentences = vec![format!("`{}`, since CUDA {}.", attribute.id, attribute.since)];
    if let [(None, leaf)] = attribute.leaves()[..]
        && (attribute.family == Family::Launch || attribute.scopes.function)
    {
        sentences.extend(valid_values(leaf));
    }
    sentences
        .extend(attribute.min_compute.map(|least| format!("Needs compute capability {least}.")));
    sentences.extend(attribute.min_kernel_target.map(|least| {
        format!("The kernel must be compiled for `sm_{}{}` or later.", least.major, least.minor)
    }));
    sentences.extend(
        attribute.scopes.capture_only.then(|| "A launch takes it only under capture.".to_owned()),
    );
    sentences.extend(attribute.hint.then(|| "It is only a hint.".to_owned()));
    sentences.extend(
        (attribute.droppable && attribute.scopes.launch)
            .then(|| "`adapt` drops it where it is unsupported.".to_owned()),
    );
    sentences.extend(attribute.driver_refuses.as_ref().map(|refuses| {
        format!(
            "Drivers up to CUDA {} may refuse these calls, which the header allows: {}.",
            refuses.up_to,
            refuses.calls.join(", ").replace('_', " ")
        )
    }));
    sentences.join(" ")
}

fn valid_values(leaf: &Leaf) -> Option<String> {
    match &leaf.kind {
        Kind::Int(int) => {
            let [min, max] = int.range;
            let is_bounded = max < bounds_of(&leaf.native)[1] || min > bounds_of(int.ty)[0];
            let range = is_bounded.then(|| format!("From {min} to {max}."));
            let limit = int.limit.as_ref().map(|limit| match limit {
                DeviceLimit::AtMost(name) => format!("At most the device's `{name}`."),
                DeviceLimit::Below(name) => format!("Below the device's `{name}`."),
                DeviceLimit::Within(name) => {
                    format!("Within the device's {}.", name.replace('_', " "))
                }
            });
            Some(range.into_iter().chain(limit).collect::<Vec<_>>().join(" "))
                .filter(|text| !text.is_empty())
        }
        Kind::Float { range: Some([min, max]), .. } => Some(format!("From {min} to {max}.")),
        Kind::Enum { refused, .. } if !refused.is_empty() => {
            Some(format!("Not `{}`.", refused.join("`, `")))
        }
        _ => None,
    }
}
