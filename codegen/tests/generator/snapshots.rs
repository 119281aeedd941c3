//! What the small fixture generates, file by file. `UPDATE_SNAPSHOTS=1` accepts a change.

use crate::support::{self, Checkout, SMALL_SPEC, this_project};
use cuda_launch_codegen::ATTRIBUTES_FILE;
use pretty_assertions::{assert_eq, assert_str_eq};
use std::collections::BTreeMap;
use std::fs;

/// Compares the folder `name` of the snapshots with `actual`.
fn assert_snapshots(name: &str, actual: BTreeMap<String, String>) {
    let folder = this_project().root.join("codegen/tests/snapshots").join(name);
    let flat = |path: String| path.replace("/generated", "").replace('/', "-") + ".snap";
    let actual: BTreeMap<_, _> =
        actual.into_iter().map(|(path, text)| (flat(path), text)).collect();
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some_and(|value| value == "1") {
        if folder.exists() {
            fs::remove_dir_all(&folder).unwrap();
        }
        actual.iter().for_each(|(name, text)| support::write(&folder.join(name), text));
    }
    let stored = support::contents(&folder);
    let advice = "if that is intended, run the tests with UPDATE_SNAPSHOTS=1";
    let names: Vec<&str> = stored.keys().map(|name| name.to_str().unwrap()).collect();
    assert_eq!(names, Vec::from_iter(actual.keys()), "the set of files changed; {advice}");
    for (stored, (name, text)) in stored.values().zip(&actual) {
        let [stored, text] = around_changes([&String::from_utf8_lossy(stored), text]);
        assert_str_eq!(stored, text, "{name} changed; {advice}");
    }
}

/// Both texts without most of the lines that they share at their start and end.
fn around_changes(texts: [&str; 2]) -> [String; 2] {
    const CONTEXT: usize = 5;
    let [old, new] = texts.map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count().saturating_sub(CONTEXT);
    let ends = old[start..].iter().rev().zip(new[start..].iter().rev());
    let end = ends.take_while(|(a, b)| a == b).count().saturating_sub(CONTEXT);
    [old, new].map(|lines| lines[start..lines.len() - end].concat())
}

#[test]
fn generated_files() {
    assert_snapshots("small", Checkout::small().generate());
}

#[test]
fn error_messages() {
    let checkout = Checkout::small();
    checkout.edit(ATTRIBUTES_FILE, "min_compute", "min_comput");
    checkout.edit(ATTRIBUTES_FILE, "[\"stream\"]", "[\"streams\"]");
    checkout.edit(ATTRIBUTES_FILE, "[1, 100]", "[1, 300]");
    let report = format!("{}\n", checkout.failure());
    assert_snapshots("errors", [("three-at-once".to_owned(), report)].into());
}

#[test]
fn the_fixture_has_every_type_and_key() {
    let files = Checkout::small().generate();
    let vocabulary = files["spec/generated/api.txt"].lines().filter_map(|line| {
        let (group, word) = line.strip_prefix("spec ")?.split_once(": ")?;
        let is_of_attributes = !group.contains("cuda.toml") && !group.contains("pin");
        (group == "type" || group.starts_with("key") && is_of_attributes).then_some(word)
    });
    let missing: Vec<&str> = vocabulary.filter(|word| !SMALL_SPEC.contains(word)).collect();
    // A spec with a draft generates nothing.
    assert_eq!(missing, ["draft"; 2]);
}

#[test]
fn the_checked_in_files_are_what_the_spec_gives() {
    let project = this_project();
    let files = support::or_panic(project.generate());
    let differences = cuda_launch_codegen::output::compare(&project.root, &files);
    let report: String = differences.iter().map(ToString::to_string).collect();
    assert!(differences.is_empty(), "{report}\nrun `cargo xtask gen`");
}
