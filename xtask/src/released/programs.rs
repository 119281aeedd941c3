//! Compiles the release's own examples and tests, unchanged, against today's crates.
//! This sees a changed type in a signature, which cargo-semver-checks does not.

use super::{extract, folder};
use crate::program::quoted;
use crate::shell::{self, cargo};
use cuda_launch_codegen::{Error, Project, Result};
use cuda_launch_fetch::{Cache, HEADER_VARIABLE};
use std::path::Path;

/// The programs, the pages that they include, and the crate that their build script uses.
const PATHS: [&str; 5] = ["Cargo.toml", "cuda-launch/examples", "tests", "docs", "codegen/fetch"];

/// Today's assertions on what neither the tool nor those programs see.
const RELEASED_TYPES: &str = "tests/tests/released_types/main.rs";

pub fn check(project: &Project) -> Result<()> {
    eprintln!("compiling the release's examples and tests against today's crates");
    let workspace = folder(project, "programs");
    extract(project, &PATHS, &workspace)?;
    let manifest = workspace.join("Cargo.toml");
    shell::write(&manifest, workspace_manifest(project, &shell::text_of(&manifest)?)?)?;
    shell::write(&workspace.join("cuda-launch/Cargo.toml"), examples_manifest(project))?;
    // Today's versions of the dependencies are downloaded already.
    shell::write(&workspace.join("Cargo.lock"), shell::text_of(&project.root.join("Cargo.lock"))?)?;

    let absolute =
        |path: &Path| std::path::absolute(path).map_err(|cause| Error::io("find", path, cause));
    let mut check = cargo(&workspace, "check --quiet --workspace --all-targets --keep-going");
    check.env("CARGO_TARGET_DIR", folder(project, "programs-build"));
    check.env(Cache::VARIABLE, absolute(project.cache.folder())?);
    if let Some(header) = &project.header {
        check.env(HEADER_VARIABLE, absolute(&project.root.join(header))?);
    }
    shell::run(&mut check)
}

/// The release's manifest, with today's published crates in place of its own.
fn workspace_manifest(project: &Project, released: &str) -> Result<String> {
    let today = |name| format!("{{ path = {}", quoted(&project.root.join(name)));
    let edits = [
        (r#""codegen", "#, String::new()),
        (r#""cuda-sys", "tests""#, r#""tests""#.to_owned()),
        (r#", "xtask""#, String::new()),
        (r#"{ path = "cuda-launch""#, today("cuda-launch")),
        (r#"{ path = "cuda-sys", version = "0.1.0""#, today("cuda-sys")),
    ];
    edits.into_iter().try_fold(released.to_owned(), |text, (old, new)| {
        if !text.contains(old) {
            return Err(format!("the release's Cargo.toml does not contain `{old}`").into());
        }
        Ok(text.replacen(old, &new, 1))
    })
}

/// A package that has the release's examples and no library.
fn examples_manifest(project: &Project) -> String {
    format!(
        r#"[package]
name = "released-examples"
edition.workspace = true

[dependencies]
cuda-launch = {{ workspace = true, features = ["cudarc"] }}
cudarc = {{ workspace = true, features = ["cuda-13000", "dynamic-loading", "nvrtc"] }}

[[test]]
name = "released_types"
path = {}
"#,
        quoted(&project.root.join(RELEASED_TYPES))
    )
}
