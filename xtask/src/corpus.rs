//! `cargo xtask corpus`: builds candle's kernels and some for Triton, and runs the PTX reader on them.

use crate::kernels::nvcc;
use crate::shell::{self, cargo};
use cuda_launch_codegen::{Error, Project, Result};
use cuda_launch_fetch::{output_of, pip_install};
use std::path::{Path, PathBuf};
use std::process::Command;

const CANDLE: &str = "0.11.1";
const CANDLE_MODULES: &str =
    "affine binary cast conv fill indexing quantized reduce sort ternary unary";
const TRITON: &str = "3.9.0";

pub fn run(project: &Project, folder: &Path) -> Result<()> {
    let copy = |from: &Path, name: &std::ffi::OsStr| {
        let to = folder.join(name);
        std::fs::copy(from, &to).map(|_| to).map_err(|cause| Error::io("copy", from, cause))
    };
    std::fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
    let built = candle(project)?;
    for file in
        std::fs::read_dir(&built).map_err(|cause| Error::io("list", &built, cause))?.flatten()
    {
        copy(&file.path(), &file.file_name())?;
    }
    triton(project, folder)?;
    let line =
        "build --profile bundle --all-features -p cuda-launch -p cuda-launch-tests --bin corpus";
    let program =
        shell::build(&mut cargo(&project.root, line))?.into_iter().find(|it| it.name == "corpus");
    let program = copy(
        &program.ok_or("cargo built no program named corpus".to_owned())?.path,
        "corpus".as_ref(),
    )?;
    shell::run(Command::new(&program).arg(folder))?;
    eprintln!("on a machine with a GPU, run `{} {}`", program.display(), folder.display());
    Ok(())
}

/// The folder of candle's modules, as PTX and as cubins.
fn candle(project: &Project) -> Result<PathBuf> {
    let (nvcc, sources) = (nvcc(project)?, candle_sources(project)?);
    Ok(project.cache.entry(&format!("candle-kernels-{CANDLE}"), |folder| {
        CANDLE_MODULES.split(' ').try_for_each(|name| {
            eprintln!("compiling candle's {name}.cu");
            let options =
                format!("-ptx -arch=sm_90 -O3 -std=c++17 --expt-relaxed-constexpr -o {name}.ptx");
            output_of(
                Command::new(&nvcc)
                    .current_dir(folder)
                    .args(options.split(' '))
                    .arg(sources.join(format!("{name}.cu"))),
            )?;
            // Only the parameters of the cubin are used.
            let options = format!("-arch=sm_90 -O0 {name}.ptx -o {name}.cubin");
            output_of(
                Command::new(nvcc.with_file_name("ptxas"))
                    .current_dir(folder)
                    .args(options.split(' ')),
            )
            .map(drop)
        })
    })?)
}

/// The crate's build script needs a toolkit, so cargo only downloads it.
fn candle_sources(project: &Project) -> Result<PathBuf> {
    let folder = crate::program::temporary_folder()?;
    let manifest = format!(
        "[package]\nname = \"fetch\"\nedition = \"2024\"\n[dependencies]\ncandle-kernels = \"={CANDLE}\"\n[workspace]"
    );
    shell::write(&folder.path().join("Cargo.toml"), manifest)?;
    shell::write(&folder.path().join("src/lib.rs"), "")?;
    let listing = shell::read(
        cargo(&project.root, "metadata --quiet --format-version 1 --manifest-path")
            .arg(folder.path().join("Cargo.toml")),
    )?;
    let listing: serde_json::Value =
        serde_json::from_str(&listing).map_err(|cause| cause.to_string())?;
    let package = listing["packages"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["name"] == "candle-kernels");
    let manifest = package.and_then(|it| it["manifest_path"].as_str());
    Ok(Path::new(manifest.ok_or("cargo did not fetch candle-kernels".to_owned())?)
        .with_file_name("src"))
}

fn triton(project: &Project, folder: &Path) -> Result<()> {
    let packages = project.cache.entry(&format!("triton-{TRITON}"), |packages| {
        eprintln!("fetching Triton {TRITON} into {}", project.cache.folder().display());
        pip_install(packages, &[&format!("triton=={TRITON}")])
    })?;
    let (mut python, scratch) = (Command::new("python3"), crate::program::temporary_folder()?);
    python
        .env("PYTHONPATH", packages)
        .env("TRITON_CACHE_DIR", scratch.path())
        .args(["-B", "-Wignore"]);
    shell::run(python.arg(project.root.join("tests/kernels/triton_kernels.py")).arg(folder))
}
