//! Changing an instance of a graph from `overlap`, in the terms of the original.
//!
//! A change that the arrangement admits goes straight to the instance. For any other, the work is
//! arranged again, and the driver's instance is updated from that or replaced.

use super::following::Following;
use super::handle::Graph;
use super::holdings::{Hold, Holdings};
use super::instance::{GraphExec, Instantiation};
use super::node_work::NodeWork;
use super::outline::{Launch, Outline, Work};
use super::source::Locked;
use super::template::{Snapshot, Template};
use super::versions::Versions;
use crate::driver::handle::{Claimed, Live, Owned, RawInstance, RawNode};
use crate::driver::node_work::RawWork;
use crate::value::decline::{DeclineReason, DeclinedNode, DeclinedUpdate};
use crate::value::error::{Error, Result};
use crate::value::node::Node;
use crate::value::refusal::Refusal;
use std::sync::Arc;

/// The parts of such an instance.
pub(super) struct Follower<'a> {
    state: &'a mut Following,
    raw: &'a mut Owned<RawInstance>,
    versions: &'a mut Versions,
    holdings: &'a mut Arc<Holdings>,
    options: Instantiation,
}

impl GraphExec {
    #[inline]
    pub(super) fn follower(&mut self) -> Option<Follower<'_>> {
        let Self { following, raw, versions, holdings, options, .. } = self;
        Some(Follower { state: following.as_mut()?, raw, versions, holdings, options: *options })
    }
}

impl Follower<'_> {
    /// What `node` launches, and its position.
    pub(super) fn launch(&self, node: Node) -> Result<(usize, &Launch)> {
        let at = self.state.position(node)?;
        Ok((at, self.state.outline.work[at].launch().ok_or(Refusal::NotAKernelNode)?))
    }

    /// Whether the original has a programmatic edge to the node at `at`.
    pub(super) fn follows_a_trigger(&self, at: usize) -> bool {
        let links = &self.state.outline.links;
        let own = links[links.partition_point(|link| link.to < at)..].iter();
        own.take_while(|link| link.to == at).any(|link| link.kind.is_programmatic())
    }

    /// Has the kernel at `at` do `new`, which has passed its checks. With `holds`, it has new arguments.
    pub(super) fn set_launch(
        &mut self,
        at: usize,
        new: Launch,
        holds: Option<Vec<Hold>>,
    ) -> Result<()> {
        self.state.require_undamaged()?;
        let old = std::mem::replace(&mut self.state.outline.work[at], Work::Kernel(new));
        if let Err(error) = self.follow(at, &old) {
            self.state.outline.work[at] = old;
            return Err(error);
        }
        if let Some(holds) = holds {
            Arc::make_mut(self.holdings).replace(self.state.outline.nodes[at], holds);
        }
        Ok(())
    }

    fn follow(&mut self, at: usize, old: &Work) -> Result<()> {
        let Following { outline, arrangement, .. } = &mut *self.state;
        if is_same_kernel(old, &outline.work[at])
            && arrangement.arranger.admits(outline, &[at])?
            && self.passes_with_substitute(at, old, &self.state.outline.work[at])
        {
            let work = self.state.outline.work[at].clone();
            return self.write(at, &work);
        }
        self.rebuild(self.state.outline.clone(), self.state.template.try_clone()?)
    }

    /// Whether the node's substitute, if any, can run in a shape that has changed.
    fn passes_with_substitute(&self, at: usize, old: &Work, new: &Work) -> bool {
        match (&self.state.arrangement.substitutes[at], old.launch(), new.launch()) {
            (Some(substitute), Some(old), Some(new)) if old.config != new.config => {
                substitute.check_as_a_node(&new.config).is_ok()
            }
            _ => true,
        }
    }

    /// Gives the driver's instance a kernel, a copy or a fill.
    fn write(&mut self, at: usize, work: &Work) -> Result<()> {
        let (state, raw) = (&mut *self.state, &mut *self.raw);
        self.versions.first.source.lock(|locked| match work {
            Work::Kernel(launch) => {
                let function = state.arrangement.substitutes[at].as_ref();
                let own = state.template_node(at, locked);
                let (launch, _values) = launch.node_parameters(
                    function.unwrap_or(&launch.function),
                    locked.driver,
                    own,
                )?;
                let node = locked.own_node(state.first_nodes[at])?;
                // SAFETY: the node is the first graph's, and a launch's arguments fit a substitute too.
                Ok(unsafe { locked.driver.set_instance_node(raw, node, RawWork::Kernel(launch)) }?)
            }
            // SAFETY: the memory is that of a graph's node, which holds it.
            Work::Copy(copy) => unsafe { state.write_other(raw, locked, at, (*copy).into()) },
            // SAFETY: as above.
            Work::Fill(fill) => unsafe { state.write_other(raw, locked, at, (*fill).into()) },
            Work::Other(_) => Ok(()),
        })
    }

    pub(super) fn set_node(&mut self, node: Node, work: NodeWork) -> Result<()> {
        self.state.require_undamaged()?;
        let at = self.state.position(node)?;
        work.apply(&self.versions.first.source, |locked, work, holds| {
            locked.require_same_kind(self.state.first_nodes[at], &work)?;
            // SAFETY: `apply` answers for the work.
            unsafe { self.state.write_other(self.raw, locked, at, work)? };
            self.state.outline.work[at] = Work::of_raw(work);
            Arc::make_mut(self.holdings).replace(self.state.outline.nodes[at], holds);
            Ok(())
        })
    }

    /// Readies `node` to be switched off, and gives its position. A kernel first gets full edges, since
    /// one that does not run waits for nothing.
    pub(super) fn make_switchable(&mut self, node: Node) -> Result<usize> {
        self.state.require_undamaged()?;
        let at = self.state.position(node)?;
        let outline = &self.state.outline;
        if outline.work[at].launch().is_some() && !outline.switched.contains(&at) {
            let mut outline = outline.clone();
            outline.switched.insert(at);
            self.rebuild(outline, self.state.template.try_clone()?)?;
        }
        Ok(at)
    }

    pub(super) fn update(&mut self, graph: &Graph) -> Result<()> {
        let is_complete = self.state.outline.is_complete && !self.state.is_damaged;
        let mut new = self.snapshot(graph, |new| !(is_complete && new.is_complete))?;
        if !(is_complete && new.outline.is_complete && self.patch(&mut new.outline)?) {
            if new.copy.is_none() {
                new = self.snapshot(graph, |_| true)?;
            }
            let copy = new.copy.ok_or_else(|| declined(DeclineReason::Unsupported, None))?;
            self.rebuild(new.outline, copy)?;
        } else {
            self.state.outline = new.outline;
        }
        *self.holdings = new.holdings;
        self.state.latest_positions.take();
        Ok(())
    }

    /// That of a graph with the original's nodes and edges.
    fn snapshot(&self, graph: &Graph, wants_copy: impl Fn(&Outline) -> bool) -> Result<Snapshot> {
        let (mut new, old) = (graph.snapshot(wants_copy)?, &self.state.outline);
        require_same_structure(old, &new.outline)?;
        new.outline.switched = old.switched.clone();
        Ok(new)
    }

    /// Changes the nodes that differ in `new`, and says whether that was enough. If not, nothing is changed.
    fn patch(&mut self, new: &mut Outline) -> Result<bool> {
        let pairs = || self.state.outline.work.iter().zip(&new.work);
        let has_same_attributes = |old: &Work, new: &Work| {
            old.launch().map(|it| it.config.attributes)
                == new.launch().map(|it| it.config.attributes)
        };
        if !pairs().all(|(old, new)| is_same_kernel(old, new) && has_same_attributes(old, new)) {
            return Ok(false);
        }
        let mut changed = Vec::new();
        for (at, (old, new)) in self.state.outline.work.iter().zip(&mut new.work).enumerate() {
            if !old.has_values_of(new) {
                changed.push(at);
            } else if let Some((old, new)) = old.launch().zip(new.launch_mut()) {
                new.touches = old.touches.clone();
            }
        }
        let (arranger, old) = (&self.state.arrangement.arranger, &self.state.outline.work);
        if !arranger.has_same_allocations(new)?
            || !arranger.admits(new, &changed)?
            || !changed.iter().all(|&at| self.passes_with_substitute(at, &old[at], &new.work[at]))
        {
            return Ok(false);
        }
        let Some(failed) = changed.iter().position(|&at| self.write(at, &new.work[at]).is_err())
        else {
            return Ok(true);
        };
        for &at in &changed[..failed] {
            let old = self.state.outline.work[at].clone();
            self.state.is_damaged |= self.write(at, &old).is_err();
        }
        Ok(false)
    }

    /// Has the instance do the work of `outline`, whose other nodes `template` has. A failure changes nothing.
    fn rebuild(&mut self, mut outline: Outline, template: Template) -> Result<()> {
        let arrangement = self.state.arrangement.arranger.rearrange(&mut outline, true)?;
        template.arrange(&outline, &arrangement)?;
        let is_updated = arrangement.links == self.state.arrangement.links
            && template.graph.source.lock_with(&self.versions.first.source, |locked, _| {
                Ok(locked.driver.update_instance(self.raw, locked.graph)?.is_none())
            })?;
        if !is_updated {
            let mut new = template.graph.instantiate_with(self.options)?;
            let mut switched_off = self.state.switched_off.iter();
            switched_off.try_for_each(|at| new.set_enabled(template.nodes[*at], false))?;
            std::mem::swap(self.raw, &mut new.raw);
            std::mem::swap(self.versions, &mut new.versions);
            self.state.first_nodes = template.nodes.clone();
            self.state.is_replaced.set(true);
        }
        (self.state.outline, self.state.arrangement) = (outline, arrangement.into());
        (self.state.template, self.state.is_damaged) = (template.holding_nothing(), false);
        Ok(())
    }

    /// `graph`, arranged by the same options.
    pub(super) fn arrange_another(&self, graph: &Graph) -> Result<Graph> {
        let mut new = graph.snapshot(|_| true)?;
        let Some(copy) = new.copy.take() else { return Ok(graph.second_handle()) };
        let arrangement = self.state.arrangement.arranger.rearrange(&mut new.outline, false)?;
        new.rearranged(copy, arrangement)
    }
}

impl Following {
    /// `first` is the instance's first graph.
    fn template_node<'a>(&self, at: usize, first: &'a Locked) -> Claimed<'a, RawNode> {
        // SAFETY: only the instance uses its template, which is of the family that is locked, and has
        // the node. The instance keeps it for longer than that lock.
        unsafe {
            Claimed::new(Live::new(self.template.graph.source.raw.get()), first)
                .node(self.template.nodes[at].as_raw())
        }
    }

    /// Gives `work` to the instance, whose first graph is `locked`, and to the template.
    ///
    /// # Safety
    ///
    /// All that `work` points at is alive, and a child graph is claimed.
    unsafe fn write_other(
        &mut self,
        instance: &mut Owned<RawInstance>,
        locked: &mut Locked,
        at: usize,
        work: RawWork,
    ) -> Result<()> {
        let node = locked.own_node(self.first_nodes[at])?;
        // SAFETY: the caller's contract, and the node is the first graph's.
        unsafe {
            locked.set_in_instance(instance, node, work)?;
            self.is_damaged |=
                locked.driver.set_node(self.template_node(at, locked), &work).is_err();
        }
        Ok(())
    }
}

/// It is true of other work than kernels.
fn is_same_kernel(old: &Work, new: &Work) -> bool {
    old.launch()
        .zip(new.launch())
        .is_none_or(|(old, new)| old.function.is_same_kernel(&new.function))
}

fn require_same_structure(old: &Outline, new: &Outline) -> Result<()> {
    let (instance, graph) = (old.work.len(), new.work.len());
    let first_that = |differs: &dyn Fn(&Work, &Work) -> bool| {
        old.work.iter().zip(&new.work).position(|(old, new)| differs(old, new))
    };
    let name = |work: &Work| work.launch().map(|it| it.function.name().to_owned());
    let (reason, position) = if instance != graph {
        let other = first_that(&|old, new| old.kind() != new.kind() || name(old) != name(new));
        (DeclineReason::NodeCount { instance, graph }, other.or(Some(instance)))
    } else if let Some(at) = first_that(&|old, new| old.kind() != new.kind()) {
        (DeclineReason::Kind, Some(at))
    } else if old.links != new.links {
        let same = old.links.iter().zip(&new.links).take_while(|(old, new)| old == new).count();
        let consumers = [old, new].map(|it| it.links.get(same).map(|link| link.to));
        (DeclineReason::Edges, consumers.into_iter().flatten().min())
    } else {
        return Ok(());
    };
    let node = position.filter(|at| *at < graph).map(|position| DeclinedNode {
        node: new.nodes[position],
        position,
        kind: new.work[position].kind(),
        kernel: name(&new.work[position]),
        inner_kind: None,
    });
    Err(declined(reason, node))
}

fn declined(reason: DeclineReason, node: Option<DeclinedNode>) -> Error {
    Error::UpdateDeclined(DeclinedUpdate { reason, node }.into())
}
