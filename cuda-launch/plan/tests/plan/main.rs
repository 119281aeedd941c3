//! The planner on random graphs, against a model that compares every pair of nodes.
//! `PROPERTY_ROUNDS` tries more graphs.

mod examples;
mod model;
mod properties;
