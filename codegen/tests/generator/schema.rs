//! The JSON Schemas take the specs that `gen` takes, and mark the mistakes that need no header.

use crate::compatibility::{FROZEN_DRIVER, FROZEN_SPEC};
use crate::support::{Checkout, SMALL_SPEC, replaced};
use cuda_launch_codegen::{ATTRIBUTES_FILE, DRIVER_FILE};

/// A check of TOML text against the schema `name`.
pub fn validator(name: &str) -> impl Fn(&str) -> Result<(), String> {
    let path = format!("spec/generated/{name}.schema.json");
    let schema = serde_json::from_str(&Checkout::small().generate()[&path]).unwrap();
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("schema.json", schema).unwrap();
    let index = compiler.compile("schema.json", &mut schemas).unwrap();
    move |text| {
        let spec: serde_json::Value = toml::from_str(text).unwrap();
        schemas.validate(&spec, index).map_err(|error| format!("{error:#}"))
    }
}

#[test]
fn the_real_the_frozen_and_the_small_spec_satisfy_them() {
    let (real, attributes, driver) = (Checkout::real(), validator("attributes"), validator("cuda"));
    for spec in [&real.read(ATTRIBUTES_FILE), FROZEN_SPEC, SMALL_SPEC] {
        assert_eq!(attributes(spec), Ok(()));
    }
    for spec in [&real.read(DRIVER_FILE), FROZEN_DRIVER] {
        assert_eq!(driver(spec), Ok(()));
    }
}

#[test]
fn an_editor_would_mark_these_mistakes() {
    let check = validator("attributes");
    for (old, new) in [
        ("hint =", "hnit ="),
        ("member = \"lane\"\n", ""),
        ("doc = \"Which lane.\"", ""),
        ("[\"stream\"]", "[\"steam\"]"),
        ("\"12.2\"", "12.2"),
        ("type = \"flag\"", "type = \"flag\"\nrange = [0, 1]"),
        ("edge = \"programmatic\"", "edge = \"early\""),
        ("needs = [\"tile\"]", "needs = \"tile\""),
        ("element = { type", "element = { typo"),
        ("format = 1", "format = 2"),
    ] {
        assert!(check(&replaced(SMALL_SPEC, old, new)).is_err(), "`{new}` for `{old}`");
    }
}
