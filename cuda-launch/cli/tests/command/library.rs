//! The report and the gate for a file with many kernels.

use crate::run::{Run, assert_has, check, file};
use crate::samples::{LOAD, STORE, TRIGGER, WAIT, kernels};
use tempfile::tempdir;

/// `wrap<gemm<number, aaa...>>(float*)`, whose name has over 1,000 characters.
fn instance(number: usize) -> String {
    format!("_Z4wrapI4gemmILi{number}E1000{}EEvPf", "a".repeat(1000))
}

/// 50 instances of a template that load early, a safe kernel, and 100 that do not use PDL.
fn check_library(options: &[&str]) -> Run {
    let (early, safe) = (format!("{LOAD} {WAIT}"), format!("{WAIT} {LOAD}"));
    let names = (0..50).map(|it| (instance(it), &*early)).chain([("right".into(), &*safe)]);
    let names = Vec::from_iter(names.chain((0..100).map(|it| (format!("plain{it}"), STORE))));
    let ptx = kernels(&Vec::from_iter(names.iter().map(|(name, body)| (&**name, *body))));
    let folder = tempdir().unwrap();
    check(&[options, &[&file(&folder, "a.ptx", ptx)]].concat())
}

#[test]
fn findings_are_grouped_by_template_and_the_rest_is_counted() {
    let report = check_library(&[]).stdout;
    assert_has(&report, "`wrap<gemm<*> >` touches memory before the wait (50 kernels)");
    assert_has(&report, "warning[never-waits]: 100 kernels with no wait and no trigger");
    assert_has(&report, "using PDL: 51 kernels, 50 not known to be safe");
    assert_has(&report, "151 kernels: 1 safe, 0 allowed, 150 not known to be safe");
    assert!(report.len() < 2000 && !report.contains("plain"), "{report}");
}

#[test]
fn all_lists_every_kernel_by_its_whole_name() {
    let report = check_library(&["--all"]).stdout;
    assert_eq!(report.matches("    parameters: ").count(), 151);
    assert_eq!(report.matches("warning[").count(), 150);
    assert_has(&report, &format!("wrap<gemm<49, {}> >(float*)", "a".repeat(1000)));
}

#[test]
fn the_gate_can_be_on_the_kernels_that_use_pdl() {
    let failed = check_library(&["--pdl=used"]);
    assert_eq!(failed.code, 1);
    assert_has(&failed.stdout, "pass `--allow 'wrap<gemm<*> >=access-before-wait:load'`");

    let allowance = "--allow=wrap<gemm<*> >=access-before-wait:load";
    assert_eq!(check_library(&["--pdl=used", allowance]).code, 0);
    let all = check_library(&["--pdl", allowance]);
    assert_eq!(all.code, 1);
    assert_has(&all.stdout, "error[never-waits]: 100 kernels");
    assert_has(&all.stdout, "`plain0`");
}

#[test]
fn a_trigger_counts_as_use_and_a_gate_on_nothing_fails() {
    let folder = tempdir().unwrap();
    let gate =
        |body: &str| check(&["--pdl=used", &file(&folder, "a.ptx", kernels(&[("k", body)]))]);
    let triggers = gate(&format!("{TRIGGER} {STORE}"));
    assert_eq!(triggers.code, 1);
    assert_has(&triggers.stdout, "error[never-waits]");
    let plain = gate(STORE);
    assert_eq!(plain.code, 1);
    assert_has(&plain.stderr, "no kernel has a wait or a trigger");
}
