//! Device memory as a tensor library has it, in a program with `serve_allocations!`.
//!
//! It calls the functions behind that macro, since the stand-in defines the same symbols.

use cuda_launch::served_calls;
use cuda_launch::sys::{CUresult, CUstream};
use cuda_launch::{BorrowedMemory, DeviceBuffer, DevicePointer, Result, Stream};

/// Words that are allocated and freed in the order of one stream.
#[derive(Debug)]
pub struct Tensor<'s> {
    stream: &'s Stream,
    /// Where they are.
    pub address: DevicePointer,
    /// How many there are.
    pub len: usize,
}

fn call(stream: &Stream, call: impl FnOnce(CUstream) -> CUresult) {
    assert_eq!(
        stream.context().with_current(|| call(stream.as_raw())).unwrap(),
        CUresult::CUDA_SUCCESS
    );
}

impl<'s> Tensor<'s> {
    /// Its values are arbitrary.
    pub fn new(stream: &'s Stream, len: usize) -> Self {
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        call(stream, |raw| unsafe { served_calls::allocate(&mut address, 4 * len, raw) });
        Self { stream, address: DevicePointer(address), len }
    }

    /// The values are gone as soon as they have been given to the driver.
    pub fn from_vec(stream: &'s Stream, mut values: Vec<u32>) -> Self {
        let tensor = Self::new(stream, values.len());
        tensor.upload(stream, &values);
        values.fill(u32::MAX);
        std::hint::black_box(values);
        tensor
    }

    /// Gives its first words these values, in the order of `stream`.
    pub fn upload(&self, stream: &Stream, values: &[u32]) {
        assert!(values.len() <= self.len);
        // SAFETY: both ends have that many words.
        call(stream, |raw| unsafe {
            served_calls::upload(self.address.0, values.as_ptr().cast(), size_of_val(values), raw)
        });
    }

    /// Has it freed in the order of `stream`, which must come after all its uses.
    pub fn freed_on(mut self, stream: &'s Stream) -> Self {
        self.stream = stream;
        self
    }

    /// Its words in `range`, for a copy or a fill on its stream.
    pub fn part(&self, range: std::ops::Range<usize>) -> BorrowedMemory<'_, u32> {
        assert!(range.end <= self.len);
        // SAFETY: the words are its own, and it is freed after the work of its stream.
        unsafe {
            BorrowedMemory::from_raw(
                DevicePointer(self.address.0 + 4 * range.start as u64),
                range.len(),
            )
        }
    }

    /// Its values, after the work of its stream.
    pub fn to_vec(&self) -> Result<Vec<u32>> {
        let mut copy = DeviceBuffer::zeroed(self.stream.context(), self.len)?;
        self.stream.copy(&mut copy, &self.part(0..self.len))?;
        copy.to_vec(self.stream)
    }
}

impl Drop for Tensor<'_> {
    fn drop(&mut self) {
        // SAFETY: all its uses are on this stream, and come before this.
        call(self.stream, |raw| unsafe { served_calls::free(self.address.0, raw) });
    }
}
