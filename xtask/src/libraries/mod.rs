//! `cargo xtask libraries`: judges the kernels of sglang-kernel and FlashInfer, none of which is committed.

mod flashinfer;

use crate::checker::{Checker, items, json_of, text};
use crate::shell;
use cuda_launch_codegen::{Project, Result};
use cuda_launch_fetch::pip_install;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;

const SGLANG: (&str, &str) = ("sglang-kernel", "0.4.10");
const SGLANG_LIBRARY: &str = "sgl_kernel/sm90/common_ops.abi3.so";
const MOST_UNJUDGED_KERNELS: usize = 10;
const MOST_REPORT_BYTES: usize = 200_000;

pub fn run(project: &Project) -> Result<()> {
    let checker = Checker::new(project)?;
    judge_sglang(project, &checker)?;
    judge_flashinfer(project, &checker)
}

/// The folder of an unpacked wheel.
fn wheel(project: &Project, (package, version): (&str, &str)) -> Result<PathBuf> {
    Ok(project.cache.entry(&format!("{package}-{version}"), |folder| {
        eprintln!("fetching {package} {version} into {}", project.cache.folder().display());
        pip_install(folder, &["--no-deps", &format!("{package}=={version}")])
    })?)
}

fn judge_sglang(project: &Project, checker: &Checker) -> Result<()> {
    let library = wheel(project, SGLANG)?.join(SGLANG_LIBRARY);
    eprintln!("checking {}", library.display());
    let report = json_of(checker.command("check --arch sm_90").arg(&library))?;
    let bytes =
        shell::read(checker.command("check --arch sm_90 --no-progress").arg(&library))?.len();
    println!("sglang-kernel {}, machine code for sm_90, with a report of {bytes} bytes", SGLANG.1);
    print_verdicts("using PDL", kernels(&report, "machine").filter(uses_pdl));
    print_verdicts("not using it", kernels(&report, "machine").filter(|it| !uses_pdl(it)));

    let is_unjudged =
        |kernel: &&Value| items(&kernel["findings"]).any(|it| it["name"] == "cannot-judge");
    let unjudged = kernels(&report, "machine").filter(is_unjudged).count();
    if unjudged > MOST_UNJUDGED_KERNELS || bytes > MOST_REPORT_BYTES {
        return Err(format!(
            "{unjudged} kernels cannot be judged and the report has {bytes} bytes; \
             the limits are {MOST_UNJUDGED_KERNELS} and {MOST_REPORT_BYTES}"
        )
        .into());
    }
    Ok(())
}

fn judge_flashinfer(project: &Project, checker: &Checker) -> Result<()> {
    let fatbins = flashinfer::compile(project, &wheel(project, flashinfer::PACKAGE)?)?;
    let texts = fatbins.iter().map(|fatbin| fatbin.with_extension("ptx"));
    let alone = json_of(checker.command("check").args(texts))?;
    let together = json_of(checker.command("check").args(&fatbins))?;
    println!("FlashInfer {}, the kernels for sm_90a that use PDL", flashinfer::PACKAGE.1);
    print_verdicts("PTX alone", kernels(&alone, "ptx").filter(uses_pdl));
    print_verdicts("PTX beside its machine code", kernels(&together, "ptx").filter(uses_pdl));
    print_verdicts("machine code", kernels(&together, "machine").filter(uses_pdl));

    let mut all = checker.command("check");
    for (cause, options) in flashinfer::CAUSES {
        all.args(*options);
        println!("{cause}:\n  {}", options.join(" "));
    }
    let allowed = json_of(all.args(&fatbins))?;
    print_verdicts(
        "machine code, with those options",
        kernels(&allowed, "machine").filter(uses_pdl),
    );
    match &allowed["summary"]["using_pdl_not_safe"] {
        left if *left == 0 => Ok(()),
        left => {
            Err(format!("{left} of FlashInfer's kernels have a finding with no known cause").into())
        }
    }
}

fn kernels<'a>(report: &'a Value, code: &'a str) -> impl Iterator<Item = &'a Value> {
    let images = items(&report["images"]).filter(move |image| image["code"] == code);
    images.flat_map(|image| items(&image["kernels"]))
}

fn uses_pdl(kernel: &&Value) -> bool {
    kernel["uses_pdl"] == true
}

fn print_verdicts<'a>(label: &str, kernels: impl Iterator<Item = &'a Value>) {
    let mut counts = BTreeMap::<String, usize>::new();
    kernels.for_each(|kernel| *counts.entry(text(&kernel["verdict"])).or_default() += 1);
    let parts = Vec::from_iter(counts.iter().map(|(verdict, count)| format!("{count} {verdict}")));
    println!("  {label}: {} kernels: {}", counts.values().sum::<usize>(), parts.join(", "));
}
