//! Running another library's step again and again, as graphs.
//!
//! `handle` captures each step and launches one of the loop's `instances`. `race` times overlapped
//! graphs against plain graphs, and picks the faster. The step's allocations, frees and uploads are
//! intercepted by `hooks`, and served from `arena` and `uploads`.
//!
//! Everything runs on the caller's thread. A capture and an update take the same driver lock for
//! each node, so a second thread would gain nothing.

mod arena;
mod failure;
pub(crate) mod handle;
pub mod hooks;
mod instances;
mod race;
pub(crate) mod statistics;
mod uploads;
