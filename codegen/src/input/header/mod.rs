//! `cuda.h`, turned by bindgen into bindings and then into plain facts.

mod bindgen_run;
mod collect;
pub mod comments;
pub mod compare;
pub mod declarations;
pub mod libclang;
pub mod shapes;

use crate::base::error::{Error, Result};
use crate::base::source::Source;
use crate::base::version::Version;
use crate::model::words::Family;
use declarations::{Header, VALUE_UNION, Wanted};
use std::path::Path;

impl Header {
    /// Runs bindgen on the file at `path` for `target`.
    pub fn read(path: &Path, wanted: &Wanted, target: &'static str) -> Result<Self> {
        let name = path.display().to_string();
        let bytes =
            std::fs::read(path).map_err(|cause| Error::io("read the header", path, cause))?;
        let source = Source::new(&name, &String::from_utf8_lossy(&bytes));
        let version = version_of(&source.text).ok_or(format!(
            "{name} is not cuda.h, or is truncated: it does not define CUDA_VERSION"
        ))?;
        let file = bindgen_run::generate(&source, wanted, target)?;
        let header = collect::collect(file, source, version, target);
        if header.members(VALUE_UNION).is_empty()
            || Family::ALL.iter().any(|family| header.constants(family.id_type()).is_empty())
        {
            return Err(format!(
                "{name} has no launch attributes; they came in CUDA {}",
                Version::FIRST
            )
            .into());
        }
        Ok(header)
    }
}

fn version_of(text: &str) -> Option<Version> {
    let definition = text.lines().find_map(|line| line.strip_prefix("#define CUDA_VERSION"))?;
    let number: u32 = definition.split_whitespace().next()?.parse().ok()?;
    Some(Version { major: number / 1000, minor: number % 1000 / 10 })
}
