//! `cargo xtask gpu-bundle`: everything that needs a GPU, for a machine that has no Rust.

use crate::foreign_kernels::{candle, triton};
use crate::shell::{self, cargo};
use cuda_launch_codegen::{Error, Project, Result};
use std::fs;
use std::path::Path;

const SIZE_LIMIT: u64 = 40_000_000;

/// The modules of candle's that the benchmark loads, with the kernels that it launches.
const CANDLE_KERNELS: [(&str, &str); 4] = [
    ("reduce", "rmsnorm_f32,rope_f32,softmax_f32"),
    ("unary", "usilu_f32"),
    ("binary", "bmul_f32,badd_f32"),
    ("quantized", "quantize_q8_1,mul_mat_vec_q8_0_q8_1_cuda1"),
];

pub fn run(project: &Project, folder: &Path) -> Result<()> {
    let kernels = folder.join("kernels");
    for (module, entries) in CANDLE_KERNELS {
        candle(project, module, &format!("-O3 --entry {entries}"), &kernels)?;
    }
    triton(project, "triton_step.py", &kernels)?;

    let line = "build --profile bundle --all-features -p cuda-launch -p cuda-launch-tests --examples --test gpu --bin bench";
    let mut examples = Vec::new();
    let mut bytes = 0;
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
    let script = folder.join("run");
    write_script(&script, &include_str!("bundle.sh").replace("@EXAMPLES@", &examples.join(" ")))?;
    check_size(bytes, &script)
}

/// Says what a bundle's programs weigh and how to run them, and fails if they are too large.
pub fn check_size(bytes: u64, script: &Path) -> Result<()> {
    eprintln!(
        "wrote {:.1} MB of programs; on a machine with a GPU, run {}",
        bytes as f64 / 1e6,
        script.display()
    );
    if bytes > SIZE_LIMIT {
        return Err(format!("the bundle is over its limit of {SIZE_LIMIT} bytes").into());
    }
    Ok(())
}

pub fn write_script(path: &Path, text: &str) -> Result<()> {
    shell::write(path, text)?;
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .map_err(|cause| Error::io("write", path, cause))?;
    Ok(())
}
