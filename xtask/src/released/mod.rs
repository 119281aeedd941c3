//! `cargo xtask released-api`: fails if a program written against the release would no longer compile.

mod programs;
mod semver;

use crate::shell;
use cuda_launch_codegen::{Error, Project, Result};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The commit that was released.
const RELEASE: &str = "fb50fea2c5532a6220572f48ed8279104da7b6d2";

pub fn run(project: &Project) -> Result<()> {
    require_release(project)?;
    // Each check sees breaks that the other misses, so the second runs even if the first fails.
    let compared = semver::check(project).inspect_err(|error| eprintln!("{error}"));
    let compiled = programs::check(project).inspect_err(|error| eprintln!("{error}"));
    if compared.and(compiled).is_err() {
        return Err("a check of the released API failed; see above".to_owned().into());
    }
    eprintln!("the released API is intact");
    Ok(())
}

fn require_release(project: &Project) -> Result<()> {
    let mut git = Command::new("git");
    git.current_dir(&project.root).args(["cat-file", "-e", &format!("{RELEASE}^{{commit}}")]);
    let output = git.output().map_err(|cause| format!("cannot run git: {cause}"))?;
    if output.status.success() {
        return Ok(());
    }
    Err(format!(
        "this checkout lacks the released commit {RELEASE}; use a full git clone, or run `git fetch --unshallow` in a shallow one"
    )
    .into())
}

/// A folder that is kept between runs.
///
/// Each workspace needs its own build folder. Cargo names a build by the package's path within its
/// workspace, so it would take the release's for today's.
fn folder(project: &Project, name: &str) -> PathBuf {
    project.root.join("target").join("released").join(name)
}

/// Replaces `folder` with `paths` of the release, or with all of it if there are none.
/// The files get the commit's date, so cargo does not build them again.
fn extract(project: &Project, paths: &[&str], folder: &Path) -> Result<()> {
    let _ = std::fs::remove_dir_all(folder);
    std::fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
    let (mut git, archive) = (Command::new("git"), folder.with_extension("tar"));
    git.current_dir(&project.root).args(["archive", "--output"]).arg(&archive);
    shell::run(git.arg(RELEASE).args(paths))?;
    shell::run(Command::new("tar").current_dir(folder).arg("-xf").arg(&archive))?;
    std::fs::remove_file(&archive).map_err(|cause| Error::io("remove", &archive, cause))
}
