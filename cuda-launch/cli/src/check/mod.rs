//! `cuda-launch check`.

mod json;
mod judge;
mod names;
mod options;
mod report;
mod text;

pub use options::Options;

use crate::Outcome;
use crate::terminal::tell;
use report::Report;
use std::io::{self, BufWriter, Write};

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

    // A reader that has seen enough may close the pipe, and the verdict still stands.
    if let Err(error) = print(options, &report, outcome)
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        tell("error", &format!("cannot write the report: {error}"));
        outcome = Outcome::BadInput;
    }

    for (origin, cause) in &report.errors {
        tell("error", &format!("cannot check {origin}: {cause}"));
    }
    if report.errors.is_empty() {
        for (option, pattern) in options.unmatched_patterns() {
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

fn print(options: &Options, report: &Report, outcome: Outcome) -> io::Result<()> {
    // It drops the colours unless stdout is a terminal.
    let mut out = BufWriter::new(anstream::stdout().lock());
    if options.json {
        json::write(&mut out, report, outcome == Outcome::Passed)?;
    } else if report.errors.is_empty() || !report.images.is_empty() {
        text::write(&mut out, report, options.pdl)?;
    }
    out.flush()
}
