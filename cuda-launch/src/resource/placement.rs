//! Which SMs a stream has, and putting a function on them.
//!
//! A stream of this crate's knows its SMs. A borrowed one may be of a green context whichever context
//! it names, so the driver is asked.

use super::function::Function;
use super::stream::{AsStream, BorrowedStream};
use crate::context::handle::Context;
use crate::driver::handle::Live;
use crate::value::error::Result;

impl BorrowedStream<'_> {
    /// How many SMs its kernels run on: those of its partition or green context, or else the whole GPU.
    #[doc(alias = "cuStreamGetGreenCtx")]
    pub fn sm_count(&self) -> Result<u32> {
        // SAFETY: the context lives as long as the stream.
        self.sms(&unsafe { Context::from_raw(self.borrowed_context().as_raw())? })?.sm_count()
    }

    /// The context whose SMs it has. `related` shares its objects with the stream's context.
    pub(crate) fn sms(&self, related: &Context) -> Result<Context> {
        if let Some(own) = self.own_sms() {
            return Ok(own.clone());
        }
        let api = related.state().api;
        // SAFETY: a green context lives as long as its stream, and `from_raw` asks that it outlive
        // what keeps the result.
        unsafe {
            if self.is_default() {
                return related.relative(self.borrowed_context().as_raw());
            }
            match api.green_context_of(self.live())? {
                green if green.is_null() => Ok(related.undivided().clone()),
                green => related.relative(api.as_context(Live::new(green))?),
            }
        }
    }

    /// The [key](Context::sms_key) of its SMs, if that is known with no lock. It is not a default stream.
    /// Unless `is_needed`, a borrowed one is taken to have those that are `expected`.
    #[inline(always)]
    pub(crate) fn sms_key(&self, expected: &Context, is_needed: bool) -> Option<u64> {
        if let Some(own) = self.own_sms() {
            return Some(own.sms_key());
        }
        let asked = || expected.state().api.green_context_of(self.live());
        (!is_needed || asked() == Ok(expected.green_handle())).then(|| expected.sms_key())
    }
}

impl Function {
    /// The same kernel on the SMs of `stream`, which may be those of a [`Partition`](crate::Partition) or of
    /// another library's green context. Its [`check`](Self::check), its [`persistent_grid`](Self::persistent_grid)
    /// and its other occupancy answers go by them, and a node that is [added](crate::Graph::add_kernel) with it
    /// runs there, except that a partition's graph never adds one on the whole GPU. The two share their attributes.
    ///
    /// A launch always goes by the SMs of its own stream, and so does not need this.
    ///
    /// ```no_run
    /// # use cuda_launch::*;
    /// # fn size(reduce: &Function, partition: &Partition) -> Result<()> {
    /// let (stream, config) = (partition.stream()?, LaunchConfig::new(1, 256).cooperative(true));
    /// let config = config.grid(reduce.on(&stream)?.persistent_grid(&config)?);
    /// # Ok(())
    /// # }
    /// ```
    pub fn on(&self, stream: &(impl AsStream + ?Sized)) -> Result<Self> {
        let (stream, context) = (stream.as_stream(), self.context().as_borrowed());
        self.with_name(|| {
            stream.borrowed_context().require_same("stream", context, "function")?;
            self.on_related(&stream)
        })
    }

    /// The same, for a stream that is known to take the function.
    pub(crate) fn on_related(&self, stream: &BorrowedStream) -> Result<Self> {
        Ok(self.on_sms_of(&stream.sms(self.sms())?))
    }
}
