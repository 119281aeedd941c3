//! Seeded random kernels, judged by running every path of them.

use crate::{analysis, seeded, with_kernel};
use cuda_launch_ptx::{Fault, Module, OldTarget, Rewrite, Trigger};
use fastrand::Rng;
use std::collections::BTreeSet;

#[derive(Clone, Copy)]
enum Operation {
    Wait,
    Load,
    Return,
    /// Gives this predicate either value.
    Set(usize),
    Jump(usize),
}

/// A guard's predicate and the value that it needs, and an operation.
type Step = (Option<(usize, bool)>, Operation);

fn random_kernel(random: &mut Rng, has_guards: bool) -> Vec<Step> {
    let length = random.usize(1..14);
    let step = |_| {
        let (predicate, target) = (random.usize(..3), random.usize(..=length));
        let all = [
            Operation::Wait,
            Operation::Wait,
            Operation::Load,
            Operation::Load,
            Operation::Return,
            Operation::Set(predicate),
            Operation::Jump(target),
        ];
        (
            (has_guards && random.bool()).then(|| (random.usize(..3), random.bool())),
            *random.choice(&all).unwrap(),
        )
    };
    (0..length).map(step).collect()
}

/// Whether a thread can load before it waits, with any values of the predicates.
fn can_load_early(kernel: &[Step]) -> bool {
    let (mut pending, mut seen) = (Vec::from_iter((0..8).map(|bits| (0, bits))), BTreeSet::new());
    while let Some((at, bits)) = pending.pop() {
        match kernel.get(at).filter(|_| seen.insert((at, bits))) {
            Some((Some((predicate, value)), _)) if (bits >> predicate & 1 == 1) != *value => {
                pending.push((at + 1, bits))
            }
            Some((_, Operation::Load)) => return true,
            Some((_, Operation::Set(predicate))) => {
                pending.extend([(at + 1, bits), (at + 1, bits ^ 1 << predicate)])
            }
            Some((_, Operation::Jump(target))) => pending.push((*target, bits)),
            _ => {}
        }
    }
    false
}

/// `gap` gives what goes between two tokens.
fn text_of(kernel: &[Step], gap: &mut dyn FnMut() -> &'static str) -> String {
    let mut body = String::new();
    for (at, (guard, operation)) in kernel.iter().enumerate() {
        let guard = guard
            .map(|(predicate, value)| format!("@ {} %p{predicate}", if value { "" } else { "!" }));
        let operation = match operation {
            Operation::Wait => "griddepcontrol.wait".to_owned(),
            Operation::Load => "ld.global .u32 %r1 , [ %a ]".to_owned(),
            Operation::Return => "ret".to_owned(),
            Operation::Set(predicate) => format!("setp.eq.u32 %p{predicate} , %r1 , 0"),
            Operation::Jump(target) => format!("bra L{target}"),
        };
        body += &format!("L{at} : {} {operation} ; ", guard.unwrap_or_default());
    }
    let spaced = body.split(' ').map(|token| format!("{token}{}", gap()));
    with_kernel("", &format!("{}L{}:", String::from_iter(spaced), kernel.len()))
}

#[test]
fn no_kernel_that_is_called_safe_can_load_early() {
    let (mut random, mut safe, mut missed) = (seeded(), 0, 0);
    for round in 0..4000 {
        let has_guards = round % 4 != 0;
        let kernel = random_kernel(&mut random, has_guards);
        let text = text_of(&kernel, &mut || " ");
        let is_about_a_load = |fault| fault != Fault::EndsWithoutWait;
        let is_called_safe =
            !analysis(&text, &[]).findings.iter().any(|it| is_about_a_load(it.fault));
        let is_safe = !can_load_early(&kernel);
        assert!(is_called_safe == is_safe || (is_safe && has_guards), "{text}");
        (safe, missed) =
            (safe + usize::from(is_safe), missed + usize::from(is_safe != is_called_safe));
    }
    assert!(
        (1000..3000).contains(&safe) && missed * 100 < safe,
        "{missed} of {safe} safe ones were missed"
    );
}

#[test]
fn a_rewritten_kernel_is_the_same_kernel_after_a_wait() {
    let mut random = seeded();
    for _ in 0..500 {
        let mut kernel = random_kernel(&mut random, true);
        kernel
            .iter_mut()
            .filter(|it| matches!(it.1, Operation::Wait))
            .for_each(|it| it.1 = Operation::Load);
        let plain = text_of(&kernel, &mut || " ");
        let module = Module::read(plain.replace("ld.global", "ld.global.nc")).unwrap();
        let new = module.rewrite(OldTarget::Keep, |_| Some(Rewrite::new(Trigger::Omitted)));
        assert_eq!(new.text, plain.replacen("ld.param", "griddepcontrol.wait;\nld.param", 1));
    }
}

#[test]
fn spaces_and_comments_change_nothing_and_are_written_back() {
    const GAPS: [&str; 6] = [" ", "\t", "\r\n", " // é; } \"\n", "/* ; { \n */", "/**/"];
    let mut random = seeded();
    for _ in 0..500 {
        let kernel = random_kernel(&mut random, true);
        let texts =
            [text_of(&kernel, &mut || " "), text_of(&kernel, &mut || random.choice(GAPS).unwrap())];
        let [plain, commented] = texts.map(|text| {
            let module = Module::read(&text).unwrap();
            assert_eq!(module.to_string(), text);
            let faults = Vec::from_iter(analysis(&text, &[]).findings.iter().map(|it| it.fault));
            (module.statements().count(), faults)
        });
        assert_eq!(plain, commented);
    }
}
