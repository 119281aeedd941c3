//! Tiny modules of this crate's own, which stay loaded until their context is destroyed.
//!
//! Loading any module holds up the whole context, so these are loaded along with a user's.

use crate::driver::entry::Entered;
use crate::driver::handle::{Live, Owned, RawFunction, RawModule};
use crate::driver::lock::{Lock, Rank};
use crate::value::error::Result;
use crate::value::generated::codecs::cu_func_attribute_non_portable_cluster_size_allowed as non_portable;
use crate::value::handle::Handle;
use crate::value::limits::Limits;
use cuda_launch_sys::CUfunction_attribute as Id;
use std::time::{Duration, Instant};

const EMPTY: &str = "// cuda_launch_helper\n.version 6.0\n.target sm_50\n.address_size 64\n";
const KERNEL_NAME: &str = "cuda_launch_helper";

const SPARES: usize = 8;
/// Loading takes longer than this only if each load waits for work that other threads keep queuing.
const LOADING_LIMIT: Duration = Duration::from_millis(50);

pub(crate) struct HelperModules {
    /// A kernel that does nothing and is never launched.
    kernel: Lock<Option<Handle<RawFunction>>>,
    /// Empty modules, each good for one [`wait_for_all_work`](Self::wait_for_all_work).
    spares: Lock<Vec<Owned<RawModule>>>,
}

impl HelperModules {
    pub(super) fn new() -> Self {
        Self { kernel: Lock::new(Rank::HelperKernel, None), spares: Lock::default() }
    }

    /// Loads what is missing. A failure is left for the first use to find.
    pub(crate) fn load(&self, driver: &Entered, limits: &Limits) {
        if self.kernel.lock().is_none()
            && let Ok(kernel) = load_kernel(driver, limits)
        {
            self.kernel.lock().get_or_insert(kernel);
        }
        self.load_spares(driver);
    }

    pub(super) fn has_spares(&self) -> bool {
        !self.spares.lock().is_empty()
    }

    pub(super) fn load_spares(&self, driver: &Entered) {
        let start = Instant::now();
        while self.spares.lock().len() < SPARES && start.elapsed() < LOADING_LIMIT {
            // SAFETY: it is PTX.
            let Ok(module) = (unsafe { driver.load_module(EMPTY.as_bytes()) }) else { return };
            self.spares.lock().push(module);
        }
    }

    /// Waits for all the work queued so far in the context, by unloading a spare module, and returns
    /// whether it could. `cuCtxSynchronize` and `cuCtxRecordEvent` would lose another library's
    /// capture, and `cuMemFree` holds up every other thread.
    pub(super) fn wait_for_all_work(&self, driver: &Entered) -> bool {
        let spare = self.spares.lock().pop();
        spare.is_some_and(|module| driver.unload_module(module).is_ok())
    }

    /// Lends `query` a kernel with these `settings`, which has no registers or static shared memory to
    /// speak of and may use the largest block, shared memory and cluster.
    pub(crate) fn with_kernel(
        &self,
        driver: &Entered,
        limits: &Limits,
        settings: &[(Id, i32)],
        query: &dyn Fn(Live<RawFunction>) -> Result<u32>,
    ) -> Result<u32> {
        let mut slot = self.kernel.lock();
        let kernel = match *slot {
            Some(kernel) => kernel,
            None => *slot.insert(load_kernel(driver, limits)?),
        };
        // SAFETY: its module is never unloaded.
        let kernel = unsafe { Live::new(kernel.get()) };
        settings
            .iter()
            .try_for_each(|(id, value)| driver.set_function_attribute(kernel, *id, *value))?;
        query(kernel)
    }
}

fn load_kernel(driver: &Entered, limits: &Limits) -> Result<Handle<RawFunction>> {
    let ptx = format!("{EMPTY}.visible .entry {KERNEL_NAME}() {{ ret; }}\n");
    // SAFETY: it is PTX.
    let module = unsafe { driver.load_module(ptx.as_bytes())? };
    let kernel = driver.find_function(module.live(), KERNEL_NAME)?;
    let bytes = limits.opt_in_shared_memory()? as i32;
    driver.set_function_attribute(
        kernel,
        Id::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        bytes,
    )?;
    if non_portable::INFO.min_compute.is_none_or(|least| limits.compute_capability >= least) {
        let id = Id::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
        driver.set_function_attribute(kernel, id, 1)?;
    }
    Ok(Handle(kernel.get()))
}
