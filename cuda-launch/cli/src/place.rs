//! An instruction of PTX or of machine code, and where it came from.

use std::fmt;

pub struct Place {
    pub instruction: String,
    pub location: Location,
    /// What it was compiled from, and then each call that this was inlined at.
    pub source: Vec<SourcePosition>,
}

pub enum Location {
    /// A line of PTX, and its text unless that is too long to show.
    Line { number: u32, text: Option<String> },
    /// A distance in bytes from the start of the section that holds the instruction's function.
    /// `function` is its symbol, or `None` for the kernel itself.
    Offset { function: Option<String>, offset: u64 },
}

pub struct SourcePosition {
    pub file: String,
    pub line: u32,
    pub column: Option<u32>,
}

impl From<cuda_launch_ptx::Place> for Place {
    fn from(place: cuda_launch_ptx::Place) -> Self {
        let source = place.source.into_iter().map(|it| SourcePosition {
            file: it.file,
            line: it.line,
            column: Some(it.column).filter(|column| *column > 0),
        });
        Self {
            instruction: place.instruction,
            location: Location::Line { number: place.line, text: None },
            source: source.collect(),
        }
    }
}

impl fmt::Display for SourcePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        self.column.map_or(Ok(()), |column| write!(f, ":{column}"))
    }
}
