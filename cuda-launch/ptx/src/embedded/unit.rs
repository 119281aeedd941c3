//! What [`find`](super::find) returns.

use super::compression::Compression;
use super::limit::Error;
use std::fmt;

/// One fatbin, one bare cubin or one plain PTX text. A unit has at least one text or cubin.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Unit {
    /// The PTX texts, in the file's order.
    pub texts: Vec<Text>,
    /// The machine code, in the file's order.
    pub cubins: Vec<Cubin>,
}

/// A PTX text, which is kept as the file stores it, compressed or not.
#[derive(Clone)]
pub struct Text {
    pub(super) target: u32,
    pub(super) kernels: Vec<String>,
    pub(super) options: String,
    pub(super) compression: Compression,
    pub(super) stored: Box<[u8]>,
}

/// A description of a cubin. The machine code is not kept.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cubin {
    /// The architecture: 90 for `sm_90` and `sm_90a`.
    pub target: u32,
    /// The names of the kernels that the cubin defines.
    pub kernels: Vec<String>,
    /// ptxas's release, such as `(13, 0)`. `None` if the cubin does not say, or was linked from the
    /// output of several releases.
    pub assembler: Option<(u32, u32)>,
    /// ptxas's options, such as `-arch sm_90 -m 64`; for a linked cubin, those of all its parts.
    /// `None` if the cubin does not say. ptxas 12.8 records them for `sm_100` but not for `sm_90`.
    pub options: Option<String>,
}

impl Text {
    /// The architecture that the text was written for: 90 for `sm_90` and `sm_90a`.
    pub fn target(&self) -> u32 {
        self.target
    }

    /// The names of the text's `.entry` kernels, found by a quick scan and not by a full parse.
    pub fn kernels(&self) -> &[String] {
        &self.kernels
    }

    /// The ptxas options in the fatbin member's header, which the driver applies when it compiles
    /// the text. Empty if there are none, and for a text outside a fatbin.
    pub fn options(&self) -> &str {
        &self.options
    }

    /// The PTX, without a final NUL. Each call decompresses it again.
    pub fn read(&self) -> Result<String, Error> {
        let mut buffer = Vec::new();
        let content = self.compression.decompress(&self.stored, usize::MAX, &mut buffer);
        let text = content.and_then(up_to_nul).map(str::to_owned);
        text.ok_or_else(|| Error { message: "the PTX text cannot be decompressed".to_owned() })
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Text")
            .field("target", &self.target)
            .field("kernels", &self.kernels)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

/// The bytes before the first NUL, or all the bytes if there is none. `None` if they are not UTF-8.
pub(super) fn up_to_nul(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(&bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]).ok()
}
