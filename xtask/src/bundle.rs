//! `cargo xtask gpu-bundle`: everything that needs a GPU, for a machine that has no Rust.

use crate::shell::{self, cargo};
use cuda_launch_codegen::{Error, Project, Result};
use std::fs;
use std::path::Path;

const SIZE_LIMIT: u64 = 40_000_000;

pub fn run(project: &Project, folder: &Path) -> Result<()> {
    let line = "build --profile bundle --all-features -p cuda-launch -p cuda-launch-tests --examples --test gpu --bin bench";
    let mut examples = Vec::new();
    let mut bytes = 0;
    fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
    for executable in shell::build(&mut cargo(&project.root, line))? {
        let name = match (executable.kind.as_str(), executable.name.as_str()) {
            ("test", _) => "gpu-tests",
            ("bin", "bench") => "bench",
            ("example", name) => {
                examples.push(name.to_owned());
                name
            }
            _ => continue,
        };
        let copy = folder.join(name);
        bytes +=
            fs::copy(&executable.path, &copy).map_err(|cause| Error::io("write", &copy, cause))?;
    }
    examples.sort();
    write_script(
        &folder.join("run"),
        &include_str!("bundle.sh").replace("@EXAMPLES@", &examples.join(" ")),
    )?;
    eprintln!(
        "wrote {:.1} MB; on a machine with a GPU, run {}",
        bytes as f64 / 1e6,
        folder.join("run").display()
    );
    if bytes > SIZE_LIMIT {
        return Err(format!("the bundle is over its limit of {SIZE_LIMIT} bytes").into());
    }
    Ok(())
}

fn write_script(path: &Path, text: &str) -> Result<()> {
    shell::write(path, text)?;
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .map_err(|cause| Error::io("write", path, cause))?;
    Ok(())
}
