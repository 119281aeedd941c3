//! From a config, a kernel's facts and a device's limits to a pass or a refusal; and occupancy.

mod fixed_shapes;
pub(crate) mod fresh;
pub(crate) mod launch_rules;
mod occupancy;
pub(crate) mod persistent;
mod residency;
mod strict;
