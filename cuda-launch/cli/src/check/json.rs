//! The report for a program. docs/command.md describes it.

use super::report::{Code, Finding, Image, Kernel, Location, Report, Summary};
use crate::terminal::write_json;
use serde_json::{Value, json};
use std::io::{self, Write};

/// It changes when a key is removed or changes its meaning, not when one is added.
const FORMAT: u32 = 1;

pub fn write(out: &mut impl Write, report: &Report, has_passed: bool) -> io::Result<()> {
    let Summary { kernels, safe, allowed, not_safe } = report.summary();
    let errors = report.errors.iter().map(|(origin, message)| {
        json!({
            "file": origin.file,
            "member": origin.member,
            "embedded": origin.embedded,
            "message": message,
        })
    });
    let document = json!({
        "format": FORMAT,
        "passed": has_passed,
        "summary": { "kernels": kernels, "safe": safe, "allowed": allowed, "not_safe": not_safe },
        "images": Vec::from_iter(report.images.iter().map(image)),
        "errors": Vec::from_iter(errors),
    });
    write_json(out, &document)
}

fn image(image: &Image) -> Value {
    json!({
        "file": image.origin.file,
        "member": image.origin.member,
        "embedded": image.origin.embedded,
        "code": match image.code {
            Code::Ptx => "ptx",
            Code::Machine => "machine",
        },
        "architecture": image.architecture,
        "kernels": Vec::from_iter(image.kernels.iter().map(kernel)),
    })
}

fn kernel(kernel: &Kernel) -> Value {
    let constraints = kernel.constraints;
    let parameters = kernel.parameters.iter();
    let parameters = parameters
        .map(|it| json!({ "size": it.size, "kind": it.kind, "constant": it.is_constant }));
    json!({
        "name": kernel.name.symbol,
        "demangled": kernel.name.demangled,
        "parameters": Vec::from_iter(parameters),
        "constraints": {
            "required_block": constraints.required_block,
            "max_threads": constraints.max_threads,
            "required_cluster": constraints.required_cluster,
            "max_cluster_size": constraints.max_cluster_size,
            "needs_cluster": constraints.needs_cluster,
            "grid_counts_clusters": constraints.grid_counts_clusters,
        },
        "verdict": kernel.verdict().name(),
        "findings": Vec::from_iter(kernel.findings.iter().map(finding)),
    })
}

fn finding(finding: &Finding) -> Value {
    let (line, function, offset) = match &finding.location {
        Location::Line { number, .. } => (Some(number), None, None),
        Location::Offset { function, offset } => (None, Some(&function.symbol), Some(offset)),
    };
    let source = finding.source.iter();
    let source = source.map(|it| json!({ "file": it.file, "line": it.line, "column": it.column }));
    json!({
        "name": finding.fault.name(),
        "allowed": finding.is_allowed,
        "message": finding.fault.to_string(),
        "remedy": finding.fault.remedy(),
        "instruction": finding.instruction,
        "line": line,
        "function": function,
        "offset": offset,
        "source": Vec::from_iter(source),
    })
}
