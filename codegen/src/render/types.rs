//! The value types that the spec declares, as the templates see them.

use super::{code, text};
use crate::model::{Attribute, EnumType, Field, Kind, Model, NamedInt, Shape};
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Types {
    enums: Vec<Enum>,
    named_ints: Vec<Named>,
    structs: Vec<Struct>,
    handles: Vec<Handle>,
}

#[derive(Serialize)]
struct Enum {
    rust: String,
    c_type: String,
    doc: String,
    variants: Vec<Variant>,
}

#[derive(Serialize)]
struct Variant {
    name: String,
    doc: String,
    /// The C constant, or for a named integer the number.
    raw: String,
    since: String,
}

#[derive(Serialize)]
struct Named {
    rust: String,
    doc: String,
    ty: &'static str,
    variants: Vec<Variant>,
    other: String,
    other_doc: String,
}

#[derive(Serialize)]
struct Struct {
    rust: String,
    id: String,
    doc: String,
    /// `<'a>` if it borrows.
    generics: &'static str,
    fields: Vec<FieldView>,
    parameters: String,
    /// With one required field, the struct converts from that: the impl's generics and the type.
    converts_from: Option<[String; 2]>,
}

#[derive(Serialize)]
struct FieldView {
    name: String,
    c_name: String,
    doc: String,
    ty: String,
    initial: String,
    has_builder: bool,
    parameter: String,
    conversion: String,
}

#[derive(Serialize)]
struct Handle {
    rust: String,
    doc: String,
}

pub fn of(model: &Model) -> Types {
    let mut types =
        Types { enums: model.enums.iter().map(enumeration).collect(), ..Types::default() };
    for attribute in &model.attributes {
        if let Shape::Struct { rust, fields } = &attribute.shape {
            types.structs.push(structure(attribute, rust, fields));
        }
        for (field, leaf) in attribute.leaves() {
            let doc = text::rustdoc(field.map_or(&attribute.doc, |field| &field.doc));
            match &leaf.kind {
                Kind::Int(int) => types
                    .named_ints
                    .extend(int.named.as_ref().map(|named| named_int(named, int.ty, doc))),
                Kind::Output { rust } => types.handles.push(Handle { rust: rust.clone(), doc }),
                _ => {}
            }
        }
    }
    types
}

fn enumeration(ty: &EnumType) -> Enum {
    let variants = ty.variants.iter().map(|variant| Variant {
        name: variant.name.clone(),
        doc: text::rustdoc(&format!("{} Since CUDA {}.", variant.doc.trim_end(), variant.since)),
        raw: variant.id.clone(),
        since: code::version(variant.since),
    });
    Enum {
        rust: ty.rust.clone(),
        c_type: ty.c_type.clone(),
        doc: text::rustdoc(&ty.doc),
        variants: variants.collect(),
    }
}

fn named_int(named: &NamedInt, ty: &'static str, doc: String) -> Named {
    let variants = named.names.iter().map(|value| Variant {
        name: value.name.clone(),
        doc: text::rustdoc(&value.doc),
        raw: value.value.to_string(),
        since: String::new(),
    });
    Named {
        rust: named.rust.clone(),
        doc,
        ty,
        variants: variants.collect(),
        other: named.other.0.clone(),
        other_doc: text::rustdoc(&named.other.1),
    }
}

fn structure(attribute: &Attribute, rust: &str, fields: &[Field]) -> Struct {
    let generics = if attribute.borrows() { "<'a>" } else { "" };
    let required: Vec<&Field> = fields.iter().filter(|field| field.is_required()).collect();
    let parameters = required.iter().map(|field| {
        format!("{}: {}", field.name, code::leaf_parameter(&field.leaf, &field.name).0)
    });
    let converts_from = match required[..] {
        [only] if matches!(only.leaf.kind, Kind::Event) => {
            Some(["<'a, E: AsUntimedEvent + ?Sized>".to_owned(), "&'a E".to_owned()])
        }
        [only] => Some([generics.to_owned(), code::leaf_type(&only.leaf)]),
        _ => None,
    };
    Struct {
        rust: rust.to_owned(),
        id: attribute.id.clone(),
        doc: text::rustdoc(&attribute.doc),
        generics,
        fields: fields
            .iter()
            .filter(|field| !matches!(field.leaf.kind, Kind::Zero))
            .map(field_view)
            .collect(),
        parameters: parameters.collect::<Vec<_>>().join(", "),
        converts_from,
    }
}

fn field_view(field: &Field) -> FieldView {
    let (parameter, conversion) = code::leaf_parameter(&field.leaf, "value");
    let name = &field.name;
    let initial = match &field.default {
        Some(default) => format!("{name}: {default}"),
        None if !field.is_required() => format!("{name}: None"),
        None => match code::leaf_parameter(&field.leaf, name).1 {
            converted if converted == *name => converted,
            converted => format!("{name}: {converted}"),
        },
    };
    let note = match &field.default {
        Some(default) => format!("\n\nIt is `{default}` unless set."),
        None if !field.is_required() => "\n\nThe driver fills it in.".to_owned(),
        None => String::new(),
    };
    FieldView {
        name: name.clone(),
        c_name: field.leaf.c_path.last().cloned().unwrap_or_default(),
        doc: text::rustdoc(&format!("{}{note}", field.doc)),
        ty: code::leaf_type(&field.leaf),
        initial,
        has_builder: field.default.is_some(),
        parameter,
        conversion,
    }
}
