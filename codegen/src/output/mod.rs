//! Formats the generated files and writes them, or says how the ones on disk differ.

mod files;
mod rustfmt;

pub use crate::base::generated::{Files, MARKER};
pub(crate) use files::edit;
pub use files::{Difference, compare, write};
pub(crate) use rustfmt::formatted;
