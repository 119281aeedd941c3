//! Reading the spec, the header, and the names that the library has taken.

pub mod header;
pub mod reserved;
pub mod spec;
