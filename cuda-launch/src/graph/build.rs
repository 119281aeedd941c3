//! Adding kernels to a graph without a capture.
//!
//! The driver removes no node from a graph that has an allocation node. So whatever could be
//! refused is checked, or tried on a scratch graph, before the node is added.

use super::handle::Graph;
use super::node_table::FunctionIndex;
use super::source::Locked;
use crate::driver::function::Values;
use crate::driver::graph::node_parameters;
use crate::driver::handle::{Claimed, RawNode};
use crate::resource::function::Function;
use crate::value::address_map::AddressMap;
use crate::value::config::LaunchConfig;
use crate::value::edge::EdgeKind;
use crate::value::error::{Error, Result};
use crate::value::generated::attributes::Attribute;
use crate::value::native::NativeAttributes;
use crate::value::node::{Node, NodeKind};
use crate::value::refusal::Refusal;
use crate::value::rules;
use crate::value::scope::Scope;
use cuda_launch_sys::CUgraphNode;

impl Graph {
    /// Does the work of `add_kernel`.
    ///
    /// # Safety
    ///
    /// `values` are the arguments of `function`, which is of the graph's context.
    pub(crate) unsafe fn add_function(
        &self,
        function: &Function,
        config: &LaunchConfig,
        values: &mut Values,
        dependencies: &[Node],
    ) -> Result<Node> {
        self.0.lock(|locked| {
            let unchanging = function.lock(locked.driver);
            let mut native = NativeAttributes::new();
            unchanging.check_fresh(config, &mut native)?;
            unchanging.raise_limit_despite_mode(config)?;
            drop(unchanging);
            // SAFETY: the caller's contract.
            unsafe { locked.add_kernel(function, config, &mut native, values, dependencies) }
        })
    }
}

/// The nodes that a new kernel depends on, by the kind of its edge.
struct Dependencies<'g> {
    full: Vec<CUgraphNode>,
    programmatic: Vec<Claimed<'g, RawNode>>,
}

impl<'g> Locked<'g> {
    /// # Safety
    ///
    /// `values` are the kernel's arguments.
    unsafe fn add_kernel(
        &mut self,
        function: &Function,
        config: &LaunchConfig,
        native: &mut NativeAttributes,
        values: &mut Values,
        dependencies: &[Node],
    ) -> Result<Node> {
        let Dependencies { full, programmatic } = self.sort_dependencies(config, dependencies)?;
        let (driver, graph) = (self.driver, self.graph);
        let attributes = node_attributes(function, config)?;
        let set_attributes = |node: Claimed<RawNode>| {
            attributes.iter().try_for_each(|attribute| driver.set_node_attribute(node, *attribute))
        };
        let launch = node_parameters(function.live(), config, values);
        if !attributes.is_empty() {
            let scratch = driver.temporary_graph()?;
            // SAFETY: the caller vouches for the arguments.
            set_attributes(unsafe { driver.add_kernel_node(scratch.claimed(), &[], &launch)? })?;
        }

        let index = self.hold(function)?;
        // SAFETY: the caller vouches for the arguments, and the dependencies are the graph's own.
        let node = unsafe { driver.add_kernel_node(graph, &full, &launch)? };
        let add_edge = |from| driver.add_edge(graph, [from, node], EdgeKind::Programmatic);
        if let Err(error) =
            programmatic.into_iter().try_for_each(add_edge).and_then(|()| set_attributes(node))
        {
            // SAFETY: nobody has been told of the node.
            let is_removed = unsafe { driver.remove_node(node) }.is_ok();
            return Err(if is_removed { error } else { with_node_left(error) });
        }
        let shape = config.native_config(std::ptr::null_mut(), native);
        let node = self.table_mut().push_kernel(Node::from_raw(node.get()), index, &shape, native);
        for (event, kind) in config.attributes().filter_map(Attribute::recorded_event) {
            self.table_mut().add_recording(event, kind);
        }
        Ok(node)
    }

    fn sort_dependencies(
        &mut self,
        config: &LaunchConfig,
        nodes: &[Node],
    ) -> Result<Dependencies<'g>> {
        // PDL only allows an overlap, so a full edge is right where the driver has no other.
        let is_pdl = config.get_programmatic_stream_serialization() == Some(true)
            && self.driver.has_edge_kinds();
        let mut sorted = Dependencies { full: Vec::new(), programmatic: Vec::new() };
        let mut seen = AddressMap::default();
        for &node in nodes {
            let own = self.own_node(node)?;
            rules::require(seen.insert(node.address, 0_usize).is_none(), || Refusal::Invalid {
                setting: "dependencies",
                problem: "names a node twice; give each once",
            })?;
            if is_pdl && self.driver.node_kind(own)? == NodeKind::Kernel {
                sorted.programmatic.push(own);
            } else {
                sorted.full.push(own.get());
            }
        }
        Ok(sorted)
    }

    /// Has the graph keep `function` loaded, for its clones and instances too.
    fn hold(&mut self, function: &Function) -> Result<FunctionIndex> {
        if let Some(index) = self.table.find_function(function.identity()) {
            return Ok(index);
        }
        self.driver.attach(
            self.graph,
            Box::new(function.clone()),
            &self.context.state().releaser,
        )?;
        Ok(self.table_mut().add_function(function.identity(), function.clone()))
    }
}

/// The attributes of `config` that do not become edges, checked, in the order in which to set them.
fn node_attributes<'a>(
    function: &Function,
    config: &LaunchConfig<'a>,
) -> Result<Vec<Attribute<'a>>> {
    // A large cluster needs its opt-in first. A device-updatable node cannot be removed again, so
    // that attribute goes last.
    let mut turns = [Vec::new(), Vec::new(), Vec::new()];
    for attribute in config.attributes() {
        let turn = match attribute {
            Attribute::ProgrammaticStreamSerialization(_) => continue,
            _ if attribute.recorded_event().is_some() => continue,
            Attribute::PortableClusterSizeMode(_) => 0,
            _ if attribute.info().allows(Scope::Launch) => 1,
            _ => 2,
        };
        attribute.info().require(Scope::Node)?;
        turns[turn].push(attribute.check(&function.target())?);
    }
    Ok(turns.concat())
}

fn with_node_left(error: Error) -> Error {
    let hint = "the driver would not remove the unfinished node, so build the graph again";
    match error.code() {
        Some(code) => error.with_hint(code, hint),
        None => error,
    }
}
