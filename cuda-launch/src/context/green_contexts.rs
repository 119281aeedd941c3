//! The green contexts of one primary context that this crate has seen, whoever made them.

use crate::driver::handle::RawGreenContext;
use crate::driver::lock::Lock;
use crate::value::address_map::AddressMap;
use crate::value::handle::{BorrowedContext, Handle};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub(super) struct GreenFacts {
    /// The driver's id, which tells this context from a later one at its address.
    pub(super) id: u64,
    pub(super) handle: Handle<RawGreenContext>,
    pub(super) sm_count: u32,
}

#[derive(Default)]
pub(crate) struct GreenContexts {
    /// The latest at each address. It keeps none of them alive.
    all: Lock<AddressMap<GreenFacts>>,
    has_any: AtomicBool,
}

impl GreenContexts {
    pub(super) fn get(&self, context: BorrowedContext) -> Option<GreenFacts> {
        self.all.lock().get(&context.as_raw().addr()).copied()
    }

    pub(super) fn insert(&self, context: BorrowedContext, facts: GreenFacts) {
        self.has_any.store(true, Relaxed);
        self.all.lock().insert(context.as_raw().addr(), facts);
    }

    /// Whether there has ever been one.
    pub(crate) fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }
}
