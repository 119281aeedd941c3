//! Tests of `Graph::overlap`, `PtxSources` and `StepLoop`.

pub mod allocations_and_children;
pub mod edges_and_report;
mod hidden_order;
mod ptx_sources;
mod reused_predicates;
mod step_loop;
mod triggers;
