//! The report for a person.

use super::report::{Code, Finding, Image, Kernel, Location, Parameter, Report, Summary};
use crate::terminal::printable;
use annotate_snippets::{Annotation, AnnotationKind, Level, Message, Renderer, Snippet};
use cuda_launch_ptx::{Constraints, Fault};
use std::io::{self, Write};

/// The first architecture that has PDL.
const FIRST_WITH_PDL: u32 = 90;

/// Findings are errors if `is_enforced`, and warnings otherwise.
pub fn write(out: &mut impl Write, report: &Report, is_enforced: bool) -> io::Result<()> {
    let level = if is_enforced { Level::ERROR } else { Level::WARNING };
    for image in &report.images {
        let code = match image.code {
            Code::Ptx => "PTX",
            Code::Machine => "machine code",
        };
        let origin = printable(&image.origin.to_string());
        writeln!(out, "{origin}: {code} for sm_{}", image.architecture)?;
        image.kernels.iter().try_for_each(|kernel| write_kernel(out, kernel))?;
        writeln!(out)?;
        for kernel in &image.kernels {
            for finding in kernel.findings.iter().filter(|finding| !finding.is_allowed) {
                writeln!(out, "{}\n", render(level.clone(), image, kernel, finding))?;
            }
        }
    }
    let Summary { kernels, safe, allowed, not_safe } = report.summary();
    let plural = if kernels == 1 { "" } else { "s" };
    writeln!(
        out,
        "{kernels} kernel{plural}: {safe} safe, {allowed} allowed, {not_safe} not known to be safe"
    )
}

fn write_kernel(out: &mut impl Write, kernel: &Kernel) -> io::Result<()> {
    let list = |items: Vec<String>, if_empty: &str| match items.is_empty() {
        true => if_empty.to_owned(),
        false => items.join(", "),
    };
    let parameters = kernel.parameters.iter().enumerate().map(describe_parameter);
    let faults = kernel.findings.iter().map(|finding| {
        format!("{}{}", finding.fault.name(), if finding.is_allowed { " (allowed)" } else { "" })
    });
    writeln!(out, "  {}", printable(kernel.name.readable()))?;
    writeln!(out, "    parameters:  {}", list(parameters.collect(), "none"))?;
    writeln!(out, "    constraints: {}", list(describe_constraints(kernel.constraints), "none"))?;
    writeln!(out, "    PDL:         {}", list(faults.collect(), "safe"))
}

fn describe_parameter((position, parameter): (usize, &Parameter)) -> String {
    let notes = parameter.kind.into_iter().chain(parameter.is_constant.then_some("constant"));
    let notes = String::from_iter(notes.flat_map(|note| [" ", note]));
    format!("[{position}] {} B{notes}", parameter.size)
}

fn describe_constraints(constraints: Constraints) -> Vec<String> {
    let all = [
        constraints.required_block.map(|[x, y, z]| format!("a block of {x}x{y}x{z}")),
        constraints.max_threads.map(|most| format!("at most {most} threads in a block")),
        constraints.required_cluster.map(|[x, y, z]| format!("a cluster of {x}x{y}x{z}")),
        constraints.max_cluster_size.map(|most| format!("at most {most} blocks in a cluster")),
        constraints.needs_cluster.then(|| "runs only in clusters".to_owned()),
        constraints.grid_counts_clusters.then(|| "its grid counts clusters".to_owned()),
    ];
    all.into_iter().flatten().collect()
}

fn render(level: Level, image: &Image, kernel: &Kernel, finding: &Finding) -> String {
    let Finding { fault, instruction, location, .. } = finding;
    let title = printable(&format!("`{}` {fault}", kernel.name.readable()));
    let render = |snippet: Snippet<Annotation>| {
        let title = level.clone().primary_title(&title).id(fault.name());
        Renderer::styled().render(&[title.element(snippet).elements(notes(image, kernel, finding))])
    };
    match location {
        Location::Line { number, text } => {
            let line = printable(text.as_ref().unwrap_or(instruction));
            let marked = AnnotationKind::Primary.span(span_of(&printable(instruction), &line));
            let snippet = Snippet::source(line).path(printable(&image.origin.to_string()));
            render(snippet.line_start(*number as usize).annotation(marked))
        }
        Location::Offset { function, offset } => {
            let prefix = format!("/*{offset:04x}*/ ");
            let line = prefix.clone() + &printable(instruction);
            let marked = AnnotationKind::Primary.span(prefix.len()..line.len());
            let place = printable(&format!("{}, in `{}`", image.origin, function.readable()));
            let snippet = Snippet::source(line).path(&place).line_numbering(false);
            // The renderer adds a line and a column to every path, and machine code has neither.
            let numbered = format!("{place}:1:{}", prefix.len() + 1);
            render(snippet.annotation(marked)).replacen(&numbered, &place, 1)
        }
    }
}

fn notes(image: &Image, kernel: &Kernel, finding: &Finding) -> Vec<Message<'static>> {
    let positions = finding.source.iter().enumerate().map(|(depth, position)| {
        let relation = if depth == 0 { "compiled from" } else { "inlined at" };
        Level::NOTE.message(printable(&format!("{relation} {position}")))
    });
    let remedies = remedies(image, finding).into_iter().map(|remedy| Level::HELP.message(remedy));
    let allowance = format!("--allow {}={}", kernel.name.symbol, finding.fault.name());
    let allowance = Level::HELP.message(printable(&format!("to allow it, pass `{allowance}`")));
    positions.chain(remedies).chain([allowance]).collect()
}

fn remedies(image: &Image, Finding { fault, instruction, .. }: &Finding) -> Vec<&'static str> {
    match (fault, image.code) {
        (Fault::NeverWaits, _) if image.architecture < FIRST_WITH_PDL => {
            vec![
                "only code for sm_90 or later can wait: compile for that, or select it with `--arch`",
            ]
        }
        (Fault::AccessBeforeWait, Code::Machine) if instruction.contains(".CONSTANT") => vec![
            fault.remedy(),
            "if the source waits first, ptxas moved this load: remove `__restrict__` or `__ldg` from its pointer",
        ],
        _ => vec![fault.remedy()],
    }
}

/// Where `instruction` is in `line`, whose spaces may differ. Failing that, all of the line.
fn span_of(instruction: &str, line: &str) -> std::ops::Range<usize> {
    let mut words = instruction.split(' ');
    let start = words.next().and_then(|first| line.find(first));
    let start = start.unwrap_or(line.len() - line.trim_start().len());
    start..line[start..].find(';').map_or(line.len(), |length| start + length)
}
