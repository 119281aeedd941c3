//! Turns a kernel's statements, and those of the functions that it calls, into a [`Program`].

use super::instruction::{Instruction, Operand, tokens};
use super::names::{Names, content_of};
use super::opcodes::{Access, Effect};
use super::program::{Action, Content, LITERAL, Operation, Program, Rule, Slot, Step};
use crate::read::declaration::{Parameter, Space, Storage, for_each_declared};
use crate::read::lexer::Kind;
use crate::read::module::{Function, Kernel, Module, Role};
use std::collections::HashMap;

/// The greatest alignment that an `and` is taken to ask about or to round to.
const ALIGNMENT: i64 = 1 << 12;

/// A function of the program, with the slots of its parameters and results.
struct Callee<'a> {
    function: &'a Function,
    parameters: Vec<Slot>,
    results: Vec<Slot>,
}

struct Lowering<'a> {
    module: &'a Module,
    names: Names<'a>,
    callees: Vec<Callee<'a>>,
    /// The place of each among those, by its name.
    places: HashMap<&'a str, usize>,
    program: Program<'a>,
}

/// The labels of one function. A scope is known by the statement that opens it.
#[derive(Default)]
struct Labels<'a> {
    /// The step after each label, and the label's statement.
    places: HashMap<(usize, &'a str), (usize, usize)>,
    parents: HashMap<usize, usize>,
    /// Each jump's step, scope and label.
    jumps: Vec<(usize, usize, &'a str)>,
}

pub(crate) fn lower(Kernel { module, function }: Kernel<'_>) -> Program<'_> {
    let mut names = Names::new(module);
    let positions = 0..function.parameters.len();
    let parameters = positions.map(|at| names.new_slot(Content::AddressOfParameter(at))).collect();
    let callees = vec![Callee { function, parameters, results: Vec::new() }];
    let mut lowering =
        Lowering { module, names, callees, places: HashMap::new(), program: Program::default() };
    while lowering.program.entries.len() < lowering.callees.len() {
        lowering.next_function();
    }
    Program { slots: lowering.names.slots, ..lowering.program }
}

impl<'a> Lowering<'a> {
    fn next_function(&mut self) {
        let (place, module) = (self.program.entries.len(), self.module);
        self.program.entries.push(self.program.steps.len());
        let Callee { function, parameters, results } = &self.callees[place];
        self.program.functions.push(function);
        self.program.signatures.push((parameters.clone(), results.clone()));
        self.names.open_scope();
        let declared = function.parameters.iter().chain(&function.results);
        for (Parameter { name, .. }, slot) in declared.zip(parameters.iter().chain(results)) {
            self.names.bind(name, *slot);
        }
        let (body, mut labels, mut scope) = (function.body.clone(), Labels::default(), 0);
        for statement in body.clone() {
            let (text, step) = (module.statement(statement).text, self.program.steps.len());
            match module.spans[statement].role {
                Role::Open => {
                    labels.parents.insert(statement, std::mem::replace(&mut scope, statement));
                    self.names.open_scope();
                }
                Role::Close => {
                    scope = labels.parents[&scope];
                    self.names.close_scope();
                }
                Role::Label => {
                    let name = tokens(text).next().map_or("", |token| token.text);
                    labels.places.insert((scope, name), (step, statement));
                }
                // A declaration that cannot be read leaves its names unknown, which is safe.
                Role::Directive => {
                    _ = for_each_declared(text, &mut |space, it| {
                        if space == Space::Global || it.storage == Storage::Constant {
                            self.program.inner_variables.push(it.name);
                        }
                        self.names.declare(space, it);
                    })
                }
                Role::SourceLine => {}
                Role::Instruction => {
                    let instruction = Instruction::new(text);
                    if matches!(instruction.opcode, "bra" | "brx") {
                        let label = instruction.operands.last().and_then(|it| it.words.first());
                        labels.jumps.push((step, scope, label.copied().unwrap_or_default()));
                    } else {
                        self.note_outer_names(&instruction, statement);
                    }
                    self.add_step(&instruction, statement, place);
                }
            }
        }
        self.names.close_scope();
        let (statement, action) = (body.end - 1, Action::Return(place));
        self.program.steps.push(Step::bare(statement, action));
        self.resolve_jumps(&labels);
    }

    fn note_outer_names(&mut self, instruction: &Instruction<'a>, statement: usize) {
        let is_callee = |it: &Operand| instruction.opcode == "call" && it.bracket.is_none();
        let words =
            instruction.operands.iter().filter(|it| !is_callee(it)).flat_map(|it| &it.words);
        let names = words.filter_map(|word| self.names.outer_name(word));
        self.program.outer_names.extend(names.map(|name| (name, statement)));
    }

    /// A label that a list of targets follows gets a step that jumps to any of them.
    fn resolve_jumps(&mut self, labels: &Labels) {
        let (steps, mut tables) = (&mut self.program.steps, HashMap::new());
        for &(step, scope, name) in &labels.jumps {
            let Some((mut target, statement)) = labels.find(scope, name) else { continue };
            let mut following = tokens(self.module.statement(statement + 1).text);
            if following.next().is_some_and(|token| token.text == ".branchtargets") {
                target = *tables.entry(statement).or_insert_with(|| {
                    let names = following.filter(|token| token.kind == Kind::Word);
                    let targets =
                        names.map(|name| labels.find(scope, name.text).map(|(step, _)| step));
                    let action = targets.collect::<Option<_>>().map_or(Action::Leave, Action::Jump);
                    steps.push(Step::bare(statement, action));
                    steps.len() - 1
                });
            }
            steps[step].action = Action::Jump(vec![target]);
        }
    }

    fn add_step(&mut self, instruction: &Instruction<'a>, statement: usize, function: usize) {
        let guard = instruction.guard.map(|(predicate, value)| (self.names.slot(predicate), value));
        let mut results = Vec::new();
        let labels = usize::from(matches!(instruction.opcode, "bra" | "brx"));
        let words =
            self.slots(&instruction.operands[..instruction.operands.len().saturating_sub(labels)]);
        let action = match instruction.opcode {
            "griddepcontrol" if instruction.modifiers == ["wait"] => Action::Wait,
            "griddepcontrol" if instruction.modifiers == ["launch_dependents"] => Action::None,
            // Until its label is found.
            "bra" | "brx" => Action::Leave,
            "call" => self.call(&instruction.operands, statement),
            "ret" => Action::Return(function),
            "exit" | "trap" => Action::Exit,
            _ => match instruction.effect() {
                Effect::Anything => {
                    results = self.slots(&instruction.operands);
                    self.add_unknown(results.clone());
                    Action::Anything
                }
                effect => {
                    results.extend(instruction.results().iter().map(|word| self.names.slot(word)));
                    self.add_rules(instruction, results.clone(), statement);
                    let Effect::Access(Access { address, kind, route }) = effect else {
                        return self.program.steps.push(Step {
                            statement,
                            guard,
                            action: Action::None,
                            results,
                            words,
                        });
                    };
                    Action::Access(Access { address: self.names.slot(address), kind, route })
                }
            },
        };
        self.program.steps.push(Step { statement, guard, action, results, words });
    }

    fn slots(&mut self, operands: &[Operand<'a>]) -> Vec<Slot> {
        operands.iter().flat_map(|it| &it.words).map(|word| self.names.slot(word)).collect()
    }

    fn add_rule(&mut self, mut to: Vec<Slot>, operation: Operation, from: Vec<Slot>) {
        to.retain(|slot| {
            matches!(self.names.slots[*slot], Content::Register | Content::CallParameter)
        });
        self.program.rules.push(Rule { to, operation, from });
    }

    fn add_unknown(&mut self, to: Vec<Slot>) {
        let unknown = self.names.new_slot(Content::UnknownAddress);
        self.add_rule(to, Operation::Copy, vec![unknown]);
    }

    /// The slot of an operand that is one value, or an address and an offset.
    fn source(&mut self, instruction: &Instruction<'a>, index: usize) -> Slot {
        let word = instruction.operands.get(index).and_then(|it| it.words.first());
        let slot = word.map_or(LITERAL, |word| self.names.slot(word));
        if self.names.slots[slot] != Content::CallParameter {
            return slot;
        }
        // With its address taken, it can be written out of sight.
        self.add_unknown(vec![slot]);
        self.program.stored.push(slot);
        self.names.new_slot(Content::PrivateAddress)
    }

    fn add_rules(&mut self, instruction: &Instruction<'a>, to: Vec<Slot>, statement: usize) {
        let sources = self.slots(instruction.operands.get(1..).unwrap_or_default());
        let address = instruction.addresses().next().map(|word| self.names.slot(word));
        let of_a_call = address.filter(|slot| self.names.slots[*slot] == Content::CallParameter);
        let (is_wide, mask) =
            (instruction.is_wide(), instruction.operands.get(2).and_then(|it| it.literal));
        let is_packed = instruction.operands.iter().any(|it| it.bracket == Some(b'{'));
        let (operation, operands): (_, &[usize]) = match (instruction.opcode, of_a_call) {
            ("st", Some(parameter)) => {
                let operation = if is_wide { Operation::Copy } else { Operation::Compute };
                return self.add_rule(vec![parameter], operation, sources);
            }
            ("st", None) => return self.program.stored.extend(sources),
            ("ld", Some(parameter)) if is_wide => {
                return self.add_rule(to, Operation::Copy, vec![parameter]);
            }
            ("ld", None) if instruction.has("param") => {
                let offset = instruction.operands.get(1).and_then(|it| it.offset);
                match offset.zip(instruction.bytes()) {
                    bytes if is_wide => (Operation::LoadParameter(bytes), &[1]),
                    bytes => (Operation::LoadParameterAsNumber(bytes), &[1]),
                }
            }
            (_, None) if address.is_some() => {
                // An atomic operation, for one, stores its other operands.
                for operand in
                    instruction.operands.iter().skip(1).filter(|it| it.bracket != Some(b'['))
                {
                    let stored = self.slots(std::slice::from_ref(operand));
                    self.program.stored.extend(stored);
                }
                (if is_wide { Operation::Load } else { Operation::LoadNumber }, &[])
            }
            // Neither a comparison nor an address's low bits can lead into another allocation.
            ("setp", _) => (Operation::Compute, &[]),
            ("and", _) if matches!(mask, Some(0..ALIGNMENT)) => (Operation::Compute, &[]),
            _ if !is_wide || is_packed => return self.add_rule(to, Operation::Compute, sources),
            ("cvta", _) if instruction.has("global") => {
                let source = self.source(instruction, 1);
                self.program.conversions.push((source, statement));
                (Operation::ToAddress, &[1])
            }
            ("cvta", _) if !instruction.has("param") => {
                let private = self.names.new_slot(Content::PrivateAddress);
                return self.add_rule(to, Operation::Copy, vec![private]);
            }
            ("mov" | "cvta" | "mapa", _) => (Operation::Copy, &[1]),
            ("cvt", _) if instruction.modifiers.iter().all(|it| matches!(*it, "u64" | "s64")) => {
                (Operation::Copy, &[1])
            }
            ("selp" | "slct" | "min" | "max", _) => (Operation::Copy, &[1, 2]),
            ("and", _) if mask.is_some_and(|mask| (-ALIGNMENT..0).contains(&mask)) => {
                (Operation::Copy, &[1])
            }
            ("add" | "or", _) => (Operation::Add, &[1, 2]),
            ("sub", _) => (Operation::Subtract, &[1, 2]),
            ("mad", _) => {
                let (product, factors) = (
                    self.names.new_slot(Content::Register),
                    [1, 2].map(|at| self.source(instruction, at)),
                );
                self.add_rule(vec![product], Operation::Compute, factors.into());
                let base = self.source(instruction, 3);
                return self.add_rule(to, Operation::Add, vec![base, product]);
            }
            _ => return self.add_rule(to, Operation::Compute, sources),
        };
        let from = operands.iter().map(|index| self.source(instruction, *index)).collect();
        self.add_rule(to, operation, from);
    }

    /// A call is `(results), function, (arguments)`, where either list may be left out.
    fn call(&mut self, operands: &[Operand<'a>], statement: usize) -> Action {
        let at = operands.iter().position(|it| it.bracket.is_none()).unwrap_or(0);
        let name = operands.get(at).and_then(|it| it.words.first()).copied().unwrap_or_default();
        let results = self.slots(&operands[..at]);
        let arguments = self.slots(operands.get(at + 1..at + 2).unwrap_or_default());
        // An indirect call ends with a prototype or a list of targets.
        let is_direct = operands.iter().skip(at + 1).all(|it| it.bracket == Some(b'('));
        let Some(place) = is_direct.then(|| self.callee(name)).flatten() else {
            self.add_unknown(results);
            self.program.external_calls.extend(is_direct.then_some((name, statement)));
            return match name {
                "__assertfail" if is_direct => Action::Exit,
                "vprintf" | "malloc" | "free" if is_direct => Action::CallRuntime,
                _ => Action::Leave,
            };
        };
        let callee = &self.callees[place];
        let passed = callee.parameters.iter().copied().zip(arguments);
        let returned = results.into_iter().zip(callee.results.iter().copied());
        for (to, from) in Vec::from_iter(passed.chain(returned)) {
            self.add_rule(vec![to], Operation::Copy, vec![from]);
        }
        Action::Call(place)
    }

    fn callee(&mut self, name: &'a str) -> Option<usize> {
        let function = &self.module.functions[*self.module.by_name.get(name)?];
        Some(*self.places.entry(name).or_insert_with(|| {
            let mut slots = |of: &[Parameter]| {
                let content =
                    |it: &Parameter| content_of(it.space.unwrap_or(Space::Parameter), &it.name);
                Vec::from_iter(of.iter().map(|it| self.names.new_slot(content(it))))
            };
            self.callees.push(Callee {
                function,
                parameters: slots(&function.parameters),
                results: slots(&function.results),
            });
            self.callees.len() - 1
        }))
    }
}

impl Labels<'_> {
    fn find(&self, scope: usize, name: &str) -> Option<(usize, usize)> {
        let mut scopes =
            std::iter::successors(Some(scope), |scope| self.parents.get(scope).copied());
        scopes.find_map(|scope| self.places.get(&(scope, name)).copied())
    }
}
