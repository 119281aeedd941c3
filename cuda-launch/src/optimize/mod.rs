//! Making a whole graph faster: PDL for kernels that lack it, branches, tuning and timelines.

mod branches;
mod choice;
mod extents;
mod layout;
pub(crate) mod options;
mod overlap;
mod placer;
mod recipe;
pub(crate) mod report;

#[cfg(feature = "tune")]
pub(crate) mod timeline {
    mod draw;
    pub(crate) mod record;
}

#[cfg(feature = "tune")]
pub(crate) mod tuning {
    mod bench;
    mod moves;
    pub(crate) mod plan;
    mod subject;
    pub(crate) mod tuner;
}
