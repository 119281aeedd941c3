//! A value for each of some nodes.

use crate::Node;

/// A sorted list. A `BTreeMap` in its place would be a tenth of this crate's code to compile.
pub(super) struct ByNode<T>(Vec<(Node, Box<T>)>);

impl<T> Default for ByNode<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> ByNode<T> {
    #[inline]
    fn position(&self, node: Node) -> Result<usize, usize> {
        self.0.binary_search_by_key(&node, |(other, _)| *other)
    }

    pub(super) fn get(&self, node: Node) -> Option<&T> {
        Some(&self.0[self.position(node).ok()?].1)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, node: Node) -> Option<&mut T> {
        let index = self.position(node).ok()?;
        Some(&mut self.0[index].1)
    }

    pub(super) fn insert(&mut self, node: Node, value: T) {
        match self.position(node) {
            Ok(index) => *self.0[index].1 = value,
            Err(index) => self.0.insert(index, (node, Box::new(value))),
        }
    }

    pub(super) fn remove(&mut self, node: Node) {
        self.0.retain(|(other, _)| *other != node);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Node, &T)> {
        self.0.iter().map(|(node, value)| (*node, &**value))
    }
}
