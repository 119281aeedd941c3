//! The green contexts of one primary context that this crate has seen, whoever made them.

use crate::driver::handle::RawGreenContext;
use crate::driver::lock::Lock;
use crate::value::address_map::AddressMap;
use crate::value::handle::{BorrowedContext, Handle};

#[derive(Clone, Copy)]
pub(super) struct GreenFacts {
    /// The driver's id, which tells this context from a later one at its address.
    pub(super) id: u64,
    pub(super) handle: Handle<RawGreenContext>,
    pub(super) sm_count: u32,
}

/// The latest at each address. It keeps none of them alive.
#[derive(Default)]
pub(super) struct GreenContexts(Lock<AddressMap<GreenFacts>>);

impl GreenContexts {
    pub(super) fn get(&self, context: BorrowedContext) -> Option<GreenFacts> {
        self.0.lock().get(&context.as_raw().addr()).copied()
    }

    pub(super) fn insert(&self, context: BorrowedContext, facts: GreenFacts) {
        self.0.lock().insert(context.as_raw().addr(), facts);
    }
}
