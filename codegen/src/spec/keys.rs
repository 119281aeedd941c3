//! The spec's vocabulary, which the reader, the hints and the API listing share.

/// The top level of `attributes.toml`.
pub const FILE: &[&str] = &["format", "attribute", "function_attribute"];
/// What both kinds of entry take.
pub const ENTRY: &[&str] = &["id", "name", "since", "min_compute", "hint"];
/// What only an `[[attribute]]` takes.
pub const LAUNCH_ENTRY: &[&str] = &[
    "member",
    "scopes",
    "min_kernel_target",
    "droppable",
    "example_with",
    "driver_refuses",
    "unset",
];
/// What only a `[[function_attribute]]` takes.
pub const FUNCTION_ENTRY: &[&str] = &["writable"];
/// What only a field takes.
pub const FIELD: &[&str] = &["member", "default"];
/// What every entry and field takes.
pub const VALUE: &[&str] = &["type", "doc", "draft"];
/// What a value of an enum takes.
pub const ENUM_VARIANT: &[&str] = &["id", "since", "doc", "draft"];
/// What a named value of an integer takes.
pub const INT_VARIANT: &[&str] = &["is", "doc"];
/// What `driver_refuses` takes.
pub const DRIVER_REFUSES: &[&str] = &["up_to", "calls"];

/// Each value type, with the keys that only make sense for it.
pub const TYPES: &[(&str, &[&str])] = &[
    ("flag", &[]),
    ("int", &["range", "at_most", "below", "within", "example", "rust", "variants"]),
    ("float", &["range", "example"]),
    ("enum", &["rust", "variants", "refuse"]),
    ("dimensions", &["example"]),
    ("event", &[]),
    ("pointer", &[]),
    ("struct", &["rust", "fields"]),
    ("output", &["rust"]),
    ("zero", &[]),
];

/// The values of `scopes`.
pub const SCOPES: &[&str] = &["launch", "capture", "stream", "node"];
/// The values of `driver_refuses.calls`.
pub const CALLS: &[&str] = &["stream_set", "stream_get", "node_set", "node_get"];
/// The values of `within`; each is a method of the library's `Target`.
pub const DEVICE_RANGES: &[&str] = &["stream_priorities"];

/// The top level of `cuda.toml`.
pub const DRIVER_FILE: &[&str] = &["format", "items", "header", "functions"];
/// Its `[header]` table.
pub const PIN: &[&str] = &["package", "version", "sha256"];
