//! Why something was not made to overlap.

use crate::kernel::function::{Function, NoCopy};
use cuda_launch_ptx::{self as ptx, Place, Reason, Unbounded, Untraced};
use std::fmt;
use std::sync::Arc;

/// Why [`Graph::overlap`](crate::Graph::overlap) left a kernel or an edge as it was.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hindrance {
    /// The driver is older than CUDA 12.3, and has no programmatic edges.
    OldDriver,
    /// The GPU is older than compute capability 9.0, and has no PDL.
    OldGpu,
    /// The options or the tuning plan turned this off.
    TurnedOff,
    /// The node is not a kernel.
    NotAKernel,
    /// The kernel's PTX is not known.
    NoPtx,
    /// The [sources](crate::PtxSources) have the kernel as machine code, and not as PTX.
    MachineCodeOnly,
    /// The sources have PTX with the kernel's name, but it may not give the kernel's results. The
    /// string says why.
    DoubtfulPtx(Arc<str>),
    /// The kernel has been [given](crate::Function::with_ptx) PTX, and computes with floats. It may
    /// have been compiled with options, such as `--fmad=false`, that make it round differently from
    /// a copy compiled from that PTX.
    UnknownOptions,
    /// The driver loaded the kernel's PTX, but this crate could not read it.
    UnreadablePtx(Arc<ptx::Error>),
    /// The kernel cannot be rewritten safely.
    NotRewritable(Arc<Reason>),
    /// The kernel's copy does not load, or does not pass the launch's checks. The string is the
    /// error message.
    CopyFailed(Arc<str>),
    /// The kernel was launched with its arguments in one buffer, or their sizes are not known.
    UnknownArguments,
    /// The launch is cooperative, and may need all of the GPU.
    Cooperative,
    /// The kernel already has an edge that is not `Full`, and rewriting the kernel could change
    /// what that edge means.
    EarlyEdge,
    /// The PTX does not show which buffers the kernel uses.
    Untraced(Arc<Untraced>),
    /// The PTX and the arguments do not show how far the kernel's addresses reach.
    Unbounded(Arc<Unbounded>),
    /// The kernel may reach past the allocation that the argument at this position points into.
    MayLeaveBuffer(usize),
    /// The kernel may reach past the end of one of its module's variables.
    MayLeaveVariable,
    /// The kernel writes pinned or managed memory, which the host may be watching.
    WritesHostMemory,
    /// The kernel may be setting a flag that tells running work that other data is ready: it has an
    /// atomic operation, writes at most 16 bytes through one of its pointers, or writes memory
    /// without reading any.
    MayRaiseFlag,
    /// The kernel seems to communicate with the host or with other running kernels.
    Communicates(Arc<Place>),
    /// ptxas might fuse this multiplication with an addition in only one of the kernel and its copy,
    /// and the two would then round differently.
    UnstableProduct(Arc<Place>),
    /// This instruction reads a predicate that the kernel reuses around a loop, which ptxas might
    /// miscompile in a copy.
    ReusedPredicate(Arc<Place>),
    /// The kernel's threads make non-coherent loads after stores. In a copy, each such load would have
    /// to wait for the store before it, which costs more than PDL saves.
    LoadsBehindStores,
    /// The graph is on a partition, where each branch would need one of the hardware queues that all
    /// partitions share.
    OnAPartition,
}

impl Hindrance {
    /// The hindrance for a `function` without PTX: the PTX was either not given or not readable.
    pub(crate) fn of_missing_ptx(function: &Function) -> Self {
        function
            .ptx_facts()
            .read_error()
            .map_or(Self::NoPtx, |it| Self::UnreadablePtx(it.clone().into()))
    }

    /// What the program can do to remove the hindrance, if anything.
    pub fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Self::OldDriver => "update the driver",
            Self::NoPtx => "give it with `Overlap::ptx`, unless it is a library's that ships none",
            Self::MachineCodeOnly => {
                "build it with its PTX, as `NVCC_APPEND_FLAGS=-gencode=arch=compute_90a,code=compute_90a` does"
            }
            Self::DoubtfulPtx(_) => {
                "give only the PTX that it was built from, and build it with the driver's CUDA release and default ptxas options"
            }
            Self::UnknownOptions => "if it was loaded from that PTX, say so with `Overlap::ptx`",
            Self::Untraced(_) => "pass each buffer as an argument",
            Self::Unbounded(_) | Self::MayLeaveBuffer(_) | Self::MayLeaveVariable => {
                "if it stays within its buffers, say so with `Overlap::assume_in_bounds`"
            }
            Self::MayRaiseFlag => {
                "if nothing polls that memory, say so with `Overlap::assume_in_bounds`"
            }
            Self::WritesHostMemory => "write device memory, and copy that to the host",
            Self::UnstableProduct(_) => {
                "fix its rounding with `fmaf` or `__fmul_rn`, or `fma.rn` or `mul.rn` in PTX"
            }
            Self::ReusedPredicate(_) => "give each comparison its own predicate register",
            Self::LoadsBehindStores => "make its loads before its stores",
            Self::OnAPartition => {
                "if few other streams are busy, allow branches with `Overlap::branches`"
            }
            _ => return None,
        })
    }
}

impl From<NoCopy> for Hindrance {
    fn from(cause: NoCopy) -> Self {
        match cause {
            NoCopy::NotRewritable(reason) => Self::NotRewritable(reason),
            NoCopy::NotLoaded(message) => Self::CopyFailed(message),
        }
    }
}

impl fmt::Display for Hindrance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OldDriver => "programmatic edges need a CUDA 12.3 driver",
            Self::OldGpu => "PDL needs compute capability 9.0",
            Self::TurnedOff => "the options or the plan turn that off",
            Self::NotAKernel => "it is not a kernel",
            Self::NoPtx => "its PTX is not known",
            Self::MachineCodeOnly => "the program has only its machine code",
            Self::DoubtfulPtx(why) => return write!(f, "the PTX with its name is in doubt: {why}"),
            Self::UnknownOptions => "it may have been compiled with other options than a copy would be, and round differently",
            Self::UnreadablePtx(error) => return write!(f, "its PTX cannot be read: {error}"),
            Self::NotRewritable(reason) => return write!(f, "it {reason}"),
            Self::CopyFailed(message) => return write!(f, "its copy cannot run: {message}"),
            Self::UnknownArguments => "its arguments cannot be read",
            Self::Cooperative => "it is cooperative",
            Self::EarlyEdge => "it has a programmatic or launch completion edge already",
            Self::Untraced(cause) => return write!(f, "it {cause}"),
            Self::Unbounded(cause) => return write!(f, "it {cause}"),
            Self::MayLeaveBuffer(position) => {
                return write!(f, "it may reach past the allocation of argument {position}");
            }
            Self::MayLeaveVariable => "it may reach past a variable of its module",
            Self::UnstableProduct(place) => return write!(f, "a copy might round this product differently: {place}"),
            Self::ReusedPredicate(place) => return write!(f, "ptxas might miscompile this reused predicate in a copy: {place}"),
            Self::LoadsBehindStores => "a copy would be slower, since its non-coherent loads could not pass its stores",
            Self::OnAPartition => "branches on a partition could wait for other partitions' work",
            Self::WritesHostMemory => "it writes memory that the host may be watching",
            Self::MayRaiseFlag => "it may be raising a flag: it has an atomic operation, writes at most 16 bytes to a buffer, or reads nothing",
            Self::Communicates(place) => {
                return write!(f, "it may talk to the host or to a running kernel: {place}");
            }
        })
    }
}
