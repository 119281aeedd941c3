//! `Graph::overlap`.

use super::lasting;
use super::original::{Overlapped, Snapshot};
use super::template::Template;
use crate::graph::handle::Graph;
use crate::overlap::arrangement::Arrangement;
use crate::overlap::choice::Choices;
use crate::overlap::options::Overlap;
use crate::overlap::planner::Planner;
use crate::overlap::report::OverlapReport;
use crate::value::error::Result;
use crate::work::outline::Outline;
use std::sync::Arc;

impl Graph {
    /// A faster graph that gives the same bits, and a report of what was done. This graph stays as it is.
    ///
    /// Each kernel whose PTX is known is swapped for a copy that starts early and waits for its producers. Two
    /// kernels run side by side if their PTX and their arguments prove that they share no written memory.
    /// [`Overlap`] has the options that give other libraries' PTX, and that promise what cannot be proved.
    ///
    /// ```no_run
    /// # use cuda_launch::*;
    /// # fn serve(stream: &Stream, step: impl Fn(usize) -> Result<()>) -> Result<()> {
    /// let (fast, report) = stream.capture(|_| step(0))?.overlap()?;
    /// println!("{report}");
    /// let mut instance = fast.instantiate()?;
    /// for position in 0..100 {
    ///     instance.update(&stream.capture(|_| step(position))?)?;
    ///     // SAFETY: the step's kernels are sound.
    ///     unsafe { instance.launch(stream)? };
    /// }
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// The result is a graph of its own. Child graphs are laid out flat in it, and it has its own memory in place
    /// of what the original allocates and frees. It cannot be changed, but its instances can, by this graph's
    /// nodes and by new captures. A graph that cannot be copied is [refused](crate::Refusal::CannotOverlap).
    ///
    /// The first call for a [`Function`](crate::Function) compiles its copy, and like any load of a module
    /// waits for the work in the context.
    pub fn overlap(&self) -> Result<(Graph, OverlapReport)> {
        self.overlap_with(&Overlap::new())
    }

    /// Like [`overlap`](Self::overlap), with options.
    pub fn overlap_with(&self, options: &Overlap) -> Result<(Graph, OverlapReport)> {
        self.overlap_by(None, |_| Planner::new(self.context(), options, Choices::default()))
    }

    /// `earlier` is as for [`snapshot`](Self::snapshot).
    pub(crate) fn overlap_by(
        &self,
        earlier: Option<&Outline>,
        planner_for: impl FnOnce(&Outline) -> Result<Arc<Planner>>,
    ) -> Result<(Graph, OverlapReport)> {
        let (original, copy) = self.snapshot_with_copy(earlier)?;
        let arrangement =
            Arrangement::new(&planner_for(&original.outline)?, &original.outline, None)?;
        let report = OverlapReport::new(&original.outline, &arrangement);
        Ok((copy.into_overlapped(original, arrangement)?, report))
    }

    /// For a graph from `overlap` that is launched where this crate cannot see it.
    pub(in crate::graph) fn allocate_lasting_memory(&self) -> Result<()> {
        self.overlapped.iter().try_for_each(|it| {
            lasting::ensure_now(
                it.original.owners.allocator.as_deref(),
                it.arrangement.lasting_allocations(),
            )
        })
    }
}

impl Template {
    /// This copy of `original`, as a graph whose instances follow the original's changes.
    pub(crate) fn into_overlapped(
        self,
        original: Snapshot,
        arrangement: Arrangement,
    ) -> Result<Graph> {
        // A launch may be another library's, which could not be told of a failure.
        lasting::ensure(
            original.owners.allocator.as_deref(),
            arrangement.lasting_allocations(),
            |_, _| Ok(()),
        )?;
        let Self { graph, nodes, .. } = self.arranged(&original.outline, &arrangement)?;
        Ok(Graph { overlapped: Some(Overlapped { original, arrangement, nodes }.into()), ..graph })
    }
}
