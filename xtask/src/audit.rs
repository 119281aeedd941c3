//! `cargo xtask audit`.

use cuda_launch_codegen::{Project, Result};

pub fn run(project: &Project) -> Result<()> {
    println!("{}", project.audit()?);
    Ok(())
}
