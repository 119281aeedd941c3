//! Closures in streams and graphs.

use super::access::{Access, EnteredStream, LockedCapture};
use super::stream::BorrowedStream;
use crate::context::captures::Claim;
use crate::context::handle::Context;
use crate::context::panics::{Destination, Panics, Replays};
use crate::context::state::{ContextState, Unfreed};
use crate::driver::callback;
use crate::driver::handle::RawStream;
use crate::driver::node_work::RawWork;
use crate::driver::worker::Worker;
use crate::value::error::Result;
use crate::value::refusal::Refusal;
use cuda_launch_sys::CUDA_HOST_NODE_PARAMS;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, PoisonError};

const OPERATION: &str = "a host function";

pub(crate) type Repeatable = Box<dyn FnMut() + Send>;
/// It returns what is left to drop, if anything.
type OneShot = Box<dyn FnOnce() -> Option<Box<dyn Send>> + Send>;

impl BorrowedStream<'_> {
    /// Runs `function` on a thread of the driver after the work queued so far. Later work waits
    /// for it.
    ///
    /// Under capture, whoever began it, the graph owns the closure and calls it on every replay. It
    /// is dropped once, after the graph, its clones and its instances are all gone.
    ///
    /// The closure may not call CUDA, but it may own buffers and events: it is dropped on another
    /// thread, where they can be freed. After a kernel fault it is not called.
    ///
    /// If it panics, [`HostFunctionPanicked`](crate::Error::HostFunctionPanicked) is returned by the
    /// pipeline whose step queued it, or else by the next `synchronize` in this context.
    #[doc(alias = "cuLaunchHostFunc")]
    pub fn host_function(&self, function: impl FnMut() + Send + 'static) -> Result<()> {
        self.add_repeatable(Box::new(function))
    }

    /// Like [`host_function`](Self::host_function), for a closure that can run only once. A graph
    /// would call it again, so under capture it is refused.
    ///
    /// What it consumes is dropped as it ends, on the driver's thread. This crate's own handles
    /// know to put that off; return any others, and they are dropped where CUDA calls are allowed.
    pub fn host_function_once<R: Send + 'static>(
        &self,
        function: impl FnOnce() -> R + Send + 'static,
    ) -> Result<()> {
        self.add_one_shot(Box::new(|| {
            let result = function();
            std::mem::needs_drop::<R>().then(|| Box::new(result) as _)
        }))
    }

    /// Queues or captures a C function and its data, both unchanged.
    ///
    /// # Safety
    ///
    /// Calling `function` with `data` from another thread is sound, whenever the stream gets there
    /// and on every replay of a graph that captured it. It does not call CUDA or unwind.
    pub unsafe fn host_function_raw(
        &self,
        function: unsafe extern "C" fn(*mut c_void),
        data: *mut c_void,
    ) -> Result<()> {
        let entered = self.enter()?;
        entered.access_to_add(OPERATION, &mut |access| {
            // SAFETY: the caller's contract.
            unsafe { entered.driver.launch_host_function(access.stream(), function, data)? };
            if let Access::Captured(mut capture) = access {
                capture.contents.set_programmatic(self.key(), false);
            }
            Ok(())
        })
    }

    // Here and below, a closure that is refused stays in its slot, to be dropped outside every lock.
    fn add_repeatable(&self, function: Repeatable) -> Result<()> {
        let (entered, mut slot) = (self.enter()?, Some(function));
        entered.access_to_add(OPERATION, &mut |access| match (slot.take(), access) {
            (Some(mut function), Access::Free(stream)) => entered.queue(&stream, move |caller| {
                caller.call(&mut function);
                Some(Box::new(function))
            }),
            (Some(function), Access::Captured(capture)) => entered.capture(capture, function),
            (None, _) => Ok(()),
        })
    }

    fn add_one_shot(&self, function: OneShot) -> Result<()> {
        let (entered, mut slot) = (self.enter()?, Some(function));
        entered.access_to_add(OPERATION, &mut |access| {
            let Access::Free(stream) = access else {
                return Err(Refusal::OneShotUnderCapture.into());
            };
            let mut function = slot.take();
            entered.queue(&stream, move |caller| {
                let mut left = None;
                caller.call(&mut || left = function.take().and_then(|function| function()));
                left
            })
        })
    }
}

/// Calls a user's closure on the driver's thread.
#[derive(Clone)]
struct Caller {
    panics: Arc<Panics>,
    destination: Destination,
    releaser: Worker,
}

impl Caller {
    fn new(state: &ContextState, destination: Destination) -> Self {
        Self { panics: state.panics.clone(), destination, releaser: state.releaser.clone() }
    }

    fn call(&self, function: &mut dyn FnMut()) {
        if let Err(payload) = callback::guard(function) {
            self.panics.report(self.destination.clone(), &*payload);
            // Its destructor is the user's too.
            self.releaser.drop_later(payload);
        }
    }
}

/// A closure that a graph owns.
struct Captured {
    /// Two instances may call it at once.
    function: Mutex<Repeatable>,
    replays: Arc<Replays>,
    caller: Caller,
}

impl Captured {
    fn new(state: &ContextState, function: Repeatable) -> Arc<Self> {
        Arc::new(Self {
            function: Mutex::new(function),
            replays: Arc::default(),
            caller: Caller::new(state, None),
        })
    }
}

/// The closure of a node that was not captured. It is dropped after the work that is queued when this is.
pub(crate) struct NodeClosure {
    captured: ManuallyDrop<Arc<Captured>>,
    context: Context,
}

impl NodeClosure {
    pub(crate) fn new(context: &Context, function: Repeatable) -> Self {
        Self {
            captured: ManuallyDrop::new(Captured::new(context.state(), function)),
            context: context.clone(),
        }
    }

    pub(crate) fn replays(&self) -> &Replays {
        &self.captured.replays
    }

    /// A node with this work must not be launched once `self` is dropped.
    pub(crate) fn work(&self) -> RawWork {
        let data = Arc::as_ptr(&self.captured).cast_mut().cast();
        RawWork::HostFunction(CUDA_HOST_NODE_PARAMS { fn_: Some(replay), userData: data })
    }
}

impl Drop for NodeClosure {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let closures: Vec<Box<dyn Send>> =
            vec![Box::new(unsafe { ManuallyDrop::take(&mut self.captured) })];
        self.context.free_later(Unfreed { closures, ..Unfreed::default() });
    }
}

/// # Safety
///
/// `data` points at a live [`Captured`].
unsafe extern "C" fn replay(data: *mut c_void) {
    // SAFETY: the caller's contract.
    let Captured { function, replays, caller } = unsafe { &*data.cast() };
    let caller = Caller { destination: replays.take_oldest(), ..caller.clone() };
    caller.call(&mut || function.lock().unwrap_or_else(PoisonError::into_inner)());
}

impl EnteredStream<'_> {
    /// `run` returns what is left to drop.
    fn queue(
        &self,
        stream: &Claim<RawStream>,
        run: impl FnOnce(&Caller) -> Option<Box<dyn Send>> + Send + 'static,
    ) -> Result<()> {
        let caller = Caller::new(&self.state, self.state.panics.destination_of(self.stream.key()));
        let closure =
            move || run(&caller).into_iter().for_each(|left| caller.releaser.drop_later(left));
        self.state.queue_closure(&self.driver, stream.handle(), Box::new(closure))
    }

    fn capture(&self, mut capture: LockedCapture, function: Repeatable) -> Result<()> {
        let captured = Captured::new(&self.state, function);
        let (data, replays) = (Arc::as_ptr(&captured).cast_mut().cast(), captured.replays.clone());
        // Owned first and added second: if adding fails, no node points at freed memory.
        self.driver.attach(capture.graph(), Box::new(captured), &self.state.releaser)?;
        // SAFETY: the capture is locked, so the node lands in the graph that owns `data`. Every graph
        // that has the node owns the data until it has finished running.
        unsafe { self.driver.launch_host_function(capture.stream(), replay, data)? };
        let node = self.driver.last_captured_node(capture.stream());
        capture.contents.closures.push((node, replays));
        capture.contents.set_programmatic(self.stream.key(), false);
        Ok(())
    }
}
