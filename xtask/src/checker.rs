//! Builds the command `cuda-launch`, and runs it with NVIDIA's disassemblers.

use crate::shell::{self, cargo};
use cuda_launch_codegen::{Project, Result};
use cuda_launch_fetch::pip_install;
use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;

const DISASSEMBLERS: &str = "13.2.86";

pub struct Checker {
    command: PathBuf,
    /// The folder of `nvdisasm` and `cuobjdump`.
    disassemblers: PathBuf,
}

impl Checker {
    pub fn new(project: &Project) -> Result<Self> {
        let built =
            shell::build(&mut cargo(&project.root, "build --profile bundle -p cuda-launch-cli"))?;
        let command =
            built.into_iter().next().ok_or("cargo did not build the command".to_owned())?;
        let wheels =
            ["nvdisasm", "cuobjdump"].map(|it| format!("nvidia-cuda-{it}=={DISASSEMBLERS}"));
        let disassemblers =
            project.cache.entry(&format!("disassemblers-{DISASSEMBLERS}"), |folder| {
                pip_install(folder, &["--no-deps", &wheels[0], &wheels[1]])
            })?;
        Ok(Self { command: command.path, disassemblers: disassemblers.join("nvidia/cu13/bin") })
    }

    /// The command, with the words of `line` as its first arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.command);
        command.env("PATH", &self.disassemblers).args(line.split(' '));
        command
    }
}

/// Runs a [`Checker::command`], and reads its report.
pub fn json_of(command: &mut Command) -> Result<Value> {
    let report = shell::read(command.args(["--json", "--no-progress"]))?;
    Ok(serde_json::from_str(&report).map_err(|cause| cause.to_string())?)
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
