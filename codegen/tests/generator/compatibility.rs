//! What was once accepted and generated stays so.

use crate::support::{Checkout, assert_mentions, mistakes, real_header, this_project};
use cuda_launch_codegen::{ATTRIBUTES_FILE, RELEASED_FILE};

pub const FROZEN_SPEC: &str = include_str!("../fixtures/format-1/attributes.toml");
pub const FROZEN_DRIVER: &str = include_str!("../fixtures/format-1/cuda.toml");
const FROZEN_API: &str = include_str!("../fixtures/format-1/released-api.txt");

/// The fixture is never edited. It has a pin of its own, so a new attribute does not concern it.
#[test]
fn the_frozen_format_1_spec_still_gives_its_api() {
    let mut checkout = Checkout::with_spec(FROZEN_SPEC, FROZEN_DRIVER);
    checkout.project.cache = this_project().cache.clone();
    let header = real_header();
    if FROZEN_DRIVER.contains(&cuda_launch_fetch::sha256(header.as_bytes())) {
        checkout.use_header(&header);
    }
    let listing = &checkout.generate()["spec/generated/api.txt"];
    let promised = FROZEN_API.lines().filter(|line| !line.starts_with('#'));
    let lost: Vec<&str> = promised.filter(|line| !listing.lines().any(|it| it == *line)).collect();
    assert_eq!(lost, [""; 0]);
}

fn released() -> Checkout {
    let checkout = Checkout::small();
    checkout.write(RELEASED_FILE, &checkout.generate()["spec/generated/api.txt"]);
    checkout
}

#[test]
fn a_spec_may_not_take_back_what_was_released() {
    let checkout = released();
    let breaks = [
        ("\"scratch_space\"", "\"scratch\"", "fn KernelNode::set_scratch_space("),
        ("[\"launch\", \"stream\"]", "[\"launch\"]", "BorrowedStream::set_bell("),
        ("Sweet =", "Sugary =", "variant Flavour::Sweet"),
        ("default = 0.5, ", "", "fn Shelf::new("),
        ("unset = 0", "", "get_lane() -> Result<Option<u8>>"),
    ];
    let spec = checkout.read(ATTRIBUTES_FILE);
    for (old, new, lost) in breaks {
        checkout.edit(ATTRIBUTES_FILE, old, new);
        let error = checkout.failure();
        assert!(mistakes(&error).iter().all(|mistake| mistake.file == RELEASED_FILE));
        assert_mentions(&error, "would break the public API");
        assert_mentions(&error, lost);
        checkout.write(ATTRIBUTES_FILE, &spec);
    }
}

#[test]
fn a_spec_may_add_to_what_was_released() {
    let checkout = released();
    checkout.edit(ATTRIBUTES_FILE, "[\"stream\"]", "[\"stream\", \"launch\"]");
    assert_mentions(&checkout.generate()["spec/generated/api.txt"], "fn LaunchConfig::lane(u8)");
}
