//! Which steps a thread can run before it has waited.

use super::program::{Action, Program, Slot};

/// How many predicates are kept track of at once.
const MOST_FACTS: usize = 8;

/// The values that predicates have on every path that comes to a step without a wait. They show that
/// an access is safe if its guard is also that of an earlier wait.
type Facts = Vec<(Slot, bool)>;

struct Search {
    /// `None` for a step that has not been come to.
    facts: Vec<Option<Facts>>,
    pending: Vec<usize>,
}

impl Search {
    /// A step's facts only get fewer, so it is visited a bounded number of times.
    fn come_to(&mut self, step: usize, facts: &[(Slot, bool)]) {
        match &mut self.facts[step] {
            Some(known) if known.iter().all(|fact| facts.contains(fact)) => return,
            Some(known) => known.retain(|fact| facts.contains(fact)),
            first => *first = Some(facts.to_vec()),
        }
        self.pending.push(step);
    }
}

/// For each step, whether a thread that has not waited may run it.
pub(super) fn before_the_wait(program: &Program) -> Vec<bool> {
    let mut search = Search { facts: vec![None; program.steps.len()], pending: Vec::new() };
    let mut is_early = vec![false; program.steps.len()];
    // For each function, the steps after its calls, or `None` once it may return without a wait.
    let mut callers = vec![Some(Vec::new()); program.entries.len()];
    search.come_to(0, &[]);
    while let Some(index) = search.pending.pop() {
        let (step, mut facts) =
            (&program.steps[index], search.facts[index].clone().unwrap_or_default());
        if let Some((predicate, value)) = step.guard {
            if !facts.contains(&(predicate, value)) {
                search.come_to(index + 1, &with(facts.clone(), (predicate, !value)));
            }
            if facts.contains(&(predicate, !value)) {
                continue;
            }
            facts = with(facts, (predicate, value));
        }
        is_early[index] = true;
        facts.retain(|(predicate, _)| !step.results.contains(predicate));
        match &step.action {
            Action::Wait | Action::Exit | Action::Leave => {}
            Action::Jump(targets) => {
                targets.iter().for_each(|target| search.come_to(*target, &facts))
            }
            Action::Call(function) => {
                search.come_to(program.entries[*function], &[]);
                match &mut callers[*function] {
                    Some(waiting) => waiting.push(index + 1),
                    None => search.come_to(index + 1, &[]),
                }
            }
            Action::Return(function) => callers[*function]
                .take()
                .into_iter()
                .flatten()
                .for_each(|next| search.come_to(next, &[])),
            Action::CallRuntime => search.come_to(index + 1, &[]),
            Action::None | Action::Access(_) | Action::Anything => {
                search.come_to(index + 1, &facts)
            }
        }
    }
    is_early
}

fn with(mut facts: Facts, fact: (Slot, bool)) -> Facts {
    if !facts.contains(&fact) {
        facts.insert(0, fact);
        facts.truncate(MOST_FACTS);
    }
    facts
}
