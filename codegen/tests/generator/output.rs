//! Comparing the generated files with the ones on disk, and writing them.

use crate::support::{Checkout, assert_mentions};
use cuda_launch_codegen::output::{self, Files, MARKER};
use std::fs;

const FIRST: &str = "src/generated/first.rs";
const SECOND: &str = "src/generated/second.rs";

fn files() -> Files {
    [FIRST, SECOND].map(|path| (path.to_owned(), format!("// {MARKER}\nfn one() {{}}\n"))).into()
}

fn written() -> Checkout {
    let checkout = Checkout::small();
    assert_eq!(output::write(&checkout.project.root, &files()).unwrap().len(), 2);
    checkout
}

#[test]
fn stale_missing_and_orphaned_files_are_shown_and_then_repaired() {
    let checkout = written();
    let (root, whole) = (&checkout.project.root, checkout.contents());
    checkout.edit(FIRST, "one", "two");
    fs::create_dir(checkout.path("src/generated/old")).unwrap();
    fs::rename(checkout.path(SECOND), checkout.path("src/generated/old/third.rs")).unwrap();

    let report: Vec<String> =
        output::compare(root, &files()).iter().map(ToString::to_string).collect();
    let [stale, missing, orphaned] = &report[..] else { panic!("{report:?}") };
    assert_mentions(stale, &format!("stale: {FIRST}"));
    assert_mentions(stale, "-fn two() {}\n+fn one() {}");
    assert_mentions(missing, &format!("missing: {SECOND}"));
    assert_mentions(orphaned, "orphaned: src/generated/old/third.rs");

    output::write(root, &files()).unwrap();
    assert_eq!(checkout.contents(), whole);
}

#[test]
fn files_that_people_made_are_left_alone() {
    let checkout = written();
    checkout.write("src/generated/notes.rs", format!("// Mine.\n// {MARKER}\n"));
    checkout.write("src/generated/first.rs.orig", checkout.read(FIRST));
    checkout.write("src/copy.rs", checkout.read(FIRST));
    let before = checkout.contents();
    assert!(output::write(&checkout.project.root, &files()).unwrap().is_empty());
    assert_eq!(checkout.contents(), before);
}

#[test]
fn a_file_that_is_right_is_not_written_again() {
    let checkout = written();
    checkout.write(FIRST, checkout.read(FIRST).replace('\n', "\r\n"));
    checkout.write(SECOND, "");
    let changes = output::write(&checkout.project.root, &files()).unwrap();
    assert_eq!(Vec::from_iter(changes.iter().map(|change| &change.path)), [SECOND]);
    assert!(checkout.read(FIRST).contains('\r'));
}
