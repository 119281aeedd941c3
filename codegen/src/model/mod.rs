//! The spec and the header, checked against each other: all that the back ends need. It holds names,
//! numbers and documentation, and no text of any output's language.

pub mod attribute;
pub mod format;
pub mod types;
pub mod words;
