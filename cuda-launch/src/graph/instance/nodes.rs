//! Changing an instance's other nodes, and switching nodes off and on.

use super::handle::GraphExec;
use super::versions::Version;
use crate::driver::node_work::RawWork;
use crate::graph::handle::Graph;
use crate::graph::holdings::Hold;
use crate::graph::node_work::NodeWork;
use crate::value::error::Result;
use crate::value::node::{Node, NodeKind};
use crate::value::refusal::Refusal;
use crate::value::rules;
use crate::work::node::Work;
use std::sync::Arc;

/// How a node is switched off.
#[derive(Clone, Copy)]
enum Switch {
    /// By the driver, which knows it as this node.
    Driver(Node),
    /// By a kernel that only waits, at this position.
    Idle(usize),
}

impl GraphExec {
    /// Gives `node` other work of the same kind for later launches, and lets go of what it had.
    ///
    /// A copy keeps its direction, and each end stays in the [pool](crate::Stream::allocate) or out of it.
    /// A child graph keeps its nodes, edges and clusters. If that is refused, the node is unchanged.
    #[doc(alias = "cuGraphExecNodeSetParams")]
    pub fn set_node(&mut self, node: Node, work: NodeWork<'_>) -> Result<()> {
        let (at, child) = (self.position(node)?, work.as_child());
        let (kind, source) = (self.kind_at(at)?, self.versions.first.source.clone());
        let (new, holds) = work.apply(&source, |_, raw, holds| {
            rules::require(kind == raw.kind(), || Refusal::NodeKindMismatch {
                node: kind,
                work: raw.kind(),
            })?;
            Ok((Work::of_raw(raw), holds))
        })?;
        match child {
            Some(child) => self.set_child(at, child, holds),
            None => self.set_work(at, new).map(|()| self.hold_for_node(at, holds)),
        }
    }

    fn set_child(&mut self, at: usize, child: &Graph, holds: Vec<Hold>) -> Result<()> {
        let (None, Some(node)) = (&self.rearranged, self.driver_nodes[at]) else {
            return self.set_flat_child(at, child, holds);
        };
        let holds =
            NodeWork::child(child).apply(&self.versions.first.source, |locked, raw, holds| {
                let own = Version::own_node(locked, node)?;
                if let RawWork::Child(child) = raw {
                    // SAFETY: `apply` has claimed the child.
                    unsafe { self.unchecked.require_clusters_of_child(locked, node, child)? };
                }
                // SAFETY: the node is the first graph's, and `apply` answers for the work.
                unsafe { locked.set_in_instance(&mut self.raw, own, raw) }.map(|()| holds)
            })?;
        self.hold_for_node(at, holds);
        Ok(())
    }

    pub(super) fn hold_for_node(&mut self, at: usize, holds: Vec<Hold>) {
        Arc::make_mut(&mut self.holdings).replace(self.outline.nodes[at], holds);
        self.has_other_changes = true;
    }

    fn kind_at(&self, at: usize) -> Result<NodeKind> {
        match (&self.outline.work[at], self.driver_nodes[at]) {
            (Work::Unread(_), Some(node)) => self.kind_of(node),
            (work, _) => Ok(work.kind()),
        }
    }

    /// `node` is the first graph's.
    fn kind_of(&self, node: Node) -> Result<NodeKind> {
        self.versions
            .first
            .source
            .lock(|locked| locked.driver.node_kind(Version::own_node(locked, node)?))
    }

    /// Has later launches skip a kernel or a copy, or run it again. Its edges still order the
    /// others, and a whole [`update`](Self::update) leaves it as it is.
    ///
    /// A fill is refused: with one switched off, the driver lets later work start before earlier work has ended.
    #[doc(alias = "cuGraphNodeSetEnabled")]
    pub fn set_enabled(&mut self, node: Node, is_enabled: bool) -> Result<()> {
        let (switch, at) = self.switch_of(node)?;
        let was_off = self.note_switch(at, !is_enabled)?;
        let switched = match switch {
            Switch::Idle(at) => self.write(at),
            Switch::Driver(node) => self.versions.first.source.lock(|locked| {
                // SAFETY: the node is the first graph's.
                unsafe {
                    locked.driver.enable_node(
                        &mut self.raw,
                        Version::own_node(locked, node)?,
                        is_enabled,
                    )
                }
            }),
        };
        if let (Ok(()), Switch::Driver(node), None) = (&switched, switch, at) {
            match is_enabled {
                true => self.switched_off.remove(&node.address),
                false => self.switched_off.insert(node.address),
            };
        }
        switched.or_else(|error| self.note_switch(at, was_off).and(Err(error)))
    }

    pub(super) fn has_a_node_switched_off(&self) -> bool {
        !self.switched_off.is_empty()
            || self.rearranged.iter().any(|it| !it.arrangement.switched_off.is_empty())
    }

    /// Whether later launches run a kernel or a copy.
    #[doc(alias = "cuGraphNodeGetEnabled")]
    pub fn is_enabled(&self, node: Node) -> Result<bool> {
        match self.switch_of(node)?.0 {
            Switch::Idle(at) => {
                Ok(self.rearranged.iter().all(|it| !it.arrangement.switched_off.contains(&at)))
            }
            Switch::Driver(node) => self.versions.first.source.lock(|locked| {
                // SAFETY: the node is the first graph's, and an instance is not `Sync`.
                unsafe {
                    locked.driver.is_node_enabled(self.raw.live(), Version::own_node(locked, node)?)
                }
            }),
        }
    }

    /// How `node` is switched, and its position in an instance that is rearranged.
    fn switch_of(&self, node: Node) -> Result<(Switch, Option<usize>)> {
        let (kind, switch, at) = match &self.rearranged {
            Some(rearranged) => {
                let at = rearranged.position(&self.outline, node)?;
                let own =
                    self.driver_nodes[at].filter(|_| !rearranged.arrangement.idles_when_off(at));
                (
                    self.outline.work[at].kind(),
                    own.map_or(Switch::Idle(at), Switch::Driver),
                    Some(at),
                )
            }
            None => {
                let own = self.versions.first_name(node)?;
                (self.kind_of(own)?, Switch::Driver(own), None)
            }
        };
        let problem = match kind {
            NodeKind::Kernel | NodeKind::Copy => return Ok((switch, at)),
            NodeKind::Fill => {
                "is a fill, and the driver loses the order around one that is switched off; point it at scratch memory with `set_node`"
            }
            _ => {
                "is no kernel or copy, and only those can be switched off; give it other work with `set_node`"
            }
        };
        Err(Refusal::Invalid { setting: "node", problem }.into())
    }

    /// Has later arrangements keep the node at `at` off or on, and says whether it was off.
    fn note_switch(&mut self, at: Option<usize>, is_off: bool) -> Result<bool> {
        let Some((at, rearranged)) = at.zip(self.rearranged.as_mut()) else { return Ok(false) };
        let arrangement = &mut rearranged.arrangement;
        let is_needed =
            arrangement.planner.options.scratch_of(&self.outline.work[at]).next().is_some();
        rules::require(!(is_off && is_needed), || Refusal::Invalid {
            setting: "node",
            problem: "overwrites scratch, whose buffer the nodes after it would find empty; overlap the graph without that `scratch`",
        })?;
        Ok(if is_off {
            !arrangement.switched_off.insert(at)
        } else {
            arrangement.switched_off.remove(&at)
        })
    }
}
