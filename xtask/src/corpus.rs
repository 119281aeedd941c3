//! `cargo xtask corpus`: builds candle's kernels and some for Triton, and runs the PTX reader on them.
//! It then rewrites them for PDL, and judges the machine code of the result.

use crate::checker::{Checker, items, json_of, text};
use crate::foreign_kernels::{candle, triton};
use crate::kernels::nvcc;
use crate::shell::{self, cargo};
use cuda_launch_codegen::{Error, Project, Result};
use cuda_launch_fetch::output_of;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

const CANDLE_MODULES: &str =
    "affine binary cast conv fill indexing quantized reduce sort ternary unary";
const WAIT: &str = "griddepcontrol.wait;";

pub fn run(project: &Project, folder: &Path) -> Result<()> {
    // Only the parameters of these cubins are used.
    CANDLE_MODULES.split(' ').try_for_each(|name| candle(project, name, "-O0", folder))?;
    let triton = triton(project, "triton_kernels.py", folder)?;
    let line =
        "build --profile bundle --all-features -p cuda-launch -p cuda-launch-tests --bin corpus";
    let program =
        shell::build(&mut cargo(&project.root, line))?.into_iter().find(|it| it.name == "corpus");
    let built = program.ok_or("cargo built no program named corpus".to_owned())?.path;
    let program = folder.join("corpus");
    std::fs::copy(built, &program).map_err(|cause| Error::io("write", &program, cause))?;
    shell::run(Command::new(&program).arg(folder))?;
    judge_rewritten(&Tools::new(project, &triton)?, folder)?;
    eprintln!("on a machine with a GPU, run `{} {}`", program.display(), folder.display());
    Ok(())
}

struct Tools {
    checker: Checker,
    ptxas: PathBuf,
    /// Triton writes a later version of PTX than nvcc's ptxas reads.
    triton_ptxas: PathBuf,
}

impl Tools {
    fn new(project: &Project, triton: &Path) -> Result<Self> {
        Ok(Self {
            checker: Checker::new(project)?,
            ptxas: nvcc(project)?.with_file_name("ptxas"),
            triton_ptxas: triton.join("triton/backends/nvidia/bin/ptxas-blackwell"),
        })
    }

    fn report(&self, arguments: &str, files: &[&Path]) -> Result<Value> {
        json_of(self.checker.command(arguments).args(files))
    }

    /// Assembles `ptx` with all optimizations, and gives the verdict on each kernel's machine code.
    fn verdicts(&self, ptx: &Path) -> Result<BTreeMap<String, String>> {
        eprintln!("assembling {}", ptx.display());
        let is_tritons =
            ptx.file_name().is_some_and(|it| it.to_string_lossy().starts_with("triton_"));
        let (ptxas, architecture) = if is_tritons {
            (&self.triton_ptxas, "-arch=sm_90a")
        } else {
            (&self.ptxas, "-arch=sm_90")
        };
        let cubin = ptx.with_extension("cubin");
        output_of(Command::new(ptxas).args([architecture, "-O3", "-o"]).arg(&cubin).arg(ptx))?;
        let report = self.report("check", &[&cubin])?;
        let kernels = items(&report["images"]).flat_map(|image| items(&image["kernels"]));
        Ok(kernels.map(|kernel| (text(&kernel["name"]), text(&kernel["verdict"]))).collect())
    }
}

fn ptx_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let files = std::fs::read_dir(folder).map_err(|cause| Error::io("list", folder, cause))?;
    let mut paths = Vec::from_iter(files.flatten().map(|file| file.path()));
    paths.retain(|path| path.extension().is_some_and(|it| it == "ptx"));
    paths.sort();
    Ok(paths)
}

/// Rewrites each module into `folder/rewritten`, and fails if the machine code of a rewritten kernel has
/// an access before the wait. The same goes for the variants that the program `corpus` has written.
fn judge_rewritten(tools: &Tools, folder: &Path) -> Result<()> {
    let rewritten = folder.join("rewritten");
    std::fs::create_dir_all(&rewritten).map_err(|cause| Error::io("create", &rewritten, cause))?;
    let (mut safe, mut reasons) = (0, BTreeMap::<String, usize>::new());
    for original in ptx_files(folder)? {
        let new = rewritten.join(original.file_name().unwrap_or_default());
        let report = tools.report("overlap --trigger=before-wait -o", &[&new, &original])?;
        let verdicts = tools.verdicts(&new)?;
        for kernel in items(&report["kernels"]) {
            if kernel["rewritten"] == true {
                require_safe(&new, &text(&kernel["name"]), &verdicts)?;
                safe += 1;
            } else {
                *reasons.entry(text(&kernel["reason"]["name"])).or_default() += 1;
            }
        }
    }
    println!(
        "{safe} kernels were rewritten, and in their machine code no access comes before the wait"
    );
    println!("{} were left alone: {reasons:?}", reasons.values().sum::<usize>());

    let mut variants = 0;
    for module in ptx_files(&folder.join("variants"))? {
        let verdicts = tools.verdicts(&module)?;
        verdicts.keys().try_for_each(|name| require_safe(&module, name, &verdicts))?;
        variants += verdicts.len();
    }
    println!("the same holds for {variants} variants in modules of their own");
    control(tools, &rewritten)
}

fn require_safe(ptx: &Path, kernel: &str, verdicts: &BTreeMap<String, String>) -> Result<()> {
    match verdicts.get(kernel).map_or("missing", String::as_str) {
        "safe" => Ok(()),
        verdict => {
            Err(format!("in the machine code of {}, `{kernel}` is {verdict}", ptx.display()).into())
        }
    }
}

/// Shows that the check can fail: with each wait moved to its kernel's end, no kernel may pass.
fn control(tools: &Tools, rewritten: &Path) -> Result<()> {
    let text = shell::text_of(&rewritten.join("affine.ptx"))?;
    let late = rewritten.join("control/affine.ptx");
    shell::write(&late, text.replace(WAIT, "").replace("\tret;", &format!("\t{WAIT} ret;")))?;
    let verdicts = tools.verdicts(&late)?;
    let caught = verdicts.values().filter(|verdict| *verdict == "access-before-wait").count();
    if caught == 0 || caught < verdicts.len() {
        return Err(
            format!("the check missed a late wait in {}: {verdicts:?}", late.display()).into()
        );
    }
    println!("as a control, all {caught} kernels whose wait was moved to the end were caught");
    Ok(())
}
