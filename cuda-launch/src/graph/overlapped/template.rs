//! A private copy of a graph, and giving it an [`Arrangement`].

use super::lasting;
use super::original::Snapshot;
use super::reading::Handles;
use crate::context::reclaim::KeptValue;
use crate::driver::lock::Rank;
use crate::driver::node_work::RawWork;
use crate::graph::handle::Graph;
use crate::graph::holdings::{Hold, Holdings};
use crate::graph::node_table::{Kernel, NodeTable};
use crate::graph::source::{Locked, Source, Standing};
use crate::overlap::arrangement::Arrangement;
use crate::overlap::temporaries::unreadable_beside_allocations;
use crate::value::edge::EdgeKind;
use crate::value::error::Result;
use crate::value::node::{Node, NodeKind};
use crate::value::refusal::Refusal;
use crate::value::serial::Serial;
use crate::work::node::{BufferIds, Work};
use crate::work::outline::Outline;
use std::sync::Arc;

pub(crate) struct Template {
    pub(crate) graph: Graph,
    /// Its nodes, at an outline's positions. It has none for most allocations and ends of child graphs.
    pub(in crate::graph) nodes: Vec<Option<Node>>,
    /// The original, if that allocates and this is not arranged yet. Its copies and fills are then still missing,
    /// since the driver takes none whose memory is another graph's and does not exist.
    allocator: Option<Arc<Source>>,
    /// Those of its nodes by position, if it has stopped keeping their memory alive.
    buffer_ids: Vec<Option<BufferIds>>,
}

pub(super) fn require_copyable(outline: &Outline) -> Result<()> {
    let obstacle = |work: &Work| match work {
        Work::Unread(NodeKind::CONDITIONAL) => Some((
            "it has a conditional node, which the driver does not copy",
            "overlap the work around the node and that of its bodies apart, and add those as child graphs",
        )),
        Work::Unread(NodeKind::ALLOCATION) => Some((
            "it allocates memory that is not of its own GPU alone",
            "allocate that before the capture",
        )),
        Work::Kernel(launch)
            if launch.config.get_device_updatable_kernel_node().is_some_and(|it| it.enabled) =>
        {
            Some((
                "it has a node that a kernel can update, by a handle that would still name the original's",
                "update that node from the host",
            ))
        }
        _ => None,
    };
    let obstacle = outline.work.iter().find_map(obstacle);
    obstacle.map_or(Ok(()), |(cause, remedy)| Err(Refusal::CannotOverlap { cause, remedy }.into()))
}

impl Graph {
    /// A clone, with the twins of `nodes`. `locked` is this graph.
    pub(in crate::graph) fn template(
        &self,
        locked: &mut Locked,
        nodes: &[Option<Node>],
    ) -> Result<Template> {
        let position = |node: &Option<Node>| node.map(|node| locked.position(node)).transpose();
        let positions = nodes.iter().map(position).collect::<Result<Vec<_>>>()?;
        let graph = self.clone_locked(locked)?;
        let twins = graph.source.table.lock_as(Rank::SecondNodeTable).clone();
        Ok(Template {
            nodes: positions.into_iter().map(|at| at.map(|at| twins.node(at))).collect(),
            graph,
            allocator: None,
            buffer_ids: Vec::new(),
        })
    }

    /// A copy with no allocation and no child graph. `locked` is this graph, and the rest is what was read of it.
    pub(super) fn flat_template(
        &self,
        locked: &mut Locked,
        snapshot: &Snapshot,
        handles: &Handles,
    ) -> Result<Template> {
        let Snapshot { outline, owners } = snapshot;
        require_copyable(outline)?;
        if !outline.work.iter().any(Work::is_joint) {
            return self.template(locked, &Vec::from_iter(outline.nodes.iter().copied().map(Some)));
        }
        // The driver clones no graph with an allocation, so the nodes are copied one by one.
        let (driver, mut table) = (locked.driver, NodeTable::new(Serial::next()));
        let (copy, mut nodes) = (driver.temporary_graph()?, Vec::new());
        for (work, own) in outline.work.iter().zip(handles) {
            let is_put_off =
                owners.allocator.is_some() && matches!(work, Work::Copy(_) | Work::Fill(_));
            let Some(own) = own.filter(|_| !work.is_joint() && !is_put_off) else {
                nodes.push(None);
                continue;
            };
            let raw = driver.node_work(own, work.kind())?.ok_or(Refusal::CannotOverlap {
                cause: "it has allocations or child graphs, and also a semaphore or a memory operation",
                remedy: "queue that node outside the graph",
            })?;
            // SAFETY: the work is that of a node of a graph that is locked.
            let twin = match unsafe { driver.add_node(copy.claimed(), &[], &raw) } {
                Err(_) if owners.allocator.is_some() && matches!(work, Work::Unread(_)) => {
                    return Err(unreadable_beside_allocations());
                }
                twin => twin?,
            };
            if work.launch().is_some() {
                driver.copy_node_attributes(twin, own)?;
            }
            nodes.push(Some(table.push(Node::from_raw(twin.get()))));
        }
        let keep = |original: &Arc<Source>| {
            KeptValue::new(self.context(), Box::new(original.clone())).into()
        };
        table.values.extend(owners.user_objects.iter().map(keep));
        let mut holdings = Holdings::default();
        holdings.add(None, self.all_holds(locked));
        table.green_contexts = locked.table.green_contexts.clone();
        let standing = Standing::in_family(self.source.standing.family.clone());
        let graph = Self::new(self.context(), copy.keep(), table, standing).holding(holdings);
        Ok(Template { graph, nodes, allocator: owners.allocator.clone(), buffer_ids: Vec::new() })
    }
}

impl Template {
    pub(crate) fn try_clone(&self) -> Result<Self> {
        let clone = self.graph.source.lock(|locked| self.graph.template(locked, &self.nodes))?;
        Ok(Self { allocator: self.allocator.clone(), buffer_ids: self.buffer_ids.clone(), ..clone })
    }

    /// Lets go of what its nodes have, for an instance that keeps that itself. It has `arrangement` of `outline`.
    pub(in crate::graph) fn holding_nothing(
        self,
        outline: &Outline,
        arrangement: &Arrangement,
    ) -> Result<Self> {
        let driver = self.graph.context().enter()?;
        let ids = |(at, work): (usize, &Work)| match work.launch() {
            Some(_) => Ok(None),
            None => arrangement.actual(at, work)?.buffer_ids(&driver),
        };
        let buffer_ids = outline.work.iter().enumerate().map(ids).collect::<Result<_>>()?;
        Ok(Self { graph: self.graph.holding(Holdings::default()), buffer_ids, ..self })
    }

    /// The copy with the work of `outline`, as `arrangement` has it.
    pub(in crate::graph) fn arranged(
        mut self,
        outline: &Outline,
        arrangement: &Arrangement,
    ) -> Result<Self> {
        if let Some(original) =
            self.allocator.take().filter(|_| arrangement.transfers_lasting_memory(outline))
        {
            lasting::ensure_now(Some(&original), arrangement.lasting_allocations())?;
        }
        self.graph.source.lock(|locked| {
            for (at, (work, node)) in outline.work.iter().zip(&mut self.nodes).enumerate() {
                match *node {
                    Some(node) if !work.is_joint() => {
                        // A copy uses the variables of the module of its kernel.
                        work.launch().map(|launch| locked.hold(&launch.function)).transpose()?;
                        let actual = arrangement.actual(at, work)?;
                        let ids = actual.buffer_ids(locked.driver)?;
                        let is_stale = self.buffer_ids.get(at).is_some_and(|own| *own != ids);
                        // SAFETY: an outline's work is a graph's, and a copy takes its kernel's arguments.
                        unsafe { locked.set_work(node, &actual, is_stale)? };
                        for hint in arrangement.kernels[at].iter().flat_map(|it| &it.hints) {
                            let (_, mut config) = locked.kernel(node)?;
                            locked.driver.set_node_attribute(locked.own_node(node)?, *hint)?;
                            config.attributes.set(*hint);
                            locked.set_config(node, config)?;
                        }
                    }
                    None if arrangement.order.has_node(at) => {
                        // SAFETY: it is a copy or a fill of the outline's, or else an empty node for a joint.
                        let add = |raw| unsafe { locked.driver.add_node(locked.graph, &[], &raw) };
                        let added = arrangement
                            .actual(at, work)?
                            .lend(None, add)
                            .unwrap_or_else(|| add(RawWork::Empty))?;
                        *node = Some(locked.note_added(added));
                    }
                    _ => {}
                }
            }
            // All of them, so that equal links give the same order of edges, by which an update pairs nodes.
            let all = locked.list_nodes()?;
            for edge in locked.driver.edges_by_consumer(locked.graph, &all)? {
                let ends = [locked.own_node(edge.from)?, locked.own_node(edge.to)?];
                locked.driver.remove_edge_with(locked.graph, ends, edge.kind.to_raw()?)?;
            }
            for link in arrangement.order.links() {
                let mut end =
                    |at: usize| locked.own_node(self.nodes[at].ok_or(Refusal::NotInGraph)?);
                let ends = [end(link.from)?, end(link.to)?];
                locked.driver.add_edge(locked.graph, ends, EdgeKind::of_link(link))?;
            }
            locked.note_restructuring();
            let memory = arrangement.memory.iter().cloned().map(Hold::Buffer).collect();
            self.graph.change_holdings(locked, |holdings| holdings.add(None, memory));
            Ok(())
        })?;
        Ok(self)
    }

    /// The copy with other work at some of its positions.
    ///
    /// # Safety
    ///
    /// As for [`Locked::set_work`].
    pub(crate) unsafe fn with_work<'a>(
        self,
        changes: impl IntoIterator<Item = (usize, &'a Work)>,
    ) -> Result<Graph> {
        self.graph.source.lock(|locked| {
            let mut present =
                changes.into_iter().filter_map(|(at, work)| Some((self.nodes[at]?, work)));
            // SAFETY: the caller's contract.
            present.try_for_each(|(node, work)| unsafe { locked.set_work(node, work, false) })
        })?;
        Ok(self.graph)
    }
}

impl Locked<'_> {
    /// Has `node` do `work`, which is of its kind. What `work` does not say stays as it is. `is_stale` says that
    /// the node may have other allocations than `work`, even at the same addresses.
    ///
    /// # Safety
    ///
    /// All that `work` points at is alive, and a kernel's arguments are what it takes.
    unsafe fn set_work(&mut self, node: Node, work: &Work, is_stale: bool) -> Result<()> {
        let (driver, own) = (self.driver, self.own_node(node)?);
        let function = work.launch().map(|launch| self.hold(&launch.function)).transpose()?;
        // A copy or a fill that is written again would move to this graph's context.
        if function.is_none()
            && !is_stale
            && driver
                .node_work(own, work.kind())?
                .is_some_and(|it| Work::of_raw(it).is_same_as(work))
        {
            return Ok(());
        }
        let holder = (!work.is_complete() && function.is_some())
            .then(|| driver.kernel_node_parameters(own))
            .transpose()?;
        // SAFETY: the caller's contract.
        work.lend(holder.as_ref(), |raw| unsafe { driver.set_node(own, &raw) }).transpose()?;
        if let Some((function, launch)) = function.zip(work.launch()) {
            let position = self.position(node)?;
            self.table_mut().set_kernel(position, Kernel { function, config: launch.config });
        }
        Ok(())
    }
}
