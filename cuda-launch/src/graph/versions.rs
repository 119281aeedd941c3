//! The graphs that an instance was made from and last updated from, and pairing their nodes.
//!
//! The driver knows an instance's nodes only by the first graph's, whatever updated it since. What
//! they do is the latest graph's.

use super::node_table::NodeTable;
use super::source::{Locked, Source};
use crate::driver::handle::{Claimed, RawNode};
use crate::value::address_map::AddressMap;
use crate::value::error::Result;
use crate::value::node::Node;
use crate::value::refusal::Refusal;
use crate::value::rules;
use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A graph as it was at some moment.
pub(super) struct Version {
    pub(super) nodes: Arc<NodeTable>,
    restructurings: u64,
    pub(super) source: Arc<Source>,
}

impl Version {
    /// `locked` is `source`, as in the other methods.
    pub(super) fn of(source: &Arc<Source>, locked: &Locked) -> Self {
        Self {
            nodes: locked.table.clone(),
            restructurings: source.restructurings.load(Relaxed),
            source: source.clone(),
        }
    }

    /// The driver's handle of `node`, which this version gave out.
    pub(super) fn own_node<'a>(
        locked: &mut Locked<'a>,
        node: Node,
    ) -> Result<Claimed<'a, RawNode>> {
        require_present(locked.table, node)?;
        locked.own_node(node)
    }

    /// Refuses unless the graph's `node` still has the kernel and the arguments that it had.
    pub(super) fn require_unchanged(&self, locked: &Locked, node: Node) -> Result<()> {
        require_present(locked.table, node)?;
        rules::require(locked.table.revision(node) == self.nodes.revision(node), || {
            Refusal::Invalid {
                setting: "node",
                problem: "has been changed in its graph since; `update` the instance from that",
            }
        })
    }

    /// The nodes, and for each the positions of those that it depends on.
    fn structure(&self) -> Result<(Vec<Node>, Vec<Vec<usize>>)> {
        self.source.lock(|locked| {
            rules::require(
                self.source.restructurings.load(Relaxed) == self.restructurings,
                unpaired,
            )?;
            let nodes = locked.list_nodes()?;
            let positions = AddressMap::from_iter(
                nodes.iter().enumerate().map(|(at, node)| (node.address, at)),
            );
            let mut dependencies = vec![Vec::new(); nodes.len()];
            for edge in locked.driver.graph_edges(locked.graph)? {
                if let [Some(from), Some(to)] =
                    [edge.from, edge.to].map(|node| positions.get(&node.address))
                {
                    dependencies[*to].push(*from);
                }
            }
            Ok((nodes, dependencies))
        })
    }
}

/// Refuses if `node`, which `table`'s graph once gave out, has been removed since.
pub(super) fn require_present(table: &NodeTable, node: Node) -> Result<()> {
    rules::require(table.name(node).graph == node.graph, || Refusal::Invalid {
        setting: "node",
        problem: "has been removed from its graph, by which the driver finds it; instantiate again",
    })
}

fn unpaired() -> Refusal {
    Refusal::Invalid {
        setting: "node",
        problem: "cannot be found in the updated instance, since its two graphs were built in different orders or have changed; instantiate again",
    }
}

/// One node of an instance, as each of its graphs names it.
#[derive(Clone, Copy)]
pub(super) struct Names {
    pub(super) first: Node,
    pub(super) latest: Node,
}

pub(super) struct Versions {
    /// By the addresses in both graphs. It is made on first use, since most whole updates are only launched.
    pairs: OnceCell<AddressMap<Names>>,
    update: Option<Version>,
    /// Its table has every node.
    pub(super) first: Version,
}

impl Versions {
    pub(super) fn new(first: Version) -> Self {
        Self { pairs: OnceCell::new(), update: None, first }
    }

    pub(super) fn latest(&self) -> &Version {
        self.update.as_ref().unwrap_or(&self.first)
    }

    pub(super) fn note_update(&mut self, version: Version) {
        (self.pairs, self.update) = (OnceCell::new(), Some(version));
    }

    /// The first graph's name for `node`, which is of either.
    pub(super) fn first_name(&self, node: Node) -> Result<Node> {
        match (self.first.nodes.position(node), &self.update) {
            (Some(position), _) => Ok(self.first.nodes.node(position)),
            (None, Some(_)) => self.names(node).map(|names| names.first),
            (None, None) => Err(Refusal::NotInGraph.into()),
        }
    }

    pub(super) fn names(&self, node: Node) -> Result<Names> {
        let Some(update) = &self.update else {
            return self.first_name(node).map(|first| Names { first, latest: first });
        };
        let pairs = match self.pairs.get() {
            Some(pairs) => pairs,
            None => pair(&self.first, update).map(|pairs| self.pairs.get_or_init(|| pairs))?,
        };
        let is_it = |own: Node| own == node && own.graph.may_be(node.graph);
        let names =
            pairs.get(&node.address).filter(|names| is_it(names.first) || is_it(names.latest));
        Ok(*names.ok_or(Refusal::NotInGraph)?)
    }
}

/// The driver pairs nodes by the order of their edges, and does not say how it did. If the two
/// graphs have the same edges in the same order, it can only have been by position.
fn pair(first: &Version, latest: &Version) -> Result<AddressMap<Names>> {
    let ((first, edges), (latest, latest_edges)) = (first.structure()?, latest.structure()?);
    rules::require(edges == latest_edges, unpaired)?;
    let pairs = first.into_iter().zip(latest).map(|(first, latest)| Names { first, latest });
    Ok(pairs
        .flat_map(|names| [(names.first.address, names), (names.latest.address, names)])
        .collect())
}
