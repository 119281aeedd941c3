//! One state for each live context, shared by every `Context` for it. Work in one context never
//! waits for another's locks or threads.

pub(crate) mod allocation_uses;
pub(crate) mod captures;
pub(crate) mod closures;
mod fill_kernel;
pub(crate) mod foreign_captures;
pub(crate) mod function_changes;
pub(crate) mod graph_family;
mod green_contexts;
pub(crate) mod handle;
pub(crate) mod handovers;
pub(crate) mod helper_kernel;
pub(crate) mod own_streams;
pub(crate) mod panics;
pub(crate) mod partition;
pub(crate) mod reclaim;
pub(crate) mod state;
pub(crate) mod stream_turns;
mod strict;
pub(crate) mod thread_captures;
pub(crate) mod timeline;
pub(crate) mod work_marks;
