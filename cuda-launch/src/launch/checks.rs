//! The rules that relate a config to its kernel, and one attribute to another.

use crate::attribute::rules::{self, require};
use crate::sys::CUdevice_attribute as Limit;
use crate::{Dim3, Function, LaunchConfig, NativeAttributes, Refusal, Result, SharedMemoryMode};

/// Where a check may get a fact.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ask {
    /// A check that needs more fails, with an error that is not worth reading and owns nothing.
    Cache,
    /// What the cache lacks is measured, and the function's limit is raised if need be.
    Driver,
}

impl Ask {
    #[inline(always)]
    pub(crate) fn require_driver(self) -> Result<()> {
        require(self == Self::Driver, || Refusal::Invalid { setting: "config", problem: "is new" })
    }
}

impl Function {
    /// Makes every check that a launch of `config` would, except those of its stream and
    /// arguments. Like a launch, it raises the function's limit on shared memory if need be.
    pub fn check(&self, config: &LaunchConfig<'_>) -> Result<()> {
        self.named(|| self.check_afresh(config, &mut NativeAttributes::new()))
    }

    /// Checks against facts read just now.
    #[cold]
    pub(super) fn check_afresh(
        &self,
        config: &LaunchConfig,
        native: &mut NativeAttributes,
    ) -> Result<()> {
        let _exclusive = crate::lock::exclusive();
        self.refresh()?;
        self.check_asking(config, native)
    }

    /// Checks against the cached facts, and reads them again before it refuses.
    pub(super) fn check_trusting_a_pass(
        &self,
        config: &LaunchConfig,
        native: &mut NativeAttributes,
    ) -> Result<()> {
        self.check_asking(config, native).or_else(|_| self.check_afresh(config, native))
    }

    #[inline(never)]
    fn check_asking(&self, config: &LaunchConfig, native: &mut NativeAttributes) -> Result<()> {
        native.clear();
        self.check_with(Ask::Driver, config, native)
    }

    /// Checks against the cached facts, and adds the attributes to `native`.
    #[inline(always)]
    pub(super) fn check_with(
        &self,
        ask: Ask,
        config: &LaunchConfig,
        native: &mut NativeAttributes,
    ) -> Result<()> {
        within_axes("grid", config.grid, self.context().limits().max_grid)?;
        self.check_block(config)?;
        config.attributes.check_into(&self.target(), native)?;
        self.check_shared_memory(ask, config)?;
        let cluster = self.cluster_of(config)?;
        if let Some(cluster) = cluster {
            divides_grid("cluster_dimension", cluster, config.grid)?;
        }
        let is_cooperative = config.get_cooperative() == Some(true);
        if let Some(preferred) = config.get_preferred_cluster_dimension() {
            let cluster = cluster
                .ok_or(Refusal::ClusterMissing { needed_by: "`preferred_cluster_dimension`" })?;
            require(cluster.divides(preferred) && cluster.z == preferred.z, || {
                Refusal::PreferredClusterMismatch { preferred, cluster }
            })?;
            divides_grid("preferred_cluster_dimension", preferred, config.grid)?;
            require(!is_cooperative, || Refusal::Conflict {
                setting: "preferred_cluster_dimension",
                other: "cooperative",
            })?;
        }
        if is_cooperative || cluster.is_some() {
            let (blocks, limit) =
                (config.grid.count(), self.resident_blocks(ask, config, cluster)?);
            let cluster = cluster.map(|cluster| cluster.count() as u32);
            require(!is_cooperative || blocks <= limit.into(), || Refusal::NotResident {
                blocks,
                limit,
                cluster,
            })?;
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn check_block(&self, config: &LaunchConfig) -> Result<()> {
        within_axes("block", config.block, self.context().limits().max_block)?;
        let (threads, limit) = (config.block.count(), self.facts().max_threads);
        require(threads <= limit.into(), || Refusal::BlockTooLarge { threads, limit })
    }

    /// The cluster that the launch runs in: the config's, or else the function's.
    #[inline(always)]
    pub(crate) fn cluster_of(&self, config: &LaunchConfig) -> Result<Option<Dim3>> {
        let given = config.get_cluster_dimension();
        if !self.facts().needs_cluster() {
            return Ok(given);
        }
        match (given, self.facts().required_cluster()) {
            (Some(cluster), Some(required)) if cluster != required => {
                Err(Refusal::ClusterMismatch { cluster, required }.into())
            }
            (None, None) => Err(Refusal::ClusterMissing { needed_by: "the kernel" }.into()),
            (given, required) => Ok(given.or(required)),
        }
    }

    #[inline(always)]
    pub(crate) fn check_shared_memory(&self, ask: Ask, config: &LaunchConfig) -> Result<()> {
        let bytes = config.dynamic_shared_memory;
        let mode =
            config.get_shared_memory_mode().filter(|mode| *mode != SharedMemoryMode::Default);
        let limits = self.context().limits();
        let limit = match mode.unwrap_or_else(|| self.facts().shared_memory_mode()) {
            SharedMemoryMode::Default if bytes <= self.facts().max_dynamic_shared_memory() => {
                return Ok(());
            }
            SharedMemoryMode::Default => {
                ask.require_driver()?;
                self.require_shared_memory_within(bytes, self.opt_in_shared_memory()?)?;
                return self.raise_shared_memory_limit(bytes);
            }
            SharedMemoryMode::RequirePortable => {
                limits.get(Limit::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?
            }
            SharedMemoryMode::AllowNonPortable => self.opt_in_shared_memory()?,
            _ => limits
                .get(Limit::CU_DEVICE_ATTRIBUTE_MAX_OVERSIZED_SHARED_MEMORY_PER_BLOCK)?
                .max(self.opt_in_shared_memory()?),
        };
        self.require_shared_memory_within(bytes, limit)
    }

    #[inline(always)]
    pub(crate) fn opt_in_shared_memory(&self) -> Result<u32> {
        self.context().limits().get(Limit::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
    }

    #[inline(always)]
    pub(crate) fn require_shared_memory_within(
        &self,
        dynamic_bytes: u32,
        limit: u32,
    ) -> Result<()> {
        let static_bytes = self.facts().static_shared_memory;
        require(dynamic_bytes <= limit.saturating_sub(static_bytes), || {
            Refusal::SharedMemoryTooLarge { dynamic_bytes, static_bytes, limit }
        })
    }

    #[inline(always)]
    pub(crate) fn check_arguments(&self, sizes: &[usize]) -> Result<()> {
        let Some(expected) = self.parameter_sizes() else { return Ok(()) };
        require(sizes.len() == expected.len(), || Refusal::ArgumentCount {
            given: sizes.len(),
            expected: expected.len(),
        })?;
        match sizes.iter().zip(expected).position(|(given, expected)| given != expected) {
            Some(index) => {
                Err(Refusal::ArgumentSize { index, given: sizes[index], expected: expected[index] }
                    .into())
            }
            None => Ok(()),
        }
    }
}

#[inline(always)]
fn within_axes(setting: &'static str, value: Dim3, limit: Dim3) -> Result<()> {
    rules::not_empty(setting, value)?;
    require(value.fits_in(limit), || Refusal::DimensionTooLarge { setting, value, limit })
}

#[inline(always)]
fn divides_grid(setting: &'static str, cluster: Dim3, grid: Dim3) -> Result<()> {
    require(cluster.divides(grid), || Refusal::ClusterDoesNotDivideGrid { setting, cluster, grid })
}
