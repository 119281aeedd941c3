//! Reads PTX, and tells whether a kernel is safe as the consumer of a programmatic dependent launch.
//!
//! The default feature `overlap` adds `Module::rewrite`, which makes kernels safe for such a launch,
//! `Kernel::footprint`, which finds the buffers that a kernel touches, and `Kernel::bounds`, which finds
//! the bytes of those buffers that one launch may reach.
//!
//! ```
//! use cuda_launch_ptx::{Fault, Module};
//!
//! let text = "
//! .target sm_90
//! .entry copy(.param .u64 from) {
//!     .reg .u64 address; .reg .u32 value;
//!     ld.param.u64 address, [from];
//!     ld.global.u32 value, [address];
//!     griddepcontrol.wait;
//! }";
//! let module = Module::read(text)?;
//! assert_eq!(module.to_string(), text);
//!
//! let kernel = module.kernel("copy").unwrap();
//! let finding = &kernel.analyze(&[]).findings[0];
//! assert_eq!((finding.fault, finding.place.line), (Fault::AccessBeforeWait, 6));
//! // No running kernel writes the memory behind parameter 0, so it may be read early.
//! assert!(kernel.analyze(&[0]).findings.is_empty());
//! # Ok::<(), cuda_launch_ptx::Error>(())
//! ```

#![forbid(unsafe_code)]
// The reader and the lowering record some facts that only the feature's analyses read.
#![cfg_attr(not(feature = "overlap"), allow(dead_code))]

// Each module imports only from the modules above it. The one exception is that a `Module` caches the summaries
// that `judge` makes.
mod bit_set;
mod sorting;

mod read {
    pub(crate) mod declaration;
    pub(crate) mod error;
    pub(crate) mod lexer;
    pub(crate) mod module;
    pub(crate) mod reader;
    pub(crate) mod spans;
}

mod judge {
    pub(crate) mod analysis;
    pub(crate) mod constant;
    pub(crate) mod finding;
    pub(crate) mod instruction;
    mod linking;
    #[cfg(feature = "overlap")]
    pub(crate) mod loops;
    pub(crate) mod lowering;
    mod names;
    pub(crate) mod opcodes;
    mod origins;
    mod paths;
    pub(crate) mod program;
    pub(crate) mod site;
    mod source_lines;
    pub(crate) mod summary;
    mod thread;
    pub(crate) mod verdict;
    mod witness;
}

mod edit {
    pub(crate) mod edits;
    mod mending;
}

#[cfg(feature = "overlap")]
mod memory {
    mod accesses;
    mod bases;
    pub(crate) mod footprint;
    mod polling;
    mod sources;
}

#[cfg(feature = "overlap")]
mod bounds;

#[cfg(feature = "overlap")]
mod rewrite {
    mod copies;
    mod in_place;
    mod late_wait;
    mod obstacles;
    pub(crate) mod outcome;
    mod patch;
    mod plan;
    mod prologue;
    pub(crate) mod request;
    pub(crate) mod stamps;
    mod target;
    mod variables;
    mod variants;
}

#[cfg(feature = "overlap")]
mod fusion;
#[cfg(feature = "overlap")]
mod predicates;
mod rounding;

#[cfg(feature = "embedded")]
pub mod embedded;

#[cfg(feature = "overlap")]
pub use bounds::{
    first_thread::ThreadWork,
    reach::{Base, Bounds, LaunchValues, Reach, Unbounded},
};
pub use judge::analysis::Analysis;
pub use judge::constant::Constant;
pub use judge::finding::{AccessKind, Fault, Finding, Place, SourceLine};
pub use judge::site::{Site, SiteGroup};
pub use judge::verdict::Verdict;
#[cfg(feature = "overlap")]
pub use memory::footprint::{Argument, ArgumentUse, Footprint, Untraced, Use, VariableUse};
pub use read::declaration::{Constraints, Parameter, ParameterKind};
pub use read::error::{Error, MAX_BYTES, MAX_NESTING};
pub use read::module::{Kernel, Module, Statement};
#[cfg(feature = "overlap")]
pub use rewrite::outcome::{Outcome, Reason, Rewritten, Variable, VariableKind};
#[cfg(feature = "overlap")]
pub use rewrite::request::{OldTarget, Rewrite, Trigger, Variant};
#[cfg(feature = "overlap")]
pub use rewrite::stamps::Stamps;
