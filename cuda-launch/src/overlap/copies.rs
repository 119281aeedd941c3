//! Loading rewritten copies of a kernel.
//!
//! Each copy has a module of its own, so that it keeps the kernel's name. It uses the variables of the
//! original's module by their addresses, so whoever launches it keeps the original too.

use crate::resource::function::{Function, NoCopy};
use crate::value::error::{Error, Result};
use crate::value::generated::attributes::FUNCTION_ATTRIBUTES;
use crate::value::scope::Scope;
use cuda_launch_ptx::{Kernel, OldTarget, Reason, Rewrite, Variant};
use cuda_launch_sys::{CUfunc_cache, CUresult};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

impl Function {
    /// The kernel with `rewrite`, and with its present settings. Each copy is loaded once.
    pub(crate) fn rewritten(&self, rewrite: &Rewrite) -> Result<Result<Self, NoCopy>> {
        let known = self.copies().lock().get(rewrite).cloned();
        let copy = match known {
            Some(copy) => copy,
            None => {
                // The list must keep no partition alive.
                let new =
                    self.on_sms_of(self.context()).load_copy(|module, kernel, address_of| {
                        let variant = Variant::new(kernel.name(), rewrite.clone());
                        let mut new = module.variants(&[variant], OldTarget::Raise, address_of);
                        new.outcomes.pop().and_then(|it| it.left_alone).map_or(Ok(new.text), Err)
                    })?;
                // Another thread's copy may have come first. Then ours is dropped outside the lock.
                self.copies().lock().entry(rewrite.clone()).or_insert_with(|| new.clone()).clone()
            }
        };
        copy.iter().try_for_each(|copy| self.give_settings_to(copy))?;
        Ok(copy.map(|copy| copy.on_sms_of(self.sms())))
    }

    /// Loads the module that `write` makes from the kernel's PTX and its variables' addresses.
    pub(crate) fn load_copy(
        &self,
        write: impl FnOnce(
            &cuda_launch_ptx::Module,
            Kernel,
            &dyn Fn(&str) -> Option<u64>,
        ) -> Result<String, Reason>,
    ) -> Result<Result<Self, NoCopy>> {
        let Some((module, kernel)) = self.text().kernel_in_module() else {
            return Ok(Err(NoCopy::NotRewritable(Reason::NoSuchKernel.into())));
        };
        let mut addresses = HashMap::new();
        for variable in kernel.variables() {
            addresses.extend(self.variable_address(&variable.name)?.map(|at| (variable.name, at)));
        }
        let text = match write(module, kernel, &|name| addresses.get(name).copied()) {
            Ok(text) => text,
            Err(reason) => return Ok(Err(NoCopy::NotRewritable(reason.into()))),
        };
        let copy = match self.context().load_module(&text) {
            Err(error) if is_refused_ptx(&error) => {
                return Ok(Err(NoCopy::NotLoaded(error.to_string().into())));
            }
            loaded => loaded?.function(kernel.name())?,
        };
        let copy = match &self.text().constant[..] {
            [] => copy,
            constant => copy.with_text(copy.text().with_constant(constant))?,
        };
        self.give_settings_to(&copy).map(|()| Ok(copy.on_sms_of(self.sms())))
    }

    /// Where a variable of the kernel's module is, if the driver knows it by that name.
    pub(crate) fn variable_address(&self, name: &str) -> Result<Option<u64>> {
        let driver = self.context().enter()?;
        match driver.find_variable(driver.module_of(self.live())?, name) {
            Err(Error::VariableNotFound(_)) => Ok(None),
            found => found.map(|(address, _)| Some(address.0)),
        }
    }

    fn give_settings_to(&self, copy: &Self) -> Result<()> {
        let exists = |info| self.target().supports(info, true).is_ok();
        let settings = FUNCTION_ATTRIBUTES.iter().filter(|info| info.allows(Scope::Function));
        for info in settings.copied().filter(|info| exists(*info)) {
            if self.read_attribute(info)? != copy.read_attribute(info)? {
                copy.set_attribute(self.get_attribute(info)?)?;
            }
        }
        match [self, copy].map(|it| it.facts().cache_preference.load(Relaxed)) {
            [own, other] if own != other => copy.set_cache_config(CUfunc_cache(own)),
            _ => Ok(()),
        }
    }
}

/// Whether the driver would refuse the same text again.
fn is_refused_ptx(error: &Error) -> bool {
    matches!(
        error.code(),
        Some(
            CUresult::CUDA_ERROR_INVALID_PTX
                | CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION
                | CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU
                | CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND
                | CUresult::CUDA_ERROR_JIT_COMPILATION_DISABLED
        )
    )
}
