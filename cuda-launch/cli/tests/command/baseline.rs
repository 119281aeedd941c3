//! Recorded findings pass, and new ones fail.

use crate::run::{assemble, assert_has, check, file};
use crate::samples::{LOAD, STORE, TRIGGER, WAIT, kernels};
use std::fs;
use tempfile::tempdir;

#[test]
fn only_new_findings_fail_after_a_rebuild() {
    let (early, safe) = (format!("{LOAD} {WAIT}"), format!("{WAIT} {LOAD}"));
    let old = kernels(&[("early", &early), ("plain", STORE), ("right", &safe)]);
    let (first, folder) = (tempdir().unwrap(), tempdir().unwrap());
    let baseline = file(&folder, "known.json", "");
    let [ptx, cubin] = assemble(&first, &old, "sm_90");
    assert_eq!(check(&["--pdl", "--write-baseline", &baseline, &ptx, &cubin]).code, 0);

    for (name, body, code) in [
        ("early", format!("\n\n bar.sync 0; {early} {STORE}"), 0),
        ("early", safe.clone(), 0),
        ("plain", format!("{LOAD} {STORE} {STORE}"), 0),
        ("early", format!("{LOAD} {early}"), 1),
        ("early", format!("{STORE} {WAIT}"), 1),
        ("plain", format!("{TRIGGER} {STORE}"), 1),
        ("right", early.clone(), 1),
    ] {
        for path in assemble(&folder, &kernels(&[("added", &safe), (name, &body)]), "sm_90") {
            let run = check(&["--pdl", "--baseline", &baseline, &path]);
            assert_eq!(run.code, code, "{name}: {body}\n{}", run.stdout);
            assert_has(&run.stderr, "of the baseline's entries match no finding");
        }
    }
}

#[test]
fn an_entry_does_not_cover_a_new_finding_in_another_kernel_of_that_name() {
    let folder = tempdir().unwrap();
    let baseline = file(&folder, "known.json", "");
    let source = |name, body: String| file(&folder, name, kernels(&[("k", &body)]));
    let (early, safe) = (source("a.ptx", format!("{LOAD} {WAIT}")), source("b.ptx", WAIT.into()));
    assert_eq!(check(&["--pdl", "--write-baseline", &baseline, &early, &safe]).code, 0);
    assert_eq!(check(&["--pdl", "--baseline", &baseline, &early, &safe]).code, 0);
    let changed = source("b.ptx", format!("{LOAD} {WAIT}"));
    assert_eq!(check(&["--pdl", "--baseline", &baseline, &early, &changed]).code, 1);
}

#[test]
fn the_file_keeps_its_format_and_has_no_hash_of_a_source_file() {
    let (folder, early) = (tempdir().unwrap(), format!("{LOAD} {WAIT}"));
    let baseline = file(&folder, "known.json", "");
    let long = format!("_Z4gemmI200{}Evv", "a".repeat(200));
    for hash in ["0badf00d", "12345678"] {
        let names = [
            format!("__nv_static_26__{hash}_4_a_cu_{hash}__Z5firstv"),
            format!("_ZN34_INTERNAL_{hash}_4_a_cu_{hash}6secondEv"),
            format!("_ZN36_GLOBAL__N__{hash}_4_a_cu_{hash}5thirdEv"),
        ];
        let all = [
            (&*names[0], &*early),
            (&names[1], &early),
            (&names[2], &early),
            (&long, &early),
            ("plain", STORE),
        ];
        let ptx = file(&folder, "a.ptx", kernels(&all));
        assert_eq!(check(&["--pdl=used", "--write-baseline", &baseline, &ptx]).code, 0);
        let entry = |name| {
            format!(
                r#"    {{"kernel":"{name}","code":"ptx","architecture":90,"uses_pdl":true,"finding":"access-before-wait","access":"load","count":1}}"#
            )
        };
        let entries = [
            "(anonymous namespace)::third()",
            "_INTERNAL_::second()",
            "first()",
            "gemm #9be341dde1598fd6",
        ]
        .map(entry);
        let expected =
            format!("{{\n  \"format\": 1,\n  \"findings\": [\n{}\n  ]\n}}\n", entries.join(",\n"));
        assert_eq!(fs::read_to_string(&baseline).unwrap(), expected);

        let windows =
            file(&folder, "windows.json", format!("\u{feff}{}", expected.replace('\n', "\r\n")));
        let run = check(&["--pdl=used", "--all", "--baseline", &windows, &ptx]);
        assert_eq!((run.code, &*run.stderr), (0, ""));
        assert_has(&run.stdout, "access-before-wait (recorded)");
    }
}

#[test]
fn a_baseline_that_cannot_be_read_has_its_cause() {
    let folder = tempdir().unwrap();
    let ptx = file(&folder, "a.ptx", kernels(&[("k", WAIT)]));
    let misspelt = r#"{"format": 1, "findings": [
        {"kernel": "k", "code": "ptx", "architecture": 90, "uses_pdl": true, "finding": "slow", "count": 1}]}"#;
    for (content, cause) in [
        ("", "it is not a file that --write-baseline wrote"),
        ("[]", "it is not a file that --write-baseline wrote"),
        (r#"{"format": 1, "images": []}"#, "it is not a file that --write-baseline wrote"),
        (r#"{"format": 2}"#, "it has format 2, and this version reads format 1"),
        (misspelt, "in the entry for `k`: the findings are "),
    ] {
        let run = check(&["--pdl", "--baseline", &file(&folder, "known.json", content), &ptx]);
        assert_eq!(run.code, 2, "{content}");
        assert_has(&run.stderr, cause);
    }
    assert_has(
        &check(&["--baseline=absent.json", &ptx]).stderr,
        "cannot read the baseline absent.json: ",
    );
}

#[test]
fn a_run_with_an_unreadable_input_leaves_the_baseline_as_it_is() {
    let folder = tempdir().unwrap();
    let (ptx, baseline) =
        (file(&folder, "a.ptx", kernels(&[("k", STORE)])), file(&folder, "known.json", "old"));
    assert_eq!(check(&["--write-baseline", &baseline, &ptx, "absent.ptx"]).code, 2);
    assert_eq!(fs::read_to_string(&baseline).unwrap(), "old");
}
