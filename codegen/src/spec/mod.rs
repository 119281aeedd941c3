//! The spec files, read into plain data with spans. Nothing here knows the header.

mod attributes;
mod cuda;
pub mod keys;
mod table;

pub use attributes::read_entries;
pub use cuda::{Driver, Pin, read_driver};
pub use table::MAX_DEPTH;

use crate::source::At;
use crate::version::Version;

/// The spec format that this generator reads.
pub const FORMAT: i128 = 1;

/// The two kinds of entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    /// An `[[attribute]]`.
    Launch,
    /// A `[[function_attribute]]`.
    Function,
}

impl Family {
    /// Both, in the order that files list them.
    pub const ALL: [Self; 2] = [Self::Launch, Self::Function];

    /// The name of its array in the spec.
    pub fn table(self) -> &'static str {
        match self {
            Self::Launch => "attribute",
            Self::Function => "function_attribute",
        }
    }

    /// The C enum of its ids.
    pub fn id_type(self) -> &'static str {
        match self {
            Self::Launch => "CUlaunchAttributeID",
            Self::Function => "CUfunction_attribute",
        }
    }

    /// The Rust name that `id` has unless its entry gives one.
    pub fn default_name(self, id: &str) -> String {
        let prefix = match self {
            Self::Launch => "CU_LAUNCH_ATTRIBUTE_",
            Self::Function => "CU_FUNC_ATTRIBUTE_",
        };
        id.strip_prefix(prefix).unwrap_or(id).to_ascii_lowercase()
    }
}

/// One attribute as written. A key that is missing or malformed has been reported and is absent.
#[derive(Debug)]
pub struct Entry {
    pub family: Family,
    pub id: At<String>,
    pub name: Option<At<String>>,
    pub scopes: Vec<At<String>>,
    pub since: Option<At<Version>>,
    pub min_compute: Option<Version>,
    pub min_kernel_target: Option<Version>,
    pub hint: bool,
    pub droppable: bool,
    pub writable: bool,
    pub example_with: Vec<At<String>>,
    pub driver_refuses: Option<DriverRefuses>,
    pub unset: Option<At<i128>>,
    pub value: Value,
}

impl Entry {
    /// Its own value, then each field's with the field's name.
    pub fn values(&self) -> impl Iterator<Item = (Option<&str>, &Value)> {
        let fields =
            self.value.fields.iter().map(|(name, field)| (Some(name.value.as_str()), field));
        [(None, &self.value)].into_iter().chain(fields)
    }
}

/// Calls that the header allows and real drivers refuse.
#[derive(Clone, Debug)]
pub struct DriverRefuses {
    pub up_to: Version,
    pub calls: Vec<String>,
}

/// The value of an attribute, or of one field of it.
#[derive(Debug)]
pub struct Value {
    pub kind: Option<At<String>>,
    pub member: Option<At<String>>,
    pub doc: String,
    pub rust: Option<At<String>>,
    pub range: Option<At<[Literal; 2]>>,
    pub at_most: Option<At<String>>,
    pub below: Option<At<String>>,
    pub within: Option<At<String>>,
    pub refuse: Vec<At<String>>,
    pub default: Option<At<Literal>>,
    pub example: Option<At<Literal>>,
    pub variants: Option<Vec<Variant>>,
    pub fields: Vec<(At<String>, Value)>,
}

/// A value of an enum, or a named value of an integer.
#[derive(Debug)]
pub struct Variant {
    pub name: At<String>,
    /// `id` for an enum, `is` for an integer.
    pub stands_for: Option<At<String>>,
    pub since: Option<At<Version>>,
    pub doc: String,
}

/// A bound, default or example, whose meaning depends on the value's type.
#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    List(Vec<Literal>),
}
