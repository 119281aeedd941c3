//! One line for each thing that a program or a spec can come to depend on.

use super::code;
use crate::header::Header;
use crate::model::{Attribute, Kind, Model, Shape};
use crate::spec::{Family, keys};
use heck::ToUpperCamelCase;

/// The generated API and the spec's vocabulary. A compatible change only adds lines.
pub fn api_listing(model: &Model, header: &Header) -> Vec<String> {
    let mut library = Vec::new();
    for attribute in &model.attributes {
        accessors(attribute, &mut library);
        value_types(attribute, &mut library);
    }
    for ty in &model.enums {
        library.extend(
            ty.variants
                .iter()
                .map(|variant| format!("variant {}::{} = {}", ty.rust, variant.name, variant.id)),
        );
    }
    library.sort();
    [library, sys(model, header), spec_keys()].concat()
}

fn accessors(attribute: &Attribute, lines: &mut Vec<String>) {
    let (name, scopes) = (&attribute.name, attribute.scopes);
    let (ty, (parameter, _)) = (code::value_type(attribute), code::value_parameter(attribute));
    let is_function = attribute.family == Family::Function;
    let holder = if is_function { "FunctionAttribute" } else { "Attribute" };
    lines.push(format!(
        "variant {holder}::{}({ty}) = {}",
        name.to_upper_camel_case(),
        attribute.id
    ));
    if scopes.launch {
        lines.push(format!("fn LaunchConfig::{name}({parameter})"));
        lines.push(format!("fn LaunchConfig::get_{name}() -> Option<{ty}>"));
    }
    let read = if attribute.unset.is_some() { format!("Option<{ty}>") } else { ty };
    let function = if attribute.borrows() { "unsafe fn" } else { "fn" };
    let owners = [
        ("BorrowedStream", scopes.stream, scopes.stream),
        ("KernelNode", scopes.node, scopes.node),
        ("Function", is_function, scopes.function),
    ];
    for (owner, gets, sets) in owners {
        lines.extend(gets.then(|| format!("{function} {owner}::get_{name}() -> Result<{read}>")));
        lines.extend(sets.then(|| format!("{function} {owner}::set_{name}({parameter})")));
    }
}

fn value_types(attribute: &Attribute, lines: &mut Vec<String>) {
    for (field, leaf) in attribute.leaves() {
        match (&leaf.kind, field) {
            (Kind::Int(int), _) => lines.extend(int.named.iter().flat_map(|named| {
                let names = named
                    .names
                    .iter()
                    .map(|value| format!("variant {}::{}", named.rust, value.name));
                names.chain([format!("variant {}::{}({})", named.rust, named.other.0, int.ty)])
            })),
            (Kind::Output { rust }, Some(field)) => {
                lines.push(format!("fn Launched::{}() -> Option<{rust}>", field.name))
            }
            _ => {}
        }
    }
    let Shape::Struct { rust, fields } = &attribute.shape else { return };
    let parameter = |field: &crate::model::Field| code::leaf_parameter(&field.leaf, &field.name).0;
    let required = fields
        .iter()
        .filter(|field| field.is_required())
        .map(|field| format!("{}: {}", field.name, parameter(field)));
    lines.push(format!("fn {rust}::new({})", required.collect::<Vec<_>>().join(", ")));
    for field in fields.iter().filter(|field| !matches!(field.leaf.kind, Kind::Zero)) {
        lines.push(format!("field {rust}.{}: {}", field.name, code::leaf_type(&field.leaf)));
        lines.extend(field.default.as_ref().map(|default| {
            format!("fn {rust}::{}({}), default {default}", field.name, parameter(field))
        }));
    }
}

/// What the sys crate binds by choice. The constants and members within follow the header.
fn sys(model: &Model, header: &Header) -> Vec<String> {
    let functions = model
        .functions
        .iter()
        .map(|function| format!("sys fn {}({})", function.name, function.signature.types()));
    let mut items: Vec<&String> = header.aliases.keys().chain(&header.macros).collect();
    items.sort();
    functions
        .chain(items.into_iter().map(|name| format!("sys item {name}")))
        .map(|line| line.replace("::core::ffi::", ""))
        .collect()
}

fn spec_keys() -> Vec<String> {
    let groups = [
        ("key of attributes.toml", keys::FILE),
        ("key of an entry", keys::ENTRY),
        ("key of an attribute", keys::LAUNCH_ENTRY),
        ("key of a function attribute", keys::FUNCTION_ENTRY),
        ("key of a field", keys::FIELD),
        ("key of a value", keys::VALUE),
        ("key of an enum variant", keys::ENUM_VARIANT),
        ("key of an int variant", keys::INT_VARIANT),
        ("key of driver_refuses", keys::DRIVER_REFUSES),
        ("scope", keys::SCOPES),
        ("refused call", keys::CALLS),
        ("device range", keys::DEVICE_RANGES),
        ("key of cuda.toml", keys::DRIVER_FILE),
        ("key of the header pin", keys::PIN),
    ];
    let mut lines: Vec<String> = groups
        .iter()
        .flat_map(|(what, names)| names.iter().map(move |name| format!("spec {what}: {name}")))
        .collect();
    for (ty, keys) in keys::TYPES {
        lines.push(format!("spec type: {ty}"));
        lines.extend(keys.iter().map(|key| format!("spec key of type {ty}: {key}")));
    }
    lines
}
