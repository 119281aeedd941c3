//! cudarc's handles, wherever this crate takes its own.

use crate::{
    AsEvent, AsFunction, AsStream, AsUntimedEvent, BorrowedContext, BorrowedEvent, BorrowedStream,
    Context, DeviceMemory, DevicePointer, Error, Function, Result,
};
use cudarc::driver::{
    CudaContext, CudaEvent, CudaFunction, CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr,
    DevicePtrMut, DeviceSlice, DriverError, SyncOnDrop,
};
use std::borrow::Cow;
use std::sync::Arc;

fn borrowed(context: &CudaContext) -> BorrowedContext<'_> {
    // SAFETY: cudarc's context lives as long as the borrow of it.
    unsafe { BorrowedContext::from_raw(context.cu_ctx().cast()) }
}

impl Context {
    /// cudarc's context, which the result keeps alive.
    pub fn from_cudarc(context: &Arc<CudaContext>) -> Result<Self> {
        // SAFETY: the context lives as long as a clone of its `Arc`.
        unsafe { Self::from_raw_with_owner(context.cu_ctx().cast(), context.clone()) }
    }
}

impl Function {
    /// cudarc's function with its facts cached, which makes launches as fast as this crate's own.
    /// `context` is the one that loaded it; the driver refuses launches in any other.
    pub fn from_cudarc(context: &Arc<CudaContext>, function: &CudaFunction) -> Result<Self> {
        // SAFETY: a clone of the function keeps its module and its true context alive.
        unsafe {
            Self::from_raw_with_owner(
                &Context::from_cudarc(context)?,
                function.cu_function().cast(),
                function.clone(),
            )
        }
    }
}

/// cudarc does not say which context a function is in, so it is taken to be the one in use.
impl AsFunction for CudaFunction {
    unsafe fn as_function(&self, context: BorrowedContext<'_>) -> Result<Cow<'_, Function>> {
        // SAFETY: a clone of the function keeps its module alive, and with it its context, which
        // the caller vouches is this one.
        unsafe {
            Function::from_raw_with_owner(
                &Context::from_raw_with_owner(context.as_raw(), self.clone())?,
                self.cu_function().cast(),
                self.clone(),
            )
            .map(Cow::Owned)
        }
    }
}

/// A capture of it must not be ended through cudarc while another thread is adding to it.
impl AsStream for CudaStream {
    #[inline]
    fn as_stream(&self) -> BorrowedStream<'_> {
        // SAFETY: cudarc's stream lives as long as the borrow of it, in the context that it names.
        unsafe { BorrowedStream::from_raw(borrowed(self.context()), self.cu_stream().cast()) }
    }
}

impl AsEvent for CudaEvent {
    #[inline]
    fn as_event(&self) -> BorrowedEvent<'_> {
        // SAFETY: cudarc's event lives as long as the borrow of it, in the context that it names.
        unsafe { BorrowedEvent::from_raw(borrowed(self.context()), self.cu_event().cast()) }
    }
}

/// That holds for `new_event(None)`; an event made with other flags may keep time.
impl AsUntimedEvent for CudaEvent {}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        crate::sys::CallError::Failed {
            function: "a call of cudarc's",
            code: crate::sys::CUresult(error.0 as _),
        }
        .into()
    }
}

/// The address alone. cudarc gives it only along with a wait, which goes to the memory's own stream.
#[inline]
fn address_of<T>(memory: &impl DevicePtr<T>) -> DevicePointer {
    let on = |stream: &CudaStream| {
        let (address, record) = memory.device_ptr(stream);
        std::mem::forget(record);
        DevicePointer(address)
    };
    let own = memory.stream();
    if !own.context().is_managing_stream_synchronization() {
        return on(own);
    }
    // cudarc would leave its context current.
    let _entered = borrowed(own.context()).enter();
    // The wait would lose a capture.
    let is_capturing = matches!(own.as_stream().is_capturing(), Ok(true));
    on(is_capturing.then(|| own.context().new_stream().ok()).flatten().as_ref().unwrap_or(own))
}

type Launch<'a> = dyn FnMut(DevicePointer) -> Result<()> + 'a;

/// Has `track` make cudarc's waits and records on `stream`, for memory that lives on `own`.
fn tracked(
    own: Arc<CudaStream>,
    stream: &BorrowedStream,
    track: impl FnOnce(&CudaStream) -> Result<()>,
) -> Result<()> {
    let context = own.context();
    borrowed(context).require_same("cudarc slice", stream.borrowed_context(), "stream")?;
    stream.refuse_under_capture(
        "cudarc's event tracking",
        "call `disable_event_tracking` on its context first",
    )?;
    let _entered = borrowed(context).enter()?;
    if own.cu_stream() == stream.raw().cast() {
        track(&own)?;
    } else {
        // SAFETY: the stream is of this context and outlives the wrapper, which does not destroy it.
        track(&*unsafe { context.wrap_borrowed_stream(stream.as_raw().cast()) })?;
    }
    Ok(context.check_err()?)
}

/// Launches between cudarc's waits, which are made, and its record, which dropping `record` makes.
fn launch_between(
    stream: &CudaStream,
    (address, record): (u64, SyncOnDrop),
    launch: &mut Launch,
) -> Result<()> {
    let launched = stream
        .context()
        .check_err()
        .map_err(Error::from)
        .and_then(|()| launch(DevicePointer(address)));
    if launched.is_err() {
        // A record now would replace that of the last real use.
        std::mem::forget(record);
    }
    launched
}

macro_rules! device_memory {
    ($ty:ty $(, $write_on:ident)?) => {
        // SAFETY: the address and the length are cudarc's, whose memory lives as long as the borrow.
        unsafe impl<T> DeviceMemory for $ty {
            #[inline]
            fn address(&self) -> DevicePointer {
                address_of(self)
            }

            fn byte_len(&self) -> usize {
                self.num_bytes()
            }

            #[inline]
            fn tracks_streams(&self) -> bool {
                DeviceSlice::stream(self).context().is_managing_stream_synchronization()
            }

            fn read_on(&self, stream: &BorrowedStream<'_>, launch: &mut Launch<'_>) -> Result<()> {
                if !self.tracks_streams() {
                    return launch(self.address());
                }
                tracked(DeviceSlice::stream(self).clone(), stream, |on| launch_between(on, self.device_ptr(on), launch))
            }

            $(fn $write_on(&mut self, stream: &BorrowedStream<'_>, launch: &mut Launch<'_>) -> Result<()> {
                if !self.tracks_streams() {
                    return launch(self.address());
                }
                tracked(DeviceSlice::stream(self).clone(), stream, |on| launch_between(on, self.device_ptr_mut(on), launch))
            })?
        }
    };
}
device_memory!(CudaSlice<T>, write_on);
device_memory!(CudaViewMut<'_, T>, write_on);
device_memory!(CudaView<'_, T>);
