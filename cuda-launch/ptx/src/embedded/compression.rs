//! Decompresses a fatbin's member without trusting the size that its header claims.

use crate::read::error::MAX_BYTES;
use ruzstd::decoding::StreamingDecoder;
use std::io::Read;

/// One byte of an LZ4 block adds at most this many bytes to the output.
const MAX_LZ4_RATIO: usize = 255;

/// How bytes are stored. `size` is the claimed size after decompression.
#[derive(Clone, Copy)]
pub(super) enum Compression {
    None,
    Lz4 { size: usize },
    Zstd { size: usize },
}

impl Compression {
    /// The content of `stored`, or `None` if it is damaged or decompresses to more than `limit` bytes.
    ///
    /// Even on failure, `buffer` ends with as many bytes as were produced: at most `limit` + 1.
    pub(super) fn decompress<'a>(
        self,
        stored: &'a [u8],
        limit: usize,
        buffer: &'a mut Vec<u8>,
    ) -> Option<&'a [u8]> {
        buffer.clear();
        let (size, produced) = match self {
            Self::None => return Some(stored),
            Self::Lz4 { size } | Self::Zstd { size } if size > MAX_BYTES => return None,
            Self::Lz4 { size } if size / MAX_LZ4_RATIO > stored.len() => return None,
            Self::Lz4 { size } => {
                buffer.resize(size.min(limit.saturating_add(1)), 0);
                (size, lz4_flex::block::decompress_into(stored, buffer).ok()?)
            }
            Self::Zstd { size } => {
                // The buffer grows with the real output, so a false size allocates nothing.
                let decoder = StreamingDecoder::new(stored).ok()?;
                (size, decoder.take(size.min(limit) as u64 + 1).read_to_end(buffer).ok()?)
            }
        };
        (produced == size && size <= limit).then_some(buffer)
    }
}
