//! Reads each file, and judges the kernels that the options select.

use super::options::Options;
use super::report::{
    Code, Finding, Image, Kernel, Location, Origin, Parameter, Report, SourcePosition,
};
use crate::input::file::{self, Content};
use crate::input::scratch::Scratch;
use crate::input::tools::{self, Embedded};
use crate::machine::{self, cubin::Cubin, listing::Listing};
use crate::select::names::Name;
use crate::terminal::Progress;
use anyhow::{Context, Result, bail};
use cuda_launch_ptx::{Module, ParameterKind};
use std::path::Path;

/// A longer line of PTX is not shown, only its instruction.
const MAX_SHOWN_LINE_BYTES: usize = 1000;

struct Judge<'a> {
    options: &'a Options,
    progress: Progress,
    report: Report,
}

pub fn judge_files(options: &Options) -> Report {
    let progress = Progress::new(!options.no_progress);
    let mut judge = Judge { options, progress, report: Report::default() };
    for path in &options.files {
        judge.add(
            path,
            Origin { file: path.display().to_string(), member: None, embedded: None },
            "",
        );
    }
    judge.report
}

impl Judge<'_> {
    /// `count` says how far the work on the file that embeds this one has come.
    fn add(&mut self, path: &Path, origin: Origin, count: &str) {
        self.progress.begin(format!("checking {origin}{count}"));
        let outcome = file::read(path).and_then(|content| match content {
            Content::Ptx(text) => self.add_ptx(&text, &origin),
            Content::Cubin(bytes) => self.add_cubin(&bytes, path, &origin),
            Content::Container if origin.embedded.is_none() => self.add_container(path, &origin),
            Content::Container => bail!("it is neither PTX nor a cubin"),
        });
        if let Err(error) = outcome {
            self.report.errors.push((origin, format!("{error:#}")));
        }
    }

    fn add_container(&mut self, path: &Path, origin: &Origin) -> Result<()> {
        let scratch = Scratch::new()?;
        let all = tools::extract(path, scratch.path())?;
        let total = all.len();
        for (Embedded { path, name, member }, number) in all.into_iter().zip(1..) {
            let origin = Origin { file: origin.file.clone(), member, embedded: Some(name) };
            self.add(&path, origin, &format!(", {number} of {total}"));
        }
        Ok(())
    }

    fn add_image(&mut self, origin: &Origin, code: Code, architecture: u32, kernels: Vec<Kernel>) {
        if !kernels.is_empty() {
            self.report.images.push(Image { origin: origin.clone(), code, architecture, kernels });
        }
    }

    fn add_ptx(&mut self, text: &str, origin: &Origin) -> Result<()> {
        let module = Module::read(text).context("it is not valid PTX")?;
        let architecture = module.target().context("it is not PTX, as it has no `.target`")?;
        if !self.options.selects_architecture(architecture) {
            return Ok(());
        }
        let lines = Vec::from_iter(text.lines());
        let named = module.kernels().map(|kernel| (Name::new(kernel.name()), kernel));
        let selected = named.filter(|(name, _)| self.options.selection.selects(name));
        let kernels = selected.map(|(name, kernel)| self.ptx_kernel(name, kernel, &lines));
        self.add_image(origin, Code::Ptx, architecture, kernels.collect::<Result<_>>()?);
        Ok(())
    }

    fn ptx_kernel(
        &self,
        name: Name,
        kernel: cuda_launch_ptx::Kernel,
        lines: &[&str],
    ) -> Result<Kernel> {
        let constant =
            self.options.selection.constant_parameters(&name, kernel.parameters().len())?;
        let parameters = kernel.parameters().iter().enumerate().map(|(position, it)| Parameter {
            size: it.size,
            kind: Some(kind_name(it.kind)),
            is_constant: constant.contains(&position),
        });
        let allowed = self.options.selection.allowed_faults(&name);
        let findings = kernel.analyze(&constant).findings.into_iter().map(|finding| {
            let number = finding.place.line;
            let text = lines.get(number as usize - 1).filter(|it| it.len() <= MAX_SHOWN_LINE_BYTES);
            let source = finding.place.source.into_iter().map(|it| SourcePosition {
                file: it.file,
                line: it.line,
                column: Some(it.column).filter(|column| *column > 0),
            });
            Finding {
                fault: finding.fault,
                is_allowed: allowed.contains(&finding.fault),
                instruction: finding.place.instruction,
                location: Location::Line { number, text: text.map(|it| (*it).to_owned()) },
                source: source.collect(),
            }
        });
        let (parameters, findings) = (parameters.collect(), findings.collect());
        Ok(Kernel { name, parameters, constraints: kernel.constraints(), findings })
    }

    fn add_cubin(&mut self, bytes: &[u8], path: &Path, origin: &Origin) -> Result<()> {
        let cubin = Cubin::read(bytes).context("it is not a valid cubin")?;
        if !self.options.selects_architecture(cubin.architecture) {
            return Ok(());
        }
        let named = cubin.kernels.iter().map(|kernel| (Name::new(&kernel.name), kernel));
        let selected =
            Vec::from_iter(named.filter(|(name, _)| self.options.selection.selects(name)));
        if selected.is_empty() {
            return Ok(());
        }
        let text = tools::disassemble(path)?;
        let listing = Listing::read(&text)?;
        let judge = |(name, kernel)| self.machine_kernel(name, kernel, &cubin, &listing);
        let kernels = selected.into_iter().map(judge).collect::<Result<_>>()?;
        self.add_image(origin, Code::Machine, cubin.architecture, kernels);
        Ok(())
    }

    fn machine_kernel(
        &self,
        name: Name,
        kernel: &machine::cubin::Kernel,
        cubin: &Cubin,
        listing: &Listing,
    ) -> Result<Kernel> {
        let constant =
            self.options.selection.constant_parameters(&name, kernel.parameters.len())?;
        let parameters = kernel.parameters.iter().enumerate().map(|(position, it)| Parameter {
            size: it.size as usize,
            kind: None,
            is_constant: constant.contains(&position),
        });
        let allowed = self.options.selection.allowed_faults(&name);
        let findings = machine::analyze(cubin, listing, kernel, &constant)
            .with_context(|| format!("kernel `{}`", name.readable()))?;
        let findings = findings.into_iter().map(|machine::Finding { fault, function, line }| {
            let source = listing.positions[line.positions.clone()].iter();
            let source = source.map(|&(file, line)| SourcePosition {
                file: file.into(),
                line,
                column: None,
            });
            Finding {
                fault,
                is_allowed: allowed.contains(&fault),
                instruction: Vec::from_iter(line.text.split_whitespace()).join(" "),
                location: Location::Offset {
                    function: Name::of_function(function),
                    offset: line.offset,
                },
                source: source.collect(),
            }
        });
        let (parameters, findings) = (parameters.collect(), findings.collect());
        Ok(Kernel { name, parameters, constraints: kernel.constraints, findings })
    }
}

fn kind_name(kind: ParameterKind) -> &'static str {
    match kind {
        ParameterKind::Integer => "integer",
        ParameterKind::Float => "float",
        ParameterKind::Pointer => "pointer",
        _ => "untyped",
    }
}
