//! `cuda.h`, turned by bindgen into bindings and then into plain facts.

mod bindings;
mod comments;
mod compare;
mod facts;
mod libclang;

pub use comments::Remarks;
pub use compare::Effect;
pub use libclang::provide_libclang;

use crate::source::Source;
use crate::spec::Family;
use crate::version::Version;
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::path::Path;

/// The targets whose layouts must agree. The checked-in bindings are made for the first.
pub const TARGETS: [&str; 3] =
    ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu", "x86_64-pc-windows-msvc"];

/// The union that holds every launch attribute's value.
pub const VALUE_UNION: &str = "CUlaunchAttributeValue";

/// What to take from the header besides the attribute types.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// Exact symbols.
    pub functions: Vec<String>,
    /// Types and macros.
    pub items: Vec<String>,
    /// Constants whose enums to bind.
    pub constants: Vec<String>,
}

/// What one header says.
#[derive(Debug)]
pub struct Header {
    pub source: Source,
    pub version: Version,
    /// One of [`TARGETS`].
    pub target: &'static str,
    /// The types and constants as Rust, without NVIDIA's comments.
    pub bindings: String,
    pub enums: BTreeMap<String, Vec<Constant>>,
    pub records: BTreeMap<String, Record>,
    pub aliases: BTreeMap<String, String>,
    pub macros: Vec<String>,
    pub functions: BTreeMap<String, Signature>,
}

/// A value of a C enum.
#[derive(Clone, Debug)]
pub struct Constant {
    pub name: String,
    pub value: i128,
    comment: String,
}

/// A C struct or union.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub size: usize,
    pub alignment: usize,
    pub members: Vec<Member>,
}

/// A member of a [`Record`].
#[derive(Clone, Debug)]
pub struct Member {
    /// Its name in C.
    pub name: String,
    /// Its name in the bindings, which differs for a Rust keyword.
    pub rust_name: String,
    /// Its type, as the bindings write it.
    pub ty: String,
    pub offset: usize,
    comment: String,
}

/// A function's parameters and result, as the bindings write them.
#[derive(Clone, Debug)]
pub struct Signature {
    pub parameters: Vec<(String, String)>,
    pub result: String,
}

impl Signature {
    /// The parameter types, which are all that a caller depends on.
    pub fn types(&self) -> String {
        self.parameters.iter().map(|(_, ty)| ty.as_str()).collect::<Vec<_>>().join(", ")
    }
}

/// What a type is, once its aliases are followed.
#[derive(Clone, Debug, PartialEq)]
pub enum CType {
    /// An integer, by its Rust name.
    Int(&'static str),
    /// `f32` or `f64`.
    Float(&'static str),
    Enum(String),
    Record(String),
    /// A pointer to the named type.
    Pointer(String),
    Other,
}

impl Header {
    /// Runs bindgen on the file at `path` for `target`.
    pub fn read(path: &Path, wanted: &Wanted, target: &'static str) -> Result<Self> {
        let name = path.display().to_string();
        let bytes =
            std::fs::read(path).map_err(|cause| Error::io("read the header", path, cause))?;
        let source = Source::new(&name, &String::from_utf8_lossy(&bytes));
        let version = version_of(&source.text).ok_or(format!(
            "{name} is not cuda.h, or is truncated: it does not define CUDA_VERSION"
        ))?;
        let file = bindings::generate(&source, wanted, target)?;
        let header = facts::collect(file, source, version, target);
        if header.members(VALUE_UNION).is_empty()
            || Family::ALL.iter().any(|family| header.constants(family.id_type()).is_empty())
        {
            return Err(format!(
                "{name} has no launch attributes; they came in CUDA {}",
                Version::FIRST
            )
            .into());
        }
        Ok(header)
    }

    /// Follows the aliases of `ty`.
    pub fn classify(&self, ty: &str) -> CType {
        let mut ty = ty;
        while let Some(next) = self.aliases.get(ty) {
            ty = next;
        }
        if let Some(pointee) = ty.strip_prefix("*mut ").or(ty.strip_prefix("*const ")) {
            return CType::Pointer(pointee.to_owned());
        }
        match ty.trim_start_matches("::core::ffi::") {
            "c_schar" | "i8" => CType::Int("i8"),
            "c_uchar" | "u8" => CType::Int("u8"),
            "c_short" | "i16" => CType::Int("i16"),
            "c_ushort" | "u16" => CType::Int("u16"),
            "c_int" | "i32" => CType::Int("i32"),
            "c_uint" | "u32" => CType::Int("u32"),
            "c_longlong" | "i64" => CType::Int("i64"),
            "c_ulonglong" | "u64" => CType::Int("u64"),
            "usize" => CType::Int("usize"),
            "f32" => CType::Float("f32"),
            "f64" => CType::Float("f64"),
            _ if self.enums.contains_key(ty) => CType::Enum(ty.to_owned()),
            _ if self.records.contains_key(ty) => CType::Record(ty.to_owned()),
            // Plain `char` and `long` differ between platforms, so no attribute may rest on them.
            _ => CType::Other,
        }
    }

    /// The values of the enum `ty`.
    pub fn constants(&self, ty: &str) -> &[Constant] {
        match self.classify(ty) {
            CType::Enum(name) => &self.enums[&name],
            _ => &[],
        }
    }

    /// The members of the struct or union `ty`.
    pub fn members(&self, ty: &str) -> &[Member] {
        match self.classify(ty) {
            CType::Record(name) => &self.records[&name].members,
            _ => &[],
        }
    }

    /// The values of the enum `ty` that mean something: not a placeholder, a count or a second name.
    pub fn real_constants(&self, ty: &str) -> Vec<&Constant> {
        let all = self.constants(ty);
        let first_with_value =
            |index: usize| all[..index].iter().all(|earlier| earlier.value != all[index].value);
        let real = all.iter().enumerate().filter(|(index, constant)| {
            let counts_the_rest = *index + 1 == all.len()
                && ["_MAX", "_NUM_OPTIONS"].iter().any(|end| constant.name.ends_with(end));
            !counts_the_rest
                && constant.name != "CU_LAUNCH_ATTRIBUTE_IGNORE"
                && first_with_value(*index)
        });
        real.map(|(_, constant)| constant).collect()
    }

    /// The enum that has the constant `name`, and the constant.
    pub fn find_constant(&self, name: &str) -> Option<(&str, &Constant)> {
        self.enums.iter().find_map(|(ty, constants)| {
            Some((ty.as_str(), constants.iter().find(|constant| constant.name == name)?))
        })
    }

    /// The signature of an exact symbol. Its per-thread twin has the same one.
    pub fn signature(&self, symbol: &str) -> Option<&Signature> {
        ["", "_ptsz", "_ptds"]
            .iter()
            .find_map(|suffix| self.functions.get(&format!("{symbol}{suffix}")))
    }

    /// Whether `ty` is a struct of unsigned `x`, `y` and `z`.
    pub fn is_dimensions(&self, ty: &str) -> bool {
        let members = self.members(ty);
        members.iter().map(|member| member.name.as_str()).eq(["x", "y", "z"])
            && members.iter().all(|member| self.classify(&member.ty) == CType::Int("u32"))
    }

    /// Whether no two members of `ty` overlap, as they do in a union.
    pub fn is_struct(&self, ty: &str) -> bool {
        let members = self.members(ty);
        !members.is_empty() && members.is_sorted_by(|a, b| a.offset < b.offset)
    }

    /// The spec's value type that the C type `ty` suggests.
    pub fn natural_type(&self, ty: &str) -> Option<&'static str> {
        match self.classify(ty) {
            CType::Int(_) if ty == "CUdeviceptr" => Some("pointer"),
            CType::Int(_) => Some("int"),
            CType::Float(_) => Some("float"),
            CType::Enum(_) => Some("enum"),
            CType::Record(_) if self.is_dimensions(ty) => Some("dimensions"),
            CType::Record(_) => self.is_struct(ty).then_some("struct"),
            CType::Pointer(_) if self.classify(ty) == self.classify("CUevent") => Some("event"),
            CType::Pointer(_) => Some("pointer"),
            CType::Other => None,
        }
    }

    /// Where the constant `name` is defined.
    pub fn span_of(&self, name: &str) -> std::ops::Range<usize> {
        let start = definition_of(&self.source.text, name).unwrap_or(0);
        start..start + name.len()
    }
}

fn version_of(text: &str) -> Option<Version> {
    let definition = text.lines().find_map(|line| line.strip_prefix("#define CUDA_VERSION"))?;
    let number: u32 = definition.split_whitespace().next()?.parse().ok()?;
    Some(Version { major: number / 1000, minor: number % 1000 / 10 })
}

/// Whether `character` can be part of a C name.
pub fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Comments mention constants too, as `::NAME` or in mid-sentence; a definition follows a separator.
fn definition_of(text: &str, constant: &str) -> Option<usize> {
    text.match_indices(constant).map(|(start, _)| start).find(|&start| {
        let before = text[..start].trim_end_matches([' ', '\t']);
        before.ends_with(['\n', ',', '{'])
            && !text[start + constant.len()..].starts_with(is_word_character)
    })
}
