//! `cuda-launch overlap`.

mod options;
mod report;
mod rewrite;

pub use options::Options;

use crate::terminal::{Progress, print_report, tell};
use crate::{Outcome, allocator, output};
use anyhow::{Context, Result};
use report::Kernel;

pub fn run(options: &Options) -> Outcome {
    let (kernels, error) = match rewrite_file(options) {
        Ok(kernels) => (kernels, None),
        Err(error) => (Vec::new(), Some(format!("{error:#}"))),
    };
    let outcome = if error.is_some() {
        Outcome::BadInput
    } else if options.pdl && (kernels.is_empty() || kernels.iter().any(|it| it.fault.is_some())) {
        Outcome::Failed
    } else {
        Outcome::Passed
    };
    let is_printed = print_report(|out| match (options.json, &error) {
        (true, _) => {
            report::write_json(out, &kernels, error.as_deref(), outcome == Outcome::Passed)
        }
        (false, None) => report::write_text(out, &kernels),
        (false, Some(_)) => Ok(()),
    });

    if let Some(error) = error {
        tell("error", &error);
    } else {
        options.warnings().for_each(|warning| tell("warning", &warning));
        if kernels.is_empty() {
            let label = if options.pdl { "error" } else { "warning" };
            tell(label, "no kernel was rewritten: the file has none that --kernel selects");
        }
    }
    if is_printed { outcome } else { Outcome::BadInput }
}

fn rewrite_file(options: &Options) -> Result<Vec<Kernel>> {
    let (input, output) = (options.input.display(), options.output.display());
    let progress = Progress::new(!options.no_progress);
    progress.begin(format!("rewriting {input}"));
    allocator::set_task(&format!("rewrite {input}"));
    let (module, kernels) =
        rewrite::rewrite(options).with_context(|| format!("cannot rewrite {input}"))?;
    progress.begin(format!("writing {output}"));
    output::replace(&options.output, module.text().as_bytes())
        .with_context(|| format!("cannot write {output}"))?;
    Ok(kernels)
}
