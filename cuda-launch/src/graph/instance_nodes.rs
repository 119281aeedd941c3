//! Changing an instance's other nodes, and switching nodes off and on.

use super::instance::GraphExec;
use super::node_work::NodeWork;
use super::source::Source;
use super::versions::Version;
use crate::driver::entry::Entered;
use crate::driver::handle::{Claimed, RawNode};
use crate::value::error::{Error, Result};
use crate::value::node::{Node, NodeKind};
use crate::value::refusal::Refusal;
use crate::value::rules;
use cuda_launch_sys::CUresult;
use std::sync::Arc;

impl GraphExec {
    /// Gives `node` other work of the same kind for later launches, and lets go of what it had.
    ///
    /// A copy keeps its direction, and a child graph its nodes and edges. If the driver declines, the
    /// node is unchanged.
    #[doc(alias = "cuGraphExecNodeSetParams")]
    pub fn set_node(&mut self, node: Node, work: NodeWork<'_>) -> Result<()> {
        let names = self.versions.names(node)?;
        work.apply(&self.versions.first.source, |locked, work, holds| {
            let own = Version::own_node(locked, names.first)?;
            locked.require_same_kind(names.first, &work)?;
            // SAFETY: the node is the first graph's, and `apply` answers for the work.
            unsafe { locked.driver.set_instance_node(&mut self.raw, own, work) }.map_err(|cause| {
                let hint = "in an instance, a copy keeps its direction and kind of memory, a fill about its size, and a child graph its nodes and edges; change the graph and instantiate it";
                let error = Error::from(cause).with_hint(CUresult::CUDA_ERROR_INVALID_VALUE, hint);
                error.with_hint(CUresult::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, hint)
            })?;
            Arc::make_mut(&mut self.holdings).replace(names.latest, holds);
            Ok(())
        })
    }

    /// Has later launches skip a kernel, a copy or a fill, or run it again. Its edges still order the
    /// others, and a whole [`update`](Self::update) leaves it as it is.
    #[doc(alias = "cuGraphNodeSetEnabled")]
    pub fn set_enabled(&mut self, node: Node, is_enabled: bool) -> Result<()> {
        // SAFETY: the node is the first graph's.
        with_switch(
            &self.versions.first.source,
            self.versions.first_name(node)?,
            |driver, node| unsafe { driver.enable_node(&mut self.raw, node, is_enabled) },
        )
    }

    /// Whether later launches run a kernel, a copy or a fill.
    #[doc(alias = "cuGraphNodeGetEnabled")]
    pub fn is_enabled(&self, node: Node) -> Result<bool> {
        // SAFETY: the node is the first graph's, and an instance is not `Sync`.
        with_switch(
            &self.versions.first.source,
            self.versions.first_name(node)?,
            |driver, node| unsafe { driver.is_node_enabled(self.raw.live(), node) },
        )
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
        rules::require(matches!(locked.kind(node)?, NodeKind::Kernel | NodeKind::Copy | NodeKind::Fill), || Refusal::Invalid {
            setting: "node",
            problem: "is no kernel, copy or fill, and only those can be switched off; give it other work with `set_node`",
        })?;
        call(locked.driver, own)
    })
}
