//! Kernel arguments built at run time.

use super::arguments::sealed::{Many, Value};
use super::arguments::{Buffers, Call, KernelArg, KernelArgs, lend_each};
use super::backing::Backing;
use super::stream::BorrowedStream;
use crate::driver::function::Values;
use crate::value::argument_kind::ArgumentKind;
use crate::value::error::Result;
use crate::value::pointer::DevicePointer;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

/// Arguments gathered at run time, for kernels that are generated. Launch with `&mut list`, as
/// often as you like: only building it allocates.
#[derive(Default)]
pub struct ArgList<'a> {
    /// The values that are known already, each starting on a word of its own.
    words: Vec<MaybeUninit<u128>>,
    starts: Vec<usize>,
    sizes: Vec<usize>,
    kinds: Vec<ArgumentKind>,
    buffers: Vec<Option<Arc<Backing>>>,
    /// The arguments whose value is known only at the launch, by position.
    memory: Vec<(usize, Box<dyn Value + 'a>)>,
    values: Vec<*mut c_void>,
}

impl<'a> ArgList<'a> {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an argument.
    pub fn push<A: KernelArg + 'a>(&mut self, argument: A) -> &mut Self {
        let buffer = argument.backing_of_argument().cloned();
        if A::IS_OWN_VALUE {
            // SAFETY: such an argument is at least `SIZE` bytes long.
            unsafe { self.push_raw((&raw const argument).cast(), A::SIZE) };
        } else {
            self.memory.push((self.len(), Box::new(argument)));
            self.push_bytes(&[0; size_of::<DevicePointer>()]);
        }
        let last = self.len() - 1;
        (self.sizes[last], self.kinds[last], self.buffers[last]) = (A::SIZE, A::KIND, buffer);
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
        self.kinds.push(ArgumentKind::Bytes);
        self.buffers.push(None);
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
        self.kinds.clear();
        self.buffers.clear();
        self.memory.clear();
        self.values.clear();
    }

    /// The words move as the list grows, so they are pointed at only when it is used.
    fn point_at_words(&mut self) {
        let words = self.words.as_mut_ptr();
        for (value, start) in self.values.iter_mut().zip(&self.starts) {
            *value = words.wrapping_add(*start).cast();
        }
    }
}

impl Many for &mut ArgList<'_> {
    fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    fn kinds(&self) -> &[ArgumentKind] {
        &self.kinds
    }

    fn is_tracked(&self) -> bool {
        self.memory.iter().any(|(_, memory)| memory.is_tracked())
    }

    fn has_buffers(&self) -> bool {
        self.buffers.iter().any(Option::is_some)
    }

    fn buffers(&self) -> Vec<Option<Arc<Backing>>> {
        self.buffers.clone()
    }

    fn with_values<R>(&mut self, call: impl FnOnce(&mut Values, &[usize], &Buffers) -> R) -> R {
        let list = &mut **self;
        list.point_at_words();
        for (position, memory) in &mut list.memory {
            let value = &mut list.values[*position];
            // SAFETY: `push` gave the argument a zeroed address in a word, which has the alignment for one.
            *value = memory.locate(unsafe { &mut *value.cast::<DevicePointer>() });
        }
        call(&mut list.values, &list.sizes, &list.buffers)
    }

    fn lend(&mut self, stream: &BorrowedStream, call: &mut Call) -> Result<()> {
        self.point_at_words();
        lend_each(&mut self.memory, &mut self.values, stream, call)
    }
}

impl KernelArgs for &mut ArgList<'_> {}

impl std::fmt::Debug for ArgList<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ArgList").field("sizes", &self.sizes).finish_non_exhaustive()
    }
}
