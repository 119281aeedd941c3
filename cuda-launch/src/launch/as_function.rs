//! Kernels of other types than [`Function`].

use crate::resource::arguments::KernelArgs;
use crate::resource::function::Function;
use crate::resource::stream::AsStream;
use crate::value::config::LaunchConfig;
use crate::value::error::Result;
use crate::value::handle::BorrowedContext;
use crate::value::launched::Launched;
use std::borrow::Cow;
use std::sync::Arc;

/// Anything that is a kernel. Implement it to use your own type wherever a function is taken.
pub trait AsFunction {
    /// The kernel as a [`Function`], for use in `context`.
    ///
    /// Lend one that you keep if you can. Making one reads its facts from the driver, which takes
    /// about as long as the launch itself.
    ///
    /// # Safety
    ///
    /// If the type does not know which context the kernel is loaded in, `context` is that one.
    unsafe fn as_function(&self, context: BorrowedContext<'_>) -> Result<Cow<'_, Function>>;

    /// Does what [`Function::launch`] does.
    ///
    /// # Safety
    ///
    /// As for [`Function::launch`], and for [`as_function`](Self::as_function) with the stream's context.
    unsafe fn launch(
        &self,
        stream: &(impl AsStream + ?Sized),
        config: &LaunchConfig<'_>,
        arguments: impl KernelArgs,
    ) -> Result<Launched>
    where
        Self: Sized,
    {
        let stream = stream.as_stream();
        // SAFETY: the caller's contract.
        unsafe {
            Function::launch(
                &*self.as_function(stream.borrowed_context())?,
                &stream,
                config,
                arguments,
            )
        }
    }
}

impl AsFunction for Function {
    #[inline]
    unsafe fn as_function(&self, _: BorrowedContext<'_>) -> Result<Cow<'_, Function>> {
        Ok(Cow::Borrowed(self))
    }
}

macro_rules! forward_as_function {
    ($($pointer:ty),*) => {$(
        impl<T: AsFunction + ?Sized> AsFunction for $pointer {
            #[inline]
            unsafe fn as_function(&self, context: BorrowedContext<'_>) -> Result<Cow<'_, Function>> {
                // SAFETY: the caller's contract.
                unsafe { (**self).as_function(context) }
            }
        }
    )*};
}
forward_as_function!(&T, Box<T>, Arc<T>);
