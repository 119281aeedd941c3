//! Makes one list of operations from a kernel, with a copy of the called function at each call.

use super::code::{Action, Cause, Function, Operation, Source, Tables, Type};
use super::decoding::DecodedAccess;
use super::operands::{Operands, Parsed};
use super::reach::Unbounded;
use crate::judge::finding::Place;
use crate::judge::lowering::lower;
use crate::judge::program::{self, Program, Slot};
use crate::read::module::{Kernel, Module};
use std::collections::HashMap;

/// The limit on a kernel's steps and operations after all its calls are inlined.
const MAX_SIZE: usize = 100_000;
const MAX_CALL_DEPTH: usize = 16;

struct Inlining<'a> {
    module: &'a Module,
    program: &'a Program<'a>,
    parsed: &'a [Parsed<'a>],
    operands: Operands<'a>,
    operations: Vec<Operation>,
    places: Vec<Place>,
    place_of_statement: HashMap<usize, usize>,
    /// The stack of functions that are being inlined, with the kernel first.
    callers: Vec<usize>,
    copied_steps: usize,
}

/// Inlines every call. The last operation of the result ends the thread, and every jump's target is in the
/// list.
pub(super) fn inline(kernel: Kernel) -> Result<(Vec<Operation>, Tables), Unbounded> {
    let (module, program) = (kernel.module, &lower(kernel));
    let head = module.place(kernel.function.body.start - 1);
    let parsed = &Vec::from_iter(program.steps.iter().map(|step| Parsed::new(module, step)));
    let mut inlining = Inlining {
        module,
        program,
        parsed,
        operands: Operands::new(module, program, parsed),
        operations: Vec::new(),
        places: vec![head.clone()],
        place_of_statement: HashMap::new(),
        callers: Vec::new(),
        copied_steps: 0,
    };
    inlining.copy_function(0).ok_or(Unbounded { place: head, cause: Cause::TooComplex })?;
    let Inlining { mut operations, places, operands, .. } = inlining;
    operations.push(jump(Vec::new()));
    let (variables, constraints) = (operands.variables, kernel.constraints());
    Ok((operations, Tables { places, variables, constraints }))
}

fn jump(targets: Vec<usize>) -> Operation {
    Operation::new(Action::Jump(targets), None, Vec::new())
}

impl Inlining<'_> {
    /// `None` if the code grows too large.
    fn copy_function(&mut self, function: usize) -> Option<()> {
        let steps = self.program.steps_of(function);
        // The first operation of each step, and each jump with the steps that it goes to.
        let (mut starts, mut jumps) = (Vec::new(), Vec::new());
        self.callers.push(function);
        for index in steps.clone() {
            self.copied_steps += 1;
            if self.copied_steps.max(self.operations.len()) > MAX_SIZE {
                return None;
            }
            let (step, start) = (&self.program.steps[index], self.operations.len());
            starts.push(start);
            let guard = step.guard.map(|(slot, value)| {
                let is_register = self.operands.is_register(slot);
                (if is_register { Source::Register(slot) } else { Source::Unknown }, value)
            });
            let operations = match &step.action {
                program::Action::Jump(targets) => {
                    jumps.push((start, targets.clone()));
                    vec![jump(Vec::new())]
                }
                program::Action::Return => {
                    jumps.push((start, vec![steps.end]));
                    vec![jump(Vec::new())]
                }
                program::Action::Exit | program::Action::Trap => vec![jump(Vec::new())],
                program::Action::Call(callee) if self.can_inline(index, *callee) => {
                    if let Some((predicate, value)) = guard {
                        jumps.push((start, vec![index + 1]));
                        let guard = Some((predicate, !value));
                        self.operations.push(Operation { guard, ..jump(Vec::new()) });
                    }
                    self.copy_call(index, *callee)?;
                    continue;
                }
                program::Action::Call(_)
                | program::Action::CallRuntime
                | program::Action::HiddenCode => vec![self.refusal(index, Cause::HiddenCall)],
                program::Action::UnknownInstruction => {
                    vec![self.refusal(index, Cause::UnknownInstruction)]
                }
                _ if self.parsed[index].instruction.opcode == "griddepcontrol" => Vec::new(),
                _ => self.decode(index),
            };
            self.operations.extend(operations.into_iter().map(|it| Operation { guard, ..it }));
        }
        starts.push(self.operations.len());
        for (operation, targets) in jumps {
            let targets = targets.iter().map(|step| starts[step - steps.start]);
            self.operations[operation].action = Action::Jump(targets.collect());
        }
        self.callers.pop().map(drop)
    }

    fn decode(&mut self, index: usize) -> Vec<Operation> {
        let mut operations = self.operands.assignments(&self.parsed[index]);
        if let [Operation { action: Action::Compute(Function::Divide, _), result, .. }] =
            operations[..]
        {
            let quotient = result.map(Source::Register);
            operations.push(Operation::new(Action::SplitCases, result, Vec::from_iter(quotient)));
        }
        match self.operands.access(&self.parsed[index]) {
            Ok(None) => {}
            Ok(Some(DecodedAccess { address, offset, bytes, space, writes })) => {
                let instruction = &self.parsed[index].instruction;
                let is_non_coherent = instruction.has("nc") || instruction.opcode == "ldu";
                let access = Action::Access {
                    offset,
                    space,
                    writes,
                    is_non_coherent,
                    place: self.place(index),
                };
                operations.insert(0, Operation::new(access, None, vec![address, bytes]));
            }
            Err(cause) => return vec![self.refusal(index, cause)],
        }
        operations
    }

    fn place(&mut self, index: usize) -> usize {
        let statement = self.program.steps[index].statement;
        *self.place_of_statement.entry(statement).or_insert_with(|| {
            self.places.push(self.module.place(statement));
            self.places.len() - 1
        })
    }

    fn refusal(&mut self, index: usize, cause: Cause) -> Operation {
        Operation::new(Action::Refuse { cause, place: self.place(index) }, None, Vec::new())
    }

    /// The values and the slots of a call's results and of its arguments. `None` if one of them is an
    /// expression.
    fn lists(&self, index: usize) -> Option<[Vec<(Source, Slot)>; 2]> {
        let call = &self.parsed[index];
        let name = call.instruction.operands.iter().position(|it| it.bracket.is_none())?;
        let list = |at: Option<usize>| {
            let Some((operand, slots)) = at.and_then(|at| call.operand(at)) else {
                return Some(Vec::new());
            };
            let values = operand.words.iter().zip(slots);
            let values = values.map(|(word, slot)| (self.operands.word(word, *slot), *slot));
            let is_plain = !operand.text.contains(['-', '+', '!', '~', '*', '/', '<', '>', '[']);
            is_plain.then(|| values.collect())
        };
        Some([list(name.checked_sub(1))?, list(Some(name + 1))?])
    }

    fn can_inline(&self, index: usize, callee: usize) -> bool {
        let (parameters, results) = &self.program.signatures[callee];
        let lengths = self.lists(index).map(|lists| lists.map(|list| list.len()));
        lengths == Some([results.len(), parameters.len()])
            && self.callers.len() < MAX_CALL_DEPTH
            && !self.callers.contains(&callee)
    }

    fn copy_call(&mut self, index: usize, callee: usize) -> Option<()> {
        let [received, arguments] = self.lists(index)?;
        let (parameters, results) = &self.program.signatures[callee];
        for (parameter, argument) in parameters.iter().zip(arguments) {
            self.pass(*parameter, argument);
        }
        self.copy_function(callee)?;
        for ((value, to), result) in received.into_iter().zip(results) {
            let is_whole = value != Source::Unknown && self.operands.is_register(*result);
            let value = if is_whole { Source::Register(*result) } else { Source::Unknown };
            self.pass(to, (value, *result));
        }
        Some(())
    }

    /// Copies a register to a register, or a parameter's cells to another parameter's.
    fn pass(&mut self, to: Slot, (value, from): (Source, Slot)) {
        let copy = |to, bytes: i64, value| {
            let of = Type::unsigned(bytes.min(8) as u32 * 8);
            Operation::new(Action::Compute(Function::Copy, of), Some(to), vec![value])
        };
        if self.operands.is_register(to) {
            self.operations.push(copy(to, 8, value));
        }
        for (cell, register) in self.operands.cells(to) {
            let value = self.operands.cell(from, cell).map_or(Source::Unknown, Source::Register);
            self.operations.push(copy(register, cell.1, value));
        }
    }
}
