//! What the templates see. Every decision is made here, so that they only interpolate and loop.

use super::reference::{self, Reference};
use super::samples::{self, Case, Purpose};
use super::types::{self, Types};
use super::{api_listing, code, text};
use crate::header::Header;
use crate::model::{Attribute, DriverFunction, Kind, Leaf, Model, Scopes, Shape};
use crate::spec::{Family, Pin};
use crate::version::Version;
use heck::ToUpperCamelCase;
use serde::Serialize;

#[derive(Serialize)]
pub struct Everything {
    header_version: String,
    pin: [String; 3],
    bindings: String,
    results: Vec<String>,
    functions: Vec<FunctionView>,
    types: Types,
    families: [FamilyView; 2],
    launch_capacity: usize,
    api: Vec<String>,
}

#[derive(Serialize)]
struct FunctionView {
    name: String,
    since: String,
    since_code: String,
    parameters: String,
    types: String,
    arguments: String,
}

#[derive(Serialize)]
struct FamilyView {
    is_launch: bool,
    /// The enum that holds any attribute of the family.
    holder: &'static str,
    id_type: &'static str,
    native: &'static str,
    attributes: Vec<AttributeView>,
}

#[derive(Serialize)]
struct AttributeView {
    id: String,
    module: String,
    name: String,
    variant: String,
    member: String,
    doc: String,
    summary_doc: String,
    info: Vec<[String; 2]>,
    scopes: Scopes,
    ty: String,
    borrows: bool,
    parameter: String,
    conversion: String,
    /// How a test passes `value`, a reference, to the setter.
    test_argument: &'static str,
    in_effect: &'static str,
    validate: Vec<String>,
    check: Vec<String>,
    changes_value: bool,
    write: Vec<String>,
    read: String,
    is_unset: Option<String>,
    outputs: Vec<Output>,
    round_trip: Vec<Case>,
    invalid: Vec<String>,
    samples: Vec<Case>,
    /// Each scalar's path in C and in the bindings, and its type there.
    layout: Vec<[String; 3]>,
    companions: Vec<String>,
    refused_calls: Vec<String>,
    refused_up_to: String,
    reference: Reference,
}

#[derive(Serialize)]
struct Output {
    name: String,
    ty: String,
    path: String,
    doc: String,
}

impl Everything {
    pub fn of(model: &Model, header: &Header, pin: &Pin) -> Self {
        let family = |family: Family, holder, native| FamilyView {
            is_launch: family == Family::Launch,
            holder,
            id_type: family.id_type(),
            native,
            attributes: model
                .family(family)
                .map(|attribute| attribute_view(model, attribute))
                .collect(),
        };
        Self {
            header_version: header.version.to_string(),
            pin: [&pin.wheel.package, &pin.wheel.version, &pin.sha256]
                .map(|part| format!("{part:?}")),
            bindings: header.bindings.clone(),
            results: header
                .real_constants("CUresult")
                .iter()
                .map(|constant| constant.name.clone())
                .collect(),
            functions: model.functions.iter().map(function_view).collect(),
            types: types::of(model),
            families: [
                family(Family::Launch, "Attribute", "sys::CUlaunchAttributeValue"),
                family(Family::Function, "FunctionAttribute", "i32"),
            ],
            launch_capacity: model
                .attributes
                .iter()
                .filter(|attribute| attribute.scopes.launch)
                .count(),
            api: api_listing(model, header),
        }
    }
}

fn function_view(DriverFunction { name, since, signature }: &DriverFunction) -> FunctionView {
    let list = |write: fn(&(String, String)) -> String| {
        signature.parameters.iter().map(write).collect::<Vec<_>>().join(", ")
    };
    FunctionView {
        name: name.clone(),
        since: since.to_string(),
        since_code: code::version(*since),
        parameters: list(|(name, ty)| format!("{name}: {ty}")),
        types: signature.types(),
        arguments: list(|(name, _)| name.clone()),
    }
}

fn attribute_view(model: &Model, attribute: &Attribute) -> AttributeView {
    let (parameter, conversion) = code::value_parameter(attribute);
    let check = code::check(attribute);
    let refuses = attribute.driver_refuses.as_ref();
    let leaves = attribute.leaves();
    AttributeView {
        id: attribute.id.clone(),
        module: attribute.id.to_lowercase(),
        name: attribute.name.clone(),
        variant: attribute.name.to_upper_camel_case(),
        member: leaves[0].1.rust_path.first().cloned().unwrap_or_default(),
        doc: reference::rustdoc(attribute),
        summary_doc: text::rustdoc(&text::summary(&attribute.doc)),
        info: info(attribute),
        scopes: attribute.scopes,
        ty: code::value_type(attribute),
        borrows: attribute.borrows(),
        parameter,
        conversion,
        test_argument: if matches!(attribute.shape, Shape::Single(Leaf { kind: Kind::Event, .. })) {
            "value"
        } else {
            "*value"
        },
        // A flag that is off asks nothing of the GPU or the kernel.
        in_effect: if matches!(attribute.shape, Shape::Single(Leaf { kind: Kind::Flag, .. })) {
            "value"
        } else {
            "true"
        },
        validate: code::validate(attribute),
        changes_value: check.iter().any(|statement| statement.starts_with("value")),
        check,
        write: code::write(attribute),
        read: code::read(attribute),
        is_unset: code::is_unset(attribute),
        outputs: outputs(attribute),
        round_trip: samples::cases(model, attribute, Purpose::RoundTrip),
        invalid: samples::invalid(model, attribute),
        samples: samples::cases(model, attribute, Purpose::Driver),
        layout: leaves.iter().flat_map(|(_, leaf)| layout(leaf)).collect(),
        companions: companions(model, attribute),
        refused_calls: refuses.map(|refuses| refuses.calls.clone()).unwrap_or_default(),
        refused_up_to: code::version(refuses.map_or(Version::default(), |refuses| refuses.up_to)),
        reference: reference::of(model, attribute),
    }
}

/// The fields of the attribute's row in the metadata table.
fn info(attribute: &Attribute) -> Vec<[String; 2]> {
    let capability = |least: Option<Version>| {
        least.map_or("None".to_owned(), |least| format!("Some({})", code::version(least)))
    };
    let Scopes { launch, capture_only, stream, node, function } = attribute.scopes;
    let scopes = [
        (launch && !capture_only, "Launch"),
        (capture_only, "Capture"),
        (stream, "Stream"),
        (node, "Node"),
        (function, "Function"),
    ];
    let scopes: Vec<String> = scopes
        .iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, scope)| format!("Scope::{scope}"))
        .collect();
    let fields = [
        ("name", format!("{:?}", attribute.name)),
        ("c_name", format!("{:?}", attribute.id)),
        ("id", format!("sys::{}::{}.0", attribute.family.id_type(), attribute.id)),
        ("summary", format!("{:?}", text::summary(&attribute.doc))),
        ("scopes", format!("&[{}]", scopes.join(", "))),
        ("since", code::version(attribute.since)),
        ("min_compute", capability(attribute.min_compute)),
        ("min_kernel_target", capability(attribute.min_kernel_target)),
        ("hint", attribute.hint.to_string()),
        ("droppable", attribute.droppable.to_string()),
        ("borrows", attribute.borrows().to_string()),
    ];
    fields.map(|(name, value)| [name.to_owned(), value]).into()
}

fn outputs(attribute: &Attribute) -> Vec<Output> {
    let outputs =
        attribute.leaves().into_iter().filter_map(|(field, leaf)| match (field, &leaf.kind) {
            (Some(field), Kind::Output { rust }) => Some(Output {
                name: field.name.clone(),
                ty: rust.clone(),
                path: leaf.rust_path.join("."),
                doc: text::rustdoc(&field.doc),
            }),
            _ => None,
        });
    outputs.collect()
}

fn layout(leaf: &Leaf) -> Vec<[String; 3]> {
    let paths = samples::members(leaf, &leaf.c_path)
        .into_iter()
        .zip(samples::members(leaf, &leaf.rust_path));
    paths.map(|(c, rust)| [c, rust, leaf.native.clone()]).collect()
}

/// The first sample of each attribute that this one needs beside it.
fn companions(model: &Model, attribute: &Attribute) -> Vec<String> {
    let others =
        model.family(Family::Launch).filter(|other| attribute.example_with.contains(&other.name));
    others
        .map(|other| {
            format!(
                "Attribute::{}({})",
                other.name.to_upper_camel_case(),
                samples::cases(model, other, Purpose::Driver)[0].rust
            )
        })
        .collect()
}
