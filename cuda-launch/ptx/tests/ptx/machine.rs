//! Runs one thread of integer PTX that has branches, and records the global memory that it touches.
//!
//! It shares no code with the analysis. Registers are named by a letter for their width and a number.

use std::collections::HashMap;

/// A thread is stopped after this many instructions.
const MAX_STEPS: usize = 1500;

pub struct Program<'a> {
    lines: Vec<Line<'a>>,
    labels: HashMap<&'a str, usize>,
}

struct Line<'a> {
    guard: Option<(&'a str, bool)>,
    opcode: Vec<&'a str>,
    operands: Vec<&'a str>,
}

pub struct Access {
    pub address: u64,
    pub bytes: u64,
    pub writes: bool,
}

fn width(name: &str) -> u32 {
    if name == "pred" { 1 } else { name[1..].parse().unwrap() }
}

/// The value of the type `name` that has the low bits of `bits`.
fn typed(bits: u64, name: &str) -> i128 {
    let unused = 64 - width(name);
    match name.starts_with('s') {
        true => ((bits << unused) as i64 >> unused).into(),
        false => (bits << unused >> unused).into(),
    }
}

impl<'a> Program<'a> {
    pub fn new(body: &'a str) -> Self {
        let (mut lines, mut labels) = (Vec::new(), HashMap::new());
        for mut text in body.split(';') {
            while let Some((label, rest)) = text.split_once(':') {
                labels.insert(label.trim(), lines.len());
                text = rest;
            }
            let words = text.split([' ', '\n', ',', '[', ']', '+', '{', '}']);
            let mut words = words.filter(|it| !it.is_empty()).peekable();
            let guard = words.next_if(|it| it.starts_with('@'));
            let guard = guard.map(|it| (it.trim_start_matches(['@', '!']), !it.contains('!')));
            let Some(opcode) = words.next() else { continue };
            lines.push(Line {
                guard,
                opcode: opcode.split('.').collect(),
                operands: words.collect(),
            });
        }
        Self { lines, labels }
    }

    /// `values` has the parameters and the special registers. `load` gives what each load finds.
    pub fn run(
        &self,
        mut values: HashMap<&'a str, u64>,
        mut load: impl FnMut() -> u64,
    ) -> Vec<Access> {
        let (mut next, mut accesses) = (0, Vec::new());
        for _ in 0..MAX_STEPS {
            let Some(Line { guard, opcode, operands }) = self.lines.get(next) else { break };
            next += 1;
            if guard.is_some_and(|(predicate, value)| (values[predicate] & 1 == 1) != value) {
                continue;
            }
            let bits = |at: usize| {
                operands[at].parse::<i64>().map_or_else(|_| values[operands[at]], |it| it as u64)
            };
            let of = opcode[opcode.len() - 1];
            let mut touch = |at: usize, writes| {
                let (address, bytes) = (bits(at).wrapping_add(bits(at + 1)), width(of) / 8);
                accesses.push(Access { address, bytes: bytes.into(), writes });
            };
            let result = match opcode[..] {
                ["ret"] => break,
                ["bra"] => {
                    next = self.labels[operands[0]];
                    continue;
                }
                ["st", ..] => {
                    touch(0, true);
                    continue;
                }
                ["ld", "global", _] => {
                    touch(1, false);
                    typed(load(), of)
                }
                ["mov", "b64"] if operands.len() == 3 && operands[0].starts_with("%r") => {
                    let both = bits(2);
                    values.extend([(operands[0], both), (operands[1], both >> 32)]);
                    continue;
                }
                _ => {
                    let sources = Vec::from_iter((1..operands.len()).map(bits));
                    compute(opcode, &sources).unwrap_or_else(|| load().into())
                }
            };
            values.insert(operands[0], result as u64);
        }
        accesses
    }
}

/// `None` if PTX does not define the result.
fn compute(opcode: &[&str], sources: &[u64]) -> Option<i128> {
    let of = opcode[opcode.len() - 1];
    let [a, b, c] = [0, 1, 2].map(|at| sources.get(at).map_or(0, |it| typed(*it, of)));
    let count = |at: usize| (sources[at] as u32).min(width(of));
    Some(match opcode[..opcode.len() - 1] {
        ["mov"] if sources.len() == 2 => typed(sources[0], "u32") | typed(sources[1], "u32") << 32,
        ["mov"] | ["ld", "param"] | ["cvta", ..] => a,
        ["cvt", to] => typed(a as u64, to),
        ["add"] => a + b,
        ["sub"] => a - b,
        ["neg"] => -a,
        ["abs"] => a.abs(),
        ["mul" | "mad", "lo"] => a.wrapping_mul(b).wrapping_add(c),
        ["mul" | "mad", "hi"] => (a.wrapping_mul(b) >> width(of)) + c,
        ["mul" | "mad", "wide"] => a * b + sources.get(2).map_or(0, |it| i128::from(*it)),
        ["div"] => a.checked_div(b)?,
        ["rem"] => a.checked_rem(b)?,
        ["min"] => a.min(b),
        ["max"] => a.max(b),
        ["shl"] => a << count(1),
        ["shr"] => a >> count(1),
        ["not"] => !a,
        ["and"] => a & b,
        ["or"] => a | b,
        ["xor"] => a ^ b,
        ["popc"] => a.count_ones().into(),
        ["bfe"] => a >> count(1) & ((1 << count(2)) - 1),
        ["bfi"] => {
            let field = ((1 << count(3)) - 1) << count(2);
            b & !field | a << count(2) & field
        }
        ["prmt"] => (0..4).fold(0, |all, byte| {
            let nibble = c >> (4 * byte) & 15;
            let picked = (a | b << 32) >> (8 * (nibble & 7)) & 255;
            all | (if nibble < 8 { picked } else { (picked >> 7) * 255 }) << (8 * byte)
        }),
        ["selp"] => [b, a][sources[2] as usize & 1],
        ["setp", comparison, ref logic @ ..] => {
            let outcomes = [("eq", a == b), ("ne", a != b), ("lt", a < b), ("le", a <= b)];
            let mut outcomes = outcomes.into_iter().chain([("gt", a > b), ("ge", a >= b)]);
            let holds = outcomes.find(|it| it.0 == comparison).unwrap().1;
            match logic {
                [logic] => compute(&[logic, "pred"], &[holds.into(), sources[2]])?,
                _ => holds.into(),
            }
        }
        _ => panic!("the machine does not know {opcode:?}"),
    })
}
