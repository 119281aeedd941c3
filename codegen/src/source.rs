//! A text file as people save it, reduced to plain UTF-8 with `\n` line ends.

use crate::{Error, Result};
use std::io::Read;
use std::ops::Range;
use std::path::Path;

/// The largest spec file that is read.
pub const MAX_SPEC_BYTES: u64 = 1 << 20;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A file's text, and the name that messages give it.
#[derive(Clone, Debug)]
pub struct Source {
    /// The path to show.
    pub name: String,
    /// The text, with no byte order mark and no `\r\n`.
    pub text: String,
    had_mark: bool,
    had_crlf: bool,
}

/// A value and where in its file it was written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct At<T> {
    /// What was written.
    pub value: T,
    /// Its bytes in [`Source::text`].
    pub span: Range<usize>,
}

impl Source {
    /// Normalises `text`.
    pub fn new(name: &str, text: &str) -> Self {
        Self {
            name: name.to_owned(),
            text: text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).replace("\r\n", "\n"),
            had_mark: text.starts_with(BYTE_ORDER_MARK),
            had_crlf: text.contains("\r\n"),
        }
    }

    /// Reads the spec file `name` of the checkout at `root`.
    pub fn read(root: &Path, name: &str) -> Result<Self> {
        let path = root.join(name);
        let mut bytes = Vec::new();
        std::fs::File::open(&path)
            .and_then(|file| file.take(MAX_SPEC_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| Error::io("read", &path, cause))?;
        if bytes.len() as u64 > MAX_SPEC_BYTES {
            return Err(format!("{name} is over 1 MiB, the most that a spec may be").into());
        }
        // Without a mark, UTF-16 shows as zero bytes among the first characters.
        if matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, _, ..] | [_, 0, ..]) {
            return Err(format!("{name} is saved as UTF-16 or UTF-32; save it as UTF-8").into());
        }
        match std::str::from_utf8(&bytes) {
            Ok(text) => Ok(Self::new(name, text)),
            Err(cause) => {
                let line = bytes[..cause.valid_up_to()].split(|&byte| byte == b'\n').count();
                Err(format!("{name}:{line} is not UTF-8; save the file as UTF-8").into())
            }
        }
    }

    /// `text` with this file's byte order mark and line ends, for writing an edit back.
    pub fn in_own_style(&self, text: &str) -> String {
        let mark = self.had_mark.then_some(BYTE_ORDER_MARK);
        let text = if self.had_crlf { text.replace('\n', "\r\n") } else { text.to_owned() };
        mark.into_iter().chain(text.chars()).collect()
    }
}
