//! `cuda-launch overlap`: its report, its exit codes and the file that it writes.

use crate::run::{CUBIN, PTX, Run, assert_has, check, file, run, subcommand};
use crate::samples::kernels;
use serde_json::{Value, json};
use std::fs;
use tempfile::{TempDir, tempdir};

const KERNELS: &str = ".version 8.0
.target sm_90
.address_size 64
.extern .func elsewhere();
.entry load(.param .u64 p)
{
\t.reg .u64 a;
\tld.param.u64 a, [p];
\tld.global.nc.u64 a, [a+8];
}
.entry waits() { griddepcontrol.wait; }
.entry leaves() { call elsewhere; }
";

fn overlap(arguments: &[&str]) -> Run {
    run(&mut subcommand("overlap", arguments))
}

/// Rewrites `content` in place, and gives the run and the new content.
fn in_place(content: impl AsRef<[u8]>, options: &[&str]) -> (Run, String) {
    let folder = tempdir().unwrap();
    let path = file(&folder, "a.ptx", content);
    let run = overlap(&[&[&path, "-o", &path], options].concat());
    assert_eq!(names_in(&folder), ["a.ptx"]);
    (run, fs::read_to_string(path).unwrap())
}

fn names_in(folder: &TempDir) -> Vec<String> {
    let names =
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let mut names = Vec::from_iter(names);
    names.sort();
    names
}

#[test]
fn each_kernel_is_rewritten_or_has_a_reason() {
    let (run, new) = in_place(KERNELS, &[]);
    let added = "griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;\n\tld.param";
    assert_eq!(new, KERNELS.replace("ld.param", added).replace(".nc", ""));
    assert_eq!((run.code, &*run.stderr), (0, ""));
    assert_eq!(
        run.stdout,
        "load: rewritten; trigger after-wait; 1 load made coherent
waits: left alone (safe); it uses PDL already: `griddepcontrol.wait` at line 11 of the PTX
leaves: left alone (cannot-judge); it calls a function that is not in its PTX: `call elsewhere` at line 12 of the PTX
3 kernels: 1 rewritten, 2 left alone, 1 not known to be safe
"
    );
}

#[test]
fn the_exit_code_is_that_of_checking_the_result() {
    for (options, code) in [
        (&[][..], 0),
        (&["--pdl"], 1),
        (&["--pdl", "--allow=leaves=cannot-judge"], 0),
        (&["--pdl", "--kernel=load", "--kernel=waits"], 0),
        (&["--pdl", "--kernel=none"], 1),
    ] {
        let (folder, (run, new)) = (tempdir().unwrap(), in_place(KERNELS, options));
        let checked = check(&[&[&*file(&folder, "new.ptx", new)], options].concat());
        assert_eq!((run.code, checked.code), (code, code), "{options:?}");
    }
}

#[test]
fn the_options_choose_for_each_kernel() {
    let kernels = KERNELS.replace("a, [a+8]", "%rd, [a+8]");
    let options =
        ["--constant=lo*=0", "--trigger=none", "--trigger=load=before-wait", "--trigger=gemv=none"];
    let (run, new) = in_place(&kernels, &options);
    let added = "griddepcontrol.launch_dependents;\n\tgriddepcontrol.wait;\n\tld.param";
    assert_eq!(new, kernels.replace("ld.param", added));
    assert_eq!(run.stderr, "warning: `gemv` of --trigger matches no kernel\n");
    assert_eq!(in_place(KERNELS, &["--kernel=waits"]).1, KERNELS);
}

#[test]
fn an_old_target_needs_the_option() {
    let old = KERNELS.replace("sm_90", "sm_80");
    let (run, new) = in_place(&old, &["--pdl", "--kernel=load"]);
    assert_eq!((run.code, new), (1, old.clone()));
    assert_has(&run.stdout, "pass `--raise-target`");
    assert_eq!(in_place(&old, &["--raise-target"]).1, in_place(KERNELS, &[]).1);
}

#[test]
fn the_json_has_each_outcome() {
    let report = |content, options| {
        serde_json::from_str::<Value>(&in_place(content, options).0.stdout).unwrap()
    };
    let expected = json!({
        "format": 1,
        "passed": false,
        "summary": { "kernels": 2, "rewritten": 1, "left_alone": 1, "not_safe": 1 },
        "kernels": [
            {
                "name": "load", "demangled": null, "rewritten": true, "trigger": "after-wait",
                "changed_loads": 1, "reason": null, "verdict": "safe",
            },
            {
                "name": "leaves", "demangled": null, "rewritten": false, "trigger": null,
                "changed_loads": 0, "verdict": "cannot-judge",
                "reason": {
                    "name": "external-call", "instruction": "call elsewhere", "line": 12,
                    "message": "calls a function that is not in its PTX: `call elsewhere` at line 12 of the PTX",
                },
            },
        ],
        "errors": [],
    });
    assert_eq!(report(KERNELS, &["--json", "--pdl", "--kernel=l*"]), expected);
    let failed = report("{", &["--json"]);
    assert_eq!(failed["passed"], false);
    assert_has(failed["errors"][0]["message"].as_str().unwrap(), "it is not valid PTX");
}

#[test]
fn line_endings_stay_and_what_ptxas_refuses_goes() {
    let (clean, expected) = in_place(KERNELS, &[]);
    let windows = format!("\u{feff}{}\0", KERNELS.replace('\n', "\r\n"));
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for content in [windows.as_bytes(), &utf16] {
        let (run, new) = in_place(content, &[]);
        assert_eq!((&run.stdout, new), (&clean.stdout, expected.replace('\n', "\r\n")));
    }
}

#[test]
fn bad_input_leaves_the_output_as_it_was() {
    let folder = tempdir().unwrap();
    let (out, cut) = (file(&folder, "out.ptx", "old"), file(&folder, "cut.ptx", &KERNELS[..120]));
    for (arguments, cause) in [
        (&["absent.ptx"][..], "cannot rewrite absent.ptx: "),
        (&[&cut], "it is not valid PTX: line "),
        (&[CUBIN], "only PTX can be rewritten"),
        (&[PTX, "--constant=never_waits=2"], "parameter 2 of `never_waits`, which has 2"),
        (&[PTX, "--trigger=early"], "before-wait, after-wait and none"),
    ] {
        let run = overlap(&[arguments, &["-o", &out]].concat());
        assert_eq!((run.code, &*run.stdout), (2, ""), "{arguments:?}");
        assert_has(&run.stderr, cause);
        assert_eq!(fs::read_to_string(&out).unwrap(), "old");
    }
    for out in [folder.path().to_owned(), folder.path().join("absent/out.ptx")] {
        let run = overlap(&[PTX, "-o", out.to_str().unwrap()]);
        assert_eq!((run.code, &*run.stdout), (2, ""));
        assert_has(&run.stderr, "error: cannot write ");
    }
    assert_eq!(names_in(&folder), ["cut.ptx", "out.ptx"]);
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_half_way_leaves_the_file_whole() {
    let (folder, old) = (tempdir().unwrap(), fs::read_to_string(PTX).unwrap());
    let path = file(&folder, "a.ptx", &old);
    let command = subcommand("overlap", &[&path, "-o", &path]);
    // A limit on the size of files makes a write fail as a full disk does.
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", r#"trap "" XFSZ; ulimit -f 1; exec "$0" "$@""#]);
    let run = run(limited.arg(command.get_program()).args(command.get_args()));
    assert_eq!(run.code, 2);
    assert_has(&run.stderr, "error: cannot write ");
    assert_eq!((fs::read_to_string(path).unwrap(), names_in(&folder).len()), (old, 1));
}

#[cfg(unix)]
#[test]
fn a_link_and_the_permissions_stay() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempdir().unwrap();
    let (path, link) = (file(&folder, "a.ptx", "old"), folder.path().join("link"));
    symlink(&path, &link).unwrap();
    for (mode, code) in [(0o444, 2), (0o640, 0)] {
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        assert_eq!(overlap(&[PTX, "-o", link.to_str().unwrap()]).code, code);
        assert_eq!(fs::read_to_string(&path).unwrap() == "old", code == 2);
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, mode);
    }
    assert!(link.is_symlink());
}

#[test]
fn a_kernel_with_a_surface_is_left_alone_and_a_constant_field_keeps_its_load() {
    let loads = "ld.param.u64 c, [fields]; ld.global.nc.u32 v, [c]; \
        ld.param.u64 d, [fields+8]; ld.global.nc.u32 w, [d];";
    let ptx = kernels(&[("picks", "suld.b.1d.b32.trap {v}, [a, {t}];"), ("loads", loads)]);
    let (run, new) = in_place(ptx, &["--trigger=before-wait", "--constant=loads=3+8"]);
    assert_has(&run.stdout, "picks: left alone (never-waits); it uses a surface");
    assert_has(&run.stdout, "loads: rewritten; trigger before-wait; 1 load made coherent");
    assert_has(&new, "ld.global.nc.u32 w, [d]");
}
