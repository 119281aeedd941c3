//! Giving a graph's kernel node another function, other arguments or another shape.

use super::handle::Graph;
use super::holdings::Hold;
use super::node_table::Kernel;
use super::source::Locked;
use crate::driver::entry::Entered;
use crate::driver::function::Values;
use crate::driver::node_work::RawWork;
use crate::resource::arguments::Buffers;
use crate::resource::function::Function;
use crate::value::config::LaunchConfig;
use crate::value::dim::Dim3;
use crate::value::edge::EdgeKind;
use crate::value::error::Result;
use crate::value::generated::attributes::Attribute;
use crate::value::node::Node;
use crate::value::refusal::Refusal;
use crate::value::rules;

/// Changes the grid, the block or the shared memory of a config.
pub(super) type Reshape<'a> = &'a dyn Fn(LaunchConfig<'static>) -> LaunchConfig<'static>;

impl Graph {
    /// Gives a kernel node a new grid, checked as a launch's is. Instances made earlier keep theirs.
    pub fn set_grid(&self, node: Node, grid: impl Into<Dim3>) -> Result<()> {
        let grid = grid.into();
        self.reshape(node, &|config| config.grid(grid))
    }

    /// The same for its block.
    pub fn set_block(&self, node: Node, block: impl Into<Dim3>) -> Result<()> {
        let block = block.into();
        self.reshape(node, &|config| config.block(block))
    }

    /// The same for its dynamic shared memory.
    pub fn set_dynamic_shared_memory(&self, node: Node, bytes: u32) -> Result<()> {
        self.reshape(node, &|config| config.dynamic_shared_memory(bytes))
    }

    fn reshape(&self, node: Node, reshape: Reshape) -> Result<()> {
        self.source_to_change()?.lock(|locked| {
            let (function, config) = locked.kernel(node)?;
            let (config, own) = (reshape(config), locked.own_node(node)?);
            function.with_name(|| {
                function.check_for_a_node(locked.driver, &config)?;
                let (old, mut new) = (
                    locked.driver.kernel_node_parameters(own)?,
                    function.node_parameters(&config, &mut []),
                );
                (new.kernelParams, new.extra) = (old.kernelParams, old.extra);
                // SAFETY: the arguments are the node's own.
                unsafe { locked.driver.set_node(own, &RawWork::Kernel(new)) }
            })?;
            // An instance has no copy of the shape of another library's kernel.
            if locked.table.find_function(function.identity()).is_none() {
                locked.table_mut().note_new_work(node);
            }
            locked.set_config(node, config)
        })
    }

    /// Does the work of `set_kernel`.
    ///
    /// # Safety
    ///
    /// `values` are the arguments of `function`, which is of the graph's context.
    pub(crate) unsafe fn set_function(
        &self,
        node: Node,
        function: &Function,
        shape: &LaunchConfig,
        (values, buffers): (&mut Values, &Buffers),
    ) -> Result<()> {
        self.source_to_change()?.lock(|locked| {
            let (old_function, old_config) = locked.kernel(node)?;
            let function = &function.on_sms_of(old_function.sms());
            let config =
                check_successor(locked.driver, (&old_function, old_config), (function, shape))?;
            if !function.can_wait() && locked.follows_a_trigger(node)? {
                function.require_can_wait()?;
            }
            let (position, own, index) =
                (locked.position(node)?, locked.own_node(node)?, locked.hold(function)?);
            // SAFETY: the caller's contract.
            unsafe {
                locked
                    .driver
                    .set_node(own, &RawWork::Kernel(function.node_parameters(&config, values)))?
            };
            locked.table_mut().set_kernel(position, Kernel { function: index, config });
            locked.table_mut().note_new_work(node);
            locked.table_mut().forget_unused();
            self.change_holdings(locked, |holdings| {
                holdings.replace(node, Hold::of_buffers(buffers))
            });
            Ok(())
        })
    }
}

impl Locked<'_> {
    /// Whether `node` has a programmatic edge to it.
    pub(super) fn follows_a_trigger(&mut self, node: Node) -> Result<bool> {
        let edges = self
            .driver
            .has_edge_kinds()
            .then(|| self.driver.incoming_edges(self.own_node(node)?))
            .transpose()?;
        Ok(edges.into_iter().flatten().any(|(_, data)| EdgeKind::from_raw(data).is_programmatic()))
    }
}

/// Checks that `function` can take the place of a node's kernel, as far as that does not depend on its edges.
/// Returns the config that it then runs with, which has the shape of `shape`.
pub(super) fn check_successor(
    driver: &Entered,
    (old_function, old): (&Function, LaunchConfig<'static>),
    (function, shape): (&Function, &LaunchConfig),
) -> Result<LaunchConfig<'static>> {
    for attribute in shape.attributes().filter(|it| it.node_turn().is_some()) {
        let attribute = attribute.check(&function.target())?;
        let is_same =
            |own: Attribute| own.check(&function.target()).is_ok_and(|own| own == attribute);
        rules::require(old.attributes().any(is_same), || Refusal::Invalid {
            setting: attribute.info().name,
            problem: "is not the node's own, and a new kernel leaves the attributes as they are; set it through the graph's `kernel_node`, and give an instance that graph by `update_or_instantiate`",
        })?;
    }
    let config =
        old.grid(shape.grid).block(shape.block).dynamic_shared_memory(shape.dynamic_shared_memory);
    function.check_for_a_node(driver, &config)?;
    // A node can keep its first kernel's compiled cluster as an attribute, which cannot be taken off.
    let old_cluster = old_function.facts().required_cluster();
    rules::require(
        old_cluster.is_none() || old_cluster == function.facts().required_cluster(),
        || Refusal::Invalid {
            setting: "function",
            problem: "lacks the cluster that the node's kernel was compiled with; add a new node",
        },
    )?;
    Ok(config)
}
