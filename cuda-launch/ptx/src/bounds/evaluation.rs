//! The values of sources and of results, for one launch.

use super::code::{Action, Function, Operation, Product, Source, Type};
use super::condition::Condition;
use super::linear::{Interval, Linear};
use super::reach::LaunchValues;
use super::state::{State, Value};
use super::symbols::{Pointee, Symbols};
use crate::read::declaration::Constraints;

/// The arguments and the thread and block indices of a launch. `None` is an unknown value.
pub(super) struct Inputs<'a> {
    launch: &'a LaunchValues<'a>,
    /// The index and the size along each axis.
    threads: [Option<(Linear, Linear)>; 3],
    blocks: [Option<(Linear, Linear)>; 3],
    lane: Option<Linear>,
}

/// Computes values on one path.
pub(super) struct Evaluation<'a, 'b> {
    pub(super) inputs: &'b Inputs<'a>,
    pub(super) state: &'b mut State<'a>,
}

impl<'a> Inputs<'a> {
    pub(super) fn new(launch: &'a LaunchValues, asked: Constraints, symbols: &Symbols) -> Self {
        let index = |size: u32| symbols.number(Interval::new(0, i128::from(size) - 1));
        let axes = |sizes: [u32; 3], are_true: bool| {
            sizes.map(|size| Some((index(size).filter(|_| are_true)?, i128::from(size).into())))
        };
        // The driver may replace the block size with the kernel's `.reqntid`, and multiply the grid by the
        // cluster size.
        let threads = axes(launch.block, asked.required_block.is_none_or(|it| it == launch.block));
        let blocks = axes(launch.grid, !asked.grid_counts_clusters);
        Self { launch, threads, blocks, lane: index(32) }
    }

    /// Narrows the launch to thread 0 of block 0.
    pub(super) fn of_first_thread(mut self) -> Self {
        let indices =
            self.threads.iter_mut().chain(&mut self.blocks).flatten().map(|(index, _)| index);
        indices.chain(&mut self.lane).for_each(|index| *index = Linear::default());
        self
    }

    fn argument(&self, parameter: usize, start: usize, of: Type, all: &Symbols) -> Option<Linear> {
        let end = start.checked_add(of.bits as usize / 8)?;
        let bytes = self.launch.arguments.get(parameter)?.get(start..end)?;
        let mut pointers = self.launch.pointers.iter();
        if of.bits == 64 && self.launch.pointers.contains(&(parameter, start)) {
            Some(all.address(Pointee::Argument { parameter, offset: start }))
        } else if pointers
            .any(|it| it.0 == parameter && it.1 < end && start < it.1.saturating_add(8))
        {
            None
        } else {
            let number = bytes.iter().rev().fold(0, |all, byte| all << 8 | i128::from(*byte));
            Some(of.wrap(number).into())
        }
    }
}

fn number(sum: Linear, bits: u32) -> Value {
    Value::Number { sum: sum.reduced(bits), bits }
}

/// A load or a conversion extends its result to the width of the register, whatever that is.
fn extended(sum: Linear) -> Value {
    number(sum, 64)
}

impl Evaluation<'_, '_> {
    fn value(&self, source: Source) -> Option<Value> {
        let (inputs, symbols) = (self.inputs, self.state.facts.symbols);
        Some(extended(match source {
            Source::Register(register) => return self.state.get(register).cloned(),
            Source::Literal(literal) => i128::from(literal).into(),
            Source::ThreadIndex(axis) => inputs.threads[axis]?.0,
            Source::BlockSize(axis) => inputs.threads[axis]?.1,
            Source::BlockIndex(axis) => inputs.blocks[axis]?.0,
            Source::GridSize(axis) => inputs.blocks[axis]?.1,
            Source::Lane => inputs.lane?,
            Source::Variable(index) => symbols.address(Pointee::Variable(index)),
            Source::Parameter(position) => symbols.address(Pointee::Parameter(position)),
            Source::Unknown => return None,
        }))
    }

    /// Stores a fresh symbol in an unknown register, so that what a branch shows about the register applies to
    /// its later uses.
    fn remember(&mut self, source: Source, value: Value) {
        if let Source::Register(register) = source {
            self.state.set(register, Some(value));
        }
    }

    /// A sum that has the source's low bits.
    pub(super) fn low_bits(&mut self, source: Source, of: Type) -> Option<Linear> {
        match self.value(source) {
            Some(Value::Number { sum, bits }) if bits >= of.bits => Some(sum.reduced(of.bits)),
            _ => {
                let sum = self.state.facts.any(of)?;
                self.remember(source, Value::Number { sum, bits: of.bits });
                Some(sum)
            }
        }
    }

    /// The source's value in the type `of`.
    pub(super) fn exact(&mut self, source: Source, of: Type) -> Option<Linear> {
        let sum = self.low_bits(source, of)?;
        self.state.facts.interpret(&sum, of)
    }

    fn constant(&mut self, source: Source) -> Option<u32> {
        let sum = self.exact(source, Type::unsigned(32))?;
        self.state.facts.only_value(&sum)?.try_into().ok()
    }

    pub(super) fn predicate(&mut self, source: Source) -> Condition {
        match (source, self.value(source)) {
            (Source::Literal(literal @ -1..=1), _) => Condition::constant(literal != 0),
            (_, Some(Value::Predicate(condition))) => condition,
            _ => {
                let bit = self.state.facts.symbols.number(Interval::new(0, 1));
                let condition = Condition::AtMostZero(bit.unwrap_or_default());
                self.remember(source, Value::Predicate(condition.clone()));
                condition
            }
        }
    }

    /// The condition under which the operation runs, if it has a guard.
    pub(super) fn guard_of(&mut self, operation: &Operation) -> Option<Condition> {
        let (predicate, value) = operation.guard?;
        let condition = self.predicate(predicate);
        Some(if value { condition } else { condition.negated() })
    }

    /// Sets the operation's result, if it has one.
    pub(super) fn assign(&mut self, operation: &Operation, guard: Option<Condition>) {
        let Some(result) = operation.result else { return };
        let mut value = match operation.action {
            Action::Compute(function, of) => self.compute(function, of, &operation.sources),
            _ => None,
        };
        if let Some(guard) = guard {
            value = self.select(&guard, [value, self.state.get(result).cloned()]);
        }
        self.state.set(result, value);
    }

    /// The first value where `condition` holds, and the second where it does not.
    pub(super) fn select(
        &self,
        condition: &Condition,
        values: [Option<Value>; 2],
    ) -> Option<Value> {
        let (facts, [first, second]) = (&self.state.facts, values);
        match (facts.assuming(condition), facts.assuming(&condition.negated())) {
            (_, None) => first,
            (None, _) => second,
            (Some(one), Some(other)) => Value::either([(&first?, &one), (&second?, &other)]),
        }
    }

    /// `sources` has as many entries as the function takes.
    pub(super) fn compute(
        &mut self,
        function: Function,
        of: Type,
        sources: &[Source],
    ) -> Option<Value> {
        let symbols = self.state.facts.symbols;
        Some(match function {
            _ if of.bits == 1 => Value::Predicate(self.logic(function, sources)?),
            Function::Copy => match self.value(sources[0])? {
                Value::Number { sum, bits } => number(sum, bits.min(of.bits)),
                predicate => predicate,
            },
            Function::Load => extended(self.state.facts.any(of)?),
            Function::LoadParameter(offset) => {
                let argument = self.parameter(sources[0], offset, of);
                extended(argument.or_else(|| self.state.facts.any(of))?)
            }
            Function::Convert(to) => {
                let sum = match to.bits <= of.bits {
                    true => self.low_bits(sources[0], of)?,
                    false => self.exact(sources[0], of)?,
                };
                let fits = Interval::of_type(to).contains(self.state.facts.rough_range(&sum));
                match to.bits {
                    32.. if !fits => number(sum, to.bits),
                    _ => extended(self.state.facts.interpret(&sum, to)?),
                }
            }
            Function::PrivateAddress => extended(symbols.new_address(Pointee::Private)),
            Function::ConstantAddress => {
                let (pointee, offset) = symbols.split_address(&self.low_bits(sources[0], of)?)?;
                let Pointee::Variable(_) = pointee else { return None };
                extended(symbols.new_address(pointee).plus(&offset)?)
            }
            Function::Compare(comparison, logic) => {
                let (one, other) = (self.low_bits(sources[0], of)?, self.low_bits(sources[1], of)?);
                let condition = self.state.facts.compare(comparison, [&one, &other], of)?;
                Value::Predicate(match logic {
                    Some(logic) => condition.combine(logic, self.predicate(sources[2]))?,
                    None => condition,
                })
            }
            Function::Select => {
                let values =
                    [0, 1].map(|at| Some(number(self.low_bits(sources[at], of)?, of.bits)));
                let condition = self.predicate(sources[2]);
                self.select(&condition, values)?
            }
            Function::Multiply(part) => self.multiply(part, of, sources)?,
            Function::Pack => {
                let low = self.exact(sources[0], of)?;
                number(low.combine(1, &self.low_bits(sources[1], of)?, 1 << of.bits)?, of.bits * 2)
            }
            _ => number(self.integer(function, of, sources)?, of.bits),
        })
    }

    fn parameter(&mut self, address: Source, offset: i64, of: Type) -> Option<Linear> {
        let (address, symbols) =
            (self.low_bits(address, Type::unsigned(64))?, self.state.facts.symbols);
        let (Pointee::Parameter(position), moved) = symbols.split_address(&address)? else {
            return None;
        };
        let start = self.state.facts.only_value(&moved)? + i128::from(offset);
        self.inputs.argument(position, start.try_into().ok()?, of, symbols)
    }

    fn logic(&mut self, function: Function, sources: &[Source]) -> Option<Condition> {
        let first = self.predicate(sources[0]);
        match function {
            Function::Copy => Some(first),
            Function::Not => Some(first.negated()),
            Function::Bitwise(logic) => first.combine(logic, self.predicate(sources[1])),
            _ => None,
        }
    }

    fn multiply(&mut self, part: Product, of: Type, sources: &[Source]) -> Option<Value> {
        let read = if part == Product::Low { Self::low_bits } else { Self::exact };
        let (one, other) = (read(self, sources[0], of)?, read(self, sources[1], of)?);
        let mut result = match part {
            Product::High => self.state.facts.high_product(&one, &other, of.bits)?,
            Product::Low | Product::Wide => self.state.facts.multiply(&one, &other)?,
        };
        let bits = if part == Product::Wide { of.bits * 2 } else { of.bits };
        if let Some(term) = sources.get(2) {
            result = result.plus(&self.low_bits(*term, Type { bits, ..of })?)?;
        }
        Some(number(self.state.facts.as_remainder(result), bits))
    }

    /// The start and the length of a field that lies within the type.
    fn field(&mut self, sources: &[Source], of: Type) -> Option<(u32, u32)> {
        let (start, length) = (self.constant(sources[0])?, self.constant(sources[1])?);
        (start.checked_add(length)? <= of.bits).then_some((start, length))
    }

    /// A function whose result has the width of its first source.
    fn integer(&mut self, function: Function, of: Type, sources: &[Source]) -> Option<Linear> {
        use Function::{Absolute, Divide, Maximum, Minimum, Remainder, ShiftLeft, ShiftRight};
        let needs_the_sign =
            matches!(function, Absolute | Divide | Remainder | Minimum | Maximum | ShiftRight);
        let read = if needs_the_sign { Self::exact } else { Self::low_bits };
        let one = read(self, sources[0], of)?;
        let other = match (function, sources.get(1)) {
            (ShiftLeft | ShiftRight, Some(count)) => self.exact(*count, Type::unsigned(32))?,
            (Function::ExtractField, _) | (_, None) => Linear::default(),
            (_, Some(source)) => read(self, *source, of)?,
        };
        let facts = &mut self.state.facts;
        match function {
            Function::Add => Some(facts.as_remainder(one.plus(&other)?)),
            Function::Subtract => Some(facts.as_remainder(one.minus(&other)?)),
            Function::Negate => Some(one.negated()),
            Function::Not => Some(one.negated().offset(-1)),
            Absolute => {
                let size = facts.maximum(&one, &one.negated())?;
                facts.maximum(&size, &Linear::default())
            }
            Divide => Some(facts.divide(&one, &other)?.0),
            Remainder => Some(facts.divide(&one, &other)?.1),
            Minimum => facts.minimum(&one, &other),
            Maximum => facts.maximum(&one, &other),
            ShiftLeft | ShiftRight => {
                // A count beyond the width acts as the width.
                let power = |count: i128| 1 << count.clamp(0, of.bits.into());
                let counts = facts.rough_range(&other);
                let powers = Interval::new(power(counts.low), power(counts.high));
                match (function, powers.only_value()) {
                    (ShiftLeft, _) => facts.multiply(&one, &facts.symbols.number(powers)?),
                    (_, Some(power)) => Some(facts.floor_divide(&one, power)?.0),
                    (_, None) => {
                        let Interval { low, high } = facts.range(&one);
                        let by = |it| Interval::new(low.div_euclid(it), high.div_euclid(it));
                        facts.symbols.number(by(powers.low).hull(by(powers.high)))
                    }
                }
            }
            Function::Bitwise(logic) => facts.bitwise(logic, [&one, &other], of.bits),
            Function::ExtractField => {
                let (start, length) = self.field(&sources[1..], of)?;
                self.state.facts.field(&one, start, length)
            }
            Function::InsertField => {
                let field = self.field(&sources[2..], of)?;
                self.state.facts.insert_field([&one, &other], field, of.bits)
            }
            Function::PermuteBytes => {
                let selector = self.constant(sources[2])?;
                self.state.facts.permute_bytes([&one, &other], selector)
            }
            _ => None,
        }
    }
}
