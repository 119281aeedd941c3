//! Dependencies between nodes.

use super::{Graph, Locked};
use crate::attribute::rules;
use crate::generated::codecs::cu_launch_attribute_programmatic_stream_serialization as pdl;
use crate::handle::output;
use crate::sys::{self, CUgraphDependencyType as Type, CUgraphEdgeData};
use crate::{AsEvent, Error, Function, Node, Refusal, Result};
use std::ptr::null_mut;

/// A dependency of one node on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    /// The producer.
    pub from: Node,
    /// The consumer.
    pub to: Node,
    /// When the consumer may start.
    pub kind: EdgeKind,
}

/// When an edge lets its consumer start. All but `Full` join two kernels and need CUDA 12.3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EdgeKind {
    /// Once the producer has finished.
    Full,
    /// Once every block of the producer has triggered. The consumer must wait for the data itself,
    /// with `cudaGridDependencySynchronize()`.
    Programmatic,
    /// The same, with each block triggering as it starts.
    ProgrammaticAtBlockStart,
    /// Once every block of the producer has started. The consumer cannot wait for its data.
    LaunchCompletion,
    /// A kind that this crate does not know. It can be listed and not added.
    Other,
}

const KINDS: [(EdgeKind, Type, u32); 4] = [
    (
        EdgeKind::Full,
        Type::CU_GRAPH_DEPENDENCY_TYPE_DEFAULT,
        sys::CU_GRAPH_KERNEL_NODE_PORT_DEFAULT,
    ),
    (
        EdgeKind::Programmatic,
        Type::CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
        sys::CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
    ),
    (
        EdgeKind::ProgrammaticAtBlockStart,
        Type::CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
        sys::CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER,
    ),
    (
        EdgeKind::LaunchCompletion,
        Type::CU_GRAPH_DEPENDENCY_TYPE_DEFAULT,
        sys::CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER,
    ),
];

impl EdgeKind {
    pub(super) fn from_raw(raw: CUgraphEdgeData) -> Self {
        let known = KINDS.iter().find(|(_, ty, port)| {
            ty.0 == raw.type_.into() && *port == raw.from_port.into() && raw.to_port == 0
        });
        known.map_or(Self::Other, |(kind, ..)| *kind)
    }

    fn to_raw(self) -> Result<CUgraphEdgeData> {
        let (_, ty, port) = KINDS
            .iter()
            .find(|(kind, ..)| *kind == self)
            .ok_or(Refusal::ValueNotAllowed { setting: "kind", value: "Other" })?;
        Ok(CUgraphEdgeData { from_port: *port as u8, type_: ty.0 as u8, ..Default::default() })
    }

    pub(super) fn is_programmatic(self) -> bool {
        matches!(self, Self::Programmatic | Self::ProgrammaticAtBlockStart)
    }
}

/// A programmatic edge asks of its consumer what same-stream PDL does.
pub(super) fn require_can_wait(consumer: &Function) -> Result<()> {
    consumer.named(|| {
        consumer.target().supports(pdl::INFO, true).map_err(|mut error| {
            if let Error::Refused {
                reason: Refusal::KernelTooOld { setting, .. } | Refusal::GpuTooOld { setting, .. },
                ..
            } = &mut error
            {
                *setting = "EdgeKind::Programmatic";
            }
            error
        })
    })
}

impl Graph {
    /// Every edge. A driver older than CUDA 12.3 reports them all as `Full`.
    #[doc(alias = "cuGraphGetEdges")]
    pub fn edges(&self) -> Result<Vec<Edge>> {
        let graph = self.0.lock()?;
        // SAFETY: the graph is ours alone, and the arrays are null or have the length that it is told.
        let list = |from, to, data, count: &mut usize| unsafe {
            match graph.driver.cuGraphGetEdges_v2(graph.raw(), from, to, data, count) {
                Err(sys::CallError::Missing { .. }) => {
                    graph.driver.cuGraphGetEdges(graph.raw(), from, to, count)
                }
                result => result,
            }
        };
        let mut count = output(|count| list(null_mut(), null_mut(), null_mut(), count))?;
        let (mut from, mut to, mut data) = (
            vec![null_mut(); count],
            vec![null_mut(); count],
            vec![CUgraphEdgeData::default(); count],
        );
        if count > 0 {
            list(from.as_mut_ptr(), to.as_mut_ptr(), data.as_mut_ptr(), &mut count)?;
        }
        let edges = from.into_iter().zip(to).zip(data);
        Ok(edges
            .map(|((from, to), data)| Edge {
                from: Node::from_raw(from),
                to: Node::from_raw(to),
                kind: EdgeKind::from_raw(data),
            })
            .collect())
    }

    /// Makes `to` depend on `from`.
    #[doc(alias = "cuGraphAddDependencies")]
    pub fn add_edge(&self, from: Node, to: Node, kind: EdgeKind) -> Result<()> {
        self.0.lock()?.add_edge(from, to, kind)
    }

    /// Makes `node` wait for `event`, as a stream would under capture: it gets the matching edge
    /// from the last kernel whose config, given to [`add_kernel`](Self::add_kernel), names the event.
    /// If its own config does too, the edge is from the one before it.
    pub fn add_wait(&self, node: Node, event: &(impl AsEvent + ?Sized)) -> Result<()> {
        let address = event.as_event().as_raw().addr();
        let mut graph = self.0.lock()?;
        let recordings =
            graph.known.recordings.iter().filter(|recording| recording.event == address);
        let producer = *recordings
            .take_while(|recording| recording.node != node)
            .last()
            .ok_or(Refusal::EventNotInGraph)?;
        graph.add_edge(producer.node, node, producer.kind)
    }
}

impl Locked<'_> {
    pub(super) fn add_edge(&mut self, from: Node, to: Node, kind: EdgeKind) -> Result<()> {
        self.require_own(from)?;
        self.require_own(to)?;
        let (data, [raw_from, raw_to]) = (kind.to_raw()?, [from, to].map(Node::as_raw));
        let added = if kind == EdgeKind::Full {
            // SAFETY: both nodes are this graph's, and each array has one element.
            unsafe { self.driver.cuGraphAddDependencies(self.raw(), &raw_from, &raw_to, 1) }
        } else {
            self.kernel(from)?;
            let consumer = self.kernel(to)?.function;
            if kind.is_programmatic() {
                require_can_wait(&consumer)?;
            }
            rules::require(from != to, || Refusal::Invalid {
                setting: "to",
                problem: "is the same node as `from`",
            })?;
            // SAFETY: as above.
            unsafe {
                self.driver.cuGraphAddDependencies_v2(self.raw(), &raw_from, &raw_to, &data, 1)
            }
        };
        added.map_err(|cause| {
            Error::from(cause).hinting(
                sys::CUresult::CUDA_ERROR_INVALID_VALUE,
                "two different nodes can be joined once",
            )
        })
    }
}
