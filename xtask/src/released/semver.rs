//! Compares the public items of today's crates with the release's, by cargo-semver-checks.

use super::{RELEASE, extract, folder};
use crate::shell::{self, cargo};
use cuda_launch_codegen::{Project, Result};
use cuda_launch_fetch::output_of;
use std::path::{Path, PathBuf};
use std::process::Command;

const TOOL: &str = "cargo-semver-checks";
/// Each version reads the rustdoc output of a few Rust releases, so a newer Rust may need a newer one.
const TOOL_VERSION: &str = "0.51.0";

pub fn check(project: &Project) -> Result<()> {
    let tool = find_or_install(project)?;
    let compare = || {
        let mut command = Command::new(&tool);
        command.current_dir(&project.root).args(["semver-checks", "--release-type", "minor"]);
        command
    };

    eprintln!("comparing both crates with the release");
    let line = format!("--baseline-rev {RELEASE} -p cuda-launch -p cuda-launch-sys");
    shell::run(compare().args(line.split(' ')).arg("--default-features"))?;

    eprintln!("comparing cuda-launch with the release, with the feature `cudarc`");
    let source = folder(project, "source");
    extract(project, &[], &source)?;
    let released = rustdoc_with_cudarc(&source, &folder(project, "source-build"))?;
    let today = rustdoc_with_cudarc(&project.root, &folder(project, "today-build"))?;
    shell::run(
        compare().arg("--baseline-rustdoc").arg(released).arg("--current-rustdoc").arg(today),
    )
}

/// The tool on the PATH, or else the one in the download cache.
fn find_or_install(project: &Project) -> Result<PathBuf> {
    if output_of(Command::new(TOOL).arg("--version")).is_ok() {
        return Ok(TOOL.into());
    }
    let entry = project.cache.entry(&format!("{TOOL}-{TOOL_VERSION}"), |folder| {
        eprintln!(
            "building {TOOL} {TOOL_VERSION} into {}, which takes about ten minutes on two cores",
            project.cache.folder().display()
        );
        // Without optimisation it builds much sooner, and still runs in seconds.
        let line = format!("install --quiet --locked --debug {TOOL}@{TOOL_VERSION} --root");
        let mut install = cargo(&project.root, &line);
        install.arg(folder).env("CARGO_PROFILE_DEV_DEBUG", "false");
        shell::run(&mut install).map_err(|error| error.to_string())
    })?;
    std::path::absolute(entry.join("bin").join(TOOL)).map_err(|cause| cause.to_string().into())
}

/// Writes the JSON that the tool reads. The tool cannot do so itself: cudarc builds only with a CUDA
/// version and a linking mode, and the tool cannot turn on the features of a dependency.
fn rustdoc_with_cudarc(workspace: &Path, build: &Path) -> Result<PathBuf> {
    let line = "rustdoc --quiet --locked --lib -p cuda-launch --features cudarc,cudarc/cuda-13000,cudarc/dynamic-loading \
        -- -Z unstable-options --output-format=json --document-private-items --document-hidden-items --cap-lints=allow";
    // The JSON format is unstable, and this is how the tool gets it from a stable Rust too.
    shell::run(cargo(workspace, line).env("RUSTC_BOOTSTRAP", "1").env("CARGO_TARGET_DIR", build))?;
    Ok(build.join("doc").join("cuda_launch.json"))
}
