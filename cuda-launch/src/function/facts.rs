//! What a launch needs to know about its function, cached so that it takes no call and no lock.
//!
//! Another library can change a function behind our back, so the cache is trusted only to accept.
//! It is read again before a refusal, before a captured launch and after the driver refuses.

use super::Function;
use crate::attribute::rules;
use crate::handle::output;
use crate::lock::exclusive;
use crate::sys::{self, CUfunction_attribute as Id, CUresult};
use crate::{Dim3, Result, SharedMemoryMode, Version, generated};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

const RESIDENCY_SETS: usize = 8;
const RESIDENCY_WAYS: usize = 8;
/// A slot holds a count of blocks in these bits, and the top of its key's hash above them.
const COUNT_MASK: u64 = (1 << 24) - 1;

static CHANGES: AtomicU64 = AtomicU64::new(0);

/// A number that moves whenever a check changes a function in the driver.
#[inline]
pub(crate) fn changes() -> u64 {
    CHANGES.load(Relaxed)
}

pub(crate) struct Facts {
    pub(crate) parameter_sizes: Option<Box<[usize]>>,
    pub(crate) compiled_for: Version,
    pub(crate) max_threads: u32,
    pub(crate) static_shared_memory: u32,
    max_dynamic_shared_memory: AtomicU32,
    shared_memory_mode: AtomicU32,
    /// Whether the function asks for any cluster at all.
    needs_cluster: AtomicBool,
    required_cluster: [AtomicU32; 3],
    residency: [[AtomicU64; RESIDENCY_WAYS]; RESIDENCY_SETS],
    /// The last capture whose graph was made to hold this function, plus one.
    pub(crate) held_by_capture: AtomicU64,
}

impl Facts {
    /// # Safety
    ///
    /// `raw` is a function.
    pub(super) unsafe fn read(driver: &sys::Driver, raw: sys::CUfunction) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe {
            let ptx_version = count(driver, raw, Id::CU_FUNC_ATTRIBUTE_PTX_VERSION)?;
            let facts = Self {
                parameter_sizes: parameter_sizes(driver, raw)?,
                compiled_for: Version::new(ptx_version / 10, ptx_version % 10),
                max_threads: count(driver, raw, Id::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
                static_shared_memory: count(driver, raw, Id::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?,
                max_dynamic_shared_memory: AtomicU32::new(0),
                shared_memory_mode: AtomicU32::new(0),
                needs_cluster: AtomicBool::new(false),
                required_cluster: Default::default(),
                residency: Default::default(),
                held_by_capture: AtomicU64::new(0),
            };
            facts.refresh(driver, raw)?;
            Ok(facts)
        }
    }

    /// # Safety
    ///
    /// `raw` is a function.
    unsafe fn refresh(&self, driver: &sys::Driver, raw: sys::CUfunction) -> Result<()> {
        // SAFETY: the caller's contract.
        let count = |id| unsafe { count(driver, raw, id) };
        self.max_dynamic_shared_memory
            .store(count(Id::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?, Relaxed);
        let cluster = [
            count(Id::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)?,
            count(Id::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT)?,
            count(Id::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)?,
        ];
        self.required_cluster
            .iter()
            .zip(cluster)
            .for_each(|(slot, axis)| slot.store(axis, Relaxed));
        self.needs_cluster.store(
            cluster != [0; 3] || count(Id::CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET)? != 0,
            Relaxed,
        );
        if driver.version() >= generated::codecs::cu_func_attribute_shared_memory_mode::INFO.since {
            self.shared_memory_mode
                .store(count(Id::CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE)?, Relaxed);
        }
        self.residency.iter().flatten().for_each(|slot| slot.store(0, Relaxed));
        Ok(())
    }

    #[inline]
    pub(crate) fn max_dynamic_shared_memory(&self) -> u32 {
        self.max_dynamic_shared_memory.load(Relaxed)
    }

    /// A mode that is too new for us is left to the driver, like the most generous one.
    #[inline]
    pub(crate) fn shared_memory_mode(&self) -> SharedMemoryMode {
        let raw = sys::CUsharedMemoryMode(self.shared_memory_mode.load(Relaxed));
        if raw == SharedMemoryMode::Default.to_raw() {
            return SharedMemoryMode::Default;
        }
        SharedMemoryMode::ALL
            .iter()
            .copied()
            .find(|mode| mode.to_raw() == raw)
            .unwrap_or(SharedMemoryMode::AllowOversized)
    }

    #[inline]
    pub(crate) fn needs_cluster(&self) -> bool {
        self.needs_cluster.load(Relaxed)
    }

    /// The cluster that the function fixes, if all its axes are set.
    #[inline]
    pub(crate) fn required_cluster(&self) -> Option<Dim3> {
        Some(Dim3::from(self.required_cluster.each_ref().map(|axis| axis.load(Relaxed))))
            .filter(|cluster| !cluster.is_empty())
    }

    /// The resident blocks last remembered for `key`. Two keys are mistaken for each other once
    /// in 2^40, and then the driver or the second look before a refusal still has its say.
    #[inline(always)]
    pub(super) fn residency(&self, key: [u64; 3]) -> Option<u32> {
        let (slots, tag) = self.slots(key);
        let mut entries = slots.iter().map(|slot| slot.load(Relaxed));
        entries.find(|entry| entry & !COUNT_MASK == tag).map(|entry| (entry & COUNT_MASK) as u32)
    }

    /// The caller holds the lock. The oldest of the key's set gives way.
    pub(super) fn remember_residency(&self, key: [u64; 3], blocks: u32) {
        let (slots, tag) = self.slots(key);
        slots
            .iter()
            .fold(tag | u64::from(blocks).min(COUNT_MASK), |entry, slot| slot.swap(entry, Relaxed));
    }

    #[inline(always)]
    fn slots(&self, key: [u64; 3]) -> (&[AtomicU64; RESIDENCY_WAYS], u64) {
        const ODD_MIXER: u128 = 0x9e37_79b9_7f4a_7c15;
        let hash = key.into_iter().fold(ODD_MIXER as u64, |hash, word| {
            let product = u128::from(hash ^ word) * ODD_MIXER;
            (product >> 64) as u64 ^ product as u64
        });
        // The top bit tells a used slot from an empty one.
        (&self.residency[hash as usize % RESIDENCY_SETS], hash & !COUNT_MASK | 1 << 63)
    }
}

impl Function {
    /// Reads again everything that can change.
    pub(crate) fn refresh(&self) -> Result<()> {
        let (_exclusive, driver) = (exclusive(), self.context().enter()?);
        // SAFETY: the function is alive.
        unsafe { self.facts().refresh(&driver, self.as_raw()) }
    }

    /// Raises the limit on dynamic shared memory to `bytes`, and never lowers it.
    #[cold]
    pub(crate) fn raise_shared_memory_limit(&self, bytes: u32) -> Result<()> {
        let (_exclusive, driver) = (exclusive(), self.context().enter()?);
        let id = Id::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the function is alive.
        let limit = unsafe { count(&driver, self.as_raw(), id)? };
        if limit < bytes {
            self.set_for_a_check(&driver, id, bytes as i32)?;
        }
        self.facts().max_dynamic_shared_memory.store(limit.max(bytes), Relaxed);
        Ok(())
    }

    pub(super) fn set_for_a_check(&self, driver: &sys::Driver, id: Id, value: i32) -> Result<()> {
        CHANGES.fetch_add(1, Relaxed);
        // SAFETY: the function is alive.
        unsafe { driver.cuFuncSetAttribute(self.as_raw(), id, value) }.map_err(Into::into)
    }
}

/// # Safety
///
/// `raw` is a function.
unsafe fn count(driver: &sys::Driver, raw: sys::CUfunction, id: Id) -> Result<u32> {
    // SAFETY: the caller's contract, and the pointer is to a local.
    rules::count(
        "function attribute",
        output(|value| unsafe { driver.cuFuncGetAttribute(value, id, raw) })?,
    )
}

/// # Safety
///
/// `raw` is a function.
unsafe fn parameter_sizes(
    driver: &sys::Driver,
    raw: sys::CUfunction,
) -> Result<Option<Box<[usize]>>> {
    let mut sizes = Vec::new();
    loop {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the caller's contract, and the pointers are to locals.
        match unsafe { driver.cuFuncGetParamInfo(raw, sizes.len(), &mut offset, &mut size) } {
            Ok(()) => sizes.push(size),
            Err(sys::CallError::Missing { .. }) => return Ok(None),
            // The only way to learn the count is to ask for one too many.
            Err(cause) if cause.code() == Some(CUresult::CUDA_ERROR_INVALID_VALUE) => {
                return Ok(Some(sizes.into()));
            }
            Err(cause) => return Err(cause.into()),
        }
    }
}
