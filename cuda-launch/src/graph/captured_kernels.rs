//! Keeping track of the kernels that this crate launches into a capture, whoever began it.

use super::node_table::{FunctionIndex, Kernel, NodeTable};
use crate::driver::entry::Entered;
use crate::resource::access::LockedCapture;
use crate::resource::function::Function;
use crate::value::config::LaunchConfig;
use crate::value::error::Result;
use crate::value::node::Node;

impl LockedCapture<'_> {
    /// Has the graph keep `function` loaded. In another library's capture there is no index.
    #[inline]
    pub(crate) fn hold(
        &mut self,
        driver: &Entered,
        function: &Function,
    ) -> Result<Option<FunctionIndex>> {
        let key = function.identity();
        let held = match self.table() {
            Some(table) => table.find_function(key).map(Some),
            None => self.contents.held_functions.contains_key(&key).then_some(None),
        };
        held.map_or_else(|| self.hold_new(driver, function), Ok)
    }

    #[cold]
    fn hold_new(&mut self, driver: &Entered, function: &Function) -> Result<Option<FunctionIndex>> {
        let (key, releaser) = (function.identity(), &function.context().state().releaser);
        driver.attach(self.graph(), Box::new(function.clone()), releaser)?;
        self.contents.held_functions.insert(key, 0);
        Ok(self.table().map(|table| table.add_function(key, function.clone())))
    }

    /// The node of the launch just made. The launch stands even if the driver will not say.
    #[inline]
    pub(crate) fn note_launch(
        &mut self,
        driver: &Entered,
        function: Option<FunctionIndex>,
        config: &LaunchConfig,
    ) -> Option<Node> {
        let node = driver.last_captured_node(self.stream())?;
        let (Some(table), Some(function)) = (self.table(), function) else { return Some(node) };
        Some(table.push(node, Some(Kernel { function, config: config.detached() })))
    }

    #[inline]
    fn table(&mut self) -> Option<&mut NodeTable> {
        self.contents.nodes.as_mut()?.downcast_mut()
    }
}
