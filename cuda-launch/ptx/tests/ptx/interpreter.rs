//! Runs one thread of integer PTX that has no branches, and records the addresses that it uses.

use cuda_launch_ptx::Kernel;
use std::collections::HashMap;

#[derive(Default)]
pub struct Thread {
    /// Registers, special registers and parameters, by name.
    pub values: HashMap<String, u64>,
    pub memory: HashMap<u64, u64>,
    /// Each access to global or generic memory: its opcode with its modifiers, and its address.
    pub accesses: Vec<(String, u64)>,
}

impl Thread {
    pub fn set(&mut self, name: &str, value: u64) {
        self.values.insert(name.to_owned(), value);
    }

    fn value(&self, word: &str) -> u64 {
        let hexadecimal = word.strip_prefix("0x").map(|it| u64::from_str_radix(it, 16).unwrap());
        let decimal = || word.parse::<i64>().ok().map(|it| it as u64);
        hexadecimal.or_else(decimal).unwrap_or_else(|| self.values[word])
    }

    pub fn run(&mut self, kernel: Kernel) {
        let statements = kernel.statements().map(|it| it.text);
        for text in statements.filter(|it| !it.starts_with(['.', '{', '}'])) {
            let words = text.split([' ', ',', ';', '[', ']', '{', '}']).filter(|it| !it.is_empty());
            let mut words = Vec::from_iter(words);
            let guard = words[0].strip_prefix('@');
            if guard.is_none_or(|predicate| self.value(predicate) != 0) {
                words.drain(..usize::from(guard.is_some()));
                self.step(words[0], &words[1..]);
            }
        }
    }

    fn step(&mut self, opcode: &str, operands: &[&str]) {
        let source = |at: usize| self.value(operands[at]);
        let result = match Vec::from_iter(opcode.split('.'))[..] {
            ["griddepcontrol", _] => return self.accesses.push((opcode.to_owned(), 0)),
            ["st", "local" | "shared", _] => {
                self.memory.insert(source(0), source(1));
                return;
            }
            ["st" | "prefetch", ..] => return self.accesses.push((opcode.to_owned(), source(0))),
            ["mov", "b64"] if operands[0] == "%low" => {
                self.set("%high", source(2) >> 32);
                self.value(operands[2]) & 0xffff_ffff
            }
            ["mov", "b64"] if operands[1] == "%low" => source(1) | source(2) << 32,
            ["ld", "param", _] | ["mov" | "cvt" | "cvta", ..] => source(1),
            ["ld", ..] => self.memory[&source(1)],
            ["add", _] => source(1).wrapping_add(source(2)),
            ["sub", _] => source(1).wrapping_sub(source(2)),
            ["mul", ..] => source(1).wrapping_mul(source(2)),
            ["mad", ..] => source(1).wrapping_mul(source(2)).wrapping_add(source(3)),
            ["neg", _] => source(1).wrapping_neg(),
            ["and", _] => source(1) & source(2),
            ["xor", _] => source(1) ^ source(2),
            ["min", _] => source(1).min(source(2)),
            ["selp", _] => source(if source(3) == 0 { 2 } else { 1 }),
            ["setp", "ne", _] => (source(1) != source(2)).into(),
            ["setp", "ge", _] => (source(1) >= source(2)).into(),
            ["setp", "lt", "and", _] => (source(1) < source(2) && source(3) != 0).into(),
            _ => panic!("the interpreter does not know `{opcode}`"),
        };
        let is_narrow = opcode.ends_with("32") && !opcode.contains("wide");
        self.set(operands[0], if is_narrow { result & 0xffff_ffff } else { result });
    }
}
