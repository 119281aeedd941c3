//! What an instance of a graph from `overlap` knows of the original, whose changes it follows.

use super::handle::Rearranged;
use super::outline::{Arrangement, Outline};
use super::template::Template;
use crate::value::address_map::AddressMap;
use crate::value::error::Result;
use crate::value::node::Node;
use crate::value::refusal::Refusal;
use crate::value::rules;
use crate::value::serial::Serial;
use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The position of each node and the serial of its name, by its address.
type Positions = AddressMap<(usize, Serial)>;

pub(super) struct Following {
    /// The work that the instance does now. Its nodes are the latest original's, as are those of the
    /// instance's holdings.
    pub(super) outline: Outline,
    pub(super) arrangement: Arc<Arrangement>,
    /// To build the instance again from. Its other nodes are kept current, and its kernels are not.
    pub(super) template: Template,
    /// The nodes by which the driver knows the instance's.
    pub(super) first_nodes: Vec<Node>,
    pub(super) switched_off: BTreeSet<usize>,
    /// Whether a change failed halfway and could not be undone.
    pub(super) is_damaged: bool,
    /// Whether the driver's instance is newer than the last launch, and so does not take turns with it.
    pub(super) is_replaced: Cell<bool>,
    /// Those of the first original and of the graph from `overlap`.
    first_positions: [Positions; 2],
    pub(super) latest_positions: OnceCell<Positions>,
}

fn positions(nodes: &[Node]) -> Positions {
    nodes.iter().enumerate().map(|(at, node)| (node.address, (at, node.graph))).collect()
}

impl Following {
    /// `template` is a copy of the graph that is `rearranged`, and is what was instantiated.
    pub(super) fn new(rearranged: &Rearranged, template: Template) -> Self {
        Self {
            outline: rearranged.original.clone(),
            arrangement: rearranged.arrangement.clone(),
            first_nodes: template.nodes.clone(),
            template: template.holding_nothing(),
            switched_off: BTreeSet::new(),
            is_damaged: false,
            is_replaced: Cell::new(false),
            first_positions: [&rearranged.original.nodes, &rearranged.nodes]
                .map(|it| positions(it)),
            latest_positions: OnceCell::new(),
        }
    }

    pub(super) fn position(&self, node: Node) -> Result<usize> {
        let latest = self.latest_positions.get_or_init(|| positions(&self.outline.nodes));
        let all = [latest].into_iter().chain(&self.first_positions);
        let mut found = all.filter_map(|positions| positions.get(&node.address));
        Ok(found.find(|(_, serial)| serial.may_be(node.graph)).ok_or(Refusal::NotInGraph)?.0)
    }

    pub(super) fn require_undamaged(&self) -> Result<()> {
        rules::require(!self.is_damaged, || Refusal::Invalid {
            setting: "instance",
            problem: "was left half changed by a failure of the driver; `update` it or make another",
        })
    }
}
