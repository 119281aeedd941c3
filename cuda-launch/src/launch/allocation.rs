//! Allocating and freeing in a stream's order, from the driver's pool or as a graph's nodes.

use crate::context::allocation_uses::Follow;
use crate::context::handle::Context;
use crate::context::thread_captures::require_no_body_here;
use crate::driver::memory::Allocation;
use crate::graph::holdings::Hold;
use crate::resource::access::Access;
use crate::resource::backing::{Backing, Order};
use crate::resource::buffer::DeviceBuffer;
use crate::resource::completion::Completion;
use crate::resource::plain::Plain;
use crate::resource::stream::{AsStream, BorrowedStream, Stream};
use crate::value::error::Result;
use crate::value::rules;
use std::sync::Arc;

impl Stream {
    /// A buffer from the driver's pool, for the work that this stream queues from now on. Its values
    /// are arbitrary. [`free`](BorrowedStream::free) gives it back with no wait. A copy or a fill on another
    /// stream, or in a graph, waits on the device for the allocation. Kernels there are the caller's to order.
    ///
    /// Under capture it becomes a node, and every replay allocates the same address. If the capture does
    /// not free it, it lives from a launch of the graph to the next, and can be copied on the stream of
    /// that launch. Such a graph has one instance at a time, cannot be cloned or be a child, and loses
    /// no node or edge.
    #[doc(alias = "cuMemAllocAsync")]
    pub fn allocate<T: Plain>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        self.context().allocate_on(self, len)
    }
}

impl Context {
    /// Does what [`Stream::allocate`] does, on any stream of this context.
    pub fn allocate_on<T: Plain>(
        &self,
        stream: &(impl AsStream + ?Sized),
        len: usize,
    ) -> Result<DeviceBuffer<T>> {
        let backing =
            self.allocate_bytes(&stream.as_stream(), rules::buffer_bytes(len, size_of::<T>())?)?;
        // SAFETY: the memory was allocated for that many values.
        Ok(unsafe { DeviceBuffer::new(backing.address(), len, backing) })
    }

    fn allocate_bytes(&self, stream: &BorrowedStream, bytes: usize) -> Result<Arc<Backing>> {
        stream.borrowed_context().require_same("stream", self.as_borrowed(), "buffer")?;
        let (entered, mut made) = (stream.enter()?, None);
        entered.access(&mut |access| {
            let driver = &entered.driver;
            match access {
                _ if bytes == 0 => {}
                Access::Free(claim) => {
                    let _relaxed = driver.relax_capture_mode()?;
                    let (id, allocated) =
                        (entered.id(claim.handle())?, Completion::new(self, driver)?);
                    let memory = driver.allocate_in_order(claim.handle(), bytes)?;
                    allocated.record(driver, stream, claim.handle());
                    entered.mark_work(claim.handle(), id);
                    made = Some(Arc::new(Backing::of_pool(self, memory, (stream, id), allocated)));
                }
                Access::Captured(mut capture) => {
                    require_no_body_here(capture.capture, "an allocation")?;
                    capture.keep_sms_of(&entered)?;
                    let order = Some(Order::InCapture(capture.capture.tag()));
                    let memory = driver.allocate_in_order(capture.stream(), bytes)?;
                    let backing = made.insert(Arc::new(Backing::new(self, memory, order)));
                    let node = capture.note_node(&entered, vec![Hold::Allocation(backing.clone())]);
                    let uses = &mut capture.contents.allocation_uses;
                    uses.note_allocation(backing.address(), stream.key(), node);
                }
            }
            Ok(())
        })?;
        Ok(made.unwrap_or_else(|| Backing::new(self, Allocation::EMPTY, None).into()))
    }
}

impl BorrowedStream<'_> {
    /// Frees `buffer` after the work queued on this stream so far, and returns at once. Kernels that
    /// use it on other streams must be ordered before that.
    ///
    /// A buffer that a stream [allocated](Stream::allocate) goes back to the pool in this stream's order, unless a graph or a
    /// tensor map has had it. The release also follows its allocation, copies and fills on other streams, and holds up no stream for that.
    /// One that this stream's capture allocated is freed by a node, which follows its copies and fills on every stream.
    /// Any other is freed by a thread of this crate's, once no work or graph can use it; so is one that the driver fails to free here.
    #[doc(alias = "cuMemFreeAsync")]
    pub fn free<T: Plain>(&self, buffer: DeviceBuffer<T>) -> Result<()> {
        self.free_backing(buffer.into_backing())
    }

    fn free_backing(&self, backing: Arc<Backing>) -> Result<()> {
        backing.context.as_borrowed().require_same("buffer", self.borrowed_context(), "stream")?;
        let entered = self.enter()?;
        entered.access(&mut |access| {
            match access {
                Access::Free(claim) if Arc::strong_count(&backing) == 1 => {
                    let _relaxed = entered.driver.relax_capture_mode()?;
                    backing.free_in_order(&entered, claim.handle(), None)?;
                }
                Access::Free(_) => {}
                Access::Captured(mut capture) => {
                    let tag = capture.capture.tag();
                    if backing.is_of_capture(tag) {
                        require_no_body_here(capture.capture, "a release of memory")?;
                        capture.keep_sms_of(&entered)?;
                        capture.follow_uses(&entered, backing.address(), Follow::EveryUse)?;
                    }
                    if backing.free_in_order(&entered, capture.stream(), Some(tag))? {
                        capture.note_node(&entered, Vec::new());
                    }
                }
            }
            Ok(())
        })
    }
}
