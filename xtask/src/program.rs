//! A user's program, outside the checkout.

use crate::shell::{self, cargo};
use cuda_launch_codegen::{Error, Project, Result};
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

pub struct Program {
    folder: TempDir,
}

impl Program {
    /// `tables` is the rest of its manifest. It gets the versions that the checkout has locked,
    /// which are downloaded already.
    pub fn new(project: &Project, tables: &str, main: &str) -> Result<Self> {
        let folder = temporary_folder()?;
        let manifest = format!(
            "[package]\nname = \"program\"\nedition = \"2024\"\n\n[workspace]\n\n{tables}\n"
        );
        shell::write(&folder.path().join("Cargo.toml"), manifest)?;
        shell::write(
            &folder.path().join("Cargo.lock"),
            shell::text_of(&project.root.join("Cargo.lock"))?,
        )?;
        shell::write(&folder.path().join("src/main.rs"), main)?;
        Ok(Self { folder })
    }

    pub fn cargo(&self, line: &str) -> Command {
        let mut command = cargo(self.folder.path(), line);
        command.env("CARGO_TARGET_DIR", self.folder.path().join("target"));
        command
    }
}

pub fn temporary_folder() -> Result<TempDir> {
    tempfile::tempdir().map_err(|cause| Error::io("write to", &std::env::temp_dir(), cause))
}

/// The program on the README's first screen.
pub fn readme_main(project: &Project) -> Result<String> {
    let readme = shell::text_of(&project.root.join("README.md"))?;
    let code = readme.split_once("```rust,no_run").and_then(|(_, rest)| rest.split_once("```"));
    Ok(code.ok_or("README.md has no program".to_owned())?.0.to_owned())
}

/// A path as a TOML string, whose escapes are JSON's.
pub fn quoted(path: &Path) -> String {
    serde_json::Value::from(path.to_string_lossy()).to_string()
}
