//! Reading a graph for `overlap`, and building the graph that it has arranged.

pub(super) mod lasting;
pub(super) mod making;
pub(crate) mod original;
mod reading;
pub(crate) mod snapshot;
pub(crate) mod template;
