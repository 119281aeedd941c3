//! Runs the parts of `bench` and `verify` so that one failure does not stop the others.

use crate::seeded::SeededModel;
use anyhow::{Result, ensure};
use std::io::{BufRead, BufReader};
use std::process::{Command, ExitCode, Stdio};

#[derive(Default)]
pub struct Checks {
    failed: Vec<String>,
}

impl Checks {
    /// Runs `check`, and prints and remembers its failure.
    pub fn run<T>(&mut self, name: &str, check: impl FnOnce() -> Result<T>) -> Option<T> {
        println!("== {name}");
        let failed = |error: &anyhow::Error| {
            println!("FAILED {name}: {error:#}");
            self.failed.push(name.to_owned());
        };
        check().inspect_err(failed).ok()
    }

    /// Runs this program with `arguments` once for each model, and hands `read_line` its output.
    ///
    /// A kernel's fault makes every later CUDA call of its process fail, so each model gets a
    /// process of its own.
    pub fn run_in_processes(
        &mut self,
        arguments: &[&str],
        models: &[SeededModel],
        mut read_line: impl FnMut(&str),
    ) {
        for model in models.iter().map(SeededModel::to_string) {
            self.run(&model, || {
                let mut command = Command::new(std::env::current_exe()?);
                let mut child =
                    command.args(arguments).arg(&model).stdout(Stdio::piped()).spawn()?;
                let output = BufReader::new(child.stdout.take().expect("the output is piped"));
                output.lines().map_while(Result::ok).for_each(|line| read_line(&line));
                let status = child.wait()?;
                ensure!(status.success(), "its process ended with {status}");
                Ok(())
            });
        }
    }

    /// Prints which checks failed.
    pub fn finish(self) -> ExitCode {
        if self.failed.is_empty() {
            println!("all passed");
            return ExitCode::SUCCESS;
        }
        println!("FAILED: {}", self.failed.join("; "));
        ExitCode::FAILURE
    }
}
