//! Taking a [`Snapshot`] of a graph.

use super::original::{Owners, Snapshot};
use super::template::Template;
use crate::graph::handle::Graph;
use crate::graph::holdings::Hold;
use crate::graph::source::Locked;
use crate::value::error::Result;
use crate::work::node::Work;
use crate::work::outline::Outline;
use std::collections::BTreeMap;

impl Graph {
    /// The work as its user wrote it: for a graph from `overlap`, that of the original. `earlier` is an outline
    /// whose kernels are still loaded, and that is likely to have the same ones.
    pub(crate) fn snapshot(&self, earlier: Option<&Outline>) -> Result<Snapshot> {
        self.source.lock(|locked| match &self.overlapped {
            Some(overlapped) => Ok(self.original_snapshot(&overlapped.original)),
            None => {
                Ok(self.snapshot_of(locked, locked.outline(&self.holdings(locked), earlier)?.0))
            }
        })
    }

    /// The same, with a private copy of the graph as it was then.
    pub(crate) fn snapshot_with_copy(
        &self,
        earlier: Option<&Outline>,
    ) -> Result<(Snapshot, Template)> {
        self.source.lock(|locked| match &self.overlapped {
            Some(overlapped) => Ok((
                self.original_snapshot(&overlapped.original),
                self.template(locked, &overlapped.nodes)?,
            )),
            None => {
                let (outline, handles) = locked.outline(&self.holdings(locked), earlier)?;
                let snapshot = self.snapshot_of(locked, outline);
                let copy = self.flat_template(locked, &snapshot, &handles)?;
                Ok((snapshot, copy))
            }
        })
    }

    /// The work as it runs, with a clone of the graph. Its child graphs stay whole there.
    #[cfg(feature = "tune")]
    pub(crate) fn outline_with_clone(&self) -> Result<(Outline, Template)> {
        self.allocate_lasting_memory()?;
        self.source.lock(|locked| {
            let (outline, _) = locked.outline(&self.holdings(locked), None)?;
            super::template::require_copyable(&outline)?;
            let own =
                Vec::from_iter(outline.nodes[..outline.own_count()].iter().copied().map(Some));
            Ok((outline, self.template(locked, &own)?))
        })
    }

    /// `original` is that of this graph, which came from `overlap` and has the original's user objects.
    fn original_snapshot(&self, original: &Snapshot) -> Snapshot {
        let mut snapshot = original.clone();
        if self.source.may_keep_values() || snapshot.owners.user_objects.is_some() {
            snapshot.owners.user_objects = Some(self.source.clone());
        }
        snapshot
    }

    /// `locked` is this graph, and `outline` is of it.
    fn snapshot_of(&self, locked: &Locked, mut outline: Outline) -> Snapshot {
        let holdings = self.holdings(locked);
        // An address is used again after a free, and is private only if it was so for every allocation there.
        let mut others = BTreeMap::<u64, isize>::new();
        for work in &outline.work {
            if let Work::Allocation(range) = work {
                *others.entry(range.start).or_default() += 1;
            }
        }
        for hold in holdings.active() {
            if let Hold::Allocation(backing) = hold {
                *others.entry(backing.address().0).or_default() -=
                    isize::from(!backing.is_exposed());
            }
        }
        outline.private_allocations = others
            .into_iter()
            .filter(|(_, count)| *count == 0)
            .map(|(address, _)| address)
            .collect();
        let has_user_objects = self.source.may_keep_values()
            || !outline.children.is_empty()
            || !locked.table.green_contexts.is_empty()
            || !locked.table.values.is_empty();
        let owners = Owners {
            holdings,
            user_objects: has_user_objects.then(|| self.source.clone()),
            allocator: outline.has_allocations().then(|| self.source.clone()),
        };
        Snapshot { outline, owners }
    }
}
