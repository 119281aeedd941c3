//! A graph's swapped kernels and its edges, and whether they are still right after a change.
//!
//! A programmatic edge is as good as a full one if its consumer waits before anything else. Each
//! rewritten kernel does, in every thread, so it cannot finish before its producers have.

use super::branches::{Order, Problem};
use super::extents::Extents;
use super::placer::{Placed, Placer};
use super::recipe::Recipe;
use crate::graph::outline::{Arrangement, Arranger, Link, Outline};
use crate::value::edge::EdgeKind;
use crate::value::error::Result;
use crate::value::touch::Touch;
use std::ops::Range;
use std::sync::Arc;

/// Long branches have a quadratic number of pairs. Past this many, a new layout is quicker than comparing them.
const PAIRS_FOR_A_NODE: usize = 32;

pub(super) struct Layout {
    recipe: Arc<Recipe>,
    /// For each node that is a kernel.
    pub(super) kernels: Vec<Option<Placed>>,
    pub(super) order: Order,
}

impl Layout {
    /// `previous` is of a graph with the same nodes and edges.
    pub(super) fn new(
        recipe: &Arc<Recipe>,
        outline: &mut Outline,
        previous: Option<&Self>,
    ) -> Result<Arc<Self>> {
        let count = outline.work.len();
        let mut kernels = Vec::from_iter(std::iter::repeat_with(|| None).take(count));
        for (at, launch) in outline.work.iter_mut().enumerate() {
            // The earlier function has the copies that were made.
            let earlier = previous.and_then(|it| it.kernels[at].as_ref());
            if let Some((launch, earlier)) = launch.launch_mut().zip(earlier)
                && earlier.function.is_same_kernel(&launch.function)
            {
                launch.function = earlier.function.clone();
            }
        }
        recipe.trace(outline, 0..count)?;
        let mut placer = Placer::new(recipe, outline)?;
        for (at, launch) in outline.launches() {
            let earlier = previous.and_then(|it| it.kernels[at].as_ref());
            kernels[at] = Some(placer.place(at, launch, earlier)?);
        }

        let touches = kernels.iter().enumerate().map(|(at, placed)| {
            placed.as_ref().filter(|it| it.keeps_order.is_none())?;
            outline.touches(at)
        });
        let mut order = Order::new(&Problem {
            links: &outline.links,
            touches: &Vec::from_iter(touches),
            wanted: previous.map_or(&[], |it| &it.order.links),
            lanes: recipe.choices.lanes,
        });
        for Link { from, to, kind } in &mut order.links {
            let can_lead =
                outline.work[*from].launch().is_some() && !outline.switched.contains(from);
            if can_lead && kernels[*to].as_ref().is_some_and(|it| it.swap.is_ok()) {
                *kind = EdgeKind::Programmatic;
            }
        }
        Ok(Arc::new(Self { recipe: recipe.clone(), kernels, order }))
    }

    pub(super) fn arrangement(self: &Arc<Self>) -> Arrangement {
        let substitute =
            |it: &Option<Placed>| Some(it.as_ref()?.swap.as_ref().ok()?.function.clone());
        let hints = self.kernels.iter().enumerate().flat_map(|(at, placed)| {
            placed.iter().flat_map(|it| &it.hints).map(move |hint| (at, *hint))
        });
        Arrangement {
            substitutes: self.kernels.iter().map(substitute).collect(),
            hints: hints.collect(),
            links: self.order.links.clone(),
            arranger: self.clone(),
        }
    }

    /// It gives up once it has compared `pairs` pairs of kernels.
    fn admits_node(&self, outline: &Outline, at: usize, pairs: &mut Range<usize>) -> bool {
        let Some(placed) = &self.kernels[at] else { return true };
        let touches = |at| outline.touches(at);
        let is_apart =
            |other| touches(at).zip(touches(other)).is_some_and(|(own, other)| !clash(own, other));
        let is_within = |(parameter, bytes)| {
            touches(at)
                .into_iter()
                .flatten()
                .any(|it| it.prefetchable().is_some_and(|it| it.0 == parameter && it.1 >= bytes))
        };
        placed.swap.iter().filter_map(|swap| swap.prefetch).all(is_within)
            && self.order.beside(at).all(|other| pairs.next().is_some() && is_apart(other))
    }
}

impl Arranger for Layout {
    fn admits(&self, outline: &mut Outline, changed: &[usize]) -> Result<bool> {
        self.recipe.trace(outline, changed.iter().copied())?;
        let mut pairs = 0..PAIRS_FOR_A_NODE * outline.work.len();
        Ok(changed.iter().all(|at| self.admits_node(outline, *at, &mut pairs)))
    }

    fn has_same_allocations(&self, outline: &Outline) -> Result<bool> {
        let driver = self.recipe.context.enter()?;
        let mut extents = Extents::new(&driver, &self.recipe.options);
        for touch in outline.launches().flat_map(|(_, launch)| launch.known_touches()) {
            if extents.allocation_around(touch.allocation.start)? != touch.allocation {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn rearrange(&self, outline: &mut Outline, is_same_graph: bool) -> Result<Arrangement> {
        Ok(Self::new(&self.recipe, outline, is_same_graph.then_some(self))?.arrangement())
    }
}

pub(super) fn clash(one: &[Touch], other: &[Touch]) -> bool {
    one.iter().any(|own| other.iter().any(|it| own.clashes_with(it)))
}
