//! Where the panic of a host function is reported: to its pipeline, or else to its context.

use crate::driver::lock::Lock;
use crate::value::address_map::AddressMap;
use crate::value::error::{Error, Result};
use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

/// The first unreported panic of a pipeline or a context.
#[derive(Default)]
pub(crate) struct PanicReport(Lock<Slot>);

#[derive(Default)]
struct Slot {
    message: Option<String>,
    /// Whether nobody will read it any more.
    is_closed: bool,
}

impl PanicReport {
    /// Gives `message` back if the report is closed.
    fn put(&self, message: String) -> Option<String> {
        let mut slot = self.0.lock();
        if slot.is_closed {
            return Some(message);
        }
        slot.message.get_or_insert(message);
        None
    }

    /// Reports the panic, once.
    pub(crate) fn take(&self) -> Result<()> {
        let message = self.0.lock().message.take();
        message.map_or(Ok(()), |message| Err(Error::HostFunctionPanicked(message)))
    }
}

/// The pipeline that a host function's panic goes to, if any.
pub(crate) type Destination = Option<Arc<PanicReport>>;

/// The panics of one context.
#[derive(Default)]
pub(crate) struct Panics {
    /// Those that belong to no pipeline.
    pub(crate) of_context: PanicReport,
    /// The report of the pipeline that has each stream, by the stream's key.
    by_stream: Lock<AddressMap<Arc<PanicReport>>>,
}

impl Panics {
    pub(crate) fn destination_of(&self, stream: usize) -> Destination {
        self.by_stream.lock().get(&stream).cloned()
    }

    pub(crate) fn set_destination(&self, stream: usize, destination: Destination) {
        let mut by_stream = self.by_stream.lock();
        match destination {
            Some(report) => by_stream.insert(stream, report),
            None => by_stream.remove(&stream),
        };
    }

    pub(crate) fn report(&self, destination: Destination, payload: &(dyn Any + Send)) {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or(payload.downcast_ref::<String>().map(String::as_str));
        let message = text.unwrap_or("(with a value that is not text)").to_owned();
        let unclaimed = match destination {
            Some(report) => report.put(message),
            None => Some(message),
        };
        unclaimed.and_then(|message| self.of_context.put(message));
    }

    /// Takes over a pipeline's unreported panic, and its later ones.
    pub(crate) fn close(&self, report: &PanicReport) {
        let left =
            std::mem::replace(&mut *report.0.lock(), Slot { message: None, is_closed: true });
        left.message.and_then(|message| self.of_context.put(message));
    }
}

/// For one captured closure, the destination of each replay that is queued, oldest first.
#[derive(Default)]
pub(crate) struct Replays(Lock<VecDeque<Destination>>);

impl Replays {
    pub(crate) fn queue(&self, destination: Destination) {
        self.0.lock().push_back(destination);
    }

    pub(crate) fn cancel_newest(&self) {
        self.0.lock().pop_back();
    }

    /// A replay that another library launched has none.
    pub(crate) fn take_oldest(&self) -> Destination {
        self.0.lock().pop_front().flatten()
    }
}
