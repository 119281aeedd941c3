//! `cuda-launch check`.

mod json;
mod judge;
mod options;
mod report;
mod text;

pub use options::Options;

use crate::Outcome;
use crate::terminal::{print_report, tell};
use report::Report;
use std::io::{self, Write};

pub fn run(options: &Options) -> Outcome {
    let report = judge::judge_files(options);
    let summary = report.summary();
    let mut outcome = if !report.errors.is_empty() {
        Outcome::BadInput
    } else if options.pdl && (summary.not_safe > 0 || summary.kernels == 0) {
        Outcome::Failed
    } else {
        Outcome::Passed
    };

    if !print_report(|out| print(out, options, &report, outcome)) {
        outcome = Outcome::BadInput;
    }

    for (origin, cause) in &report.errors {
        tell("error", &format!("cannot check {origin}: {cause}"));
    }
    if report.errors.is_empty() {
        for (option, pattern) in options.selection.unmatched_patterns() {
            tell("warning", &format!("`{pattern}` of {option} matches no kernel"));
        }
        if summary.kernels == 0 {
            let label = if options.pdl { "error" } else { "warning" };
            tell(
                label,
                "no kernel was judged: the files have none that --kernel and --arch select",
            );
        }
    }
    outcome
}

fn print(
    mut out: &mut dyn Write,
    options: &Options,
    report: &Report,
    outcome: Outcome,
) -> io::Result<()> {
    if options.json {
        json::write(&mut out, report, outcome == Outcome::Passed)?;
    } else if report.errors.is_empty() || !report.images.is_empty() {
        text::write(&mut out, report, options.pdl)?;
    }
    Ok(())
}
