//! A kernel, and its own attributes.

mod facts;
mod occupancy;
mod persistent;

pub(crate) use facts::{Facts, changes};
pub use persistent::PersistentGrid;

use crate::attribute::{Target, rules};
use crate::handle::{Handle, output};
use crate::lock::exclusive;
use crate::sys::{self, CUfunc_cache, CUresult};
use crate::{
    AsStream, AttributeInfo, BorrowedContext, Context, Error, FUNCTION_ATTRIBUTES,
    FunctionAttribute, KernelArgs, LaunchConfig, Launched, Refusal, Result, Scope, host,
};
use std::borrow::Cow;
use std::sync::Arc;

/// A kernel, with the facts that its launches are checked against. Clones share them, and any
/// number of threads can launch it at once.
#[doc(alias = "CUfunction")]
#[derive(Clone)]
pub struct Function(Arc<Shared>);

struct Shared {
    raw: Handle<sys::CUfunc_st>,
    name: Arc<str>,
    facts: Facts,
    // Before the context, so that it is dropped first.
    _owner: host::Owner,
    context: Context,
}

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

/// Whether a kernel would rather have L1 cache or shared memory. A carveout overrides it.
#[doc(alias = "CUfunc_cache")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CachePreference {
    /// The driver chooses.
    Default,
    /// More shared memory.
    Shared,
    /// More L1 cache.
    L1,
    /// As much of each.
    Equal,
}

impl Function {
    /// Uses a kernel that someone else loaded, and never unloads it.
    ///
    /// # Safety
    ///
    /// `raw` is a function of `context` that outlives the result, its clones and the graphs that
    /// launch it.
    pub unsafe fn from_raw(context: &Context, raw: sys::CUfunction) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe { Self::new(context, raw, None, ()) }
    }

    /// Like [`from_raw`](Self::from_raw), and holds `owner` for as long as the kernel is in use,
    /// by graphs too.
    ///
    /// # Safety
    ///
    /// `raw` is a function of `context` that lives as long as `owner` does.
    pub unsafe fn from_raw_with_owner(
        context: &Context,
        raw: sys::CUfunction,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe { Self::new(context, raw, None, owner) }
    }

    /// Uses a kernel of the library API, as loaded into `context`.
    ///
    /// # Safety
    ///
    /// `kernel`'s library outlives the result, its clones and the graphs that launch it.
    #[doc(alias = "CUkernel")]
    pub unsafe fn from_kernel(context: &Context, kernel: sys::CUkernel) -> Result<Self> {
        rules::not_null("kernel", kernel)?;
        let driver = context.enter()?;
        // SAFETY: the caller's contract, and the pointer is to a local.
        unsafe { Self::from_raw(context, output(|raw| driver.cuKernelGetFunction(raw, kernel))?) }
    }

    /// # Safety
    ///
    /// `raw` is null or a function of `context` that lives as long as `owner` does.
    pub(crate) unsafe fn new(
        context: &Context,
        raw: sys::CUfunction,
        name: Option<&str>,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self> {
        rules::not_null("function", raw)?;
        let driver = context.enter()?;
        // SAFETY: the caller's contract.
        let name = name.map_or_else(|| unsafe { name_of(&driver, raw) }, Arc::from);
        // SAFETY: the caller's contract.
        let facts = unsafe { Facts::read(&driver, raw) }.map_err(|error| error.about(&name))?;
        Ok(Self(Arc::new(Shared {
            raw: Handle(raw),
            name,
            facts,
            _owner: host::Owner::new(owner),
            context: context.clone(),
        })))
    }

    /// The driver's handle.
    #[inline]
    pub fn as_raw(&self) -> sys::CUfunction {
        self.0.raw.get()
    }

    /// Its name, or its address if it is borrowed and the driver is older than CUDA 12.3.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The context that it is loaded in.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// The size of each parameter. A driver older than CUDA 12.4 cannot tell, and then arguments
    /// are not checked.
    #[inline]
    pub fn parameter_sizes(&self) -> Option<&[usize]> {
        self.facts().parameter_sizes.as_deref()
    }

    /// Says whether the kernel would rather have L1 cache or shared memory. The driver has no way
    /// to read it back.
    #[doc(alias = "cuFuncSetCacheConfig")]
    pub fn set_cache_preference(&self, preference: CachePreference) -> Result<()> {
        let raw = match preference {
            CachePreference::Default => CUfunc_cache::CU_FUNC_CACHE_PREFER_NONE,
            CachePreference::Shared => CUfunc_cache::CU_FUNC_CACHE_PREFER_SHARED,
            CachePreference::L1 => CUfunc_cache::CU_FUNC_CACHE_PREFER_L1,
            CachePreference::Equal => CUfunc_cache::CU_FUNC_CACHE_PREFER_EQUAL,
        };
        self.named(|| {
            // SAFETY: the function is alive.
            self.change(|driver| unsafe { driver.cuFuncSetCacheConfig(self.as_raw(), raw) })
        })
    }

    /// Sets an attribute that is not known in advance.
    #[doc(alias = "cuFuncSetAttribute")]
    pub fn set_attribute(&self, attribute: FunctionAttribute) -> Result<()> {
        self.named(|| {
            attribute.info().require(Scope::Function)?;
            if let FunctionAttribute::MaxDynamicSharedMemory(bytes) = attribute {
                self.require_shared_memory_within(bytes, self.opt_in_shared_memory()?)?;
            }
            let (id, raw) = attribute.check(&self.target())?.encode();
            // SAFETY: the function is alive.
            self.change(|driver| unsafe { driver.cuFuncSetAttribute(self.as_raw(), id, raw) })
                .map_err(|error| {
                    error.hinting(
                        CUresult::CUDA_ERROR_NOT_PERMITTED,
                        "the kernel was compiled with this attribute, which fixes it",
                    )
                })
        })
    }

    /// Gets one of [`FUNCTION_ATTRIBUTES`] that is not known in advance.
    #[doc(alias = "cuFuncGetAttribute")]
    pub fn get_attribute(&self, attribute: &AttributeInfo) -> Result<FunctionAttribute> {
        rules::require(FUNCTION_ATTRIBUTES.contains(&attribute), || Refusal::WrongScope {
            setting: attribute.name,
            scope: Scope::Function,
        })?;
        FunctionAttribute::decode(
            sys::CUfunction_attribute(attribute.id),
            self.read_attribute(attribute)?,
        )
    }

    pub(crate) fn read_attribute(&self, attribute: &AttributeInfo) -> Result<i32> {
        self.named(|| {
            attribute.require_driver(self.context().driver_version())?;
            // An occupancy query changes the carveout for a moment.
            let (_exclusive, driver) = (exclusive(), self.context().enter()?);
            // SAFETY: the function is alive, and the pointer is to a local.
            output(|raw| unsafe {
                driver.cuFuncGetAttribute(
                    raw,
                    sys::CUfunction_attribute(attribute.id),
                    self.as_raw(),
                )
            })
        })
    }

    fn change(&self, set: impl FnOnce(&sys::Driver) -> Result<(), sys::CallError>) -> Result<()> {
        let _exclusive = exclusive();
        set(&*self.context().enter()?)?;
        self.refresh()
    }

    #[inline]
    pub(crate) fn facts(&self) -> &Facts {
        &self.0.facts
    }

    #[inline]
    pub(crate) fn target(&self) -> Target<'_> {
        Target::of(self.context()).with_kernel(self.facts().compiled_for)
    }

    /// Puts the kernel's name on an error of `work`.
    #[inline(always)]
    pub(crate) fn named<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().map_err(|error: Error| error.about(&self.0.name))
    }
}

/// # Safety
///
/// `raw` is a function.
unsafe fn name_of(driver: &sys::Driver, raw: sys::CUfunction) -> Arc<str> {
    let mut name = std::ptr::null();
    // SAFETY: the caller's contract; the driver gives a terminated string that the module owns.
    unsafe {
        match driver.cuFuncGetName(&mut name, raw) {
            Ok(()) if !name.is_null() => std::ffi::CStr::from_ptr(name).to_string_lossy().into(),
            _ => format!("kernel at {raw:p}").into(),
        }
    }
}

impl std::fmt::Debug for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Function").field(&self.name()).finish()
    }
}
