//! Splitting a GPU's SMs into partitions.
//!
//! Two splits by the driver overlap, and one gives only equal groups. So all come from one split into the
//! smallest groups, and each partition takes as many as it needs.

use super::handle::Context;
use super::state::Unfreed;
use crate::driver::entry::Entered;
use crate::driver::green::Sms;
use crate::driver::handle::{Owned, RawGreenContext};
use crate::value::error::Result;
use crate::value::refusal::Refusal;
use crate::value::rules;
use cuda_launch_sys::{self as sys, Version};

/// CUDA 12.4 has green contexts, and cannot put one together from several groups.
const SINCE: Version = Version::new(12, 5);

/// Some of a GPU's SMs, from [`Context::split`]. The kernels on its streams run only there.
///
/// It has no modules, events or buffers of its own, and takes those of its [context](Self::context).
/// Clones share it, and its streams, its pools and the graphs that were captured on them keep it alive.
#[doc(alias = "CUgreenCtx", alias = "green context")]
#[derive(Clone, PartialEq, Eq)]
pub struct Partition {
    pub(crate) green: Context,
    context: Context,
    sm_count: u32,
}

/// Has a green context destroyed once its work is done, without waiting for that.
struct Owner {
    green: Owned<RawGreenContext>,
    primary: Context,
}

impl Drop for Owner {
    fn drop(&mut self) {
        let green_contexts = vec![self.green.take()];
        self.primary.free_later(Unfreed { green_contexts, ..Unfreed::default() });
    }
}

impl Context {
    /// Splits the SMs into one partition for each of `sizes`, and one with the rest. No two of them share
    /// an SM. It needs a CUDA 12.5 driver, and the primary context or a green one.
    ///
    /// A size that the GPU cannot give, or that leaves no rest, is [refused](Refusal::PartitionSize) with
    /// those that it can. The context's own streams still use every SM, and so do the partitions of another call.
    /// It waits for the work in the context.
    ///
    /// ```no_run
    /// # use cuda_launch::*;
    /// # fn serve(context: &Context) -> Result<()> {
    /// let (parts, rest) = context.split(&[32])?;
    /// let (decode, prefill) = (parts[0].stream()?, rest.stream()?);
    /// println!("the prefill has {} SMs", rest.sm_count());
    /// # Ok(())
    /// # }
    /// ```
    #[doc(alias = "cuGreenCtxCreate", alias = "cuDevSmResourceSplitByCount")]
    pub fn split(&self, sizes: &[u32]) -> Result<(Vec<Partition>, Partition)> {
        rules::driver_has("split", None, SINCE, self.driver_version())?;
        let driver = self.enter()?;
        let _relaxed = driver.relax_capture_mode()?;
        let (primary, _reference) = self.device().retain_primary()?;
        rules::require(primary == self.undivided().as_raw(), || Refusal::Invalid {
            setting: "context",
            problem: "is not the primary one, whose modules and memory a partition shares; split `Context::primary`",
        })?;
        let all = driver.sms_of(self.as_borrowed())?;
        let (possible, left_over) = driver.split_finely(&all, all.count())?;
        let step = possible.first().map_or(0, Sms::count);
        // With nothing left over, the rest needs a group.
        let spare = (possible.len() as u32).saturating_sub((left_over.count() == 0).into());
        let mut taken = 0;
        for &sms in sizes {
            let most = (spare - taken) * step;
            let is_possible = (1..=most).contains(&sms) && sms.is_multiple_of(step);
            rules::require(is_possible, || Refusal::PartitionSize { sms, step, most })?;
            taken += sms / step;
        }

        // A rest that is left whole holds larger clusters than one that is put together from groups.
        let (groups, rest) = driver.split_finely(&all, taken)?;
        let mut groups = groups.into_iter();
        let share = |sms: &u32| Vec::from_iter(groups.by_ref().take((sms / step) as usize));
        let parts = sizes.iter().map(share).map(|mut share| self.partition(&driver, &mut share));
        Ok((parts.collect::<Result<_>>()?, self.partition(&driver, &mut [rest])?))
    }

    fn partition(&self, driver: &Entered, groups: &mut [Sms]) -> Result<Partition> {
        let green = driver.create_green_context(self.device(), groups)?;
        let raw = driver.as_context(green.claimed().live())?;
        let owner = Owner { green: green.keep(), primary: self.undivided().clone() };
        // SAFETY: the context lives as long as the owner.
        let green = unsafe { Self::from_raw_with_owner(raw, owner)? };
        Ok(Partition { sm_count: green.sm_count()?, green, context: self.undivided().clone() })
    }
}

impl Partition {
    /// How many SMs the driver gave it.
    pub fn sm_count(&self) -> u32 {
        self.sm_count
    }

    /// The context whose modules, events and buffers it shares, which has the whole GPU.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The driver's handle, as `cuCtxFromGreenCtx` gives it.
    pub fn as_raw(&self) -> sys::CUcontext {
        self.green.state().note_untracked_work();
        self.green.as_raw()
    }
}

impl std::fmt::Debug for Partition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Partition");
        fields.field("raw", &self.green.as_raw()).field("sm_count", &self.sm_count).finish()
    }
}
