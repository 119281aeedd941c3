//! Why something was not made to overlap.

use cuda_launch_ptx::{self as ptx, Place, Reason, Untraced};
use std::fmt;
use std::sync::Arc;

/// Why [`Graph::overlap`](crate::Graph::overlap) left a graph, a kernel or an edge as it was.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hindrance {
    /// The driver does not copy the graph, which has an allocation, a conditional node, a node that a
    /// kernel can update, or an edge that this crate does not know.
    NotCopyable,
    /// The driver is older than CUDA 12.3, and has no programmatic edges.
    OldDriver,
    /// The GPU is older than compute capability 9.0, and has no PDL.
    OldGpu,
    /// The options or the plan say so.
    TurnedOff,
    /// The node is no kernel.
    NotAKernel,
    /// The kernel's PTX is not known.
    NoPtx,
    /// The driver took the kernel's PTX, and this crate could not read it.
    UnreadablePtx(Arc<ptx::Error>),
    /// The kernel cannot be rewritten safely.
    NotRewritable(Arc<Reason>),
    /// The kernel's copy does not load, or does not pass the launch's checks. This is the message.
    CopyFailed(Arc<str>),
    /// The kernel was launched with its arguments in one buffer, or their sizes are not known.
    UnknownArguments,
    /// The launch is cooperative, and may need all of the GPU.
    Cooperative,
    /// The kernel has an edge that is not `Full`, whose meaning rests on the kernel as it is.
    EarlyEdge,
    /// The kernel has been switched off in an instance.
    SwitchedOff,
    /// The memory that the kernel touches is not known.
    Untraced(Arc<Untraced>),
    /// The kernel seems to talk to the host or to other running kernels.
    Communicates(Arc<Place>),
}

impl fmt::Display for Hindrance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotCopyable => {
                "the driver copies no graph with an allocation, a conditional node or a node that a kernel can update; make those outside the part to overlap"
            }
            Self::OldDriver => "programmatic edges need a CUDA 12.3 driver",
            Self::OldGpu => "PDL needs compute capability 9.0",
            Self::TurnedOff => "the options or the plan turn that off",
            Self::NotAKernel => "it is no kernel",
            Self::NoPtx => "its PTX is not known; give it with `Function::with_ptx`",
            Self::UnreadablePtx(error) => return write!(f, "its PTX cannot be read: {error}"),
            Self::NotRewritable(reason) => return write!(f, "it {reason}"),
            Self::CopyFailed(message) => return write!(f, "its copy cannot run: {message}"),
            Self::UnknownArguments => "its arguments cannot be read",
            Self::Cooperative => "it is cooperative",
            Self::EarlyEdge => "it has a programmatic or launch completion edge already",
            Self::SwitchedOff => "it has been switched off",
            Self::Untraced(cause) => return write!(f, "it {cause}"),
            Self::Communicates(place) => {
                return write!(f, "it may talk to the host or to a running kernel: {place}");
            }
        })
    }
}
