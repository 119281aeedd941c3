//! Runs the binary with NVIDIA's tools on its PATH.

use cuda_launch_fetch::{Cache, pip_install};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub const PTX: &str = "tests/kernels/kernels.ptx";
pub const CUBIN: &str = "tests/kernels/kernels.cubin";
pub const BLACKWELL: &str = "tests/kernels/blackwell.fatbin";
pub const DEBUG: &str = "tests/kernels/debug.fatbin";
pub const LIBRARY: &str = "tests/kernels/liblinked.a";

const TOOLS_VERSION: &str = "13.2.86";
const PTXAS_VERSION: &str = "13.0.88";

pub static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| {
    let wheels = ["nvdisasm", "cuobjdump"].map(|it| format!("nvidia-cuda-{it}=={TOOLS_VERSION}"));
    let fetch = |folder: &Path| pip_install(folder, &["--no-deps", &wheels[0], &wheels[1]]);
    let cache = Cache::of_checkout(Path::new("../.."));
    let entry = cache.entry(&format!("disassemblers-{TOOLS_VERSION}"), fetch).unwrap();
    std::path::absolute(entry.join("nvidia/cu13/bin")).unwrap()
});

pub static PTXAS: LazyLock<PathBuf> = LazyLock::new(|| {
    let wheel = format!("nvidia-cuda-nvcc=={PTXAS_VERSION}");
    let fetch = |folder: &Path| pip_install(folder, &["--no-deps", &wheel]);
    let cache = Cache::of_checkout(Path::new("../.."));
    cache.entry(&format!("ptxas-{PTXAS_VERSION}"), fetch).unwrap().join("nvidia/cu13/bin/ptxas")
});

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn command(arguments: &[&str]) -> Command {
    subcommand("check", arguments)
}

pub fn subcommand(name: &str, arguments: &[&str]) -> Command {
    let test = std::env::current_exe().unwrap();
    let mut command = Command::new(test.ancestors().nth(2).unwrap().join("cuda-launch"));
    command.args([name, "--no-progress"]).args(arguments);
    command.env("PATH", &*TOOLS).env("NO_COLOR", "1");
    command
}

pub fn run(command: &mut Command) -> Run {
    let output = command.output().unwrap();
    Run {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

pub fn check(arguments: &[&str]) -> Run {
    run(&mut command(arguments))
}

/// The images of a JSON report that has no errors.
pub fn images(arguments: &[&str]) -> Vec<Value> {
    let run = run(command(arguments).arg("--json"));
    assert_eq!(run.code, 0, "{}", run.stderr);
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    report["images"].as_array().unwrap().clone()
}

pub fn kernel<'a>(image: &'a Value, name: &str) -> &'a Value {
    let mut kernels = image["kernels"].as_array().unwrap().iter();
    kernels.find(|kernel| kernel["name"] == name).unwrap()
}

/// A file `name` with `content` in `folder`.
pub fn file(folder: &tempfile::TempDir, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    path.into_os_string().into_string().unwrap()
}

/// Writes `ptx` and its cubin to `folder`, and gives their paths.
#[track_caller]
pub fn assemble(folder: &tempfile::TempDir, ptx: &str, architecture: &str) -> [String; 2] {
    let (source, cubin) = (file(folder, "a.ptx", ptx), file(folder, "a.cubin", ""));
    let assembled = run(Command::new(&*PTXAS).args([
        "-arch",
        architecture,
        "-lineinfo",
        &source,
        "-o",
        &cubin,
    ]));
    assert_eq!(assembled.code, 0, "{}", assembled.stderr);
    [source, cubin]
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
