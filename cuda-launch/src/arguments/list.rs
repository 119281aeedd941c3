//! Kernel arguments built at run time.

use super::{Call, KernelArg, KernelArgs, Many, On, Values};
use crate::{DevicePointer, Result};
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// Arguments gathered at run time, for kernels that are generated. Launch with `&mut list`, as
/// often as you like: only building it allocates.
#[derive(Default)]
pub struct ArgList<'a> {
    /// The values that are known already, each starting on a word of its own.
    words: Vec<MaybeUninit<u128>>,
    starts: Vec<usize>,
    sizes: Vec<usize>,
    /// The arguments whose value is known only at the launch, by position.
    memory: Vec<(usize, Box<Lender<'a>>)>,
    values: Vec<*mut c_void>,
}

type Lender<'a> = dyn FnMut(On, &mut dyn FnMut(*mut c_void) -> Result<()>) -> Result<()> + 'a;

impl<'a> ArgList<'a> {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an argument.
    pub fn push<A: KernelArg + 'a>(&mut self, mut argument: A) -> &mut Self {
        if A::IS_OWN_VALUE {
            // SAFETY: such an argument is `SIZE` bytes long.
            unsafe { self.push_raw((&raw const argument).cast(), A::SIZE) };
        } else {
            self.memory.push((self.len(), Box::new(move |on, next| argument.lend(on, next))));
            self.push_bytes(&[0; size_of::<DevicePointer>()]);
        }
        self
    }

    /// Adds an argument whose type is known only at run time.
    pub fn push_bytes(&mut self, bytes: &[u8]) -> &mut Self {
        // SAFETY: the pointer and the length are a slice's.
        unsafe { self.push_raw(bytes.as_ptr().cast(), bytes.len()) };
        self
    }

    /// # Safety
    ///
    /// `size` bytes can be read at `value`; they may be padding.
    unsafe fn push_raw(&mut self, value: *const c_void, size: usize) {
        let start = self.words.len();
        self.words.resize(start + size.div_ceil(size_of::<u128>()), MaybeUninit::uninit());
        // SAFETY: the caller's contract, and `words` has just grown by at least `size` bytes.
        unsafe {
            self.words[start..]
                .as_mut_ptr()
                .cast::<u8>()
                .copy_from_nonoverlapping(value.cast(), size)
        };
        self.starts.push(start);
        self.sizes.push(size);
        self.values.push(std::ptr::null_mut());
    }

    /// How many arguments it has.
    pub fn len(&self) -> usize {
        self.sizes.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.sizes.is_empty()
    }

    /// Removes every argument and keeps the storage.
    pub fn clear(&mut self) {
        self.words.clear();
        self.starts.clear();
        self.sizes.clear();
        self.memory.clear();
        self.values.clear();
    }
}

impl Many for &mut ArgList<'_> {
    fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    fn lend(&mut self, on: On, call: &mut Call) -> Result<()> {
        let words = self.words.as_mut_ptr();
        for (value, start) in self.values.iter_mut().zip(&self.starts) {
            *value = words.wrapping_add(*start).cast();
        }
        lend_memory(&mut self.memory, &mut self.values, on, &mut |values| call(values, &self.sizes))
    }
}

fn lend_memory(
    memory: &mut [(usize, Box<Lender>)],
    values: &mut Values,
    on: On,
    call: &mut dyn FnMut(&mut Values) -> Result<()>,
) -> Result<()> {
    let Some(((position, lend), rest)) = memory.split_first_mut() else { return call(values) };
    lend(on, &mut |value| {
        values[*position] = value;
        lend_memory(rest, values, on, call)
    })
}

impl KernelArgs for &mut ArgList<'_> {}

impl std::fmt::Debug for ArgList<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ArgList").field("sizes", &self.sizes).finish_non_exhaustive()
    }
}
