//! Attributes, their relations, and the model as a whole.

use super::types::{EnumType, Type, Value};
use super::words::{Call, EdgeKind, Evidence, Family, KernelDefault, Quantity, Scope};
use crate::base::version::Version;
use cuda_launch_fetch::Wheel;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// Everything, in an order that does not depend on how the spec was arranged.
#[derive(Debug)]
pub struct Model {
    /// The CUDA version of the header.
    pub version: Version,
    pub pin: Pin,
    pub tested_on: Option<TestedOn>,
    /// Launch attributes, then function attributes, each by id.
    pub attributes: Vec<Attribute>,
    /// In the same order.
    pub skipped: Vec<Skipped>,
    /// By name.
    pub enums: Vec<Rc<EnumType>>,
    /// Each driver function's symbol and first version, by symbol.
    pub functions: Vec<(String, Version)>,
    /// The names of the driver's result codes.
    pub results: Vec<String>,
}

/// One exact `cuda.h`.
#[derive(Clone, Debug)]
pub struct Pin {
    pub wheel: Wheel,
    pub sha256: String,
}

/// The hardware that the evidence is about.
#[derive(Clone, Debug)]
pub struct TestedOn {
    pub cuda: Version,
    pub gpus: String,
}

/// An attribute that the library leaves out.
#[derive(Debug)]
pub struct Skipped {
    pub family: Family,
    pub id: String,
    pub number: i128,
    pub reason: String,
}

#[derive(Debug)]
pub struct Attribute {
    pub family: Family,
    pub id: String,
    pub number: i128,
    pub name: String,
    /// Its member of the value union. A function attribute has none.
    pub member: Option<String>,
    pub doc: String,
    pub scopes: BTreeSet<Scope>,
    pub since: Version,
    pub min_compute: Option<Version>,
    pub min_kernel_target: Option<Version>,
    pub hint: bool,
    pub droppable: bool,
    pub driver_refuses: Option<DriverRefuses>,
    /// What the driver reports until a value is set.
    pub unset: Option<i128>,
    /// A scope that is missing has met only the stand-in.
    pub evidence: BTreeMap<Scope, Evidence>,
    pub ty: Type,
    pub relations: Relations,
}

/// Calls that the header allows and real drivers refuse.
#[derive(Clone, Debug)]
pub struct DriverRefuses {
    pub up_to: Version,
    pub calls: BTreeSet<Call>,
}

/// How a launch attribute bears on others and on the launch. Others are given by their names.
#[derive(Debug, Default)]
pub struct Relations {
    pub needs: BTreeSet<String>,
    pub conflicts: BTreeSet<String>,
    /// What a test sets beside it: all that it needs, however indirectly, and its `example_with`.
    pub companions: BTreeSet<String>,
    pub kernel_default: Option<KernelDefault>,
    pub occupancy: Option<Occupancy>,
    pub edge: Option<Edge>,
    /// The attributes that a new node must get before this one, whichever entry says so.
    pub set_after: BTreeSet<String>,
    pub set_last: bool,
    /// Its place in the order in which a new node gets its attributes.
    pub node_turn: usize,
    pub selects_limit: Option<Quantity>,
    pub tune: Vec<Value>,
}

/// How the driver's occupancy queries come to know of an attribute.
#[derive(Debug, PartialEq)]
pub enum Occupancy {
    /// They are given it.
    Queried,
    /// They ignore it, and go by the function attribute with this id.
    QueriedAs(String),
}

#[derive(Debug)]
pub enum Edge {
    /// The attribute is a flag, and this is the edge from each kernel that its own depends on.
    FromDependencies(EdgeKind),
    /// The attribute has one event, and this is the edge to whatever waits for it.
    ToWaiters {
        kind: EdgeKind,
        /// The names of flag fields, each with the kind that the edge has while it is set.
        switches: Vec<(String, EdgeKind)>,
    },
}

impl Model {
    /// The attributes of one family.
    pub fn family(&self, family: Family) -> impl Iterator<Item = &Attribute> {
        self.attributes.iter().filter(move |attribute| attribute.family == family)
    }

    /// The attributes that a config can hold.
    pub fn in_configs(&self) -> impl Iterator<Item = &Attribute> {
        self.attributes.iter().filter(|attribute| attribute.is_in_configs())
    }

    /// Whether `attribute` has an effect only on a launch with a cluster.
    pub fn needs_cluster(&self, attribute: &Attribute) -> bool {
        let mut companions = self.named(&attribute.relations.companions);
        companions.any(|it| it.relations.kernel_default == Some(KernelDefault::Cluster))
    }

    /// The launch attributes with these names, by id.
    pub fn named<'a>(&'a self, names: &'a BTreeSet<String>) -> impl Iterator<Item = &'a Attribute> {
        self.family(Family::Launch).filter(|other| names.contains(&other.name)).take(names.len())
    }
}

impl Attribute {
    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope)
    }

    /// Whether a launch takes it, if only under capture.
    pub fn is_in_configs(&self) -> bool {
        self.has(Scope::Launch) || self.has(Scope::Capture)
    }

    /// Whether known drivers refuse to set it in `scope`.
    pub fn is_refused_in(&self, scope: Scope) -> bool {
        let refusal = self.driver_refuses.as_ref().zip(Call::that_sets_in(scope));
        refusal.is_some_and(|(refuses, call)| refuses.calls.contains(&call))
    }
}
