//! Keeping track of the kernels that this crate launches into a capture, whoever began it.

use super::node_table::{FunctionIndex, NodeTable};
use crate::context::captures::{CaptureContents, HeldFunction};
use crate::driver::entry::Entered;
use crate::resource::access::LockedCapture;
use crate::resource::function::Function;
use crate::value::error::Result;
use crate::value::native::NativeAttributes;
use crate::value::node::Node;
use cuda_launch_sys::CUlaunchConfig;

impl LockedCapture<'_> {
    /// Has the graph keep `function` loaded. Its facts have just been compared with the driver's,
    /// under the lock of its context's changes to functions.
    pub(crate) fn hold(&mut self, driver: &Entered, function: &Function) -> Result<HeldFunction> {
        let key = function.identity();
        let index = match self.contents.held_functions.get(&key) {
            Some(held) => held.index,
            None => {
                let releaser = &function.context().state().releaser;
                driver.attach(self.graph(), Box::new(function.clone()), releaser)?;
                self.contents.table().map(|table| table.add_function(key, function.clone()).0)
            }
        };
        let checked_at = function.context().state().function_changes.mark();
        let held = HeldFunction { index, checked_at };
        self.contents.held_functions.insert(key, held);
        Ok(held)
    }
}

impl CaptureContents {
    /// Notes that a launch became `node`, and returns that as a node of the capture's graph.
    #[inline(always)]
    pub(crate) fn add_kernel(
        &mut self,
        node: Node,
        function: HeldFunction,
        shape: &CUlaunchConfig,
        native: &NativeAttributes,
    ) -> Node {
        match (self.table(), function.index) {
            (Some(table), Some(index)) => {
                table.push_kernel(node, FunctionIndex(index), shape, native)
            }
            _ => node,
        }
    }

    #[inline]
    fn table(&mut self) -> Option<&mut NodeTable> {
        self.nodes.as_mut()?.downcast_mut()
    }
}
