//! Running another library's step again and again, as graphs.
//!
//! `handle` takes each step through `capturing` to `preparer`, which updates and launches one of
//! the loop's `instances`. `steps` is the iterator that does this ahead of the GPU. `race` times
//! overlapped graphs against plain graphs, and picks the faster. The step's allocations, frees and
//! uploads are intercepted by `hooks`, and served from `arena` and `uploads`.

mod arena;
mod capturing;
mod failure;
pub(crate) mod handle;
pub mod hooks;
mod instances;
mod preparer;
mod race;
pub(crate) mod statistics;
pub(crate) mod steps;
mod uploads;
