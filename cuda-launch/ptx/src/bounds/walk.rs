//! Follows every path through the code, and gathers the ranges of the accesses.

use super::code::{Action, AddressSpace, Block, Cause, Code, Operation, Source, Type};
use super::condition::Condition;
use super::evaluation::{Evaluation, Inputs};
use super::facts::Facts;
use super::linear::{Interval, Linear};
use super::reach::{Base, LaunchValues, Reach, Unbounded};
use super::state::{State, Value};
use super::symbols::{Pointee, Symbols};
use crate::sorting::{SmallMap, sort_by};
use std::collections::{BTreeSet, HashMap};

const MAX_LOOP_DEPTH: usize = 16;
/// An offset outside this range is treated as unbounded.
const OFFSETS: Interval = Interval { low: -(1 << 48), high: 1 << 48 };
/// A larger offset from the generic address of shared or local memory might leave that memory's address window.
const PRIVATE_OFFSETS: Interval = Interval { low: -(1 << 20), high: 1 << 20 };
/// How many inequalities are combined for the bound of an access.
const ACCESS_DEPTH: u32 = 3;

pub(super) struct Walk<'a> {
    pub(super) code: &'a Code,
    pub(super) symbols: &'a Symbols,
    inputs: Inputs<'a>,
    /// How many iterations of each loop are run before induction covers the rest.
    pub(super) unrolled: usize,
    /// The first and the last byte that is touched, by pointee and by whether it is written.
    pub(super) touched: SmallMap<(Pointee, bool), Interval>,
    /// Whether the inductive step failed for a register, so that unrolling may show more.
    pub(super) has_lost_a_counter: bool,
    loop_depth: usize,
}

/// Where the paths through one iteration of a loop end.
#[derive(Default)]
pub(super) struct Iteration<'a> {
    /// The paths that come back to the head.
    pub(super) repeats: Vec<State<'a>>,
    /// The paths that leave the loop, with the blocks that they go to.
    pub(super) exits: Vec<(usize, State<'a>)>,
    /// For each branch that can leave the loop, the condition for staying.
    pub(super) stays_if: Vec<Condition>,
}

/// One way out of a block.
struct Edge<'a> {
    to: usize,
    state: State<'a>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        code: &'a Code,
        launch: &'a LaunchValues,
        symbols: &'a Symbols,
        unrolled: usize,
    ) -> Self {
        let inputs = Inputs::new(launch, code.tables.constraints, symbols);
        let touched = SmallMap::default();
        Self { code, symbols, inputs, unrolled, touched, has_lost_a_counter: false, loop_depth: 0 }
    }

    pub(super) fn run(&mut self) -> Result<Vec<Reach>, Unbounded> {
        let start = State { registers: Vec::new(), facts: Facts::new(self.symbols) };
        self.follow(None, vec![start])?;
        let reach = |&((pointee, writes), range): &((Pointee, bool), Interval)| {
            let base = match pointee {
                Pointee::Argument { parameter, offset } => Base::Argument { parameter, offset },
                Pointee::Variable(it) => Base::Variable(self.code.tables.variables[it].clone()),
                Pointee::Parameter(_) | Pointee::Private => return None,
            };
            Some(Reach { base, bytes: range.low as i64..range.high as i64 + 1, writes })
        };
        let mut all = Vec::from_iter(self.touched.entries().iter().filter_map(reach));
        sort_by(&mut all, |one, other| one.base.cmp(&other.base));
        Ok(all)
    }

    fn failure(&self, cause: Cause, place: usize) -> Unbounded {
        Unbounded { place: self.code.tables.places[place].clone(), cause }
    }

    fn count_step(&self) -> Result<(), Unbounded> {
        self.symbols.count_steps(1);
        match self.symbols.is_out_of_steps() || self.loop_depth > MAX_LOOP_DEPTH {
            true => Err(self.failure(Cause::TooComplex, 0)),
            false => Ok(()),
        }
    }

    /// Runs one iteration of the loop with this head, or the whole kernel.
    pub(super) fn follow(
        &mut self,
        head: Option<usize>,
        paths: Vec<State<'a>>,
    ) -> Result<Iteration<'a>, Unbounded> {
        let Code { blocks, loops, .. } = self.code;
        let is_outside = |block: usize| head.is_some_and(|head| !loops.contains(head, block));
        let (mut pending, mut paths_at) = (BTreeSet::new(), HashMap::new());
        pending.insert(loops.rank[head.unwrap_or(0)]);
        paths_at.insert(head.unwrap_or(0), paths);
        let mut iteration = Iteration::default();
        while let Some(rank) = pending.pop_first() {
            let (index, mut edges) = (loops.order[rank], Vec::new());
            let (block, paths) = (&blocks[index], paths_at.remove(&index).unwrap_or_default());
            if Some(index) != head && !loops.bodies[index].is_empty() {
                self.loop_depth += 1;
                let exits = self.cover_loop(index, paths)?;
                self.loop_depth -= 1;
                edges.extend(exits.into_iter().map(|(to, state)| Edge { to, state }));
            } else {
                for state in paths {
                    let Some(jumps_if) = self.run_block(block, state, &mut edges)? else {
                        continue;
                    };
                    if block.next.is_some_and(is_outside) {
                        iteration.stays_if.push(jumps_if);
                    } else if block.targets.iter().any(|target| is_outside(*target)) {
                        iteration.stays_if.push(jumps_if.negated());
                    }
                }
            }
            for Edge { to, mut state } in edges {
                self.count_step()?;
                state.keep_only(&blocks[to].live);
                if Some(to) == head {
                    state.join(&mut iteration.repeats);
                } else if is_outside(to) {
                    iteration.exits.push((to, state));
                } else if blocks[to].next.is_some() || !blocks[to].targets.is_empty() {
                    pending.insert(loops.rank[to]);
                    state.join(paths_at.entry(to).or_default());
                }
            }
        }
        Ok(iteration)
    }

    /// Runs the block, and adds its outgoing edges to `edges`. Returns the condition of its jump, if the jump
    /// is guarded.
    fn run_block(
        &mut self,
        block: &Block,
        mut state: State<'a>,
        edges: &mut Vec<Edge<'a>>,
    ) -> Result<Option<Condition>, Unbounded> {
        let mut jumps_if = None;
        for operation in &block.operations {
            self.count_step()?;
            let guard = Evaluation { inputs: &self.inputs, state: &mut state }.guard_of(operation);
            match operation.action {
                Action::Jump(_) => jumps_if = guard,
                Action::SplitCases => {
                    let other_case = split_cases(&mut state, operation);
                    edges.extend(block.next.zip(other_case).map(|(to, state)| Edge { to, state }));
                }
                _ => self.execute(operation, guard, &mut state)?,
            }
        }
        let Some(condition) = &jumps_if else {
            if let Some((&to, others)) = block.targets.split_last() {
                for &to in others {
                    self.count_step()?;
                    edges.push(Edge { to, state: state.with_facts(state.facts.clone()) });
                }
                edges.push(Edge { to, state });
            } else {
                edges.extend(block.next.map(|to| Edge { to, state }));
            }
            return Ok(None);
        };
        for &to in &block.targets {
            let facts = state.facts.assuming(condition);
            edges.extend(facts.map(|facts| Edge { to, state: state.with_facts(facts) }));
        }
        if state.facts.assume(&condition.negated()) {
            edges.extend(block.next.map(|to| Edge { to, state }));
        }
        Ok(jumps_if)
    }

    fn execute(
        &mut self,
        operation @ Operation { action, result, sources, .. }: &Operation,
        guard: Option<Condition>,
        state: &mut State<'a>,
    ) -> Result<(), Unbounded> {
        let mut evaluation = Evaluation { inputs: &self.inputs, state };
        if result.is_some() {
            evaluation.assign(operation, guard);
            return Ok(());
        }
        let operands = match sources[..] {
            [address, bytes] => (evaluation.low_bits(address, Type::unsigned(64)))
                .zip(evaluation.exact(bytes, Type::unsigned(32))),
            _ => None,
        };
        let guarded = guard.map(|guard| state.facts.assuming(&guard));
        let facts = match &guarded {
            Some(None) => return Ok(()),
            Some(Some(facts)) => facts,
            None => &state.facts,
        };
        match *action {
            Action::Access { offset, space, writes, place, .. } => {
                let (address, bytes) =
                    operands.ok_or_else(|| self.failure(Cause::NoBase, place))?;
                let noted =
                    self.touch(facts, [address.offset(offset.into()), bytes], space, writes);
                noted.map_err(|cause| self.failure(cause, place))
            }
            Action::Refuse { cause, place } => Err(self.failure(cause, place)),
            _ => Ok(()),
        }
    }

    fn touch(
        &mut self,
        facts: &Facts,
        [address, bytes]: [Linear; 2],
        space: AddressSpace,
        writes: bool,
    ) -> Result<(), Cause> {
        let (pointee, first) = self.symbols.split_address(&address).ok_or(Cause::NoBase)?;
        let allowed = match (pointee, space) {
            (Pointee::Private, AddressSpace::Generic) => PRIVATE_OFFSETS,
            (Pointee::Argument { .. }, AddressSpace::Global | AddressSpace::Generic) => OFFSETS,
            (Pointee::Variable(_), _) => OFFSETS,
            _ => return Err(Cause::NoBase),
        };
        let last = first.plus(&bytes).ok_or(Cause::UnboundedOffset)?.offset(-1);
        let known = self.touched.get(&(pointee, writes)).copied();
        // The search stops at the first bound that does not widen the range found so far.
        let highest = |sum: &Linear, enough: Option<i128>| {
            let mut bounds = (0..ACCESS_DEPTH).map(|depth| facts.highest(sum, depth));
            let early = enough.and_then(|enough| bounds.find(|bound| *bound <= enough));
            early.unwrap_or_else(|| facts.highest(sum, ACCESS_DEPTH))
        };
        let low = -highest(&first.negated(), known.map(|it| -it.low));
        let range = Interval::new(low, highest(&last, known.map(|it| it.high)));
        if range.low > range.high {
            return Ok(());
        }
        if !allowed.contains(range) {
            return Err(Cause::UnboundedOffset);
        }
        let touched = self.touched.get_or_insert_with((pointee, writes), || range);
        *touched = touched.hull(range);
        Ok(())
    }
}

/// If the operation's register has two possible values, sets the lower in `state` and returns a path with the
/// higher. nvcc computes the trip count of a strided loop by a division, and that count differs by one between
/// threads.
fn split_cases<'a>(state: &mut State<'a>, operation: &Operation) -> Option<State<'a>> {
    let &[Source::Register(register)] = &operation.sources[..] else { return None };
    let &Value::Number { sum, bits } = state.get(register)? else { return None };
    let Interval { low, high } = state.facts.rough_range(&sum);
    if high != low + 1 {
        return None;
    }
    let case = |value: i128| {
        let facts = state.facts.assuming(&Condition::Zero(sum.minus(&value.into())?))?;
        let mut case = state.with_facts(facts);
        case.set(register, Some(Value::Number { sum: Linear::from(value).reduced(bits), bits }));
        Some(case)
    };
    let higher;
    (*state, higher) = (case(low)?, case(high)?);
    Some(higher)
}
