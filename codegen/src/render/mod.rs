//! Turns a model into the text of every generated file.

mod api;
mod code;
mod reference;
mod samples;
mod text;
mod types;
mod views;

pub use api::api_listing;

use crate::header::Header;
use crate::model::Model;
use crate::output::{Files, MARKER};
use crate::spec::Pin;
use crate::{Error, Result};
use std::io::Write;
use std::process::{Command, Stdio};

macro_rules! outputs {
    ($($path:literal <- $template:literal,)*) => {
        /// Each generated file and its template.
        const OUTPUTS: &[(&str, &str)] = &[$(($path, include_str!(concat!("../../templates/", $template))),)*];
    };
}

outputs! {
    "cuda-sys/src/generated/bindings.rs" <- "sys/bindings.rs.tera",
    "cuda-sys/src/generated/functions.rs" <- "sys/functions.rs.tera",
    "cuda-sys/src/generated/results.rs" <- "sys/results.rs.tera",
    "cuda-launch/src/generated/accessors.rs" <- "library/accessors.rs.tera",
    "cuda-launch/src/value/generated/attributes.rs" <- "library/attributes.rs.tera",
    "cuda-launch/src/value/generated/codecs.rs" <- "library/codecs.rs.tera",
    "cuda-launch/src/value/generated/config.rs" <- "library/config.rs.tera",
    "cuda-launch/src/value/generated/setters.rs" <- "library/setters.rs.tera",
    "cuda-launch/src/value/generated/values.rs" <- "library/values.rs.tera",
    "cuda-launch/examples/attributes/generated/samples.rs" <- "tests/samples.rs.tera",
    "tests/oracle/generated/oracle.c" <- "tests/oracle.c.tera",
    "tests/oracle/generated/pin.rs" <- "tests/pin.rs.tera",
    "tests/tests/round_trip/generated/attributes.rs" <- "tests/round_trip.rs.tera",
    "tests/tests/gpu/generated/attributes.rs" <- "tests/gpu.rs.tera",
    "docs/attributes.md" <- "attributes.md.tera",
    "spec/generated/api.txt" <- "api.txt.tera",
}

/// Every word of the Rust templates' code, none of which a value type may be named.
pub fn template_words() -> impl Iterator<Item = &'static str> {
    let rust = OUTPUTS.iter().filter(|(path, _)| path.ends_with(".rs"));
    let code = rust
        .flat_map(|(_, template)| template.lines())
        .filter(|line| !line.trim_start().starts_with("//"));
    code.flat_map(|line| {
        line.split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
    })
}

/// Renders every file.
pub fn files(model: &Model, header: &Header, pin: &Pin) -> Result<Files> {
    let mut tera = tera::Tera::new();
    tera.add_raw_templates(OUTPUTS.iter().copied()).map_err(template_error)?;
    let context = tera::Context::from_serialize(&views::Everything::of(model, header, pin))
        .map_err(template_error)?;
    // rustfmt is most of the time, and takes one file at a time from a pipe.
    std::thread::scope(|scope| {
        let mut jobs = Vec::new();
        for (path, _) in OUTPUTS {
            let body = tera.render(path, &context).map_err(template_error)?;
            jobs.push((path, scope.spawn(move || finish(path, &body))));
        }
        let texts = jobs.into_iter().map(|(path, job)| {
            Ok((path.to_string(), job.join().map_err(|_| format!("formatting {path} panicked"))??))
        });
        texts.collect()
    })
}

fn template_error(cause: tera::Error) -> Error {
    Error::Other(format!("a template is broken: {cause}"))
}

fn finish(path: &str, body: &str) -> Result<String> {
    let body = body.trim();
    match path.rsplit('.').next() {
        Some("rs") => rustfmt(path, &format!("// {MARKER}\n\n{body}\n")),
        Some("c") => Ok(format!("// {MARKER}\n\n{body}\n")),
        Some("md") => Ok(format!("<!-- {MARKER} -->\n\n{body}\n")),
        _ => Ok(format!("# {MARKER}\n{body}\n")),
    }
}

fn rustfmt(path: &str, code: &str) -> Result<String> {
    let cannot_run = |cause| {
        format!("cannot run rustfmt: {cause}\nInstall it with `rustup component add rustfmt`.")
    };
    // The project's own settings, whichever folder this runs in and whatever the user's are.
    let settings = concat!(env!("CARGO_MANIFEST_DIR"), "/../rustfmt.toml");
    let mut child = Command::new("rustfmt")
        .args(["--edition", "2024", "--config-path", settings])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(cannot_run)?;
    // rustfmt reads all of its input before it writes, so the pipes cannot deadlock.
    let sent = child.stdin.take().map_or(Ok(()), |mut input| input.write_all(code.as_bytes()));
    let output = child.wait_with_output().map_err(cannot_run)?;
    if !output.status.success() || sent.is_err() {
        return Err(format!(
            "rustfmt failed on {path}:\n{}",
            String::from_utf8_lossy(&output.stderr)
        )
        .into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
