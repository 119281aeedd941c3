//! A run that is killed, runs out of room or meets another leaves each file whole.

use crate::support::{Checkout, assert_mentions};
use crate::{command_in, finish, next_header, xtask, xtask_program};
use cuda_launch_codegen::ATTRIBUTES_FILE;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

type Contents = BTreeMap<PathBuf, Vec<u8>>;

/// A checkout whose generated files are stale, and its contents once they are up to date.
fn stale() -> (Checkout, Contents) {
    let [checkout, finished] = [(); 2].map(|()| Checkout::small());
    xtask(&checkout, "gen", 0);
    for checkout in [&checkout, &finished] {
        checkout.edit(ATTRIBUTES_FILE, "member = \"ratio\"", "member = \"ratio\"\nname = \"keen\"");
    }
    xtask(&finished, "gen", 0);
    (checkout, finished.contents())
}

/// A task that may write only small files. At the limit it is killed in mid-write, or if it
/// `survives`, the write fails as on a full disk.
fn with_little_room(checkout: &Checkout, task: &str, survives: bool) -> Command {
    let trap = if survives { "trap '' XFSZ;" } else { "" };
    let mut command = command_in(checkout, "sh");
    command.args([
        "-c",
        &format!("{trap} ulimit -c 0; ulimit -f 2; exec \"$0\" {task}"),
        &xtask_program(),
    ]);
    command
}

fn start_gen(checkout: &Checkout) -> Child {
    command_in(checkout, &xtask_program()).arg("gen").stderr(Stdio::null()).spawn().unwrap()
}

#[track_caller]
fn assert_whole_and_repairable(checkout: &Checkout, task: &str, old: &Contents, new: &Contents) {
    let found = checkout.contents();
    for path in new.keys() {
        let is_whole = [old, new].iter().any(|whole| whole.get(path) == found.get(path));
        assert!(is_whole, "{} is neither old nor new", path.display());
    }
    xtask(checkout, task, 0);
    assert!(checkout.contents() == *new, "the next run did not repair the checkout");
}

#[test]
fn a_full_disk_changes_no_file() {
    let (checkout, new) = stale();
    let old = checkout.contents();
    assert_mentions(finish(&mut with_little_room(&checkout, "gen", true), Some(1)), "cannot write");
    assert!(checkout.contents() == old);
    assert_whole_and_repairable(&checkout, "gen", &old, &new);
}

#[test]
fn a_run_killed_in_mid_write_is_repaired() {
    let (checkout, new) = stale();
    let old = checkout.contents();
    finish(&mut with_little_room(&checkout, "gen", false), None);
    assert!(checkout.contents().len() > old.len(), "it was killed before it wrote anything");
    assert_whole_and_repairable(&checkout, "gen", &old, &new);
}

#[test]
fn a_run_killed_as_it_replaces_the_files_is_repaired() {
    const FIRST_TO_CHANGE: &str = "cuda-launch/examples/attributes/generated/samples.rs";
    let (checkout, new) = stale();
    let (old, first) = (checkout.contents(), checkout.read(FIRST_TO_CHANGE));
    let mut run = start_gen(&checkout);
    while checkout.read(FIRST_TO_CHANGE) == first && run.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    run.kill().unwrap();
    run.wait().unwrap();
    assert_whole_and_repairable(&checkout, "gen", &old, &new);
}

#[test]
fn an_upgrade_killed_in_mid_write_is_repaired() {
    let [checkout, finished] = [(); 2].map(|()| Checkout::small());
    for checkout in [&checkout, &finished] {
        checkout.cache_header("12.5.1", &next_header("_SOUR = 2,", "_SOUR = 2, CU_FLAVOUR_HOT"));
    }
    let (task, old) = ("upgrade 12.5.1", checkout.contents());
    xtask(&finished, task, 0);
    finish(&mut with_little_room(&checkout, task, false), None);
    assert_whole_and_repairable(&checkout, task, &old, &finished.contents());
}

#[test]
fn runs_at_once_all_succeed() {
    let (checkout, new) = stale();
    for mut run in [(); 3].map(|()| start_gen(&checkout)) {
        assert!(run.wait().unwrap().success());
    }
    assert!(checkout.contents() == new);
}
