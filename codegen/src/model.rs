//! The spec and the header, checked against each other: all that rendering needs.

use crate::header::Signature;
use crate::spec::{DriverRefuses, Family};
use crate::version::Version;

/// Everything, in an order that does not depend on how the spec was arranged.
#[derive(Debug)]
pub struct Model {
    /// Launch attributes, then function attributes, each by id.
    pub attributes: Vec<Attribute>,
    /// By name.
    pub enums: Vec<EnumType>,
    /// By name.
    pub functions: Vec<DriverFunction>,
}

#[derive(Debug)]
pub struct DriverFunction {
    pub name: String,
    pub since: Version,
    pub signature: Signature,
}

#[derive(Debug)]
pub struct Attribute {
    pub family: Family,
    pub id: String,
    pub number: i128,
    pub name: String,
    pub doc: String,
    pub scopes: Scopes,
    pub since: Version,
    pub min_compute: Option<Version>,
    pub min_kernel_target: Option<Version>,
    pub hint: bool,
    pub droppable: bool,
    pub example_with: Vec<String>,
    pub driver_refuses: Option<DriverRefuses>,
    /// What the driver reports until a value is set.
    pub unset: Option<i128>,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Scopes {
    /// True for `capture` too.
    pub launch: bool,
    pub capture_only: bool,
    pub stream: bool,
    pub node: bool,
    /// A writable function attribute.
    pub function: bool,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "most attributes are the large one")]
pub enum Shape {
    Single(Leaf),
    Struct { rust: String, fields: Vec<Field> },
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub doc: String,
    /// A Rust expression. A field without one is an argument of `new`.
    pub default: Option<String>,
    pub leaf: Leaf,
}

/// A value with no fields of its own in the spec.
#[derive(Debug)]
pub struct Leaf {
    /// Its members in C, from the value union down; empty for a function attribute.
    pub c_path: Vec<String>,
    /// The same in the bindings.
    pub rust_path: Vec<String>,
    /// Its type in the bindings, or that of one axis.
    pub native: String,
    pub kind: Kind,
}

#[derive(Debug)]
pub enum Kind {
    Flag,
    Int(Int),
    Float {
        range: Option<[f64; 2]>,
        example: f64,
    },
    Enum {
        rust: String,
        refused: Vec<String>,
    },
    Dimensions {
        example: [u32; 3],
    },
    Event,
    Pointer,
    Output {
        rust: String,
    },
    /// A member that the library always leaves zero.
    Zero,
}

#[derive(Debug)]
pub struct Int {
    /// The Rust integer that users see.
    pub ty: &'static str,
    pub range: [i128; 2],
    pub limit: Option<DeviceLimit>,
    pub example: i128,
    pub named: Option<NamedInt>,
}

/// A bound that only the device knows.
#[derive(Debug)]
pub enum DeviceLimit {
    AtMost(String),
    Below(String),
    Within(String),
}

/// An integer with names for some of its values.
#[derive(Debug)]
pub struct NamedInt {
    pub rust: String,
    /// By value.
    pub names: Vec<NamedValue>,
    /// The variant that holds any other number, and its documentation.
    pub other: (String, String),
}

#[derive(Debug)]
pub struct NamedValue {
    pub name: String,
    pub doc: String,
    pub value: i128,
    pub meaning: Meaning,
}

#[derive(Debug, PartialEq)]
pub enum Meaning {
    /// The lower end of the device's range.
    Min,
    /// Its upper end.
    Max,
    /// A constant of the header.
    Constant(String),
}

#[derive(Debug)]
pub struct EnumType {
    pub rust: String,
    pub c_type: String,
    pub doc: String,
    /// By value.
    pub variants: Vec<EnumVariant>,
}

#[derive(Debug)]
pub struct EnumVariant {
    pub name: String,
    pub id: String,
    pub value: i128,
    pub since: Version,
    pub doc: String,
}

impl Model {
    /// The attributes of one family.
    pub fn family(&self, family: Family) -> impl Iterator<Item = &Attribute> {
        self.attributes.iter().filter(move |attribute| attribute.family == family)
    }

    /// The values of the enum `rust`.
    pub fn variants(&self, rust: &str) -> &[EnumVariant] {
        self.enums.iter().find(|ty| ty.rust == rust).map_or(&[], |ty| &ty.variants)
    }
}

impl Attribute {
    /// Its leaves, each with the field that it is, if any.
    pub fn leaves(&self) -> Vec<(Option<&Field>, &Leaf)> {
        match &self.shape {
            Shape::Single(leaf) => vec![(None, leaf)],
            Shape::Struct { fields, .. } => {
                fields.iter().map(|field| (Some(field), &field.leaf)).collect()
            }
        }
    }

    /// Whether its value borrows something.
    pub fn borrows(&self) -> bool {
        self.leaves().iter().any(|(_, leaf)| matches!(leaf.kind, Kind::Event))
    }
}

impl Field {
    /// Whether `new` takes it.
    pub fn is_required(&self) -> bool {
        self.default.is_none() && !matches!(self.leaf.kind, Kind::Zero | Kind::Output { .. })
    }
}

/// The least and greatest value of a Rust integer type; CUDA runs on 64-bit hosts only.
pub fn bounds_of(ty: &str) -> [i128; 2] {
    let bits = ty[1..].parse().unwrap_or(64u32);
    if ty.starts_with('u') {
        [0, (1 << bits) - 1]
    } else {
        [-(1 << (bits - 1)), (1 << (bits - 1)) - 1]
    }
}
