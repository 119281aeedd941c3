//! The driver calls that [`serve_allocations!`](crate::serve_allocations) intercepts. Only that
//! macro may use the public functions here.

use super::arena::Arena;
use super::uploads::UploadKernels;
use crate::context::handle::Context;
use crate::driver::entry::{DriverApi, EnteredContext};
use crate::driver::handle::LiveHandle;
use crate::driver::memory::MemoryKind;
use crate::error::{Error, Result};
use crate::stream::handle::{BorrowedStream, Stream};
use cuda_launch_sys::{CUresult, CUstream, CallError};
use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock};
use std::thread::ThreadId;

/// Lets each [`StepLoop`](crate::StepLoop) serve the allocations, frees and uploads of its steps.
/// Put it once in a program, outside any function.
///
/// The macro defines the symbols `cuMemAllocAsync`, `cuMemFreeAsync` and `cuMemcpyHtoDAsync_v2`, so
/// it intercepts those calls from all code that is linked to the driver by name, as cudarc is with
/// its feature `dynamic-linking`. A call that has nothing to do with a loop is passed to the driver
/// unchanged. Inside a step, on the loop's thread, and on the loop's stream or a stream that the
/// step has forked:
///
/// - An allocation on the loop's stream gets memory of the driver's pool at once, and becomes no
///   node. What outlives the step can be freed by any of the driver's calls.
/// - A free is put off until the step has been launched, so memory from before the step can be
///   freed too.
/// - An upload from memory that is not pinned is captured with its bytes.
///
/// ```
/// cuda_launch::serve_allocations!();
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! serve_allocations {
    () => {
        const _: () = {
            use ::core::ffi::c_void;
            use $crate::sys::{CUresult, CUstream};

            #[unsafe(no_mangle)]
            unsafe extern "system" fn cuMemAllocAsync(
                address: *mut u64,
                bytes: usize,
                stream: CUstream,
            ) -> CUresult {
                // SAFETY: the caller keeps the driver's contract.
                unsafe { $crate::served_calls::allocate(address, bytes, stream) }
            }

            #[unsafe(no_mangle)]
            unsafe extern "system" fn cuMemFreeAsync(address: u64, stream: CUstream) -> CUresult {
                // SAFETY: the caller keeps the driver's contract.
                unsafe { $crate::served_calls::free(address, stream) }
            }

            #[unsafe(no_mangle)]
            unsafe extern "system" fn cuMemcpyHtoDAsync_v2(
                to: u64,
                from: *const c_void,
                bytes: usize,
                stream: CUstream,
            ) -> CUresult {
                // SAFETY: the caller keeps the driver's contract.
                unsafe { $crate::served_calls::upload(to, from, bytes, stream) }
            }
        };
    };
}

/// One server for each live `StepLoop`.
static SERVERS: RwLock<Vec<Arc<StepServer>>> = RwLock::new(Vec::new());
static HAS_BEEN_CALLED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The server of the step that this thread is capturing.
    static CAPTURING: RefCell<Option<Arc<StepServer>>> = const { RefCell::new(None) };
}

/// Identifies a stream: its handle, and for the per-thread default stream also the thread.
#[derive(Clone, Copy, PartialEq)]
struct StreamId(usize, Option<ThreadId>);

impl StreamId {
    fn of(stream: CUstream) -> Self {
        const PER_THREAD: usize = 2;
        Self(stream.addr(), (stream.addr() == PER_THREAD).then(|| std::thread::current().id()))
    }
}

/// Handles the intercepted allocations, frees and uploads on one loop's stream.
pub(super) struct StepServer {
    stream: StreamId,
    context: Context,
    /// The stream that new blocks are allocated on, since the loop's own stream is capturing.
    allocation_stream: Stream,
    /// Whether `allocation_stream` has allocated since the last launch.
    has_allocated: AtomicBool,
    /// Whether a step is being captured, or is not launched yet.
    has_unlaunched_step: AtomicBool,
    arena: Mutex<Arena>,
    upload_kernels: OnceLock<UploadKernels>,
}

fn code_of(result: Result<()>) -> CUresult {
    result.map_or_else(
        |error| error.code().unwrap_or(CUresult::CUDA_ERROR_UNKNOWN),
        |()| CUresult::CUDA_SUCCESS,
    )
}

fn require_success(function: &'static str, code: CUresult) -> Result<()> {
    if code == CUresult::CUDA_SUCCESS {
        Ok(())
    } else {
        Err(CallError::Failed { function, code }.into())
    }
}

/// Whether any call has come through the macro.
pub(super) fn has_been_called() -> bool {
    HAS_BEEN_CALLED.load(Relaxed)
}

/// Calls `serve` with the server of the step that this thread is capturing. If there is no such
/// step, or `serve` returns `None`, `relay` passes the call to the driver.
fn serve_or_relay(
    serve: impl FnOnce(&StepServer) -> Option<CUresult>,
    relay: impl FnOnce(DriverApi) -> CUresult,
) -> CUresult {
    if !has_been_called() {
        HAS_BEEN_CALLED.store(true, Relaxed);
    }
    let served = CAPTURING.try_with(|server| server.borrow().as_deref().and_then(serve));
    served
        .ok()
        .flatten()
        .unwrap_or_else(|| DriverApi::load().map_or(CUresult::CUDA_ERROR_NOT_INITIALIZED, relay))
}

/// # Safety
///
/// As for `cuMemAllocAsync`.
pub unsafe fn allocate(address: *mut u64, bytes: usize, stream: CUstream) -> CUresult {
    let serve = |server: &StepServer| {
        // SAFETY: the caller's contract.
        let address =
            unsafe { address.as_mut() }.filter(|_| server.stream == StreamId::of(stream))?;
        Some(code_of(server.allocate(bytes as u64).map(|new| *address = new)))
    };
    // SAFETY: the caller's contract.
    serve_or_relay(serve, |api| unsafe { api.relay_allocation(address, bytes, stream) })
}

/// # Safety
///
/// As for `cuMemFreeAsync`.
pub unsafe fn free(address: u64, stream: CUstream) -> CUresult {
    let put_off = |server: &StepServer| {
        server.arena().free_after_step(address);
        Some(CUresult::CUDA_SUCCESS)
    };
    let serve = |server: &StepServer| {
        if server.stream == StreamId::of(stream) {
            return put_off(server);
        }
        // Memory that a forked stream allocated in this step does not exist yet, so its free goes
        // to the driver and becomes a node.
        // SAFETY: the caller's contract.
        let is_of_step = unsafe { server.captures(stream) } && server.size_at(address).is_some();
        is_of_step
            .then(|| server.arena().free_on_a_branch(address))
            .map(|()| CUresult::CUDA_SUCCESS)
    };
    serve_or_relay(serve, |api| {
        let servers = SERVERS.read().unwrap_or_else(PoisonError::into_inner);
        let is_waiting = |it: &&Arc<StepServer>| {
            it.stream == StreamId::of(stream) && it.has_unlaunched_step.load(Relaxed)
        };
        let waiting = servers.iter().find(is_waiting);
        // SAFETY: the caller's contract.
        waiting
            .and_then(|it| put_off(it))
            .unwrap_or_else(|| unsafe { free_now(api, &servers, address, stream, None) })
    })
}

/// Frees memory at once. It returns to the arena that it came from if that arena's loop is on
/// `stream` and its server is not `except`. Otherwise the driver frees it.
///
/// # Safety
///
/// As for `cuMemFreeAsync`.
unsafe fn free_now(
    api: DriverApi,
    servers: &[Arc<StepServer>],
    address: u64,
    stream: CUstream,
    except: Option<&StepServer>,
) -> CUresult {
    let takes_back = |it: &&Arc<StepServer>| {
        it.stream == StreamId::of(stream) && !except.is_some_and(|own| std::ptr::eq(own, &***it))
    };
    if address == 0
        || servers
            .iter()
            .filter(takes_back)
            .any(|it| it.arena().take_back(address, |address| it.size_at(address)))
    {
        return CUresult::CUDA_SUCCESS;
    }
    servers.iter().for_each(|it| it.arena().forget(address));
    // SAFETY: the caller's contract.
    unsafe { api.relay_free(address, stream) }
}

/// # Safety
///
/// As for `cuMemcpyHtoDAsync_v2`.
pub unsafe fn upload(to: u64, from: *const c_void, bytes: usize, stream: CUstream) -> CUresult {
    let serve = |server: &StepServer| {
        // SAFETY: the caller's contract.
        unsafe { server.captures(stream) }.then_some(())?;
        let memory = server.context.enter().and_then(|driver| driver.memory_at(from.addr() as u64));
        match memory {
            Err(error) => Some(code_of(Err(error))),
            // A copy from pinned memory must read it when the copy runs, and not now.
            Ok(Some(memory)) if memory.kind == MemoryKind::SharedWithHost => None,
            Ok(_) if bytes == 0 => Some(CUresult::CUDA_SUCCESS),
            Ok(_) if from.is_null() => None,
            // SAFETY: the caller's contract, by which the stream belongs to the server's context.
            Ok(_) => Some(code_of(server.upload_kernels().and_then(|kernels| unsafe {
                let stream = BorrowedStream::from_raw(server.context.as_borrowed(), stream);
                kernels.upload(&stream, to, std::slice::from_raw_parts(from.cast(), bytes))
            }))),
        }
    };
    // SAFETY: the caller's contract.
    serve_or_relay(serve, |api| unsafe { api.relay_upload(to, from, bytes, stream) })
}

impl StepServer {
    pub(super) fn start(context: &Context, stream: &BorrowedStream) -> Result<Arc<Self>> {
        let server = Arc::new(Self {
            stream: StreamId::of(stream.live().get()),
            context: context.clone(),
            allocation_stream: context.stream()?,
            has_allocated: false.into(),
            has_unlaunched_step: false.into(),
            arena: Mutex::default(),
            upload_kernels: OnceLock::new(),
        });
        SERVERS.write().unwrap_or_else(PoisonError::into_inner).push(server.clone());
        Ok(server)
    }

    /// Frees the arena's memory on `stream`, which must be ordered after all of the loop's work.
    pub(super) fn stop(self: &Arc<Self>, stream: &BorrowedStream) -> Result<()> {
        SERVERS.write().unwrap_or_else(PoisonError::into_inner).retain(|it| !Arc::ptr_eq(it, self));
        let unwanted = self.arena().clear();
        self.order_allocations_before(stream).and_then(|()| self.free_all(unwanted, stream))
    }

    fn arena(&self) -> MutexGuard<'_, Arena> {
        self.arena.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The size of the allocation that begins at `address`, if one exists now.
    fn size_at(&self, address: u64) -> Option<u64> {
        let memory = self.context.enter().and_then(|driver| driver.memory_at(address)).ok()??;
        (memory.range.start == address).then(|| memory.range.end - address)
    }

    /// Whether a call on `stream`, by the thread that is capturing a step, is part of that step.
    ///
    /// # Safety
    ///
    /// `stream` is alive.
    unsafe fn captures(&self, stream: CUstream) -> bool {
        let is_capturing = |driver: EnteredContext| {
            // SAFETY: the caller's contract.
            driver.is_capturing(unsafe { LiveHandle::new(stream) }).unwrap_or(false)
        };
        self.stream == StreamId::of(stream) || self.context.enter().is_ok_and(is_capturing)
    }

    fn allocate(&self, bytes: u64) -> Result<u64> {
        self.arena().allocate(bytes, |capacity| {
            let (driver, mut address) = (self.context.enter()?, 0);
            let _relaxed = driver.relax_capture_mode()?;
            self.has_allocated.store(true, Relaxed);
            // SAFETY: the pointer is to a local, and only this server has the stream.
            let code = unsafe {
                driver.relay_allocation(
                    &mut address,
                    capacity as usize,
                    self.allocation_stream.live().get(),
                )
            };
            require_success("cuMemAllocAsync", code).map(|()| address)
        })
    }

    fn upload_kernels(&self) -> Result<&UploadKernels> {
        match self.upload_kernels.get() {
            Some(kernels) => Ok(kernels),
            None => UploadKernels::load(&self.context)
                .map(|new| self.upload_kernels.get_or_init(|| new)),
        }
    }

    /// Runs `step`, and serves the calls that it makes on this thread. `step` must not unwind.
    pub(super) fn serve<T>(self: &Arc<Self>, step: impl FnOnce() -> T) -> T {
        self.has_unlaunched_step.store(true, Relaxed);
        let outer = CAPTURING.replace(Some(self.clone()));
        let output = step();
        CAPTURING.set(outer);
        self.arena().end_step();
        output
    }

    /// Call this once the last captured step is launched. Returns the addresses to pass to
    /// [`free_all`](Self::free_all).
    pub(super) fn after_launch(&self) -> Vec<u64> {
        self.has_unlaunched_step.store(false, Relaxed);
        self.arena().after_launch(|address| self.size_at(address))
    }

    pub(super) fn order_allocations_before(&self, stream: &BorrowedStream) -> Result<()> {
        if self.has_allocated.load(Relaxed) {
            stream.follow(&self.allocation_stream)?;
            self.has_allocated.store(false, Relaxed);
        }
        Ok(())
    }

    /// Frees `addresses` on the loop's `stream`, where all the work that uses them is queued.
    pub(super) fn free_all(&self, addresses: Vec<u64>, stream: &BorrowedStream) -> Result<()> {
        if addresses.is_empty() {
            return Ok(());
        }
        let entered = stream.enter()?;
        let (_relaxed, servers) = (
            entered.driver.relax_capture_mode()?,
            SERVERS.read().unwrap_or_else(PoisonError::into_inner),
        );
        // SAFETY: the memory's owners have freed it on this stream, or it belongs to the arena and
        // is unused.
        let free = |address| unsafe {
            free_now(*entered.driver, &servers, address, stream.live().get(), Some(self))
        };
        addresses
            .into_iter()
            .map(|address| require_success("cuMemFreeAsync", free(address)))
            .fold(Ok::<_, Error>(()), Result::and)
    }
}
