//! Restates machine code as PTX, so that one set of rules judges both.
//!
//! Line `n` of the PTX stands for step `n`, counting from 1. It keeps only what the rules look at:
//! the wait, accesses that may race, control flow, and the predicates that guard those.

use super::instruction::Predicate;
use super::program::{Control, Program, Step};
use super::trace::Facts;
use std::fmt::{self, Write};

/// `choice` is a predicate whose value is never known, and `address` may point anywhere.
const DECLARATIONS: &str = ".reg .pred P<256>, UP<256>, choice; .reg .u64 address;";
const HARDWARE_PREDICATES: &str = "P0 P1 P2 P3 P4 P5 P6 UP0 UP1 UP2 UP3 UP4 UP5 UP6";

pub fn to_ptx(program: &Program, facts: &[Facts]) -> Result<String, fmt::Error> {
    let mut ptx = String::from(".version 9.0 .target sm_90 .address_size 64 ");
    for (function, steps) in program.functions.iter().enumerate() {
        let kind = if function == 0 { ".entry" } else { ".func" };
        write!(ptx, "{kind} function{function}() {{ {DECLARATIONS} ")?;
        for index in steps.clone() {
            let step = &program.steps[index];
            if step.is_leader {
                write!(ptx, "step{index}: ")?;
            }
            if !step.guard.is_some_and(Predicate::is_fixed) {
                write_action(&mut ptx, index, step, facts[index])?;
                write_redefinitions(&mut ptx, step)?;
            }
            ptx.push('\n');
        }
        ptx.push_str("} ");
    }
    Ok(ptx)
}

fn write_action(ptx: &mut String, index: usize, step: &Step, facts: Facts) -> fmt::Result {
    let guard = guard_prefix(step.guard);
    if step.is_optional {
        write!(ptx, "setp.eq.u64 choice, address, 0; @choice bra skip{index}; ")?;
    }
    if facts.may_race {
        write!(ptx, "{guard}st.global.u64 [address], 0; ")?;
    }
    match &step.control {
        Control::Next if step.instruction.opcode == "ACQBULK" => {
            write!(ptx, "{guard}griddepcontrol.wait; ")?;
        }
        Control::Next => {}
        Control::Jump(targets) => match targets[..] {
            [target] => write!(ptx, "{guard}bra step{target}; ")?,
            _ => {
                let labels = Vec::from_iter(targets.iter().map(|target| format!("step{target}")));
                write!(ptx, "table{index}: .branchtargets {}; ", labels.join(", "))?;
                write!(ptx, "{guard}brx.idx 0, table{index}; ")?;
            }
        },
        Control::Call(function) => write!(ptx, "{guard}call function{function}; ")?,
        Control::CallExternal(name) => write!(ptx, "{guard}call {}; ", external(Some(name)))?,
        Control::CallIndirect(_) => write!(ptx, "{guard}call {}; ", external(facts.callee))?,
        Control::Unknown => write!(ptx, "{guard}call {}; ", external(None))?,
        Control::Return => write!(ptx, "{guard}ret; ")?,
        Control::Exit => write!(ptx, "{guard}exit; ")?,
    }
    if step.is_optional {
        write!(ptx, "skip{index}: ")?;
    }
    Ok(())
}

fn guard_prefix(guard: Option<Predicate>) -> String {
    let negation = |guard: Predicate| if guard.value { "" } else { "!" };
    guard.map(|guard| format!("@{}{} ", negation(guard), guard.name)).unwrap_or_default()
}

/// The PTX name of a function that has no code here. The rules know some of CUDA's own by name.
fn external(name: Option<&str>) -> &str {
    let is_plain = |name: &&str| {
        !name.starts_with("function")
            && name.bytes().all(|it| it.is_ascii_alphabetic() || it == b'_')
    };
    name.filter(|name| !name.is_empty()).filter(is_plain).unwrap_or("unknown")
}

fn write_redefinitions(ptx: &mut String, Step { instruction, .. }: &Step) -> fmt::Result {
    let unnamed =
        HARDWARE_PREDICATES.split(' ').take_while(|_| instruction.writes_all_predicates());
    let mut written = instruction.written_predicates().map(|it| it.name).chain(unnamed);
    written.try_for_each(|name| write!(ptx, "setp.eq.u64 {name}, address, 0; "))
}
