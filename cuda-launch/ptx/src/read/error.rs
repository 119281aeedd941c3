//! Why a text is not PTX, and the limits on one.

use std::fmt;

/// The longest text that is read.
pub const MAX_BYTES: usize = 1 << 30;
/// How deep scopes, or brackets, may lie within each other.
pub const MAX_NESTING: usize = 256;

const OUT_OF_MEMORY: &str = "there is not enough memory to read this far";

/// Why a text could not be read as PTX.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// Where, counting from 1.
    pub line: u32,
    /// What is wrong there.
    pub message: String,
}

impl Error {
    #[cold]
    pub(crate) fn at<T>(line: u32, message: impl Into<String>) -> Result<T, Self> {
        Err(Self { line, message: message.into() })
    }

    #[cold]
    pub(crate) fn out_of_memory<T>(line: u32) -> Result<T, Self> {
        Self::at(line, OUT_OF_MEMORY)
    }

    /// Whether the text may be valid, and only the memory for its list of statements was lacking.
    pub fn is_out_of_memory(&self) -> bool {
        self.message == OUT_OF_MEMORY
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for Error {}
