//! The options and the choices that an overlapped graph and its instances are planned with.

use super::choice::Choices;
use crate::attribute::generated::codecs::cu_launch_attribute_programmatic_stream_serialization as pdl;
use crate::context::handle::Context;
use crate::error::Result;
use crate::graph::work::Launch;
use crate::kernel::arguments::store::ArgumentStore;
use crate::kernel::function::Function;
use crate::overlap::hindrance::Hindrance;
use crate::overlap::options::Overlap;
use std::sync::{Arc, OnceLock};

const IDLE_KERNEL: &str = ".version 7.8 .target sm_90 .address_size 64
.visible .entry switched_off() { griddepcontrol.wait; }";

pub(crate) struct Planner {
    pub(super) context: Context,
    pub(crate) options: Overlap,
    pub(super) choices: Choices,
    /// Why no kernel can be swapped, or `None` if PDL can be used.
    pub(super) lack_of_pdl: Option<Hindrance>,
    idle_kernel: OnceLock<Function>,
}

impl Planner {
    pub(crate) fn new(context: &Context, options: &Overlap, choices: Choices) -> Result<Arc<Self>> {
        let lack_of_pdl = if !options.pdl {
            Some(Hindrance::TurnedOff)
        } else if Some(context.limits().compute_capability) < pdl::INFO.min_compute {
            Some(Hindrance::OldGpu)
        } else {
            (!context.enter()?.has_edge_kinds()).then_some(Hindrance::OldDriver)
        };
        let (context, options) = (context.clone(), options.clone());
        Ok(Arc::new(Self { context, options, choices, lack_of_pdl, idle_kernel: OnceLock::new() }))
    }

    pub(super) fn has_branches(&self) -> bool {
        self.lack_of_branches().is_none()
    }

    /// Why the graph gets no branches, or `None` if it may.
    pub(super) fn lack_of_branches(&self) -> Option<Hindrance> {
        match self.options.branches {
            None if self.context.is_green() => Some(Hindrance::OnAPartition),
            branches => {
                (branches == Some(false) || self.choices.lanes <= 1).then_some(Hindrance::TurnedOff)
            }
        }
    }

    /// The launch that replaces `launch` while its node is switched off: a kernel that only waits.
    /// A node that the driver skips waits for nothing, and so would break a chain of programmatic
    /// edges.
    pub(super) fn idle_launch(&self, launch: &Launch) -> Result<Launch> {
        let function = match self.idle_kernel.get() {
            Some(function) => function,
            None => {
                let function = self.context.load_module(IDLE_KERNEL)?.function("switched_off")?;
                function.set_non_portable_cluster_size_allowed(true)?;
                self.idle_kernel.get_or_init(|| function.clone_for_graph())
            }
        };
        // The node keeps its cluster attributes, so the grid must be one whole cluster.
        let cluster = launch.config.get_preferred_cluster_dimension().or(launch.cluster());
        Ok(Launch {
            function: function.on_sms_of(launch.function.sm_context()),
            config: launch
                .config
                .grid(cluster.unwrap_or(1.into()))
                .block(1)
                .dynamic_shared_memory(0),
            arguments: Some(ArgumentStore::default()),
        })
    }
}
