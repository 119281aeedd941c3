//! The addresses that a kernel finds in its constant banks.

use super::cubin::{Cubin, Kernel, Parameter};
use super::word::{Area, Word};
use std::collections::HashSet;

const LAUNCH_BANK: u32 = 0;
const ADDRESS_BANK: u32 = 4;

pub struct Banks<'a> {
    cubin: &'a Cubin,
    /// Where the constant parameters of 64 bits are in the launch's bank.
    constant_pointers: HashSet<u32>,
    /// The distance of each constant parameter from the first parameter.
    constant_offsets: HashSet<u32>,
}

impl<'a> Banks<'a> {
    /// `constant` has the positions of the parameters whose memory no running kernel writes.
    pub fn new(cubin: &'a Cubin, kernel: &Kernel, constant: &[usize]) -> Self {
        let constant = constant.iter().filter_map(|position| kernel.parameters.get(*position));
        let pointer = |it: &Parameter| (it.size == 8).then_some(kernel.parameter_base + it.offset);
        Self {
            cubin,
            constant_pointers: constant.clone().filter_map(pointer).collect(),
            constant_offsets: constant.map(|parameter| parameter.offset).collect(),
        }
    }

    pub fn has_constant_parameter_at(&self, offset: u16) -> bool {
        self.constant_offsets.contains(&offset.into())
    }

    pub fn symbol(&self, offset: u16) -> Option<&'a str> {
        self.cubin.address_table.get(&offset.into()).map(String::as_str)
    }

    pub fn word(&self, bank: u32, offset: u32) -> Word {
        let Some([low, high]) = self.address(bank, offset & !7) else { return Word::Number };
        match offset % 8 {
            0 => low,
            4 => high,
            _ => Word::Unknown,
        }
    }

    fn address(&self, bank: u32, offset: u32) -> Option<[Word; 2]> {
        // The driver's entries are not documented. These are the ones that ptxas 13.0 reads.
        match (bank, self.cubin.architecture, offset) {
            (LAUNCH_BANK, ..) if self.constant_pointers.contains(&offset) => {
                Some(address_in(Area::Constant))
            }
            // The generic address of shared memory.
            (LAUNCH_BANK, 75..=89, 0x18) => Some(address_in(Area::Private)),
            // The generic address of local memory.
            (LAUNCH_BANK, 75..=90, 0x20) | (LAUNCH_BANK, 100..=121, 0x2f8) => {
                Some(address_in(Area::Private))
            }
            // The generic address of the parameters.
            (LAUNCH_BANK, 90, 0x198) | (LAUNCH_BANK, 100..=121, 0x348) => {
                Some([Word::ParameterAddress(0), Word::High(Area::Private)])
            }
            (ADDRESS_BANK, ..) => {
                let offset = offset.try_into().ok()?;
                Some(match is_math_table(self.symbol(offset)?) {
                    true => address_in(Area::Constant),
                    false => [Word::Symbol(offset), Word::Number],
                })
            }
            _ => None,
        }
    }
}

fn address_in(area: Area) -> [Word; 2] {
    [Word::Low(area), Word::High(area)]
}

/// Whether `symbol` is a table of CUDA's own math functions, which nothing writes.
pub fn is_math_table(symbol: &str) -> bool {
    symbol.starts_with("__cudart_")
}
