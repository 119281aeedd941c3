//! Where each address comes from, whichever path is taken.
//!
//! PTX does not tell addresses from other integers. As in C, an address plus a number is taken to stay
//! within its allocation, unless the number was itself made from an address.

use super::program::{Content, Operation, Program, Rule};

/// A bit for each of the kernel's first parameters, and these two.
pub(super) type Origins = u128;
pub(super) const PRIVATE: Origins = 1 << 126;
pub(super) const UNKNOWN: Origins = 1 << 127;

pub(super) fn parameter(position: usize) -> Origins {
    if position < PRIVATE.ilog2() as usize { 1 << position } else { UNKNOWN }
}

/// All that a slot may hold.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Value {
    /// An address that came from one of these.
    pub(super) address: Origins,
    /// 64 bits from one of these, which may be an address or a number.
    pub(super) either: Origins,
    /// The address of one of these parameters itself.
    pub(super) of_parameter: Origins,
    pub(super) number: bool,
    /// Whether an address went into it other than as its base, as in a difference or under a mask.
    is_mixed: bool,
    /// Whether it is made from the registers that hold a cooperative launch's barrier.
    pub(super) from_environment: bool,
}

impl Value {
    const NUMBER: Self = Self {
        address: 0,
        either: 0,
        of_parameter: 0,
        number: true,
        is_mixed: false,
        from_environment: false,
    };

    /// Where it may point, besides at the parameters themselves.
    pub(super) fn origins(self) -> Origins {
        let is_untraced = self.number || self.is_mixed || self == Self::default();
        self.address | self.either | if is_untraced { UNKNOWN } else { 0 }
    }

    fn or(self, other: Self) -> Self {
        Self {
            address: self.address | other.address,
            either: self.either | other.either,
            of_parameter: self.of_parameter | other.of_parameter,
            number: self.number || other.number,
            is_mixed: self.is_mixed || other.is_mixed,
            from_environment: self.from_environment || other.from_environment,
        }
    }

    /// What is added to an address is a number.
    fn plus(self, other: Self) -> Self {
        let beside =
            |one: Self, other: Self| if other.number || other.either != 0 { one.either } else { 0 };
        Self {
            either: beside(self, other) | beside(other, self),
            number: self.number && other.number,
            ..self.or(other)
        }
    }
}

/// The parameters that are addresses.
#[derive(Clone, Copy)]
pub(super) struct Pointers {
    pub(super) declared: Origins,
    /// By the user's word, which counts only against the kernel.
    pub(super) named: Origins,
}

/// The value of each slot.
pub(super) fn trace(program: &Program, pointers: Pointers) -> Vec<Value> {
    let mut values = Vec::from_iter(program.slots.iter().map(|content| initial(*content)));
    program.solve(&mut values, |rule, values| apply(rule, values, pointers), Value::or);
    values
}

fn initial(content: Content) -> Value {
    let nothing = Value::default();
    match content {
        Content::Register | Content::CallParameter => nothing,
        Content::Number => Value::NUMBER,
        Content::Environment => Value { from_environment: true, ..Value::NUMBER },
        Content::AddressOfParameter(position) => {
            Value { of_parameter: parameter(position), ..nothing }
        }
        Content::PrivateAddress => Value { address: PRIVATE, ..nothing },
        Content::Variable(_) | Content::UnknownAddress => Value { address: UNKNOWN, ..nothing },
    }
}

fn apply(Rule { operation, from, .. }: &Rule, values: &[Value], pointers: Pointers) -> Value {
    let any = from.iter().fold(Value::default(), |any, slot| any.or(values[*slot]));
    let number_from = |value: Value| Value {
        is_mixed: value.is_mixed
            || value.address | value.of_parameter | value.either & pointers.named != 0,
        from_environment: value.from_environment,
        ..Value::NUMBER
    };
    match (operation, &from[..]) {
        (Operation::Copy, _) => any,
        (Operation::Add, &[one, other]) => values[one].plus(values[other]),
        (Operation::Subtract, &[one, other]) => values[one].plus(number_from(values[other])),
        (Operation::ToAddress, _) => Value { address: any.address | any.either, either: 0, ..any },
        (Operation::LoadParameterAsNumber(_), _) => Value::NUMBER,
        (Operation::LoadParameter(_), _) => {
            let elsewhere = if any.address | any.either != 0 || any.number { UNKNOWN } else { 0 };
            let (address, either) = (
                any.of_parameter & pointers.declared,
                any.of_parameter & !pointers.declared | elsewhere,
            );
            Value { address, either, ..Value::default() }
        }
        (Operation::Load, _) => Value { either: UNKNOWN, ..Value::default() },
        _ => number_from(any),
    }
}
