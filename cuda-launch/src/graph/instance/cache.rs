//! A bounded cache of instances.

use super::handle::{GraphExec, Instantiation};
use super::whole_update::UpdateOutcome;
use crate::graph::handle::Graph;
use crate::value::decline::DeclinedUpdate;
use crate::value::error::Result;
use crate::value::rules;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

/// Instances by a key of the caller's, such as the batch size. When it is full, a new one takes the
/// place of the one that was used longest ago. A failure leaves it as it was, with the one exception
/// of [`GraphExec::update_or_instantiate`].
///
/// ```no_run
/// # use cuda_launch::*;
/// # fn serve(stream: &Stream, step: &Function, batches: &[u32]) -> Result<()> {
/// let mut cache = GraphCache::new(8)?;
/// for &batch in batches {
///     // SAFETY: the kernel takes no arguments.
///     let record = |_: &Capture| unsafe { step.launch(stream, &LaunchConfig::new(batch, 256), ()) }.map(drop);
///     unsafe { cache.get_or_instantiate(batch, || stream.capture(record))?.launch(stream)? };
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct GraphCache<K> {
    entries: HashMap<K, Entry>,
    capacity: usize,
    options: Instantiation,
    /// Counts the uses.
    clock: u64,
    instantiations: u64,
    last_declined: Option<Arc<DeclinedUpdate>>,
}

#[derive(Debug)]
struct Entry {
    instance: GraphExec,
    last_use: u64,
}

impl<K: Eq + Hash> GraphCache<K> {
    /// An empty cache for up to `capacity` instances, which is at least 1.
    pub fn new(capacity: usize) -> Result<Self> {
        Self::with_options(capacity, Instantiation::default())
    }

    /// The same, with options for its instances.
    pub fn with_options(capacity: usize, options: Instantiation) -> Result<Self> {
        rules::in_range("capacity", capacity as i128, 1, usize::MAX as i128)?;
        Ok(Self {
            entries: HashMap::new(),
            capacity,
            options,
            clock: 0,
            instantiations: 0,
            last_declined: None,
        })
    }

    /// The instance for `key`, if there is one.
    pub fn get(&mut self, key: &K) -> Option<&mut GraphExec> {
        self.clock += 1;
        let entry = self.entries.get_mut(key)?;
        entry.last_use = self.clock;
        Some(&mut entry.instance)
    }

    /// The instance for `key`. If there is none, `make` is called for the graph to instantiate.
    pub fn get_or_instantiate(
        &mut self,
        key: K,
        make: impl FnOnce() -> Result<Graph>,
    ) -> Result<&mut GraphExec> {
        let new = (!self.entries.contains_key(&key))
            .then(|| make()?.instantiate_with(self.options))
            .transpose()?;
        Ok(self.use_entry(key, new))
    }

    /// The instance for `key`, doing what `graph` does: [updated](GraphExec::update) if there is one
    /// that can be, and otherwise new.
    pub fn update_or_instantiate(&mut self, key: K, graph: &Graph) -> Result<&mut GraphExec> {
        let Some(entry) = self.entries.get_mut(&key) else {
            let new = graph.instantiate_with(self.options)?;
            return Ok(self.use_entry(key, Some(new)));
        };
        if let UpdateOutcome::Instantiated(declined) =
            entry.instance.update_or_instantiate(graph)?
        {
            self.instantiations += 1;
            self.last_declined = Some(declined);
        }
        Ok(self.use_entry(key, None))
    }

    /// `new` is the instance, if the cache has none for `key`.
    fn use_entry(&mut self, key: K, new: Option<GraphExec>) -> &mut GraphExec {
        if new.is_some() && self.entries.len() >= self.capacity {
            let oldest = self.entries.values().map(|entry| entry.last_use).min();
            self.entries.retain(|_, entry| Some(entry.last_use) != oldest);
        }
        self.clock += 1;
        self.instantiations += u64::from(new.is_some());
        let add =
            || Entry { instance: new.expect("a key's hash or equality changed"), last_use: 0 };
        let entry = self.entries.entry(key).or_insert_with(add);
        entry.last_use = self.clock;
        &mut entry.instance
    }

    /// How many instances it has made so far. If this grows with the steps, the cache is too small or
    /// its updates are [declined](Self::last_declined).
    pub fn instantiations(&self) -> u64 {
        self.instantiations
    }

    /// Why it last replaced an instance that it was to update.
    pub fn last_declined(&self) -> Option<&DeclinedUpdate> {
        self.last_declined.as_deref()
    }

    /// Takes the instance for `key` out.
    pub fn remove(&mut self, key: &K) -> Option<GraphExec> {
        self.entries.remove(key).map(|entry| entry.instance)
    }

    /// Drops every instance, and with them what only they keep alive.
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    /// How many instances it has.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}
