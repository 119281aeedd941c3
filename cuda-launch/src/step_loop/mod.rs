//! Running another library's step again and again, as graphs.
//!
//! The caller's thread captures each step (`handle`). A thread of the loop's own turns the capture into an instance
//! and launches that on a stream of its own, between the earlier and the later work of the caller's stream
//! (`launcher`). Meanwhile the step's allocations, frees and uploads come to `hooks`, which serve them from
//! `arena` and `uploads`.

mod arena;
pub(crate) mod handle;
pub mod hooks;
mod instances;
pub(crate) mod launcher;
mod uploads;
