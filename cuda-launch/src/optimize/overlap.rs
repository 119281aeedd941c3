//! The one call.

use super::choice::Choices;
use super::layout::Layout;
use super::options::Overlap;
use super::recipe::Recipe;
use super::report::OverlapReport;
use crate::graph::handle::Graph;
use crate::graph::outline::Outline;
use crate::value::error::Result;
use std::sync::Arc;

impl Graph {
    /// A faster graph that gives the same bits, and a report of what was done. This graph stays as it is.
    ///
    /// Each kernel whose PTX is known is swapped for a copy that starts early and waits for its producers,
    /// and kernels that share no written memory run side by side. What cannot be proved right is left alone.
    ///
    /// ```no_run
    /// # use cuda_launch::*;
    /// # fn serve(stream: &Stream, step: impl Fn(usize) -> Result<()>) -> Result<()> {
    /// let (fast, report) = stream.capture(|_| step(0))?.overlap()?;
    /// println!("{report}");
    /// let mut instance = fast.instantiate()?;
    /// for position in 0..100 {
    ///     instance.update(&stream.capture(|_| step(position))?)?;
    ///     // SAFETY: the step's kernels are sound, and each stays within the buffers that it is given.
    ///     unsafe { instance.launch(stream)? };
    /// }
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// The result cannot be changed, but its instances can, by this graph's nodes and by new captures. They
    /// add the edges that a change needs. If the driver [does not copy](crate::Hindrance::NotCopyable) this
    /// graph, the result is a second handle to it.
    ///
    /// The first call for a [`Function`](crate::Function) compiles its copy, and like any load of a module
    /// waits for the work in the context.
    ///
    /// # What the branches assume
    ///
    /// - A kernel that is given a pointer into an allocation, or into a [declared](Overlap::buffer) buffer,
    ///   stays within that. So a pointer one past a buffer's end, or before its start, must not be the kernel's only way to it.
    /// - No memory is mapped at two addresses.
    /// - No kernel needs all its blocks to run at once, unless it is launched as cooperative.
    ///
    /// [`Overlap::branches`] turns them off.
    pub fn overlap(&self) -> Result<(Graph, OverlapReport)> {
        self.overlap_with(&Overlap::new())
    }

    /// Like [`overlap`](Self::overlap), with options.
    pub fn overlap_with(&self, options: &Overlap) -> Result<(Graph, OverlapReport)> {
        self.overlap_by(options, |_| Ok(Choices::default()))
    }

    pub(super) fn overlap_by(
        &self,
        options: &Overlap,
        choose: impl FnOnce(&Outline) -> Result<Choices>,
    ) -> Result<(Graph, OverlapReport)> {
        let mut snapshot = self.snapshot(|_| true)?;
        let choices = choose(&snapshot.outline)?;
        let Some(copy) = snapshot.copy.take() else {
            return Ok((self.second_handle(), OverlapReport::of_uncopied(&snapshot.outline)));
        };
        let recipe = Recipe { context: self.context().clone(), options: options.clone(), choices };
        let layout = Layout::new(&Arc::new(recipe), &mut snapshot.outline, None)?;
        let report = OverlapReport::new(&snapshot.outline, &layout);
        Ok((snapshot.rearranged(copy, layout.arrangement())?, report))
    }
}
