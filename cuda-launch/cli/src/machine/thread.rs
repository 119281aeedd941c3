//! The integers and predicates of one thread whose index is known, and how each instruction changes them.

use super::instruction::{Instruction, Operand, Predicate, REGISTERS};

/// `P0` to `P7`, and then `UP0` to `UP7`.
const PREDICATES: usize = 16;

/// Which thread it is. It must be the first of its warp.
#[derive(Clone, Copy)]
pub struct Identity {
    pub index: [u32; 3],
    /// Whether it is in the first block. Otherwise its block is not known.
    pub is_in_first_block: bool,
}

/// `None` stands for a value that is not known.
#[derive(Clone, PartialEq)]
pub struct Thread {
    registers: [Option<u32>; REGISTERS],
    pub predicates: Predicates,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Predicates([Option<bool>; PREDICATES]);

impl Predicates {
    pub fn get(&self, predicate: Predicate) -> Option<bool> {
        let held = if predicate.is_fixed() { true } else { self.0[position(predicate.name)?]? };
        Some(held == predicate.value)
    }
}

fn position(name: &str) -> Option<usize> {
    let (first, name) = name.strip_prefix('U').map_or((0, name), |rest| (PREDICATES / 2, rest));
    Some(first + name.strip_prefix('P')?.parse::<usize>().ok().filter(|it| *it < PREDICATES / 2)?)
}

impl Thread {
    pub const UNKNOWN: Self =
        Self { registers: [None; REGISTERS], predicates: Predicates([None; PREDICATES]) };

    /// Adds another path, and tells whether that changed anything.
    pub fn merge(&mut self, other: &Self) -> bool {
        keep_equal(&mut self.registers, &other.registers)
            | keep_equal(&mut self.predicates.0, &other.predicates.0)
    }

    pub fn run(&mut self, instruction: &Instruction, identity: Identity) {
        let runs = instruction.guard.map_or(Some(true), |guard| self.predicates.get(guard));
        if runs == Some(false) {
            return;
        }
        let integer = self.integer(instruction, identity);
        let predicate = self.predicate(instruction, integer).filter(|_| runs.is_some());
        self.forget_results(instruction);
        let results = instruction.results().maybe;
        if results.len() == 1 && runs.is_some() {
            self.registers[results.start] = integer;
        }
        let first = instruction.operands.first().and_then(|it| it.predicate());
        if let Some((position, value)) = first.and_then(|it| position(it.name)).zip(predicate) {
            self.predicates.0[position] = Some(value);
        }
    }

    pub fn forget_results(&mut self, instruction: &Instruction) {
        self.registers[instruction.results().maybe].fill(None);
        if instruction.writes_all_predicates() {
            self.predicates = Self::UNKNOWN.predicates;
        }
        for position in instruction.written_predicates().filter_map(|it| position(it.name)) {
            self.predicates.0[position] = None;
        }
    }

    fn read(&self, operand: Operand) -> Option<u32> {
        match operand {
            Operand::Register(register) => self.registers[register],
            Operand::Integer(value) => Some(value as u32),
            _ => None,
        }
    }

    fn condition(&self, operand: &Operand) -> Option<bool> {
        self.predicates.get(operand.predicate()?)
    }

    /// The 32 bits that `instruction` computes.
    fn integer(&self, instruction: &Instruction, identity: Identity) -> Option<u32> {
        let sources = Vec::from_iter(instruction.values().skip(1));
        let read = |operand: &Operand| self.read(*operand);
        let distance = |operand: &Operand| read(operand).filter(|bits| *bits < u32::BITS);
        let last = instruction.operands.last()?;
        Some(match (instruction.operation(), &instruction.modifiers[..], &sources[..]) {
            ("S2R" | "S2UR", [], [Operand::Other(name)]) => match *name {
                "SR_TID.X" => identity.index[0],
                "SR_TID.Y" => identity.index[1],
                "SR_TID.Z" => identity.index[2],
                "SR_LANEID" => 0,
                "SR_CTAID.X" | "SR_CTAID.Y" | "SR_CTAID.Z" if identity.is_in_first_block => 0,
                _ => return None,
            },
            ("MOV" | "R2UR", [], [source])
            | ("SHFL", ["IDX"], [source, Operand::Integer(0), Operand::Integer(0x1f)]) => {
                read(source)?
            }
            ("IADD" | "IADD3" | "VIADD", [], terms) => {
                terms.iter().try_fold(0_u32, |sum, term| Some(sum.wrapping_add(read(term)?)))?
            }
            ("IMAD", _, [one, other, addend])
                if instruction.has_only(&["MOV", "SHL", "IADD", "U32"]) =>
            {
                let product = match (read(one), read(other)) {
                    (Some(0), _) | (_, Some(0)) => 0,
                    (one, other) => one?.wrapping_mul(other?),
                };
                product.wrapping_add(read(addend)?)
            }
            ("LEA", [], [scaled, addend, bits]) => {
                (read(scaled)? << distance(bits)?).wrapping_add(read(addend)?)
            }
            ("LEA", ["HI"], [low, addend, high, bits]) => {
                let wide = u64::from(read(high)?) << u32::BITS | u64::from(read(low)?);
                ((wide << distance(bits)? >> u32::BITS) as u32).wrapping_add(read(addend)?)
            }
            ("SHF", ["L", "U32"], [low, bits, _]) => read(low)? << distance(bits)?,
            ("SHF", ["R", "U32", "HI"], [_, bits, high]) => read(high)? >> distance(bits)?,
            ("SHF", ["R", "S32", "HI"], [_, bits, high]) => {
                (read(high)? as i32 >> distance(bits)?) as u32
            }
            ("LOP3", ["LUT"], [one, two, three, table]) => {
                look_up(read(table)?, [read(one), read(two), read(three)])?
            }
            ("SEL", [], [one, other]) => read(if self.condition(last)? { one } else { other })?,
            _ => return None,
        })
    }

    /// The value that `instruction` gives its first operand, if that is a predicate.
    fn predicate(&self, instruction: &Instruction, integer: Option<u32>) -> Option<bool> {
        match (instruction.operation(), &instruction.modifiers[..], &instruction.operands[..]) {
            ("LOP3", _, [.., last]) if self.condition(last) == Some(false) => Some(integer? != 0),
            ("PLOP3", ["LUT"], [_, _, one, two, three, table, _]) => {
                let mask = |it| self.condition(it).map(|value| if value { u32::MAX } else { 0 });
                Some(look_up(self.read(*table)?, [one, two, three].map(mask))? != 0)
            }
            ("ISETP", [relation, ..], [_, _, one, other, further, low_halves @ ..])
                if instruction.modifiers[1..]
                    .iter()
                    .all(|it| matches!(*it, "U32" | "AND" | "OR" | "EX")) =>
            {
                let compared =
                    self.read(*one).zip(self.read(*other)).and_then(
                        |(one, other)| match low_halves {
                            [low_halves] if one == other => self.condition(low_halves),
                            _ => compare(relation, instruction.has("U32"), one, other),
                        },
                    );
                // `false` decides an AND, and `true` an OR.
                let (deciding, further) = (instruction.has("OR"), self.condition(further));
                if [compared, further].contains(&Some(deciding)) {
                    return Some(deciding);
                }
                compared.and(further)
            }
            _ => None,
        }
    }
}

fn keep_equal<T: PartialEq>(known: &mut [Option<T>], other: &[Option<T>]) -> bool {
    let differing = known.iter_mut().zip(other).filter(|(it, other)| it.is_some() && *it != *other);
    differing.map(|(it, _)| *it = None).count() > 0
}

fn compare(relation: &str, is_unsigned: bool, one: u32, other: u32) -> Option<bool> {
    let order = if is_unsigned { one.cmp(&other) } else { (one as i32).cmp(&(other as i32)) };
    Some(match relation {
        "EQ" => order.is_eq(),
        "NE" => order.is_ne(),
        "LT" => order.is_lt(),
        "LE" => order.is_le(),
        "GT" => order.is_gt(),
        "GE" => order.is_ge(),
        _ => return None,
    })
}

/// Applies a truth table of three inputs to each bit. The result is known if no unknown input can change it.
fn look_up(table: u32, inputs: [Option<u32>; 3]) -> Option<u32> {
    let (mut may_be_set, mut may_be_clear) = (0, 0);
    for row in 0..8 {
        let fitting = |(input, bit): (&Option<u32>, u32)| {
            input.map_or(u32::MAX, |input| if row & bit != 0 { input } else { !input })
        };
        let bits = inputs.iter().zip([4, 2, 1]).map(fitting).fold(u32::MAX, |all, it| all & it);
        *if table >> row & 1 == 1 { &mut may_be_set } else { &mut may_be_clear } |= bits;
    }
    (may_be_set & may_be_clear == 0).then_some(may_be_set)
}
