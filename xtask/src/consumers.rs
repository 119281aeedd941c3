//! Builds and runs the README's program against the crates as users get them.

use crate::program::{Program, quoted, readme_main, temporary_folder};
use crate::shell::{self, cargo};
use cuda_launch_codegen::{Project, Result};
use std::path::{Path, PathBuf};
use std::process::Command;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn check(project: &Project) -> Result<()> {
    let (main, scratch) = (readme_main(project)?, temporary_folder()?);

    eprintln!("running the README's program against the packaged crates");
    let [library, ptx, sys] =
        unpacked_packages(project, scratch.path())?.map(|folder| quoted(&folder));
    let manifest = |features: &str, more: &str| {
        format!(
            "[dependencies]\ncuda-launch = {{ path = {library}, features = [{features}] }}\n{more}\n[patch.crates-io]\ncuda-launch-ptx = {{ path = {ptx} }}\ncuda-launch-sys = {{ path = {sys} }}"
        )
    };
    run(Program::new(project, &manifest("", ""), &main)?.cargo("run --quiet --offline"))?;

    eprintln!("checking that the feature `cudarc` leaves cudarc's CUDA version to the user");
    let theirs = r#"cudarc = { version = "*", default-features = false, features = ["cuda-12040", "dynamic-loading"] }"#;
    let program = Program::new(project, &manifest("\"cudarc\"", theirs), &main)?;
    let features = shell::read(
        &mut program.cargo("tree --quiet --offline --package cudarc --depth 0 --format {f}"),
    )?;
    let choices: Vec<&str> = features.trim().split(',').filter(|name| name.contains('-')).collect();
    if choices != ["cuda-12040", "dynamic-loading"] {
        return Err(
            format!("the feature `cudarc` turned on more than it should: {features}").into()
        );
    }
    shell::run(&mut program.cargo("check --quiet --offline"))?;

    eprintln!("running it against a git repository");
    let url = commit_to_repository(project, &scratch.path().join("repository"))?;
    let program =
        Program::new(project, &format!("[dependencies]\ncuda-launch = {{ git = {url} }}"), &main)?;
    let mut command = program.cargo("run --quiet");
    #[cfg(unix)]
    command.env("CARGO_HOME", cargo_home_without_git(&scratch.path().join("home"))?);
    run(command)
}

/// The program prints its attributes, and then either its result or one line on why it has none.
fn run(mut command: Command) -> Result<()> {
    let output = command.output().map_err(|cause| format!("cannot run cargo: {cause}"))?;
    let [out, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let is_explained =
        errors.lines().count() == 1 && errors.starts_with("Error: ") && errors.contains("; ");
    if out.contains("CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION (4): 04 00 00 00 01")
        && (out.ends_with("clusters of 4\n") || is_explained)
    {
        return Ok(());
    }
    Err(format!("the program did not do what the README shows:\n{out}{errors}").into())
}

fn unpacked_packages(project: &Project, folder: &Path) -> Result<[PathBuf; 3]> {
    let names = ["cuda-launch", "cuda-launch-ptx", "cuda-launch-sys"];
    // Verifying would unpack them into cargo's own cache, and the program builds them anyway.
    let line =
        format!("package --quiet --offline --allow-dirty --no-verify -p {}", names.join(" -p "));
    shell::run(cargo(&project.root, &line).arg("--target-dir").arg(folder))?;
    for name in names {
        shell::run(
            Command::new("tar")
                .current_dir(folder)
                .arg("-xzf")
                .arg(format!("package/{name}-{VERSION}.crate")),
        )?;
    }
    Ok(names.map(|name| folder.join(format!("{name}-{VERSION}"))))
}

/// Commits the checkout as it stands to a new repository, and gives its URL as a TOML string.
fn commit_to_repository(project: &Project, folder: &Path) -> Result<String> {
    shell::run(Command::new("git").args(["init", "--quiet", "--bare"]).arg(folder))?;
    let settings = "-c user.name=xtask -c user.email= -c commit.gpgsign=false";
    for line in ["add --all", "commit --quiet --no-verify --message=snapshot"] {
        let mut git = Command::new("git");
        git.current_dir(&project.root).env("GIT_INDEX_FILE", folder.join("index"));
        git.arg("--git-dir").arg(folder).arg("--work-tree=.");
        shell::run(git.args(settings.split(' ')).args(line.split(' ')))?;
    }
    Ok(quoted(Path::new(&format!("file://{}", folder.display()))))
}

/// A home that shares the user's settings and downloads, so that our clone does not stay in theirs.
#[cfg(unix)]
fn cargo_home_without_git(folder: &Path) -> Result<&Path> {
    let real = std::env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    let link_all = || {
        std::fs::create_dir(folder)?;
        let shared = ["registry", "config", "config.toml", "credentials.toml"];
        let mut present = real
            .iter()
            .flat_map(|real| shared.map(|name| (real.join(name), folder.join(name))))
            .filter(|(original, _)| original.exists());
        present.try_for_each(|(original, link)| std::os::unix::fs::symlink(original, link))
    };
    link_all()
        .map(|()| folder)
        .map_err(|cause| cuda_launch_codegen::Error::io("write", folder, cause))
}
