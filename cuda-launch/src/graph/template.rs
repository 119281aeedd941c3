//! A private copy of a graph, and giving it another [`Arrangement`].

use super::handle::{Graph, Rearranged};
use super::holdings::Holdings;
use super::node_table::Kernel;
use super::outline::{Arguments, Arrangement, Launch, Link, Outline};
use super::source::Locked;
use crate::driver::entry::Entered;
use crate::driver::handle::{Claimed, RawNode};
use crate::driver::lock::Rank;
use crate::driver::node_work::RawWork;
use crate::resource::function::Function;
use crate::value::edge::EdgeKind;
use crate::value::error::Result;
use crate::value::node::Node;
use cuda_launch_sys::{CUDA_KERNEL_NODE_PARAMS, CUresult};
use std::ffi::c_void;
use std::sync::Arc;

/// A graph as it was at one moment.
pub(crate) struct Snapshot {
    pub(crate) outline: Outline,
    /// By the outline's nodes.
    pub(super) holdings: Arc<Holdings>,
    /// `None` if it was not wanted, or cannot be made.
    pub(crate) copy: Option<Template>,
}

pub(crate) struct Template {
    pub(super) graph: Graph,
    /// Its nodes, at the outline's positions.
    pub(super) nodes: Vec<Node>,
}

impl Graph {
    /// The work as its user wrote it: for a graph from `overlap`, that of the original.
    pub(crate) fn snapshot(&self, wants_copy: impl Fn(&Outline) -> bool) -> Result<Snapshot> {
        let Some(rearranged) = &self.rearranged else {
            return self.snapshot_as_it_runs(wants_copy);
        };
        let mut outline = rearranged.original.clone();
        outline.is_complete &= !self.source.may_keep_values();
        let copy = || self.source.lock(|locked| self.template(locked, &rearranged.nodes));
        Ok(Snapshot {
            copy: wants_copy(&outline).then(copy).transpose()?,
            holdings: rearranged.holdings.clone(),
            outline,
        })
    }

    pub(crate) fn snapshot_as_it_runs(
        &self,
        wants_copy: impl Fn(&Outline) -> bool,
    ) -> Result<Snapshot> {
        self.source.lock(|locked| {
            let outline = locked.outline()?;
            let is_wanted = wants_copy(&outline) && can_be_rebuilt(&outline);
            let copy = match is_wanted.then(|| self.template(locked, &outline.nodes)) {
                Some(Err(error)) if error.code() == Some(CUresult::CUDA_ERROR_NOT_SUPPORTED) => {
                    None
                }
                copy => copy.transpose()?,
            };
            Ok(Snapshot { outline, holdings: self.holdings(locked), copy })
        })
    }

    /// `locked` is this graph, and `nodes` are all of its nodes.
    pub(super) fn template(&self, locked: &mut Locked, nodes: &[Node]) -> Result<Template> {
        let positions =
            nodes.iter().map(|node| locked.position(*node)).collect::<Result<Vec<_>>>()?;
        let graph = self.clone_locked(locked)?;
        let twins = graph.source.table.lock_as(Rank::SecondNodeTable).clone();
        Ok(Template { nodes: positions.into_iter().map(|at| twins.node(at)).collect(), graph })
    }
}

/// A kernel updates a node by a handle, which would still name the original's.
fn can_be_rebuilt(outline: &Outline) -> bool {
    let is_updatable = |launch: &Launch| {
        launch.config.get_device_updatable_kernel_node().is_some_and(|it| it.enabled)
    };
    outline.links.iter().all(|link| link.kind != EdgeKind::Other)
        && !outline.launches().any(|(_, launch)| is_updatable(launch))
}

impl Snapshot {
    /// `copy`, which is this snapshot's, as a graph whose instances follow the original.
    pub(crate) fn rearranged(&self, copy: Template, arrangement: Arrangement) -> Result<Graph> {
        copy.arrange(&self.outline, &arrangement)?;
        let rearranged = Rearranged {
            original: self.outline.clone(),
            holdings: self.holdings.clone(),
            arrangement: arrangement.into(),
            nodes: copy.nodes,
        };
        Ok(Graph { rearranged: Some(rearranged.into()), ..copy.graph })
    }
}

impl Template {
    pub(crate) fn try_clone(&self) -> Result<Self> {
        self.graph.source.lock(|locked| self.graph.template(locked, &self.nodes))
    }

    /// Lets go of what its nodes have, for an instance that keeps that itself.
    pub(super) fn holding_nothing(self) -> Self {
        Self { graph: self.graph.holding(Holdings::default()), ..self }
    }

    /// Gives it the kernels of `outline`, as `arrangement` has them. After a failure it is of no use.
    pub(super) fn arrange(&self, outline: &Outline, arrangement: &Arrangement) -> Result<()> {
        let substitute = |at: usize| arrangement.substitutes[at].as_ref();
        self.graph.source.lock(|locked| {
            for (at, launch) in outline.launches() {
                locked.run_on(self.nodes[at], launch, substitute(at))?;
            }
            for &(at, hint) in &arrangement.hints {
                let (node, (_, mut config)) = (self.nodes[at], locked.kernel(self.nodes[at])?);
                locked.driver.set_node_attribute(locked.own_node(node)?, hint)?;
                config.attributes.set(hint);
                locked.set_config(node, config)?;
            }
            // All of them, so that equal links give the same order of edges, by which an update pairs nodes.
            for edge in locked.driver.edges_by_consumer(locked.graph)? {
                let ends = [locked.own_node(edge.from)?, locked.own_node(edge.to)?];
                locked.driver.remove_edge_with(locked.graph, ends, edge.kind.to_raw()?)?;
            }
            for &Link { from, to, kind } in &arrangement.links {
                let ends = [locked.own_node(self.nodes[from])?, locked.own_node(self.nodes[to])?];
                locked.driver.add_edge(locked.graph, ends, kind)?;
            }
            locked.note_restructuring();
            Ok(())
        })
    }

    /// The same, as an ordinary graph.
    #[cfg(feature = "tune")]
    pub(crate) fn arranged(self, outline: &Outline, arrangement: &Arrangement) -> Result<Graph> {
        self.arrange(outline, arrangement).map(|()| self.graph)
    }

    /// The graph with some of its kernels replaced, by their positions. Each has passed its checks.
    ///
    /// # Safety
    ///
    /// The arguments of each are what its function takes.
    #[cfg(feature = "tune")]
    pub(crate) unsafe fn with_kernels(self, kernels: &[(usize, Launch)]) -> Result<Graph> {
        self.graph.source.lock(|locked| {
            kernels.iter().try_for_each(|(at, launch)| locked.run_on(self.nodes[*at], launch, None))
        })?;
        Ok(self.graph)
    }
}

impl Launch {
    /// The launch of `function`, which takes the same arguments, as a node takes it. If those are not
    /// known, they are the ones that `node` has. The result points into them and into the vector.
    pub(super) fn node_parameters(
        &self,
        function: &Function,
        driver: &Entered,
        node: Claimed<RawNode>,
    ) -> Result<(CUDA_KERNEL_NODE_PARAMS, Vec<*mut c_void>)> {
        let mut values = self.arguments.as_ref().map(Arguments::values).unwrap_or_default();
        let mut raw = function.node_parameters(&self.config, &mut values);
        if self.arguments.is_none() {
            let own = driver.kernel_node_parameters(node)?;
            (raw.kernelParams, raw.extra) = (own.kernelParams, own.extra);
        }
        Ok((raw, values))
    }
}

impl Locked<'_> {
    /// Has a kernel node do `launch`, unless it does already.
    fn run_on(&mut self, node: Node, launch: &Launch, substitute: Option<&Function>) -> Result<()> {
        let function = substitute.unwrap_or(&launch.function);
        let does_it = |own: &Launch| {
            own.function.as_raw() == function.as_raw()
                && own.function.sms() == function.sms()
                && own.has_values_of(launch)
        };
        if substitute.is_none() && self.work(node)?.launch().is_some_and(does_it) {
            return Ok(());
        }
        // A substitute uses the variables of the kernel's own module.
        self.hold(&launch.function)?;
        let (index, own) = (self.hold(function)?, self.own_node(node)?);
        let (raw, _values) = launch.node_parameters(function, self.driver, own)?;
        // SAFETY: a launch's arguments fit its function and a substitute.
        unsafe { self.driver.set_node(own, &RawWork::Kernel(raw))? };
        let position = self.position(node)?;
        self.table_mut().set_kernel(position, Kernel { function: index, config: launch.config });
        Ok(())
    }
}
