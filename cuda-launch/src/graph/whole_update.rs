//! Updating a whole instance from another graph.

use super::handle::Graph;
use super::instance::{GraphExec, KernelChanges};
use super::source::Locked;
use super::versions::{Version, Versions};
use crate::value::decline::{DeclineReason, DeclinedNode, DeclinedUpdate};
use crate::value::error::{Error, Result};
use crate::value::node::{Node, NodeKind};
use cuda_launch_sys::CUresult;
use std::sync::Arc;

/// What [`GraphExec::update_or_instantiate`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UpdateOutcome {
    /// It updated the instance.
    Updated,
    /// It replaced the instance with a new one, since the update was declined for this reason.
    Instantiated(Arc<DeclinedUpdate>),
}

impl GraphExec {
    /// Has later launches do what `graph` does, which takes a fraction of the time of instantiating it.
    /// It must have the same nodes and edges in the same order, as the same code captures them; their
    /// kernels, shapes, arguments and addresses may differ.
    ///
    /// The instance then keeps alive what the graph's nodes have, and lets go of what its own had.
    /// Changes to single nodes are replaced, and later ones may name the nodes of `graph` or of the
    /// graph that the instance was made from.
    ///
    /// If the driver declines, the error is [`Error::UpdateDeclined`] and the instance is unchanged.
    #[doc(alias = "cuGraphExecUpdate")]
    pub fn update(&mut self, graph: &Graph) -> Result<()> {
        graph.context().as_borrowed().require_same(
            "graph",
            self.context().as_borrowed(),
            "instance",
        )?;
        if let Some(mut follower) = self.follower() {
            return follower.update(graph);
        }
        let (version, holdings) =
            graph.source.lock_with(&self.versions.first.source, |locked, _| {
                graph.source.require_whole()?;
                match locked.driver.update_instance(&mut self.raw, locked.graph)? {
                    None => Ok((Version::of(&graph.source, locked), graph.holdings(locked))),
                    Some((reason, node)) => Err(Error::UpdateDeclined(
                        describe(&self.versions, locked, reason, node)?.into(),
                    )),
                }
            })?;
        self.changes = KernelChanges::default();
        (self.holdings, self.is_given_up) = (holdings, false);
        self.versions.note_update(version);
        Ok(())
    }

    /// [Updates](Self::update) the instance, or else becomes a new instance of `graph` with the same
    /// options, which knows only that graph's nodes and has them all enabled. A failure changes nothing.
    ///
    /// There is one exception. A graph with an allocation or a conditional node has one instance at a time.
    /// If this is that instance, it has to go before the new one is made. Should that fail, launches are
    /// refused until a later call of this succeeds.
    pub fn update_or_instantiate(&mut self, graph: &Graph) -> Result<UpdateOutcome> {
        match self.update(graph) {
            Err(Error::UpdateDeclined(declined)) => {
                let arranged = self.follower().map(|it| it.arrange_another(graph)).transpose()?;
                self.replace_with(arranged.as_ref().unwrap_or(graph))?;
                Ok(UpdateOutcome::Instantiated(declined))
            }
            updated => updated.map(|()| UpdateOutcome::Updated),
        }
    }

    fn replace_with(&mut self, graph: &Graph) -> Result<()> {
        *self = match graph.instantiate_with(self.options) {
            Err(error)
                if error.code() == Some(CUresult::CUDA_ERROR_NOT_SUPPORTED)
                    && self.versions.is_latest(&graph.source) =>
            {
                *self = self.context().graph()?.instantiate_with(self.options)?;
                self.is_given_up = true;
                graph.instantiate_with(self.options)?
            }
            new => new?,
        };
        Ok(())
    }
}

/// `graph` is the one that was declined, and `named` any node of it that the driver named.
fn describe(
    versions: &Versions,
    graph: &mut Locked,
    mut reason: DeclineReason,
    named: Option<Node>,
) -> Result<DeclinedUpdate> {
    let (nodes, own_count) = (graph.list_nodes()?, versions.first.nodes.len());
    let mut position =
        nodes.iter().position(|node| named.is_some_and(|it| it.address == node.address));
    if nodes.len() != own_count {
        reason = DeclineReason::NodeCount { instance: own_count, graph: nodes.len() };
        let surplus = Some(own_count).filter(|_| nodes.len() > own_count);
        position = position.or_else(|| first_other_kernel(versions, graph, &nodes)).or(surplus);
    }
    let describe_node = |position: usize| {
        let (node, kind) = (nodes[position], graph.kind(nodes[position])?);
        let kernel = (kind == NodeKind::Kernel).then(|| graph.kernel(node)).transpose()?;
        Ok::<_, Error>(DeclinedNode {
            node,
            position,
            kind,
            kernel: kernel.map(|(function, _)| function.name().to_owned()),
        })
    };
    Ok(DeclinedUpdate { reason, node: position.map(describe_node).transpose()? })
}

/// The driver names no node if their numbers differ. This is the position of the first of this crate's
/// launches that is not the instance's at that place among them.
fn first_other_kernel(versions: &Versions, graph: &Locked, nodes: &[Node]) -> Option<usize> {
    let mut own = versions.latest().0.kernels();
    let (node, _) = graph
        .table
        .kernels()
        .find(|(_, function)| own.next().is_none_or(|(_, own)| own.name() != function.name()))?;
    nodes.iter().position(|other| *other == node)
}
