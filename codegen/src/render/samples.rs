//! The values that the generated tests use, each written out in Rust and, apart from that, in C.

use super::code;
use crate::model::{Attribute, Int, Kind, Leaf, Meaning, Model, Shape, bounds_of};
use crate::version::Version;
use serde::Serialize;

/// What the values are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Every bound and variant, and no two fields alike. Handles are made up.
    RoundTrip,
    /// Values that a real driver accepts. Handles come from a variable `resources`.
    Driver,
}

/// One value of a whole attribute.
#[derive(Serialize)]
pub struct Case {
    pub rust: String,
    /// Each C member and its value.
    pub c: Vec<[String; 2]>,
    /// The first CUDA version that has all of it.
    pub since: String,
}

#[derive(Clone)]
struct Sample {
    rust: String,
    /// One value, or one for each axis.
    c: Vec<String>,
    since: Version,
}

fn sample(rust: impl ToString, c: impl ToString) -> Sample {
    Sample { rust: rust.to_string(), c: vec![c.to_string()], since: Version::FIRST }
}

/// A base case, each leaf through its other values, and a case with every leaf changed.
pub fn cases(model: &Model, attribute: &Attribute, purpose: Purpose) -> Vec<Case> {
    let leaves = attribute.leaves().into_iter().enumerate();
    let samples: Vec<Vec<Sample>> = leaves
        .map(|(index, (field, leaf))| {
            let is_optional = field.is_some_and(|field| field.default.is_some());
            leaf_samples(model, leaf, index as i128, purpose, is_optional)
        })
        .collect();
    let base = vec![0; samples.len()];
    let mut picks = vec![base.clone()];
    for (index, of_leaf) in samples.iter().enumerate() {
        for choice in 1..of_leaf.len() {
            let mut pick = base.clone();
            pick[index] = choice;
            picks.push(pick);
        }
    }
    let last: Vec<usize> = samples.iter().map(|of_leaf| of_leaf.len() - 1).collect();
    if !picks.contains(&last) {
        picks.push(last);
    }
    let chosen = |pick: &Vec<usize>| {
        pick.iter().zip(&samples).map(|(choice, of_leaf)| &of_leaf[*choice]).collect::<Vec<_>>()
    };
    picks.iter().map(|pick| case(attribute, &chosen(pick))).collect()
}

fn case(attribute: &Attribute, samples: &[&Sample]) -> Case {
    let mut c = Vec::new();
    for ((_, leaf), sample) in attribute.leaves().into_iter().zip(samples) {
        c.extend(
            members(leaf, &leaf.c_path)
                .into_iter()
                .zip(&sample.c)
                .map(|(member, value)| [member, value.clone()]),
        );
    }
    let rust = match &attribute.shape {
        Shape::Single(Leaf { kind: Kind::Event, .. }) => {
            format!("cuda_launch::AsEvent::as_event({})", samples[0].rust)
        }
        Shape::Single(_) => samples[0].rust.clone(),
        Shape::Struct { rust, fields } => {
            let pairs = || fields.iter().zip(samples.iter().map(|sample| sample.rust.as_str()));
            let required: Vec<&str> =
                pairs().filter(|(field, _)| field.is_required()).map(|(_, value)| value).collect();
            let optional: String = pairs()
                .filter(|(field, _)| field.default.is_some())
                .map(|(field, value)| format!(".{}({value})", field.name))
                .collect();
            let built = format!("{rust}::new({}){optional}", required.join(", "));
            let outputs = pairs().filter(|(field, value)| {
                matches!(field.leaf.kind, Kind::Output { .. }) && *value != "None"
            });
            match outputs
                .map(|(field, value)| format!("value.{} = {value};", field.name))
                .collect::<String>()
            {
                outputs if outputs.is_empty() => built,
                outputs => format!("{{ let mut value = {built}; {outputs} value }}"),
            }
        }
    };
    let since = samples.iter().map(|sample| sample.since).fold(attribute.since, Version::max);
    Case { rust, c, since: code::version(since) }
}

/// The paths, from the attribute down, of the scalars that `leaf` is made of.
pub fn members(leaf: &Leaf, path: &[String]) -> Vec<String> {
    let path = path.iter().fold("value".to_owned(), |path, name| format!("{path}.{name}"));
    match leaf.kind {
        Kind::Zero => Vec::new(),
        Kind::Dimensions { .. } => ["x", "y", "z"].map(|axis| format!("{path}.{axis}")).into(),
        _ => vec![path],
    }
}

fn leaf_samples(
    model: &Model,
    leaf: &Leaf,
    index: i128,
    purpose: Purpose,
    is_optional: bool,
) -> Vec<Sample> {
    let for_driver = purpose == Purpose::Driver;
    // Wider than 32 bits, so that a truncation shows.
    let address = format!("{:#x}", 0x7f12_3456_0000 + 0x100 * index);
    let c_address =
        if leaf.native == "u64" { address.clone() } else { format!("(void *){address}") };
    match &leaf.kind {
        Kind::Flag if for_driver && !is_optional => vec![sample(true, 1)],
        Kind::Flag => vec![sample(false, 0), sample(true, 1)],
        Kind::Int(int) => int_samples(int, index, for_driver),
        Kind::Float { range, example } => {
            let mut numbers = vec![*example];
            numbers.extend(range.unwrap_or(if for_driver {
                [*example; 2]
            } else {
                [-1.5, 2.25 + index as f64]
            }));
            numbers.dedup();
            let suffix = if leaf.native == "f32" { "f" } else { "" };
            numbers
                .iter()
                .map(|number| sample(format!("{number:?}"), format!("{number:?}{suffix}")))
                .collect()
        }
        Kind::Enum { rust, refused } => {
            let variants =
                model.variants(rust).iter().filter(|variant| !refused.contains(&variant.name));
            variants
                .map(|variant| Sample {
                    since: variant.since,
                    ..sample(format!("{rust}::{}", variant.name), &variant.id)
                })
                .collect()
        }
        Kind::Dimensions { example } => {
            let distinct = [2, 3, 5].map(|axis| axis + 8 * index as u32);
            let shapes =
                if for_driver { vec![*example] } else { vec![[1; 3], [u32::MAX; 3], distinct] };
            let sample = |[x, y, z]: [u32; 3]| Sample {
                c: [x, y, z].map(|axis| format!("{axis}u")).into(),
                ..sample(format!("Dim3::new({x}, {y}, {z})"), "")
            };
            shapes.into_iter().map(sample).collect()
        }
        Kind::Event if for_driver => vec![sample("&resources.event", "")],
        Kind::Event => vec![sample(format!("crate::made_up_event({address})"), c_address)],
        Kind::Pointer if for_driver => vec![sample("resources.memory", "")],
        Kind::Pointer => vec![
            sample("DevicePointer(0)", 0),
            sample(format!("DevicePointer({address})"), c_address),
        ],
        Kind::Output { rust } if !for_driver => {
            vec![sample("None", 0), sample(format!("{rust}::from_raw({address})"), c_address)]
        }
        Kind::Output { .. } | Kind::Zero => vec![sample("None", 0)],
    }
}

fn int_samples(int: &Int, index: i128, for_driver: bool) -> Vec<Sample> {
    let [min, max] = int.range;
    let [least, greatest] = bounds_of(int.ty);
    let mut numbers = vec![int.example];
    if !for_driver {
        numbers.extend([min, max, (min.max(0) + 2 + index).min(max)]);
    } else if int.limit.is_none() && min > least && max < i128::from(i32::MAX).min(greatest) {
        // Only a range that the spec bounds at both ends is known to be valid to its ends.
        numbers.extend([min, max]);
    }
    numbers.dedup();
    let Some(named) = &int.named else {
        return numbers.into_iter().map(|number| sample(number, c_integer(number))).collect();
    };
    numbers.retain(|number| named.names.iter().all(|name| name.value != *number));
    let others = numbers.into_iter().map(|number| {
        sample(format!("{}::{}({number})", named.rust, named.other.0), c_integer(number))
    });
    let names = named.names.iter().map(|name| match &name.meaning {
        Meaning::Constant(constant) => sample(format!("{}::{}", named.rust, name.name), constant),
        Meaning::Min | Meaning::Max => {
            sample(format!("{}::{}", named.rust, name.name), c_integer(name.value))
        }
    });
    others.chain(names).collect()
}

fn c_integer(number: i128) -> String {
    match number {
        // C has no literal for the least `long long`.
        _ if number == i128::from(i64::MIN) => format!("({}ll - 1)", number + 1),
        _ if number > i128::from(i64::MAX) => format!("{number}ull"),
        _ => number.to_string(),
    }
}

/// Values just outside what the spec allows, which `validate` must refuse.
pub fn invalid(model: &Model, attribute: &Attribute) -> Vec<String> {
    let leaves = attribute.leaves();
    let valid: Vec<Sample> = leaves
        .iter()
        .map(|(_, leaf)| leaf_samples(model, leaf, 0, Purpose::RoundTrip, true).remove(0))
        .collect();
    let mut cases = Vec::new();
    for (index, (_, leaf)) in leaves.iter().enumerate() {
        for bad in invalid_leaf_values(leaf) {
            let bad = sample(bad, "");
            let mut samples: Vec<&Sample> = valid.iter().collect();
            samples[index] = &bad;
            cases.push(case(attribute, &samples).rust);
        }
    }
    cases
}

fn invalid_leaf_values(leaf: &Leaf) -> Vec<String> {
    match &leaf.kind {
        Kind::Int(int) => {
            let [least, greatest] = bounds_of(int.ty);
            let outside = [int.range[0] - 1, int.range[1] + 1]
                .into_iter()
                .filter(|number| (least..=greatest).contains(number));
            let written = |number: i128| {
                int.named.as_ref().map_or(number.to_string(), |named| {
                    format!("{}::{}({number})", named.rust, named.other.0)
                })
            };
            outside.map(written).collect()
        }
        Kind::Float { range, .. } => {
            let outside = range.iter().flat_map(|[min, max]| {
                [
                    format!("{}::next_down({min:?})", leaf.native),
                    format!("{}::next_up({max:?})", leaf.native),
                ]
            });
            outside.chain([format!("{}::NAN", leaf.native)]).collect()
        }
        Kind::Enum { rust, refused } => {
            refused.iter().map(|name| format!("{rust}::{name}")).collect()
        }
        Kind::Dimensions { .. } => {
            ["0, 0, 0", "2, 0, 1", "1, 1, 0"].map(|axes| format!("Dim3::new({axes})")).into()
        }
        _ => Vec::new(),
    }
}
