//! `cargo xtask sweep`: holds the verdict on PDL and the rewrite against what ptxas does.
//!
//! It assembles each kind of access behind each place of the trigger, for each architecture that has PDL.
//! It fails if ptxas puts an access above the wait in a kernel that is called safe.

mod kernels;
mod listing;

use crate::shell;
use cuda_launch_codegen::{Error, Project, Result};
use cuda_launch_fetch::{output_of, pip_install};
use kernels::{ACCESSES, Claim, Kernel};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

const NEWEST_PTXAS: &str = "13.5.37";
const NVDISASM: &str = "13.5.76";
const FIRST_WITH_PDL: u32 = 90;

#[derive(clap::Args)]
pub struct Arguments {
    /// Assemble only for these architectures, such as sm_90a
    #[arg(value_name = "ARCHITECTURE")]
    architectures: Vec<String>,
    /// Take every kernel to be called safe, to see what ptxas moves; the sweep then fails
    #[arg(long)]
    trust_all: bool,
}

/// One ptxas, for one architecture.
struct Target<'a> {
    ptxas: &'a Path,
    /// The version of PTX to give it.
    version: &'a str,
    architecture: &'a str,
    folder: &'a Path,
}

#[derive(Default)]
struct Tally {
    safe: usize,
    flagged: usize,
    /// The kinds of access that ptxas moved in a kernel that is flagged.
    moved: BTreeSet<&'static str>,
    assembled: BTreeSet<&'static str>,
    failures: Vec<String>,
}

pub fn run(project: &Project, arguments: Arguments) -> Result<()> {
    let (newest, scratch) = (newest_tools(project)?, tempfile::tempdir());
    let scratch = scratch.map_err(|cause| Error::io("create", &std::env::temp_dir(), cause))?;
    let families = ACCESSES.iter().map(|access| Ok((access.0, kernels::with_access(*access)?)));
    let families = families.collect::<Result<Vec<_>>>()?;
    let oldest = crate::kernels::nvcc(project)?.with_file_name("ptxas");
    let mut tally = Tally::default();
    for (ptxas, version) in [(oldest, "9.0"), (newest.join("ptxas"), "9.4")] {
        let mut architectures = architectures_of(&ptxas)?;
        architectures.retain(|it| {
            arguments.architectures.is_empty() || arguments.architectures.contains(it)
        });
        for architecture in &architectures {
            eprintln!("assembling PTX {version} for {architecture}");
            let target = Target { ptxas: &ptxas, version, architecture, folder: scratch.path() };
            target.sweep(&families, &newest.join("nvdisasm"), arguments.trust_all, &mut tally)?;
        }
    }
    if tally.assembled.is_empty() {
        return Err(format!(
            "no ptxas knows {}, or it has no PDL",
            arguments.architectures.join(" or ")
        )
        .into());
    }
    if arguments.architectures.is_empty() {
        let missing = ACCESSES.iter().filter(|(kind, _)| !tally.assembled.contains(kind));
        tally
            .failures
            .extend(missing.map(|(kind, _)| format!("{kind} assembles for no architecture")));
    }
    tally.failures.iter().for_each(|failure| eprintln!("{failure}"));
    if !tally.failures.is_empty() {
        return Err(format!("the sweep has {} failures", tally.failures.len()).into());
    }
    println!(
        "{} kinds of access: none is above the wait in {} kernels that are called safe",
        tally.assembled.len(),
        tally.safe
    );
    println!(
        "in {} that are flagged, ptxas moved these: {}",
        tally.flagged,
        Vec::from_iter(tally.moved).join(", ")
    );
    Ok(())
}

/// The folder of the newest ptxas, and of an nvdisasm that reads what it writes.
fn newest_tools(project: &Project) -> Result<PathBuf> {
    let wheels =
        [format!("nvidia-cuda-nvcc=={NEWEST_PTXAS}"), format!("nvidia-cuda-nvdisasm=={NVDISASM}")];
    let tools =
        project.cache.entry(&format!("ptxas-{NEWEST_PTXAS}-nvdisasm-{NVDISASM}"), |folder| {
            eprintln!("fetching ptxas {NEWEST_PTXAS} into {}", project.cache.folder().display());
            pip_install(folder, &["--no-deps", &wheels[0], &wheels[1]])
        })?;
    Ok(tools.join("nvidia/cu13/bin"))
}

fn architectures_of(ptxas: &Path) -> Result<BTreeSet<String>> {
    let help = output_of(Command::new(ptxas).arg("--help"))?;
    let has_pdl = |name: &&str| {
        let number =
            name.strip_prefix("sm_").map(|it| it.trim_end_matches(['a', 'f']).parse::<u32>());
        matches!(number, Some(Ok(FIRST_WITH_PDL..)))
    };
    Ok(help.split('\'').filter(has_pdl).map(str::to_owned).collect())
}

impl Target<'_> {
    fn assemble(&self, kernels: &str) -> Result<PathBuf> {
        let (ptx, cubin) = (self.folder.join("sweep.ptx"), self.folder.join("sweep.cubin"));
        shell::write(&ptx, kernels::module(self.version, self.architecture, kernels))?;
        output_of(
            Command::new(self.ptxas).args(["-arch", self.architecture, "-o"]).arg(&cubin).arg(ptx),
        )?;
        Ok(cubin)
    }

    fn sweep(
        &self,
        families: &[(&'static str, Vec<Kernel>)],
        nvdisasm: &Path,
        trust_all: bool,
        tally: &mut Tally,
    ) -> Result<()> {
        // Not every version and architecture has every instruction.
        let known = families.iter().filter(|(_, family)| self.assemble(&family[0].text).is_ok());
        let all = Vec::from_iter(
            known.flat_map(|(kind, family)| family.iter().map(|kernel| (*kind, kernel))),
        );
        if all.is_empty() {
            return self.assemble(&families[0].1[0].text).map(drop);
        }
        let cubin =
            self.assemble(&String::from_iter(all.iter().map(|(_, kernel)| &*kernel.text)))?;
        let listing =
            output_of(Command::new(nvdisasm).args(["--print-code", "--no-dataflow"]).arg(cubin))?;
        let code = HashMap::<_, _>::from_iter(listing::kernels(&listing));
        for (kind, Kernel { name, claim, .. }) in all {
            tally.assembled.insert(kind);
            let early =
                code.get(&**name).ok_or("has no code").and_then(|it| listing::early_access(it));
            let claim = if trust_all && *claim == Claim::Flagged { Claim::Safe } else { *claim };
            tally.safe += usize::from(claim == Claim::Safe);
            tally.flagged += usize::from(claim == Claim::Flagged);
            let failure = match (claim, early) {
                (_, Err(problem)) => problem.to_owned(),
                (Claim::Safe, Ok(Some(access))) => {
                    format!("is called safe, and has `{access}` above the wait")
                }
                (Claim::Control, Ok(None)) => {
                    "has an access above the wait that the sweep does not see".to_owned()
                }
                (Claim::Flagged, Ok(Some(_))) => {
                    tally.moved.insert(kind);
                    continue;
                }
                _ => continue,
            };
            tally
                .failures
                .push(format!("PTX {} for {}: {name} {failure}", self.version, self.architecture));
        }
        Ok(())
    }
}
