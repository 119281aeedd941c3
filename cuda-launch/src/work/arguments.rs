//! A copy of a kernel's arguments.

use crate::driver::function::{Values, kernel_params};
use cuda_launch_sys::CUDA_KERNEL_NODE_PARAMS;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{null_mut, without_provenance_mut};

const WORD: usize = size_of::<u64>();

/// The keys of a launch's `extra` list, which the header defines as pointers.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Arguments {
    /// For each argument, its size and then its bytes, padded with zeros to whole words.
    words: Vec<u64>,
    /// Whether the kernel was given all its arguments in one buffer, which counts as one argument here.
    is_packed: bool,
}

/// Eight aligned bytes of an argument.
#[derive(Clone, Copy)]
pub(crate) struct Word {
    /// Where it is among all the words, for [`Arguments::set_word`].
    pub(crate) index: usize,
    pub(crate) parameter: usize,
    /// Its offset in that parameter.
    pub(crate) offset: usize,
    /// Whether it is the whole parameter.
    pub(crate) is_whole: bool,
    pub(crate) value: u64,
}

impl Arguments {
    /// Replaces the copy.
    ///
    /// # Safety
    ///
    /// Each of `values` points at as many bytes as its entry of `sizes` says.
    #[inline(always)]
    pub(crate) unsafe fn assign(&mut self, values: &Values, sizes: &[usize]) {
        self.is_packed = false;
        self.words.clear();
        self.words.reserve(sizes.iter().map(|size| 1 + size.div_ceil(WORD)).sum());
        let (start, mut len) = (self.words.as_mut_ptr(), 0);
        // SAFETY: the caller's contract, and there is room for every size and value. An argument's padding
        // is not initialised, but the compiler must take the empty assembly to have written every byte.
        unsafe {
            for (&value, &size) in values.iter().zip(sizes) {
                let (words, next) = (size.div_ceil(WORD), start.add(len + 1));
                start.add(len + words).write(0);
                start.add(len).write(size as u64);
                match size {
                    8 => next.cast::<[MaybeUninit<u8>; 8]>().write(*value.cast()),
                    4 => next.cast::<[MaybeUninit<u8>; 4]>().write(*value.cast()),
                    _ => next.cast::<c_void>().copy_from_nonoverlapping(value, size),
                }
                len += 1 + words;
            }
            std::arch::asm!("/* {} */", in(reg) start, options(nostack, preserves_flags));
            self.words.set_len(len);
        }
    }

    /// The arguments that lie back to back in `bytes`.
    pub(crate) fn from_bytes(sizes: &[usize], mut bytes: &[MaybeUninit<u8>]) -> Self {
        let next = |size: &usize| Some(bytes.split_off(..*size)?.as_ptr().cast_mut().cast());
        let (values, mut copy) = (Vec::from_iter(sizes.iter().map_while(next)), Self::default());
        // SAFETY: each value has its size.
        unsafe { copy.assign(&values, sizes) };
        copy
    }

    /// The arguments of a kernel node, unless it has them one by one and their `sizes` are not known.
    ///
    /// # Safety
    ///
    /// `launch` is as the driver described a node that is still claimed, and `sizes` are its kernel's.
    pub(crate) unsafe fn of_node(
        launch: &CUDA_KERNEL_NODE_PARAMS,
        sizes: Option<&[usize]>,
    ) -> Option<Self> {
        let mut copy = Self::default();
        // SAFETY: the caller's contract. The list `extra` has pairs of a key and a value, up to a null key.
        unsafe {
            if !launch.extra.is_null() {
                let pairs = || {
                    let keys = (0..).step_by(2).map(|at| launch.extra.add(at));
                    keys.take_while(|key| !(**key).is_null())
                };
                let value_of = |key| pairs().find(|it| (**it).addr() == key).map(|it| *it.add(1));
                copy.assign(&[value_of(BUFFER_POINTER)?], &[*value_of(BUFFER_SIZE)?.cast()]);
                copy.is_packed = true;
            } else if !sizes?.is_empty() {
                let values = std::ptr::NonNull::new(launch.kernelParams)?;
                copy.assign(std::slice::from_raw_parts(values.as_ptr(), sizes?.len()), sizes?);
            }
        }
        Some(copy)
    }

    pub(crate) fn is_packed(&self) -> bool {
        self.is_packed
    }

    /// For each argument, the index of its first word and its size.
    #[inline(always)]
    fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let (first, size) = (next + 1, *self.words.get(next)? as usize);
            next = first + size.div_ceil(WORD);
            Some((first, size))
        })
    }

    /// The bytes of each argument.
    pub(crate) fn bytes(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: each argument's words follow its size, and all are initialised.
        self.places().map(|(first, size)| unsafe {
            std::slice::from_raw_parts(self.words.as_ptr().add(first).cast(), size)
        })
    }

    /// Every eight bytes that could be a pointer.
    pub(crate) fn words(&self) -> impl Iterator<Item = Word> {
        self.places().enumerate().flat_map(move |(parameter, (first, size))| {
            (0..size / WORD).map(move |at| Word {
                index: first + at,
                parameter,
                offset: at * WORD,
                is_whole: size == WORD,
                value: self.words[first + at],
            })
        })
    }

    pub(crate) fn word(&self, parameter: usize, offset: usize) -> Option<Word> {
        let (first, size) = self.places().nth(parameter)?;
        let index = first + offset / WORD;
        let is_whole = size == WORD;
        (offset.is_multiple_of(WORD) && offset + WORD <= size).then(|| Word {
            index,
            parameter,
            offset,
            is_whole,
            value: self.words[index],
        })
    }

    /// `index` is that of a [`Word`] of these arguments.
    pub(crate) fn set_word(&mut self, index: usize, value: u64) {
        self.words[index] = value;
    }

    /// All the sizes and the bytes, as a key for a table.
    pub(crate) fn into_key(self) -> Vec<u64> {
        self.words
    }

    /// Adds an argument of eight bytes.
    #[cfg(feature = "tune")]
    pub(crate) fn push(&mut self, value: u64) {
        self.words.extend([WORD as u64, value]);
    }

    /// Calls `call` with `launch`, which then points at these arguments. The driver only reads them.
    #[inline(always)]
    pub(crate) fn lend<T>(
        &self,
        mut launch: CUDA_KERNEL_NODE_PARAMS,
        call: impl FnOnce(CUDA_KERNEL_NODE_PARAMS) -> T,
    ) -> T {
        const USUAL: usize = 16;
        let address =
            |index: usize| self.words.as_ptr().wrapping_add(index).cast_mut().cast::<c_void>();
        let (mut few, mut many) = ([null_mut(); USUAL], Vec::new());
        if self.is_packed {
            let key = without_provenance_mut;
            few[..4].copy_from_slice(&[
                key(BUFFER_POINTER),
                address(1),
                key(BUFFER_SIZE),
                address(0),
            ]);
            launch.extra = few.as_mut_ptr();
        } else {
            let (mut values, mut count) = (self.places().map(|(first, _)| address(first)), 0);
            for (slot, value) in few.iter_mut().zip(&mut values) {
                (*slot, count) = (value, count + 1);
            }
            if count == USUAL {
                many.extend(few.into_iter().chain(values));
            }
            launch.kernelParams =
                kernel_params(if count < USUAL { &mut few[..count] } else { &mut many });
        }
        call(launch)
    }
}
