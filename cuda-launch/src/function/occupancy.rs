//! How many blocks and clusters of a kernel fit on the device at once.

use super::Function;
use crate::attribute::rules;
use crate::handle::output;
use crate::launch::Ask;
use crate::lock::exclusive;
use crate::sys::{self, CUdevice_attribute, CUfunction_attribute, CUresult};
use crate::{
    Blocks, Clusters, Dim3, Error, LaunchConfig, PortableClusterSizeMode, Refusal, Result,
};

impl Function {
    /// How many blocks of `config` fit on one SM, given its block, shared memory and carveout.
    ///
    /// With clusters, fewer may be resident than this times the SMs: size a grid with
    /// [`persistent_grid`](Self::persistent_grid).
    #[doc(alias = "cuOccupancyMaxActiveBlocksPerMultiprocessor")]
    pub fn max_blocks_per_sm(&self, config: &LaunchConfig<'_>) -> Result<Blocks> {
        self.query(config, |driver| {
            self.with_carveout_of(config, driver, || self.blocks_per_sm(config, driver))
        })
        .map(Blocks)
    }

    /// The largest block that reaches the kernel's best occupancy, with this much dynamic shared
    /// memory for each block.
    #[doc(alias = "cuOccupancyMaxPotentialBlockSize")]
    pub fn suggested_block_size(&self, dynamic_shared_memory: u32) -> Result<u32> {
        self.query(
            &LaunchConfig::new(1, 1).dynamic_shared_memory(dynamic_shared_memory),
            |driver| {
                // SAFETY: the function is alive, and the pointers are to locals.
                let threads = output(|threads| unsafe {
                    driver.cuOccupancyMaxPotentialBlockSize(
                        &mut 0,
                        threads,
                        self.as_raw(),
                        None,
                        dynamic_shared_memory as usize,
                        0,
                    )
                });
                rules::count("block size", threads?)
            },
        )
    }

    /// How many clusters of `config`, or of the kernel's own, fit on the device at once.
    #[doc(alias = "cuOccupancyMaxActiveClusters")]
    pub fn max_active_clusters(&self, config: &LaunchConfig<'_>) -> Result<Clusters> {
        self.query(config, |_| {
            let cluster = self
                .cluster_of(config)?
                .ok_or(Refusal::ClusterMissing { needed_by: "`max_active_clusters`" })?;
            Ok(Clusters(
                self.resident_blocks(Ask::Driver, config, Some(cluster))? / cluster.count() as u32,
            ))
        })
    }

    /// The most blocks that a cluster can have with `config`'s block and shared memory. It is the
    /// portable size unless the function or the config opts in to more.
    #[doc(alias = "cuOccupancyMaxPotentialClusterSize")]
    pub fn max_cluster_size(&self, config: &LaunchConfig<'_>) -> Result<Blocks> {
        self.query(config, |driver| self.largest_cluster(config, driver)).map(Blocks)
    }

    /// Runs `ask` on fresh facts, once `config` is valid apart from its grid.
    pub(super) fn query<T>(
        &self,
        config: &LaunchConfig,
        ask: impl FnOnce(&sys::Driver) -> Result<T>,
    ) -> Result<T> {
        self.named(|| {
            let (_exclusive, driver) = (exclusive(), self.context().enter()?);
            self.check_apart_from_the_grid(config)?;
            ask(&driver)
        })
    }

    #[inline(never)]
    fn check_apart_from_the_grid(&self, config: &LaunchConfig) -> Result<()> {
        self.refresh()?;
        self.check_block(config)?;
        config.attributes().try_for_each(|attribute| attribute.check(&self.target()).map(drop))?;
        self.check_shared_memory(Ask::Driver, config)?;
        self.raise_limit_despite_mode(config)
    }

    /// How many blocks of `config` are resident at once. A cluster that cannot run is refused.
    #[inline(always)]
    pub(crate) fn resident_blocks(
        &self,
        ask: Ask,
        config: &LaunchConfig,
        cluster: Option<Dim3>,
    ) -> Result<u32> {
        let key = residency_key(config, cluster);
        match self.facts().residency(key) {
            Some(blocks) => Ok(blocks),
            None => {
                ask.require_driver()?;
                self.measure_residency(config, cluster, key)
            }
        }
    }

    #[cold]
    fn measure_residency(
        &self,
        config: &LaunchConfig,
        cluster: Option<Dim3>,
        key: [u64; 3],
    ) -> Result<u32> {
        let (_exclusive, driver) = (exclusive(), self.context().enter()?);
        self.raise_limit_despite_mode(config)?;
        let measure = || match cluster {
            None => Ok(self.blocks_per_sm(config, &driver)? * self.sm_count()?),
            Some(cluster) => {
                Ok(self.active_clusters(config, cluster, &driver)? * cluster.count() as u32)
            }
        };
        if let Some(cluster) = cluster {
            self.require_cluster_runs(config, cluster, &driver)?;
        }
        let mut blocks = measure()?;
        // The driver admits a cooperative grid by the function's carveout and then runs it with
        // the launch's, so a grid must fit under both.
        if config.get_shared_memory_carveout().is_some() {
            blocks = blocks.min(self.with_carveout_of(config, &driver, measure)?);
        }
        self.facts().remember_residency(key, blocks);
        Ok(blocks)
    }

    fn require_cluster_runs(
        &self,
        config: &LaunchConfig,
        cluster: Dim3,
        driver: &sys::Driver,
    ) -> Result<()> {
        // Each query misses a limit that the other sees.
        if cluster.count() <= self.potential_cluster_size(config, driver)?.into()
            && self.active_clusters(config, cluster, driver)? > 0
        {
            return Ok(());
        }
        let opted_in = match config.get_portable_cluster_size_mode() {
            None | Some(PortableClusterSizeMode::Default) => {
                self.get_non_portable_cluster_size_allowed()?
            }
            Some(mode) => mode != PortableClusterSizeMode::RequirePortable,
        };
        Err(Refusal::ClusterTooLarge {
            blocks: cluster.count(),
            limit: self.largest_cluster(config, driver)?,
            opted_in,
        }
        .into())
    }

    fn largest_cluster(&self, config: &LaunchConfig, driver: &sys::Driver) -> Result<u32> {
        let potential = self.potential_cluster_size(config, driver)?;
        if self.facts().required_cluster().is_some() {
            return Ok(potential);
        }
        // Only the query for active clusters knows of a limit in `__launch_bounds__`.
        for size in (1..=potential).rev() {
            if self.active_clusters(config, size.into(), driver)? > 0 {
                return Ok(size);
            }
        }
        Ok(0)
    }

    /// The driver's queries ignore a launch's carveout, so the function takes it on for a moment.
    fn with_carveout_of(
        &self,
        config: &LaunchConfig,
        driver: &sys::Driver,
        ask: impl FnOnce() -> Result<u32>,
    ) -> Result<u32> {
        let Some(percent) = config.get_shared_memory_carveout() else { return ask() };
        let (id, own) = (
            CUfunction_attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
            self.get_shared_memory_carveout()?,
        );
        self.set_for_a_check(driver, id, percent as i32)?;
        let answer = ask();
        self.set_for_a_check(driver, id, own.to_raw()).and(answer)
    }

    /// Queries and new nodes go by the function's limit even where a shared memory mode replaces it.
    pub(crate) fn raise_limit_despite_mode(&self, config: &LaunchConfig) -> Result<()> {
        let most = self.opt_in_shared_memory()?.saturating_sub(self.facts().static_shared_memory);
        self.raise_shared_memory_limit(config.dynamic_shared_memory.min(most))
    }

    fn blocks_per_sm(&self, config: &LaunchConfig, driver: &sys::Driver) -> Result<u32> {
        let threads = config.block.count() as i32;
        // An oversized block fills its SM, like the largest that this query knows.
        let bytes =
            config.dynamic_shared_memory.min(self.facts().max_dynamic_shared_memory()) as usize;
        // SAFETY: the function is alive, and the pointer is to a local.
        let blocks = output(|blocks| unsafe {
            driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                blocks,
                self.as_raw(),
                threads,
                bytes,
            )
        });
        rules::count("block count", blocks?)
    }

    fn active_clusters(
        &self,
        config: &LaunchConfig,
        cluster: Dim3,
        driver: &sys::Driver,
    ) -> Result<u32> {
        let shape = occupancy_shape(config).grid(cluster).cluster_dimension(cluster);
        // SAFETY: the function is alive, and the pointers are to locals.
        ask_about_clusters(&shape, |count, native| unsafe {
            driver.cuOccupancyMaxActiveClusters(count, self.as_raw(), native)
        })
    }

    fn potential_cluster_size(&self, config: &LaunchConfig, driver: &sys::Driver) -> Result<u32> {
        let shape =
            occupancy_shape(config).grid(self.facts().required_cluster().unwrap_or(Dim3::from(1)));
        // SAFETY: the function is alive, and the pointers are to locals.
        ask_about_clusters(&shape, |size, native| unsafe {
            driver.cuOccupancyMaxPotentialClusterSize(size, self.as_raw(), native)
        })
    }

    pub(super) fn sm_count(&self) -> Result<u32> {
        self.context().limits().get(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    }
}

/// The answer to a query, in which a cluster that cannot run counts as none.
fn ask_about_clusters(
    shape: &LaunchConfig,
    ask: impl FnOnce(&mut i32, &sys::CUlaunchConfig) -> Result<(), sys::CallError>,
) -> Result<u32> {
    let mut attributes = shape.native_attributes();
    let native = shape.native_config(std::ptr::null_mut(), &mut attributes);
    let cannot_run =
        |error: &Error| matches!(error.code(), Some(CUresult::CUDA_ERROR_INVALID_CLUSTER_SIZE));
    match output(|answer| ask(answer, &native)) {
        Err(error) if cannot_run(&error) => Ok(0),
        answer => rules::count("cluster count", answer?),
    }
}

/// The part of `config` that the driver's queries go by. It must agree with [`residency_key`].
fn occupancy_shape(config: &LaunchConfig) -> LaunchConfig<'static> {
    let mut shape =
        LaunchConfig::new(1, config.block).dynamic_shared_memory(config.dynamic_shared_memory);
    shape = config
        .get_cluster_scheduling_policy_preference()
        .map_or(shape, |policy| shape.cluster_scheduling_policy_preference(policy));
    shape = config
        .get_portable_cluster_size_mode()
        .map_or(shape, |mode| shape.portable_cluster_size_mode(mode));
    config.get_shared_memory_mode().map_or(shape, |mode| shape.shared_memory_mode(mode))
}

#[inline(always)]
fn residency_key(config: &LaunchConfig, cluster: Option<Dim3>) -> [u64; 3] {
    let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    let cluster = cluster.unwrap_or(Dim3::new(0, 0, 0));
    let choices = u32::from_le_bytes([
        config.get_shared_memory_carveout().map_or(u8::MAX, |percent| percent as u8),
        config.get_cluster_scheduling_policy_preference().map_or(u8::MAX, |policy| policy as u8),
        config.get_portable_cluster_size_mode().map_or(u8::MAX, |mode| mode as u8),
        config.get_shared_memory_mode().map_or(u8::MAX, |mode| mode as u8),
    ]);
    [
        pair(config.block.count() as u32, config.dynamic_shared_memory),
        pair(cluster.x, cluster.y),
        pair(cluster.z, choices),
    ]
}
