//! `cargo xtask upgrade`.

use cuda_launch_codegen::upgrade::Destination;
use cuda_launch_codegen::{Project, Result};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A release such as 13.5, or one wheel of it such as 13.5.76
    #[arg(required_unless_present = "header")]
    version: Option<String>,
    /// Draft from this cuda.h, for a release with no wheel; the pin stays
    #[arg(long, value_name = "FILE", conflicts_with = "version")]
    header: Option<PathBuf>,
    /// Only print the changes and the edits
    #[arg(long)]
    dry_run: bool,
}

pub fn run(project: &Project, arguments: Arguments) -> Result<()> {
    let destination = match arguments.header {
        Some(path) => Destination::Header(path),
        None => Destination::Release(arguments.version.unwrap_or_default()),
    };
    let plan = project.plan_upgrade(&destination)?;
    println!("{plan}");
    plan.check()?;
    if arguments.dry_run {
        eprintln!("dry run: no file was changed");
    } else {
        plan.apply()?;
        eprintln!("{}", plan.next_step());
    }
    Ok(())
}
