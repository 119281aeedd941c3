//! What stands in the way of calling a kernel safe, and where.

use std::fmt;

/// Why a kernel is not known to be safe as the consumer of a programmatic dependent launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// It touches memory, and has no wait at all.
    NeverWaits,
    /// Some thread may touch memory before it has waited.
    AccessBeforeWait,
    /// It has a non-coherent load, which ptxas may move above the wait.
    MovableLoad,
    /// Before the wait, it goes to code that cannot be followed.
    CannotJudge,
}

impl Fault {
    /// Every fault, from the most certain.
    pub const ALL: &[Self] =
        &[Self::NeverWaits, Self::AccessBeforeWait, Self::MovableLoad, Self::CannotJudge];

    /// A name that does not change between releases.
    pub const fn name(self) -> &'static str {
        match self {
            Self::NeverWaits => "never-waits",
            Self::AccessBeforeWait => "access-before-wait",
            Self::MovableLoad => "movable-load",
            Self::CannotJudge => "cannot-judge",
        }
    }

    /// What the kernel's author can do about it.
    pub const fn remedy(self) -> &'static str {
        match self {
            Self::NeverWaits => "call `cudaGridDependencySynchronize()` before the first access",
            Self::AccessBeforeWait => {
                "make every thread wait first, or name the parameter as constant if no running kernel writes its memory"
            }
            Self::MovableLoad => {
                "remove `__restrict__` or `__ldg` from that pointer, or name the parameter as constant if no running kernel writes its memory"
            }
            Self::CannotJudge => "wait before this instruction",
        }
    }
}

/// What the kernel does, to follow its name.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NeverWaits => "touches memory and never waits",
            Self::AccessBeforeWait => "touches memory before the wait",
            Self::MovableLoad => "has a non-coherent load that ptxas may move above the wait",
            Self::CannotJudge => "cannot be judged, as it leaves its own code before the wait",
        })
    }
}

/// A fault, and the first instruction that has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What is wrong.
    pub fault: Fault,
    /// Where.
    pub place: Place,
}

/// An instruction or a declaration of the PTX.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// Its text, on one line.
    pub instruction: String,
    /// Its line in the PTX, counting from 1.
    pub line: u32,
    /// What it was compiled from, if the PTX has a line table. For inlined code, each call that it
    /// was inlined at follows, so the last is in the function's own source.
    pub source: Vec<SourceLine>,
}

/// A position in the source that the PTX was compiled from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceLine {
    /// The file's path, as the compiler had it.
    pub file: String,
    /// The line, counting from 1.
    pub line: u32,
    /// The column, counting from 1, or 0 if it is not known.
    pub column: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let printable = self.file.replace(char::is_control, "\u{fffd}");
        write!(f, "{printable}:{}", self.line)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` at ", self.instruction)?;
        match &self.source[..] {
            [] => write!(f, "line {} of the PTX", self.line),
            [only] => write!(f, "{only}"),
            [innermost, .., outermost] => write!(f, "{outermost} (inlined from {innermost})"),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.fault, self.place)
    }
}
