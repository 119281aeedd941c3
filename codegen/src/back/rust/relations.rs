//! The relations between attributes, as the templates see them.

use super::{codec, syntax};
use crate::model::attribute::{Attribute, Edge, Model, Occupancy};
use crate::model::types::Type;
use crate::model::words::{Family, Quantity};
use serde::Serialize;
use strum::VariantArray;

#[derive(Default, Serialize)]
pub struct Relations {
    needs: Vec<Pair>,
    conflicts: Vec<Pair>,
    occupancy: Vec<OccupancyView>,
    /// How many of those are queried as a function attribute.
    queried_as_count: usize,
    /// Each flag that is an edge, as a condition, and its kind.
    incoming_edges: Vec<[String; 2]>,
    /// Each variant that is an edge to waiters, an expression for its event, and one for its kind.
    outgoing_edges: Vec<[String; 3]>,
    /// Each variant that has events, and expressions for them.
    events: Vec<[String; 2]>,
    /// Each variant, and its turn on a new node unless it is an edge.
    node_turns: Vec<[String; 2]>,
    limits: Vec<Limit>,
    /// Each attribute's module, and its values to try.
    tune: Vec<(String, Vec<String>)>,
}

#[derive(Serialize)]
struct Pair {
    name: String,
    other: String,
    /// The conditions that each is in effect.
    has_it: String,
    has_other: String,
    /// The same for each, with no regard to what a kernel has in its place.
    is_set: String,
    lacks_other: String,
    kernel_default: Option<String>,
}

#[derive(Serialize)]
struct OccupancyView {
    name: String,
    /// Whether it has an effect only on a launch with a cluster.
    needs_cluster: bool,
    numbers: Vec<String>,
    queried_as: Option<String>,
}

#[derive(Serialize)]
struct Limit {
    quantity: String,
    /// Each attribute that selects it: its name, and each variant with its device attributes.
    selectors: Vec<(String, Vec<[String; 2]>)>,
}

pub fn of(model: &Model) -> Relations {
    let (mut all, mut incoming_edges) = (Relations::default(), Vec::new());
    for attribute in model.family(Family::Launch) {
        let (relations, variant) = (&attribute.relations, syntax::variant(attribute));
        all.needs.extend(model.named(&relations.needs).map(|other| pair(attribute, other)));
        all.conflicts.extend(model.named(&relations.conflicts).map(|other| pair(attribute, other)));
        all.occupancy.extend(relations.occupancy.as_ref().map(|occupancy| OccupancyView {
            name: attribute.name.clone(),
            needs_cluster: model.needs_cluster(attribute),
            numbers: codec::numbers(&attribute.ty),
            queried_as: match occupancy {
                Occupancy::Queried => None,
                Occupancy::QueriedAs(id) => Some(id.to_lowercase()),
            },
        }));
        let leaves =
            attribute.ty.leaves().into_iter().filter(|leaf| matches!(leaf.ty, Type::Event));
        let events =
            Vec::from_iter(leaves.map(|leaf| format!("value{}", syntax::path(&leaf)))).join(", ");
        match &relations.edge {
            Some(Edge::FromDependencies(kind)) => {
                incoming_edges.push((*kind, in_effect(attribute)))
            }
            Some(Edge::ToWaiters { kind, switches }) => {
                let switch = |(flag, kind): &(String, _)| {
                    format!("if value.{flag} {{ {} }} else ", syntax::edge_kind(*kind))
                };
                let (switches, kind) =
                    (switches.iter().map(switch).collect::<String>(), syntax::edge_kind(*kind));
                let kind =
                    if switches.is_empty() { kind } else { format!("{switches}{{ {kind} }}") };
                all.outgoing_edges.push([variant.clone(), events.clone(), kind]);
            }
            None => {}
        }
        all.events.extend((!events.is_empty()).then(|| [variant.clone(), events]));
        if !relations.tune.is_empty() {
            let values = relations
                .tune
                .iter()
                .map(|it| format!("{variant}({})", syntax::value(&attribute.ty, it)));
            all.tune.push((attribute.id.to_lowercase(), values.collect()));
        }
        let turn = relations.edge.is_none().then_some(relations.node_turn);
        all.node_turns.push([variant, format!("{turn:?}")]);
    }
    // The kind that starts its consumer latest comes first, and wins.
    incoming_edges.sort();
    all.incoming_edges = incoming_edges
        .into_iter()
        .map(|(kind, is_set)| [is_set, syntax::edge_kind(kind)])
        .collect();
    all.queried_as_count = all.occupancy.iter().filter(|it| it.queried_as.is_some()).count();
    all.limits = Quantity::VARIANTS.iter().map(|quantity| limit(model, *quantity)).collect();
    all
}

/// A condition on a config's attributes. A flag that is off has no effect.
fn in_effect(attribute: &Attribute) -> String {
    if let Some(default) = attribute.relations.kernel_default {
        return format!("has_{default}");
    }
    is_set(attribute)
}

fn is_set(attribute: &Attribute) -> String {
    match attribute.ty {
        Type::Flag => format!("self.{}.unwrap_or(false)", attribute.name),
        _ => format!("self.{}.is_some()", attribute.name),
    }
}

fn pair(attribute: &Attribute, other: &Attribute) -> Pair {
    Pair {
        name: attribute.name.clone(),
        other: other.name.clone(),
        has_it: in_effect(attribute),
        is_set: is_set(attribute),
        has_other: in_effect(other),
        lacks_other: match other.ty {
            Type::Flag => format!("!{}", in_effect(other)),
            _ => format!("self.{}.is_none()", other.name),
        },
        kernel_default: other.relations.kernel_default.map(|default| default.to_string()),
    }
}

fn limit(model: &Model, quantity: Quantity) -> Limit {
    let selecting = model.in_configs().filter(|it| it.relations.selects_limit == Some(quantity));
    let selector = |attribute: &Attribute| {
        let Type::Enum { of, .. } = &attribute.ty else { return None };
        let variants = of.variants.iter().map(|variant| {
            let ids =
                variant.limit.iter().flatten().map(|id| format!("sys::CUdevice_attribute::{id},"));
            [format!("{}::{}", of.name, variant.name), ids.collect()]
        });
        Some((attribute.name.clone(), variants.collect()))
    };
    Limit { quantity: quantity.to_string(), selectors: selecting.filter_map(selector).collect() }
}
