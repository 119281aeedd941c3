//! docs/adding-an-attribute.md is true: its examples are real, and it has every key.

use crate::support::invented::{Invented, extend_header, extend_spec};
use crate::support::{Checkout, assert_mentions};
use crate::support::{SMALL_HEADER, SMALL_SPEC};
use cuda_launch_codegen::{ATTRIBUTES_FILE, MAX_DEPTH, MAX_SPEC_BYTES};

const MANUAL: &str = include_str!("../../../docs/adding-an-attribute.md");

fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = MANUAL.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_examples_generate() {
    let examples = [Invented {
        types: blocks("c")[0].to_owned(),
        launch_id: "CU_LAUNCH_ATTRIBUTE_WARM_UP = 90, CU_LAUNCH_ATTRIBUTE_PACING = 91,".to_owned(),
        member: "unsigned warmUp; CUpacing pacing;".to_owned(),
        entry: blocks("toml").join("\n"),
        ..Invented::default()
    }];
    let mut checkout = Checkout::small();
    checkout.use_header(&extend_header(SMALL_HEADER, &examples));
    checkout.write(ATTRIBUTES_FILE, extend_spec(SMALL_SPEC, &examples));
    let listing = &checkout.generate()["spec/generated/api.txt"];
    for line in blocks("text").iter().flat_map(|block| block.lines()) {
        assert_mentions(listing, &format!("\n{line}\n"));
    }
}

#[test]
fn every_word_of_the_format_and_its_limits_are_there() {
    let listing = &Checkout::small().generate()["spec/generated/api.txt"];
    let words = listing.lines().filter_map(|line| line.strip_prefix("spec ")?.split_once(": "));
    let is_missing = |word: &&str| !MANUAL.contains(&format!("`{word}`"));
    assert_eq!(Vec::from_iter(words.map(|(_, word)| word).filter(is_missing)), [""; 0]);
    assert_mentions(MANUAL, &format!("{MAX_DEPTH} levels"));
    assert_mentions(MANUAL, &format!("{} MiB", MAX_SPEC_BYTES >> 20));
}
