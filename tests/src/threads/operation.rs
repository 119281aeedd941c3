//! An operation is a group of kindred calls, which a thread makes in turn.

use super::objects::Player;
use cuda_launch::Result;
use cuda_launch::sys::CUresult;

pub type Call = fn(&Player) -> Result<()>;

pub struct Operation {
    pub name: &'static str,
    pub calls: &'static [Call],
    /// Whether it begins captures.
    pub captures: bool,
    /// Whether it can bring a stream into another thread's capture, which may then end unjoined.
    pub joins: bool,
    /// Whether it and a capture can refuse each other though they share nothing but the context.
    pub is_context_wide: bool,
    /// Whether it makes the context strict, which refuses PDL for the kernel that the races launch.
    pub is_strict: bool,
    /// Whether it reads or writes shared pinned memory on the host, which refuses a graph's launch.
    pub uses_pinned_memory: bool,
    /// The driver's errors that it may give where it can be refused.
    pub errors: &'static [CUresult],
}

pub const PLAIN: Operation = Operation {
    name: "",
    calls: &[],
    captures: false,
    joins: false,
    is_context_wide: false,
    is_strict: false,
    uses_pinned_memory: false,
    errors: &[],
};

/// What the driver says of an event whose last record was in a capture that has ended.
pub const STALE_EVENT: CUresult = CUresult::CUDA_ERROR_INVALID_VALUE;
