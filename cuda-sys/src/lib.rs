//! The part of the CUDA driver API that `cuda-launch` uses, loaded at run time.
//!
//! Building needs no CUDA toolkit, and one build serves every driver from CUDA 12.0 on. Functions
//! go by their exact symbols, such as `cuMemAlloc_v2`, so a newer driver cannot change their
//! signatures. C enums are integer newtypes, so a value from a newer driver keeps its number.
//!
//! ```
//! match cuda_launch_sys::driver() {
//!     Ok(driver) => println!("CUDA {}", driver.version()),
//!     Err(reason) => println!("{reason}"),
//! }
//! ```

#[cfg(not(target_pointer_width = "64"))]
compile_error!("CUDA 12 and later run on 64-bit hosts only");

mod error;
mod loader;
mod version;

#[allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]
mod generated {
    #[allow(missing_docs, clippy::all, clippy::undocumented_unsafe_blocks)]
    pub mod bindings;
    #[allow(clippy::type_complexity)]
    pub mod functions;
    mod results;
}

pub use error::{CallError, LoadError};
pub use generated::bindings::*;
pub use generated::functions::{Functions, SYMBOLS};
pub use loader::{Driver, driver};
pub use version::Version;

/// The default stream that synchronizes with every blocking stream of its context.
pub const CU_STREAM_LEGACY: CUstream = core::ptr::without_provenance_mut(1);

/// The calling thread's own default stream.
pub const CU_STREAM_PER_THREAD: CUstream = core::ptr::without_provenance_mut(2);
