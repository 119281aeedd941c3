//! `cargo xtask gen`.

use cuda_launch_codegen::{Project, Result, output};

pub fn run(project: &Project, check: bool) -> Result<()> {
    let files = project.generate()?;
    if check {
        let differences = output::compare(&project.root, &files);
        differences.iter().for_each(|difference| eprintln!("{difference}"));
        if !differences.is_empty() {
            return Err(format!(
                "generated files out of date: {}; run `cargo xtask gen`",
                differences.len()
            )
            .into());
        }
    } else {
        for change in output::write(&project.root, &files)? {
            eprintln!(
                "{} {}",
                if change.expected.is_some() { "wrote" } else { "removed" },
                change.path
            );
        }
    }
    eprintln!("{} generated files are up to date", files.len());
    Ok(())
}
