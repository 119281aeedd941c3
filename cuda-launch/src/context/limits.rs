//! The device's limits, read once so that a launch asks the driver for none of them.

use crate::sys::{self, CUdevice_attribute as Id};
use crate::{Device, Dim3, Result, Version};
use std::sync::atomic::{AtomicU32, Ordering};

/// How many device attributes have a place in the cache; CUDA 13 has about 160.
const CACHED: usize = 256;

pub(crate) struct Limits {
    pub(crate) device: Device,
    pub(crate) driver_version: Version,
    pub(crate) compute_capability: Version,
    pub(crate) max_grid: Dim3,
    pub(crate) max_block: Dim3,
    /// The most urgent stream priority, which is the lowest number, and the least urgent.
    pub(crate) priorities: [i32; 2],
    /// Each attribute plus one, or zero until it has been read.
    cache: [AtomicU32; CACHED],
}

impl Limits {
    /// The limits of the thread's current context.
    pub(crate) fn of_current(driver: &sys::Driver) -> Result<Self> {
        let (mut device, [mut highest, mut lowest]) = (0, [0; 2]);
        // SAFETY: the pointers are to locals.
        unsafe {
            driver.cuCtxGetDevice(&mut device)?;
            driver.cuCtxGetStreamPriorityRange(&mut lowest, &mut highest)?;
        }
        let device = Device(device);
        let axes = |[x, y, z]: [Id; 3]| {
            Ok::<_, crate::Error>(Dim3::new(
                device.count_of(x)?,
                device.count_of(y)?,
                device.count_of(z)?,
            ))
        };
        Ok(Self {
            device,
            driver_version: driver.version(),
            compute_capability: device.compute_capability()?,
            max_grid: axes([
                Id::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
                Id::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
                Id::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
            ])?,
            max_block: axes([
                Id::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
                Id::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
                Id::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
            ])?,
            priorities: [highest, lowest],
            cache: [const { AtomicU32::new(0) }; CACHED],
        })
    }

    /// A device attribute that is a count.
    #[inline]
    pub(crate) fn get(&self, id: Id) -> Result<u32> {
        match self.cache.get(id.0 as usize).map(|slot| slot.load(Ordering::Relaxed)) {
            Some(known @ 1..) => Ok(known - 1),
            _ => self.read(id),
        }
    }

    #[cold]
    fn read(&self, id: Id) -> Result<u32> {
        let value = self.device.count_of(id)?;
        if let Some(slot) = self.cache.get(id.0 as usize) {
            slot.store(value + 1, Ordering::Relaxed);
        }
        Ok(value)
    }
}
