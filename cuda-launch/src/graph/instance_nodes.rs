//! Changing an instance's other nodes, and switching nodes off and on.

use super::instance::GraphExec;
use super::node_work::NodeWork;
use super::source::Source;
use super::versions::Version;
use crate::driver::entry::Entered;
use crate::driver::handle::{Claimed, RawNode};
use crate::value::error::Result;
use crate::value::node::{Node, NodeKind};
use crate::value::refusal::Refusal;
use std::sync::Arc;

impl GraphExec {
    /// Gives `node` other work of the same kind for later launches, and lets go of what it had.
    ///
    /// A copy keeps its direction, and each end stays in the [pool](crate::Stream::allocate) or out of it.
    /// A child graph keeps its nodes and edges. If the driver declines, the node is unchanged.
    #[doc(alias = "cuGraphExecNodeSetParams")]
    pub fn set_node(&mut self, node: Node, work: NodeWork<'_>) -> Result<()> {
        if let Some(mut follower) = self.follower() {
            return follower.set_node(node, work);
        }
        let names = self.versions.names(node)?;
        work.apply(&self.versions.first.source, |locked, work, holds| {
            let own = Version::own_node(locked, names.first)?;
            locked.require_same_kind(names.first, &work)?;
            // SAFETY: the node is the first graph's, and `apply` answers for the work.
            unsafe { locked.set_in_instance(&mut self.raw, own, work)? };
            Arc::make_mut(&mut self.holdings).replace(names.latest, holds);
            self.changes.has_others = true;
            Ok(())
        })
    }

    /// Has later launches skip a kernel or a copy, or run it again. Its edges still order the
    /// others, and a whole [`update`](Self::update) leaves it as it is.
    ///
    /// A fill is refused: with one switched off, the driver lets later work start before earlier work has ended.
    #[doc(alias = "cuGraphNodeSetEnabled")]
    pub fn set_enabled(&mut self, node: Node, is_enabled: bool) -> Result<()> {
        let position = match self.follower() {
            Some(mut follower) if !is_enabled => Some(follower.make_switchable(node)?),
            _ => self.following.as_ref().map(|it| it.position(node)).transpose()?,
        };
        let node = self.first_name(node)?;
        // SAFETY: the node is the first graph's.
        with_switch(&self.versions.first.source, node, |driver, node| unsafe {
            driver.enable_node(&mut self.raw, node, is_enabled)
        })?;
        self.changes.has_others |= !is_enabled;
        if let Some((following, at)) = self.following.as_mut().zip(position) {
            let all = &mut following.switched_off;
            _ = if is_enabled { all.remove(&at) } else { all.insert(at) };
        }
        Ok(())
    }

    /// Whether later launches run a kernel or a copy.
    #[doc(alias = "cuGraphNodeGetEnabled")]
    pub fn is_enabled(&self, node: Node) -> Result<bool> {
        // SAFETY: the node is the first graph's, and an instance is not `Sync`.
        with_switch(&self.versions.first.source, self.first_name(node)?, |driver, node| unsafe {
            driver.is_node_enabled(self.raw.live(), node)
        })
    }

    fn first_name(&self, node: Node) -> Result<Node> {
        match &self.following {
            Some(following) => Ok(following.first_nodes[following.position(node)?]),
            None => self.versions.first_name(node),
        }
    }
}

/// Lends `call` the first graph's `node`, if it can be switched off.
fn with_switch<T>(
    first: &Source,
    node: Node,
    call: impl FnOnce(&Entered, Claimed<RawNode>) -> Result<T>,
) -> Result<T> {
    first.lock(|locked| {
        let own = Version::own_node(locked, node)?;
        let problem = match locked.kind(node)? {
            NodeKind::Kernel | NodeKind::Copy => return call(locked.driver, own),
            NodeKind::Fill => "is a fill, and the driver loses the order around one that is switched off; point it at scratch memory with `set_node`",
            _ => "is no kernel or copy, and only those can be switched off; give it other work with `set_node`",
        };
        Err(Refusal::Invalid { setting: "node", problem }.into())
    })
}
