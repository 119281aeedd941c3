//! The Rust that each kind of value needs: its type, its checks, and the way to C and back.

use crate::model::{Attribute, DeviceLimit, Field, Int, Kind, Leaf, Meaning, Shape, bounds_of};
use crate::version::Version;

pub fn version(Version { major, minor }: Version) -> String {
    format!("Version::new({major}, {minor})")
}

/// The type that users see.
pub fn leaf_type(leaf: &Leaf) -> String {
    match &leaf.kind {
        Kind::Flag => "bool".to_owned(),
        Kind::Int(int) => int.named.as_ref().map_or(int.ty.to_owned(), |named| named.rust.clone()),
        Kind::Float { .. } | Kind::Zero => leaf.native.clone(),
        Kind::Enum { rust, .. } => rust.clone(),
        Kind::Dimensions { .. } => "Dim3".to_owned(),
        Kind::Event => "BorrowedEvent<'a>".to_owned(),
        Kind::Pointer => "DevicePointer".to_owned(),
        Kind::Output { rust } => format!("Option<{rust}>"),
    }
}

pub fn value_type(attribute: &Attribute) -> String {
    match &attribute.shape {
        Shape::Single(leaf) => leaf_type(leaf),
        Shape::Struct { rust, .. } if attribute.borrows() => format!("{rust}<'a>"),
        Shape::Struct { rust, .. } => rust.clone(),
    }
}

/// The type of a parameter `name` that takes this leaf, and the expression that converts it.
pub fn leaf_parameter(leaf: &Leaf, name: &str) -> (String, String) {
    match &leaf.kind {
        Kind::Event => {
            ("&'a (impl AsUntimedEvent + ?Sized)".to_owned(), format!("AsEvent::as_event({name})"))
        }
        Kind::Dimensions { .. } | Kind::Int(Int { named: Some(_), .. }) => {
            (format!("impl Into<{}>", leaf_type(leaf)), format!("{name}.into()"))
        }
        _ => (leaf_type(leaf), name.to_owned()),
    }
}

pub fn value_parameter(attribute: &Attribute) -> (String, String) {
    match &attribute.shape {
        Shape::Single(leaf) => leaf_parameter(leaf, "value"),
        Shape::Struct { .. } => {
            (format!("impl Into<{}>", value_type(attribute)), "value.into()".to_owned())
        }
    }
}

/// One leaf of a variable `value`.
struct Site<'a> {
    leaf: &'a Leaf,
    /// The expression for it.
    place: String,
    /// Its name in messages, as a string literal.
    setting: String,
}

fn site<'a>(attribute: &Attribute, field: Option<&Field>, leaf: &'a Leaf) -> Site<'a> {
    let suffix = field.map(|field| format!(".{}", field.name)).unwrap_or_default();
    Site {
        leaf,
        place: format!("value{suffix}"),
        setting: format!("\"{}{suffix}\"", attribute.name),
    }
}

fn statements(attribute: &Attribute, of_site: fn(&Site) -> Option<String>) -> Vec<String> {
    attribute
        .leaves()
        .into_iter()
        .filter_map(|(field, leaf)| of_site(&site(attribute, field, leaf)))
        .collect()
}

/// `check`, a statement about a variable `number`, applied to the number that an integer holds.
fn with_number(int: &Int, place: &str, check: impl Fn(&str) -> String) -> String {
    match &int.named {
        Some(named) => format!(
            "if let {}::{}(number) = {place} {{ {} }}",
            named.rust,
            named.other.0,
            check("number as i128")
        ),
        None => check(&format!("{place} as i128")),
    }
}

/// The checks that need no device.
pub fn validate(attribute: &Attribute) -> Vec<String> {
    statements(attribute, |Site { leaf, place, setting }| match &leaf.kind {
        Kind::Int(int) if int.range != bounds_of(int.ty) => {
            let [min, max] = int.range;
            Some(with_number(int, place, |number| {
                format!("rules::in_range({setting}, {number}, {min}, {max})?;")
            }))
        }
        Kind::Float { range: Some([min, max]), .. } => Some(format!(
            "rules::in_interval::<{}>({setting}, {place}, {min:?}, {max:?})?;",
            leaf.native
        )),
        Kind::Float { range: None, .. } => Some(format!(
            "rules::in_interval({setting}, {place}, {0}::MIN, {0}::MAX)?;",
            leaf.native
        )),
        Kind::Enum { rust, refused } if !refused.is_empty() => {
            let patterns: Vec<String> =
                refused.iter().map(|name| format!("{rust}::{name}")).collect();
            Some(format!(
                "rules::allowed({setting}, {place}.name(), !matches!({place}, {}))?;",
                patterns.join(" | ")
            ))
        }
        Kind::Dimensions { .. } => Some(format!("rules::not_empty({setting}, {place})?;")),
        _ => None,
    })
}

/// The checks against a device. Those that start with `value` make the value ready for it.
pub fn check(attribute: &Attribute) -> Vec<String> {
    statements(attribute, |Site { leaf, place, setting }| match &leaf.kind {
        Kind::Int(int) => int.limit.as_ref().map(|limit| device_limit(int, limit, place, setting)),
        Kind::Enum { .. } => {
            Some(format!("target.knows_value({setting}, {place}.name(), {place}.since())?;"))
        }
        Kind::Event => Some(format!("target.can_record({setting}, {place})?;")),
        Kind::Output { .. } => Some(format!("{place} = None;")),
        _ => None,
    })
}

fn device_limit(int: &Int, limit: &DeviceLimit, place: &str, setting: &str) -> String {
    let [min, _] = int.range;
    let check = with_number(int, place, |number| match limit {
        DeviceLimit::AtMost(name) => format!(
            "rules::in_range({setting}, {number}, {min}, target.limit(sys::CUdevice_attribute::{name})?)?;"
        ),
        DeviceLimit::Below(name) => format!(
            "rules::in_range({setting}, {number}, {min}, target.limit(sys::CUdevice_attribute::{name})? - 1)?;"
        ),
        DeviceLimit::Within(name) => format!(
            "let [min, max] = target.{name}(); rules::in_range({setting}, {number}, min, max)?;"
        ),
    });
    let (Some(named), DeviceLimit::Within(range)) = (&int.named, limit) else { return check };
    let ends = named.names.iter().filter_map(|value| {
        let end = [Meaning::Min, Meaning::Max].iter().position(|end| *end == value.meaning)?;
        Some(format!(
            "{0}::{1} => {0}::{2}(target.{range}()[{end}] as {3}),",
            named.rust, value.name, named.other.0, int.ty
        ))
    });
    match ends.collect::<String>() {
        ends if ends.is_empty() => check,
        ends => format!("{place} = match {place} {{ {ends} other => other }}; {check}"),
    }
}

/// Statements that store `value` in a zeroed `native`.
pub fn write(attribute: &Attribute) -> Vec<String> {
    statements(attribute, |Site { leaf, place, .. }| {
        let of_function = leaf.rust_path.is_empty();
        let slot = if of_function {
            "*native".to_owned()
        } else {
            format!("native.{}", leaf.rust_path.join("."))
        };
        let raw = match &leaf.kind {
            Kind::Flag => format!("{place}.into()"),
            Kind::Int(Int { named: Some(_), .. }) => format!("{place}.to_raw()"),
            Kind::Int(int) if int.ty != leaf.native => format!("{place} as {}", leaf.native),
            Kind::Int(_) | Kind::Float { .. } => place.clone(),
            Kind::Enum { .. } if of_function => format!("{place}.to_raw().0 as _"),
            Kind::Enum { .. } => format!("{place}.to_raw()"),
            Kind::Dimensions { .. } => {
                return Some(
                    ["x", "y", "z"]
                        .map(|axis| format!("{slot}.{axis} = {place}.{axis};"))
                        .join("\n"),
                );
            }
            Kind::Event => format!("{place}.as_raw()"),
            Kind::Pointer => format!("{place}.0 as _"),
            Kind::Output { rust } => format!("{place}.map_or(0, {rust}::to_raw) as _"),
            Kind::Zero => return None,
        };
        Some(format!("{slot} = {raw};"))
    })
}

/// An expression for the value that a variable `raw`, the attribute's own member, holds.
pub fn read(attribute: &Attribute) -> String {
    match &attribute.shape {
        Shape::Single(leaf) => read_leaf(&site(attribute, None, leaf), "raw"),
        Shape::Struct { rust, fields } => {
            let visible = fields.iter().filter(|field| !matches!(field.leaf.kind, Kind::Zero));
            let fields = visible.map(|field| {
                let raw = format!("raw.{}", field.leaf.rust_path[1..].join("."));
                format!(
                    "{}: {}",
                    field.name,
                    read_leaf(&site(attribute, Some(field), &field.leaf), &raw)
                )
            });
            format!("{rust} {{ {} }}", fields.collect::<Vec<_>>().join(", "))
        }
    }
}

fn read_leaf(Site { leaf, setting, .. }: &Site, raw: &str) -> String {
    match &leaf.kind {
        Kind::Flag => format!("{raw} != 0"),
        Kind::Int(Int { named: Some(named), .. }) => format!("{}::from({raw})", named.rust),
        Kind::Int(int) if int.ty != leaf.native => format!("rules::count({setting}, {raw})?"),
        Kind::Int(_) | Kind::Float { .. } | Kind::Zero => raw.to_owned(),
        Kind::Enum { rust, .. } if leaf.rust_path.is_empty() => {
            format!("{rust}::from_number({raw})?")
        }
        Kind::Enum { rust, .. } => format!("{rust}::from_number({raw}.0 as _)?"),
        Kind::Dimensions { .. } => format!("Dim3::new({raw}.x, {raw}.y, {raw}.z)"),
        Kind::Event => format!("BorrowedEvent::decode({setting}, {raw})?"),
        Kind::Pointer => format!("DevicePointer({raw} as _)"),
        Kind::Output { rust } => format!("{rust}::from_raw({raw} as _)"),
    }
}

/// A condition on `raw` that holds while the driver has no value for the attribute.
pub fn is_unset(attribute: &Attribute) -> Option<String> {
    let (Some(unset), Shape::Single(leaf)) = (attribute.unset, &attribute.shape) else {
        return None;
    };
    Some(match leaf.kind {
        Kind::Dimensions { .. } => "[raw.x, raw.y, raw.z] == [0; 3]".to_owned(),
        Kind::Enum { .. } => format!("raw.0 as i32 == {unset}"),
        _ => format!("raw == {unset}"),
    })
}
