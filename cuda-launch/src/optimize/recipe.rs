//! The options and the choices for one graph.

use super::choice::Choices;
use super::extents::Extents;
use super::options::Overlap;
use crate::context::handle::Context;
use crate::graph::outline::Outline;
use crate::value::error::Result;
use crate::value::generated::codecs::cu_launch_attribute_programmatic_stream_serialization as pdl;
use crate::value::hindrance::Hindrance;

/// All that a layout is made by, besides the graph.
pub(super) struct Recipe {
    pub(super) context: Context,
    pub(super) options: Overlap,
    pub(super) choices: Choices,
}

impl Recipe {
    /// Why no kernel can be swapped, if that is so.
    pub(super) fn lack_of_pdl(&self) -> Result<Option<Hindrance>> {
        Ok(if !self.options.pdl {
            Some(Hindrance::TurnedOff)
        } else if Some(self.context.limits().compute_capability) < pdl::INFO.min_compute {
            Some(Hindrance::OldGpu)
        } else {
            (!self.context.enter()?.has_edge_kinds()).then_some(Hindrance::OldDriver)
        })
    }

    /// Finds what the kernels at `positions` touch.
    pub(super) fn trace(
        &self,
        outline: &mut Outline,
        positions: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let driver = self.context.enter()?;
        let mut extents = Extents::new(&driver, &self.options);
        for at in positions {
            if let Some(launch) = outline.work[at].launch_mut() {
                launch.touches = extents.touches(&self.options.known(&launch.function), launch)?;
            }
        }
        Ok(())
    }
}
