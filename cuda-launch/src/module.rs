//! Loading compiled kernels.

use crate::device::text_before_nul;
use crate::handle::{Handle, output};
use crate::sys::{self, CUjit_option, CUresult};
use crate::{Context, Error, Function, Refusal, Result};
use std::ffi::{CString, c_void};
use std::sync::Arc;

const LOG_BYTES: usize = 16 << 10;
const ELF_MAGIC: &[u8] = b"\x7fELF";
const FATBIN_MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();

/// Kernels loaded into a context. It stays loaded while a clone, a [`Function`] or a graph uses it.
#[derive(Clone, Debug)]
pub struct Module(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    raw: Handle<sys::CUmod_st>,
    context: Context,
}

impl Context {
    /// Compiles and loads PTX. A failure carries the compiler's log.
    #[doc(alias = "cuModuleLoadDataEx")]
    pub fn load_module(&self, ptx: &str) -> Result<Module> {
        // The driver guesses the format from the first bytes, and trusts a binary's offsets.
        let text = ptx.trim_end_matches('\0');
        let is_text = |byte: u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
        if text.as_bytes().contains(&0)
            || !text.bytes().take(4).all(|byte| byte.is_ascii() && is_text(byte))
        {
            return Err(Refusal::Invalid {
                setting: "ptx",
                problem: "is not PTX; load a cubin or fatbin with `load_binary_module`",
            }
            .into());
        }
        // SAFETY: the driver reads text up to its terminator, which `load` adds.
        unsafe { self.load(text.as_bytes()) }
    }

    /// Loads a cubin or a fatbin. A failure carries the log of any PTX that it had to compile.
    ///
    /// # Safety
    ///
    /// `image` is as a CUDA compiler wrote it. The driver is not told its length and follows the
    /// offsets inside it; an image that is merely cut short or of another kind is refused here.
    pub unsafe fn load_binary_module(&self, image: &[u8]) -> Result<Module> {
        match claimed_length(image) {
            None => Err(Refusal::Invalid {
                setting: "image",
                problem: "is no cubin or fatbin; load PTX with `load_module`",
            }
            .into()),
            Some(length) if length > image.len() as u64 => Err(Refusal::Invalid {
                setting: "image",
                problem: "is cut short; read the whole file",
            }
            .into()),
            // SAFETY: the caller's contract.
            Some(_) => unsafe { self.load(image) },
        }
    }

    /// # Safety
    ///
    /// The driver reads no further than `image` and a terminator.
    unsafe fn load(&self, image: &[u8]) -> Result<Module> {
        // A copy gives the terminator, and the alignment that `include_bytes!` does not.
        let mut aligned = vec![0u128; image.len() / size_of::<u128>() + 1];
        // SAFETY: `aligned` is longer than `image`, and any bytes are a valid `u128`.
        unsafe {
            aligned.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(image.as_ptr(), image.len())
        };
        let mut log = vec![0u8; LOG_BYTES];
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values: [*mut c_void; 2] =
            [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(LOG_BYTES)];
        let mut raw = std::ptr::null_mut();
        // SAFETY: the caller vouches for the image; the options and the log are as long as stated.
        let loaded = unsafe {
            self.enter()?.cuModuleLoadDataEx(
                &mut raw,
                aligned.as_ptr().cast(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        };
        match loaded {
            Ok(()) => Ok(Module(Arc::new(Loaded { raw: Handle(raw), context: self.clone() }))),
            Err(sys::CallError::Failed { code, .. }) => {
                Err(Error::ModuleLoad { code, log: text_before_nul(&log) })
            }
            Err(cause) => Err(cause.into()),
        }
    }
}

/// How long a binary's own header says that it is.
fn claimed_length(image: &[u8]) -> Option<u64> {
    // A header that is itself cut short claims more than any image has.
    let field = |at: usize, bytes: usize| {
        image.get(at..at + bytes).map_or(u64::MAX, |field| {
            field.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte))
        })
    };
    if image.starts_with(FATBIN_MAGIC) {
        return Some(field(6, 2).saturating_add(field(8, 8)));
    }
    // A 64-bit ELF file ends with its tables of segments and of sections.
    let table_end = |offset, entry_size| {
        field(offset, 8)
            .saturating_add(field(entry_size, 2).saturating_mul(field(entry_size + 2, 2)))
    };
    image.starts_with(ELF_MAGIC).then(|| table_end(32, 54).max(table_end(40, 58)))
}

impl Module {
    /// The kernel `name`. Keep the result: it caches what the checks need.
    pub fn function(&self, name: &str) -> Result<Function> {
        let not_found = || Error::FunctionNotFound(name.to_owned());
        let symbol = CString::new(name).map_err(|_| not_found())?;
        let driver = self.0.context.enter()?;
        // SAFETY: the module is loaded, the name is terminated and the pointer is to a local.
        let raw = output(|raw| unsafe {
            driver.cuModuleGetFunction(raw, self.as_raw(), symbol.as_ptr())
        })
        .map_err(|error| {
            if error.code() == Some(CUresult::CUDA_ERROR_NOT_FOUND) { not_found() } else { error }
        })?;
        // SAFETY: a function lives as long as its module, which it is given to hold.
        unsafe { Function::new(&self.0.context, raw, Some(name), self.clone()) }
    }

    /// The driver's handle.
    pub fn as_raw(&self) -> sys::CUmodule {
        self.0.raw.get()
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        let raw = self.raw;
        // SAFETY: no function or graph refers to the module any more.
        self.context.release(move |driver| unsafe { driver.cuModuleUnload(raw.get()) });
    }
}
