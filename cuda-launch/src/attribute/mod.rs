//! What every attribute has in common. The attributes themselves are generated from the spec.

pub(crate) mod native;
pub(crate) mod rules;
mod target;

pub use native::NativeAttributes;
pub(crate) use target::Target;

use crate::{Refusal, Result, Version};
use std::fmt;

/// The names that generated code uses.
pub(crate) mod vocabulary {
    pub(crate) use super::{AttributeInfo, Scope, Target, rules};
    pub(crate) use crate::generated::values::*;
    pub(crate) use crate::{
        AsUntimedEvent, BorrowedEvent, DevicePointer, Dim3, Result, Version, sys,
    };
}

/// Where an attribute can be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scope {
    /// On any launch.
    Launch,
    /// On a launch that is being captured.
    Capture,
    /// On a stream, for its later launches.
    Stream,
    /// On a kernel node of a graph.
    Node,
    /// On a function, for all its launches.
    Function,
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Launch => "a launch",
            Self::Capture => "a captured launch",
            Self::Stream => "a stream",
            Self::Node => "a graph node",
            Self::Function => "a function",
        })
    }
}

/// The facts about one attribute; see [`ATTRIBUTES`](crate::ATTRIBUTES).
// Not `Clone`: the getters trust these facts, so nobody else may make or alter one.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AttributeInfo {
    /// Its name in this crate's methods.
    pub name: &'static str,
    /// Its id's name in `cuda.h`.
    pub c_name: &'static str,
    /// Its id.
    pub id: u32,
    /// What it does, in a sentence or two.
    pub summary: &'static str,
    /// Where it can be set. A function attribute with no scope can only be read.
    pub scopes: &'static [Scope],
    /// The first CUDA version that has it; 11.8 stands for that or earlier.
    pub since: Version,
    /// The least compute capability, if it has one.
    pub min_compute: Option<Version>,
    /// The least architecture that the kernel must be compiled for, if it has one.
    pub min_kernel_target: Option<Version>,
    /// Whether the driver is free to ignore it.
    pub hint: bool,
    /// Whether a correct kernel stays correct without it, so that `adapt` may drop it.
    pub droppable: bool,
    /// Whether its value borrows an event.
    pub borrows: bool,
}

impl AttributeInfo {
    /// Whether it can be set in `scope`. What any launch takes, a captured one takes too.
    pub fn allows(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope)
            || (scope == Scope::Capture && self.scopes.contains(&Scope::Launch))
    }

    pub(crate) fn require(&self, scope: Scope) -> Result<()> {
        if self.allows(scope) {
            Ok(())
        } else {
            Err(Refusal::WrongScope { setting: self.name, scope }.into())
        }
    }

    #[inline]
    pub(crate) fn require_driver(&self, found: Version) -> Result<()> {
        rules::driver_has(self.name, None, self.since, found)
    }

    /// A stream or node would keep the event past the borrow.
    pub(crate) fn require_unborrowed(&self) -> Result<()> {
        if self.borrows {
            return Err(Refusal::Invalid {
                setting: self.name,
                problem: "borrows an event, so only its own typed methods can set or get it",
            }
            .into());
        }
        Ok(())
    }
}
