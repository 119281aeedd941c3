//! Reading a graph into an [`Outline`].

use crate::driver::handle::{Claimed, Live, RawGraph, RawNode};
use crate::driver::node_work::RawWork;
use crate::graph::holdings::Holdings;
use crate::graph::source::{Locked, shape_of};
use crate::resource::function::Function;
use crate::value::address_map::AddressMap;
use crate::value::attribute::AttributeInfo;
use crate::value::error::Result;
use crate::value::node::{Node, NodeKind};
use crate::value::refusal::Refusal;
use crate::work::arguments::Arguments;
use crate::work::node::{Launch, Work};
use crate::work::outline::Outline;
use cuda_launch_plan::Link;
use cuda_launch_sys::CUDA_KERNEL_NODE_PARAMS;

/// The driver's node at each position of an outline. The beginning of a child graph has none.
pub(super) type Handles<'g> = Vec<Option<Claimed<'g, RawNode>>>;

/// Child graphs are read by recursion, and each level moves the nodes inside it.
const MOST_DEPTH: usize = 64;

struct Reader<'r, 'g> {
    locked: &'r Locked<'g>,
    /// An earlier outline of the same step. Asking the driver about a kernel again would take microseconds.
    earlier: &'r [Work],
    /// The kernels of child graphs, and those that other libraries launched, by their handles.
    functions: AddressMap<Function>,
    attributes: Vec<&'static AttributeInfo>,
}

impl<'g> Locked<'g> {
    /// `holdings` are the graph's.
    pub(super) fn outline(
        &self,
        holdings: &Holdings,
        earlier: Option<&Outline>,
    ) -> Result<(Outline, Handles<'g>)> {
        self.source.require_whole()?;
        let earlier = earlier.map_or(&[][..], |it| &it.work);
        // A promise of constant parameters is about some launches, and a handle does not say which.
        let unpromised = holdings.inner_functions().filter(|it| it.text().constant.is_empty());
        let functions = unpromised.map(|it| (it.as_raw().addr(), it.clone())).collect();
        Reader { locked: self, earlier, functions, attributes: self.binding_attributes().collect() }
            .read(self.graph, 0)
    }
}

impl<'g> Reader<'_, 'g> {
    fn read(
        &mut self,
        graph: Claimed<'g, RawGraph>,
        depth: usize,
    ) -> Result<(Outline, Handles<'g>)> {
        if depth > MOST_DEPTH {
            let (cause, remedy) = ("its child graphs are nested over 64 deep", "nest fewer");
            return Err(Refusal::CannotOverlap { cause, remedy }.into());
        }
        let (driver, table) = (self.locked.driver, &**self.locked.table);
        let listed = driver.graph_nodes(graph)?;
        // SAFETY: the driver has just listed them as the graph's.
        let mut handles =
            Vec::from_iter(listed.iter().map(|it| Some(unsafe { graph.node(it.as_raw()) })));
        let mut outline = Outline { links: self.links(graph, &listed)?, ..Outline::default() };
        outline.work.reserve_exact(listed.len());
        let mut children = Vec::new();
        for (at, &own) in handles.iter().flatten().enumerate() {
            outline.nodes.push(table.name(listed[at]));
            let position = if depth == 0 { table.position_near(listed[at], at) } else { None };
            if let Some(launch) =
                position.map(|it| self.known_launch(it, own)).transpose()?.flatten()
            {
                outline.work.push(Work::Kernel(launch));
                continue;
            }
            let kind = driver.node_kind(own)?;
            outline.work.push(match driver.node_work(own, kind)? {
                Some(RawWork::Kernel(launch)) => Work::Kernel(self.launch(at, own, &launch)?),
                Some(RawWork::Child(child)) => {
                    children.push((at, child));
                    Work::Child
                }
                Some(raw) => Work::of_raw(raw),
                None if kind == NodeKind::FREE => Work::Free(driver.free_node(own)?),
                None if kind == NodeKind::ALLOCATION => {
                    let (range, is_local) =
                        driver.allocation_node(own, self.locked.source.context.limits().device)?;
                    if is_local { Work::Allocation(range) } else { Work::Unread(kind) }
                }
                None => Work::Unread(kind),
            });
        }

        let (own_links, mut beginnings) = (outline.links.len(), AddressMap::default());
        for (at, child) in children {
            // SAFETY: a child lives as long as its node, and is used only along with the graph.
            let child = unsafe { Claimed::new(Live::new(child), self.locked.source) };
            let (inner, inner_handles) = self.read(child, depth + 1)?;
            beginnings.insert(at, outline.add_child(at, inner));
            handles.extend([None].into_iter().chain(inner_handles));
        }
        if !beginnings.is_empty() {
            outline.links[..own_links]
                .iter_mut()
                .for_each(|link| link.to = *beginnings.get(&link.to).unwrap_or(&link.to));
        }
        outline.links.sort_by_key(|link| (link.to, link.from));
        Ok((outline, handles))
    }

    fn links(&self, graph: Claimed<RawGraph>, nodes: &[Node]) -> Result<Vec<Link>> {
        let edges = self.locked.driver.edges_by_consumer(graph, nodes)?;
        let positions = std::cell::LazyCell::new(|| {
            AddressMap::from_iter(nodes.iter().map(|it| it.address).zip(0..))
        });
        // In a chain, each edge is at its producer's position, and no table is needed.
        let position = |node: Node, guess: usize| match nodes.get(guess) {
            Some(it) if it.address == node.address => Some(guess),
            _ => positions.get(&node.address).copied(),
        };
        let link = |(at, edge): (usize, &crate::value::edge::Edge)| {
            Some(Link {
                from: position(edge.from, at)?,
                to: position(edge.to, at + 1)?,
                kind: edge.kind.for_planner()?,
            })
        };
        let (cause, remedy) = (
            "it has a kind of edge that this crate does not know",
            "overlap the parts on either side of that edge",
        );
        Ok(edges
            .iter()
            .enumerate()
            .map(link)
            .collect::<Option<_>>()
            .ok_or(Refusal::CannotOverlap { cause, remedy })?)
    }

    /// The launch at `position` of the graph's table, if that has one.
    fn known_launch(&self, position: usize, node: Claimed<RawNode>) -> Result<Option<Launch>> {
        let Locked { table, driver, source, .. } = self.locked;
        let Some(kernel) = table.kernel(position) else { return Ok(None) };
        let function = table.function(kernel.function).clone();
        // Another library may have changed the nodes of a graph whose handle it has.
        let arguments = match table.arguments(position).filter(|_| !source.may_keep_values()) {
            Some((sizes, bytes)) => Some(Arguments::from_bytes(sizes, bytes)),
            // SAFETY: the node is claimed, and launches this function.
            None => unsafe {
                Arguments::of_node(
                    &driver.kernel_node_parameters(node)?,
                    function.parameter_sizes(),
                )
            },
        };
        Ok(Some(Launch { function, config: kernel.config, arguments }))
    }

    /// `launch` is that of `node`, which is at `at` and which the graph's table has no launch of.
    fn launch(
        &mut self,
        at: usize,
        node: Claimed<RawNode>,
        launch: &CUDA_KERNEL_NODE_PARAMS,
    ) -> Result<Launch> {
        let is_it = |it: &&Function| {
            it.as_raw() == launch.func
                && it.facts().grid_unit.is_none()
                && it.sms().as_raw() == launch.ctx
        };
        let earlier =
            self.earlier.get(at).and_then(Work::launch).map(|it| &it.function).filter(is_it);
        let function =
            match earlier.or_else(|| self.functions.get(&launch.func.addr()).filter(is_it)) {
                Some(known) => known.clone(),
                None => {
                    let new = self.locked.function_of(launch)?;
                    self.functions.insert(launch.func.addr(), new.clone());
                    new
                }
            };
        // SAFETY: the node is claimed, and launches this function.
        let arguments = unsafe { Arguments::of_node(launch, function.parameter_sizes()) };
        let config = match self.locked.driver.has_blank_attributes(node, &self.attributes) {
            true => shape_of(launch),
            false => self.locked.config_of(node, launch)?,
        };
        Ok(Launch { function, config, arguments })
    }
}
