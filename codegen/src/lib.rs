//! Turns the spec and NVIDIA's `cuda.h` into cuda-launch's generated files.
//!
//! Data flows one way: `spec` and `header` are read, `resolve` holds them against each other and
//! gives every error or a `model`, `render` turns that into text, and [`output`] writes or checks
//! it. docs/architecture.md has the invariants.

mod audit;
mod diagnostic;
mod error;
mod header;
mod model;
pub mod output;
mod project;
mod releases;
mod render;
mod resolve;
mod source;
mod spec;
pub mod upgrade;
mod version;

pub use audit::Audit;
pub use diagnostic::{Diagnostic, Diagnostics};
pub use error::{Error, Result};
pub use header::{TARGETS, provide_libclang};
pub use project::{ATTRIBUTES_FILE, DRIVER_FILE, Project, RELEASED_FILE};
pub use source::MAX_SPEC_BYTES;
pub use spec::MAX_DEPTH;
pub use version::Version;
