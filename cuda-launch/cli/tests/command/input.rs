//! Odd, damaged and missing files, and missing tools.

use crate::run::{BLACKWELL, CUBIN, LIBRARY, PTX, assert_has, check, command, file, images, run};
use std::fs;
use tempfile::tempdir;

#[test]
fn an_encoding_or_a_line_ending_changes_nothing() {
    let (folder, clean) = (tempdir().unwrap(), fs::read_to_string(PTX).unwrap());
    let report = |content: &[u8]| check(&[&file(&folder, "a.ptx", content)]).stdout;
    let expected = report(clean.as_bytes());
    assert_has(&expected, "never-waits");

    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    assert_eq!(report(windows.as_bytes()), expected);
    assert_eq!(
        report(&Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes))),
        expected
    );
    assert_eq!(report(format!("{clean}\0").as_bytes()), expected);
}

#[test]
fn any_file_name_works_and_no_temporary_file_stays() {
    let (folder, temporary) = (tempdir().unwrap(), tempdir().unwrap());
    for source in [PTX, CUBIN, BLACKWELL, LIBRARY] {
        for name in ["-a b", "a, b: c.ptx d"] {
            file(&folder, name, fs::read(source).unwrap());
            let mut command = command(&["--", name]);
            let run = run(command.current_dir(&folder).env("TMPDIR", temporary.path()));
            assert_eq!(run.code, 0, "{source}: {}", run.stderr);
            assert_has(&run.stdout, "never-waits");
        }
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[test]
fn input_that_cannot_be_read_has_its_cause() {
    let folder = tempdir().unwrap();
    let half = |path| fs::read(path).map(|bytes| bytes[..bytes.len() / 2].to_vec()).unwrap();
    let huge = file(&folder, "huge", "");
    let length = cuda_launch_ptx::MAX_BYTES as u64 + 1;
    fs::File::create(&huge).unwrap().set_len(length).unwrap();
    let program = std::env::current_exe().unwrap().into_os_string().into_string().unwrap();
    for (path, cause) in [
        ("absent.ptx".to_owned(), "os error"),
        ("tests".to_owned(), "os error"),
        (file(&folder, "empty", ""), "PTX"),
        (file(&folder, "cut.ptx", ".target sm_90\n.entry a() {"), "it is not valid PTX: line 2: "),
        (file(&folder, "zeros", [0; 100]), "it is not PTX, a cubin, a fatbin"),
        (file(&folder, "cut.cubin", half(CUBIN)), "it is not a valid cubin: "),
        (file(&folder, "cut.fatbin", half(BLACKWELL)), "`cuobjdump` failed"),
        (file(&folder, "cut.a", half(LIBRARY)), "`cuobjdump` failed"),
        (huge, "over the limit of 1073741824 bytes"),
        (program, "does not contain device code"),
    ] {
        let run = check(&[&path]);
        assert_eq!((run.code, &*run.stdout), (2, ""), "{path}");
        assert_has(&run.stderr, &format!("error: cannot check {path}: "));
        assert_has(&run.stderr, cause);
    }
}

#[test]
fn the_other_files_are_still_checked() {
    let run = check(&["--pdl", "--json", "absent.ptx", PTX]);
    let report: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(run.code, 2);
    assert_eq!(report["passed"], false);
    assert_eq!(report["errors"][0]["file"], "absent.ptx");
    assert_eq!(report["images"].as_array().unwrap(), &images(&[PTX]));
}

#[test]
fn only_machine_code_needs_nvidias_tools() {
    let empty = tempdir().unwrap();
    let without_tools = |path| run(command(&[path]).env("PATH", empty.path()));
    assert_eq!(without_tools(PTX).code, 0);
    for (path, tool) in [(CUBIN, "`nvdisasm`"), (BLACKWELL, "`cuobjdump`")] {
        let run = without_tools(path);
        assert_eq!(run.code, 2);
        assert_has(&run.stderr, tool);
        assert_has(&run.stderr, "pip install nvidia-cuda-nvdisasm nvidia-cuda-cuobjdump");
    }
}

#[test]
fn a_damaged_cubin_causes_no_panic() {
    let (folder, clean) = (tempdir().unwrap(), fs::read(CUBIN).unwrap());
    for seed in 0..100 {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), clean.clone());
        for _ in 0..40 {
            bytes[random.usize(..clean.len())] = random.u8(..);
        }
        // With no kernel selected, only the command's own reader sees the file.
        let run = check(&["--kernel=none", &file(&folder, "a.cubin", bytes)]);
        assert!(matches!(run.code, 0 | 2), "seed {seed}: {}", run.stderr);
    }
}
