//! The memory that a launch touches, from its kernel's footprint and its arguments.

use super::options::{Overlap, range_at};
use crate::driver::entry::Entered;
use crate::graph::outline::Launch;
use crate::resource::function::Function;
use crate::value::error::Result;
use crate::value::hindrance::Hindrance;
use crate::value::touch::Touch;
use cuda_launch_ptx::{Argument, ArgumentUse};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Smaller numbers are no addresses, so the driver need not be asked about sizes and counts.
const LEAST_ADDRESS: u64 = 1 << 16;

/// Stands for all the variables whose addresses the driver does not tell.
const UNNAMED_VARIABLES: Range<u64> = 1..2;

/// It remembers the driver's answers, so it serves for one look at a graph.
pub(super) struct Extents<'a> {
    driver: &'a Entered,
    options: &'a Overlap,
    /// The end of each, by its start.
    allocations: BTreeMap<u64, u64>,
}

impl<'a> Extents<'a> {
    pub(super) fn new(driver: &'a Entered, options: &'a Overlap) -> Self {
        Self { driver, options, allocations: BTreeMap::new() }
    }

    /// `function` is what is known of the launch's kernel.
    pub(super) fn touches(
        &mut self,
        function: &Function,
        launch: &Launch,
    ) -> Result<Result<Arc<[Touch]>, Hindrance>> {
        let (footprint, arguments) = match (function.text().footprint(), &launch.arguments) {
            (Ok(footprint), Some(arguments)) => (footprint, arguments),
            (footprint, _) => return Ok(footprint.and(Err(Hindrance::UnknownArguments))),
        };
        if let Some(place) = &footprint.communicates {
            return Ok(Err(Hindrance::Communicates(place.clone().into())));
        }
        let mut failure = Ok(());
        let uses = footprint.buffers(|parameter, offset| match arguments.word(parameter, offset) {
            Some(0) => Argument::Null,
            Some(word) => match self.allocation_at(word) {
                Ok(Some(_)) => Argument::Buffer,
                other => {
                    other.err().into_iter().for_each(|error| failure = Err(error));
                    Argument::Other
                }
            },
            None => Argument::Other,
        });
        let uses = match failure.map(|()| uses)? {
            Ok(uses) => uses,
            Err(cause) => return Ok(Err(Hindrance::Untraced(cause.into()))),
        };

        let mut touches = Vec::with_capacity(uses.len() + footprint.variables.len());
        let address_of =
            |it: &ArgumentUse| arguments.word(it.parameter, it.offset).unwrap_or_default();
        for used in &uses {
            let (parameter, address) = (used.parameter, address_of(used));
            let argument = arguments.is_one_word(parameter).then_some((parameter, address));
            touches.push(Touch { argument, ..self.touch(address, used.usage.writes)? });
        }
        // A loop down from `end` to `begin` goes through a pointer that may be the next buffer's start.
        let is_only_a_bound =
            |word: &u64| *word >= LEAST_ADDRESS && uses.iter().all(|it| address_of(it) != *word);
        for begin in arguments.words().filter(is_only_a_bound) {
            let below = self.touch(begin, false)?;
            let ends = uses.iter().filter(|it| address_of(it) == below.extent.end);
            touches.extend(ends.map(|end| Touch { writes: end.usage.writes, ..below.clone() }));
        }
        for variable in &footprint.variables {
            let address = function.variable_address(&variable.name)?.unwrap_or_default();
            touches.push(self.touch(address, variable.usage.writes)?);
        }
        Ok(Ok(touches.into()))
    }

    fn touch(&mut self, address: u64, writes: bool) -> Result<Touch> {
        let whole = self.allocation_around(address)?;
        let part = self.options.declared_buffer_at(address);
        let part = part.map(|part| part.start.max(whole.start)..part.end.min(whole.end));
        Ok(Touch {
            allocation: whole.clone(),
            is_part: part.is_some(),
            extent: part.unwrap_or(whole),
            writes,
            argument: None,
        })
    }

    pub(super) fn allocation_around(&mut self, address: u64) -> Result<Range<u64>> {
        Ok(self.allocation_at(address)?.unwrap_or(UNNAMED_VARIABLES))
    }

    fn allocation_at(&mut self, address: u64) -> Result<Option<Range<u64>>> {
        let known = range_at(&self.allocations, address);
        if known.is_some() || address < LEAST_ADDRESS {
            return Ok(known);
        }
        let found = self.driver.allocation_at(address)?;
        self.allocations.extend(found.iter().map(|range| (range.start, range.end)));
        Ok(found)
    }
}
