//! What a launch gives back.

use super::generated::config::Outputs;
use super::node::Node;

/// What a launch, a copy or a fill gives back. Outside a capture it is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Launched {
    pub(crate) node: Option<Node>,
    pub(crate) outputs: Outputs,
}

impl Launched {
    /// The graph node that it became under capture.
    pub fn node(&self) -> Option<Node> {
        self.node
    }
}
