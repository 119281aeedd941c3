//! The rules that relate a config to its kernel, and one attribute to another. They go by cached
//! facts, and make no driver call.

use super::residency::shape_key;
use crate::resource::function::Function;
use crate::value::config::LaunchConfig;
use crate::value::dim::Dim3;
use crate::value::error::{Error, Result};
use crate::value::generated::codecs::cu_launch_attribute_programmatic_stream_serialization as pdl;
use crate::value::generated::values::SharedMemoryMode;
use crate::value::native::NativeAttributes;
use crate::value::refusal::Refusal;
use crate::value::rules::{self, require};
use cuda_launch_sys::CUdevice_attribute as Limit;

/// Why a check against cached facts did not pass.
pub(crate) enum NotPassed {
    Failed(Error),
    /// The function's limit on shared memory must be raised, or a residency measured.
    NeedsDriver,
}

impl From<Error> for NotPassed {
    #[inline(always)]
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A launch whose blocks must be resident together, all of them or a cluster at a time.
#[derive(Clone, Copy)]
pub(super) struct Grouping {
    pub(super) cluster: Option<Dim3>,
    pub(super) is_cooperative: bool,
}

impl Grouping {
    /// `limit` is how many blocks are resident at once.
    #[inline(always)]
    pub(super) fn require_resident(self, grid: Dim3, limit: u32) -> Result<()> {
        let (blocks, cluster) = (grid.count(), self.cluster.map(|cluster| cluster.count() as u32));
        require(!self.is_cooperative || blocks <= limit.into(), || Refusal::NotResident {
            blocks,
            limit,
            cluster,
        })
    }
}

impl Function {
    /// Makes every check of `config`, and adds its attributes to `native`.
    #[inline(always)]
    pub(crate) fn check_cached(
        &self,
        config: &LaunchConfig,
        native: &mut NativeAttributes,
    ) -> Result<(), NotPassed> {
        if let Some(grouping) = self.check_all_but_residency(config, native)? {
            let cached = self.facts().residency.get(shape_key(config, grouping.cluster));
            grouping.require_resident(config.grid, cached.ok_or(NotPassed::NeedsDriver)?)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn check_all_but_residency(
        &self,
        config: &LaunchConfig,
        native: &mut NativeAttributes,
    ) -> Result<Option<Grouping>, NotPassed> {
        within_axes("grid", config.grid, self.context().limits().max_grid)?;
        self.check_block(config)?;
        config.attributes.check_into(&self.target(), native)?;
        self.check_shared_memory(config)?;
        let cluster = self.cluster_of(config)?;
        if let Some(cluster) = cluster {
            divides_grid("cluster_dimension", cluster, config.grid)?;
        }
        let is_cooperative = config.get_cooperative() == Some(true);
        if let Some(preferred) = config.get_preferred_cluster_dimension() {
            let cluster = cluster.ok_or_else(|| {
                Error::from(Refusal::ClusterMissing { needed_by: "`preferred_cluster_dimension`" })
            })?;
            require(cluster.divides(preferred) && cluster.z == preferred.z, || {
                Refusal::PreferredClusterMismatch { preferred, cluster }
            })?;
            divides_grid("preferred_cluster_dimension", preferred, config.grid)?;
            require(!is_cooperative, || Refusal::Conflict {
                setting: "preferred_cluster_dimension",
                other: "cooperative",
            })?;
        }
        Ok((is_cooperative || cluster.is_some()).then_some(Grouping { cluster, is_cooperative }))
    }

    #[inline(always)]
    pub(super) fn check_block(&self, config: &LaunchConfig) -> Result<()> {
        within_axes("block", config.block, self.context().limits().max_block)?;
        let (threads, limit) = (config.block.count(), self.facts().max_threads);
        require(threads <= limit.into(), || Refusal::BlockTooLarge { threads, limit })
    }

    /// The cluster that the launch runs in: the config's, or else the function's.
    #[inline(always)]
    pub(super) fn cluster_of(&self, config: &LaunchConfig) -> Result<Option<Dim3>> {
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
    pub(super) fn check_shared_memory(&self, config: &LaunchConfig) -> Result<(), NotPassed> {
        let bytes = config.dynamic_shared_memory;
        let mode =
            config.get_shared_memory_mode().filter(|mode| *mode != SharedMemoryMode::Default);
        let limits = self.context().limits();
        let limit = match mode.unwrap_or_else(|| self.facts().shared_memory_mode()) {
            SharedMemoryMode::Default if bytes <= self.facts().max_dynamic_shared_memory() => {
                return Ok(());
            }
            SharedMemoryMode::Default => {
                self.require_shared_memory_within(bytes, limits.opt_in_shared_memory()?)?;
                return Err(NotPassed::NeedsDriver);
            }
            SharedMemoryMode::RequirePortable => {
                limits.get(Limit::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?
            }
            SharedMemoryMode::AllowNonPortable => limits.opt_in_shared_memory()?,
            _ => limits
                .get(Limit::CU_DEVICE_ATTRIBUTE_MAX_OVERSIZED_SHARED_MEMORY_PER_BLOCK)?
                .max(limits.opt_in_shared_memory()?),
        };
        Ok(self.require_shared_memory_within(bytes, limit)?)
    }

    /// Whether the kernel can be the consumer of a programmatic edge.
    #[inline]
    pub(crate) fn can_wait(&self) -> bool {
        Some(self.facts().compiled_for) >= pdl::INFO.min_kernel_target
            && Some(self.context().limits().compute_capability) >= pdl::INFO.min_compute
    }

    /// A programmatic edge asks of its consumer what same-stream PDL does.
    pub(crate) fn require_can_wait(&self) -> Result<()> {
        self.with_name(|| {
            self.target().supports(pdl::INFO, true).map_err(|mut error| {
                if let Error::Refused {
                    reason:
                        Refusal::KernelTooOld { setting, .. } | Refusal::GpuTooOld { setting, .. },
                    ..
                } = &mut error
                {
                    *setting = "EdgeKind::Programmatic";
                }
                error
            })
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
