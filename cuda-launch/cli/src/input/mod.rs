//! Files, and NVIDIA's programs that take them apart.

pub mod file;
pub mod scratch;
pub mod tools;
