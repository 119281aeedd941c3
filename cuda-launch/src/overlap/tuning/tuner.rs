//! The tuner, which searches for the fastest choices by timing graphs on the GPU.

use super::bench::{Bench, Duel, Output};
use super::moves;
use super::plan::TuningPlan;
use super::subject::Subject;
use crate::base::token::Sealed;
use crate::error::Result;
use crate::error::problems::GraphProblem;
use crate::error::problems::InputProblem;
use crate::error::refusal::Refusal;
use crate::error::rules;
use crate::graph::handle::Graph;
use crate::graph::instance::handle::GraphExec;
use crate::memory::traits::DeviceMemory;
use crate::overlap::graph::original::Snapshot;
use crate::overlap::graph::template::PrivateCopy;
use crate::overlap::options::Overlap;
use crate::overlap::planning::arrangement::Arrangement;
use crate::overlap::planning::choice::{Choice, Choices, LaunchClass};
use crate::overlap::planning::planner::Planner;
use crate::overlap::report::OverlapReport;
use crate::stream::handle::{AsStream, BorrowedStream};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

type Listener<'a> = Box<dyn FnMut(&TuningProgress) + 'a>;

/// Measures on the GPU what [`Graph::overlap`] guesses: where each kernel triggers, whether it
/// prefetches, its hints, and how many branches there are.
///
/// ```no_run
/// # use cuda_launch::*;
/// # fn tune(stream: &Stream, graph: &Graph, state: &mut DeviceBuffer<f32>, input: &DeviceBuffer<f32>) -> Result<()> {
/// let tuner = Tuner::new(stream).output(state).progress(|progress| eprintln!("{progress}"));
/// // SAFETY: the graph is sound to launch whenever `state` holds `input`.
/// let tuned = unsafe { tuner.tune(graph, || stream.copy(state, input).map(drop))? };
/// tuned.plan.save("step.json")?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Tuner<'a> {
    stream: BorrowedStream<'a>,
    options: Overlap,
    outputs: Vec<Output>,
    budget: Duration,
    listener: Option<Listener<'a>>,
}

/// How far a [`Tuner`] has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TuningProgress {
    /// The time since tuning began.
    pub elapsed: Duration,
    /// How many graphs the tuner has timed.
    pub trials: usize,
    /// The time of one replay of the original.
    pub original: Duration,
    /// The time of one replay of the best graph so far.
    pub best: Duration,
    /// Whether the tuner stopped because it had tried everything, and not because time ran out.
    pub is_exhausted: bool,
}

/// What a [`Tuner`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct TunedGraph {
    /// The fastest graph, which behaves like a graph from [`Graph::overlap`]. If no candidate beat
    /// the original, it has the original's kernels and edges.
    pub graph: Graph,
    /// What was done to the original to get `graph`.
    pub report: OverlapReport,
    /// The winning choices, with which the graph can be made again without measuring.
    pub plan: TuningPlan,
    /// The final progress, in which `original` and `best` were measured side by side.
    pub progress: TuningProgress,
}

impl<'a> Tuner<'a> {
    /// A tuner that runs its graphs on `stream`, for up to 30 seconds.
    pub fn new(stream: &'a (impl AsStream + ?Sized)) -> Self {
        Self {
            stream: stream.as_stream(),
            options: Overlap::new(),
            outputs: Vec::new(),
            budget: Duration::from_secs(30),
            listener: None,
        }
    }

    /// Adds an output: memory in which every tried graph must leave the same bits as the original.
    /// A tuner needs at least one output.
    pub fn output(mut self, memory: &(impl DeviceMemory + ?Sized)) -> Self {
        self.outputs.push(Output {
            address: memory.address_for_tracked_use(Sealed(())),
            bytes: memory.byte_len(),
            _owner: memory.backing_of_this_crate(Sealed(())).cloned(),
        });
        self
    }

    /// Sets the options of every graph that the tuner tries.
    pub fn options(self, options: Overlap) -> Self {
        Self { options, ..self }
    }

    /// Sets how long tuning may take. The tuner begins no trial that would not fit, except the
    /// first trial, which is about 30 runs.
    pub fn budget(self, budget: Duration) -> Self {
        Self { budget, ..self }
    }

    /// Sets a closure that is called after each trial.
    pub fn progress(self, listener: impl FnMut(&TuningProgress) + 'a) -> Self {
        Self { listener: Some(Box::new(listener)), ..self }
    }

    /// Runs `graph` and many faster forms of it, and keeps each choice that wins beyond the noise.
    ///
    /// `restore` is called before each run, to put back any inputs that a run changes. Queue that
    /// work on the tuner's stream. Have it clear the outputs too, or the last run's values can hide
    /// a wrong result. If an output differs from the original's output, the error is
    /// [`Error::OutputsDiffer`](crate::Error).
    ///
    /// # Safety
    ///
    /// After each `restore`, both `graph` and its [overlapped](Graph::overlap) form are sound to
    /// [launch](GraphExec::launch). Outputs that are borrowed memory are still alive.
    pub unsafe fn tune(
        mut self,
        graph: &Graph,
        mut restore: impl FnMut() -> Result<()>,
    ) -> Result<TunedGraph> {
        let start = Instant::now();
        rules::require(!self.outputs.is_empty(), || {
            Refusal::Input(InputProblem::NoOutputToCompare)
        })?;
        rules::require(!graph.is_overlapped(), || {
            Refusal::Graph(GraphProblem::TunesOverlappedGraph)
        })?;
        let (snapshot, template) = Snapshot::with_copy(graph, None)?;
        let subject = Subject::new(graph.context(), &snapshot.outline, &self.options)?;
        let original = graph.instantiate()?;
        // SAFETY: the caller's contract.
        let bench = unsafe { Bench::new(&original, &self.stream, &self.outputs, &mut restore)? };
        let mut search = Search {
            graph,
            options: &self.options,
            snapshot,
            bench,
            listener: &mut self.listener,
            start,
            budget: self.budget,
            progress: TuningProgress {
                elapsed: start.elapsed(),
                trials: 0,
                original: Duration::ZERO,
                best: Duration::ZERO,
                is_exhausted: false,
            },
        };
        let choices = search.run(&original, &template)?;
        let plan = TuningPlan { subject, choices };
        let (graph, report) = plan.apply(graph, &self.options)?;
        let progress = TuningProgress { elapsed: start.elapsed(), ..search.progress };
        Ok(TunedGraph { graph, report, plan, progress })
    }
}

struct Search<'a, 'b> {
    graph: &'a Graph,
    options: &'a Overlap,
    snapshot: Snapshot,
    bench: Bench<'a>,
    listener: &'a mut Option<Listener<'b>>,
    start: Instant,
    budget: Duration,
    progress: TuningProgress,
}

/// A graph that has run, and given the right outputs.
struct Candidate {
    choices: Choices,
    arrangement: Arrangement,
    instance: GraphExec,
}

impl Search<'_, '_> {
    fn run(&mut self, original: &GraphExec, template: &PrivateCopy) -> Result<Choices> {
        let usual = self.arrange(Choices::default())?;
        let (classes, choices) = self.classes(&usual);
        let began = Instant::now();
        let mut best = self.candidate(choices, usual, template)?;
        // Whether `best` beats the original, once that has been tested.
        let mut verdict = Some(self.record_duel(|bench| bench.test([original, &best.instance]))?);
        let mut longest_trial = began.elapsed();

        // The search ends once every move has been tried on the best graph so far.
        let sms = self.graph.context().sm_count()?;
        let (moves, mut since_a_gain) = (moves::one_pass(&classes, sms), 0);
        for next in moves.iter().cycle() {
            // Leave time for one more trial, the last test, and building the result.
            let is_late = self.start.elapsed().saturating_add(3 * longest_trial) > self.budget;
            if since_a_gain == moves.len() || is_late {
                self.progress.is_exhausted = !is_late;
                break;
            }
            since_a_gain += 1;
            let (began, choices) = (Instant::now(), next.applied_to(&best.choices));
            if choices == best.choices {
                continue;
            }
            let arrangement = self.arrange(choices.clone())?;
            if !runs_the_same_graph(&arrangement, &best.arrangement) {
                let challenger = self.candidate(choices, arrangement, template)?;
                let Duel { times, is_won } =
                    self.bench.duel([&best.instance, &challenger.instance])?;
                if is_won {
                    (best, since_a_gain, verdict) = (challenger, 0, None);
                    self.progress.best = times[1];
                }
                self.report_trial();
            }
            longest_trial = longest_trial.max(began.elapsed());
        }

        let test = |bench: &mut Bench| bench.test([original, &best.instance]);
        if verdict.map_or_else(|| self.record_duel(test), Ok)? {
            return Ok(best.choices);
        }
        self.progress.best = self.progress.original;

        Ok(Choices {
            lanes: 1,
            by_class: classes.into_iter().map(|it| (it, Choice::of_trigger(None))).collect(),
        })
    }

    /// Runs a duel against the original, records its times, and returns whether the original lost.
    fn record_duel(&mut self, duel: impl FnOnce(&mut Bench) -> Result<Duel>) -> Result<bool> {
        let Duel { times: [original, best], is_won } = duel(&mut self.bench)?;
        (self.progress.original, self.progress.best) = (original, best);
        self.report_trial();
        Ok(is_won)
    }

    fn report_trial(&mut self) {
        (self.progress.trials, self.progress.elapsed) =
            (self.progress.trials + 1, self.start.elapsed());
        self.listener.iter_mut().for_each(|listener| listener(&self.progress));
    }

    fn arrange(&self, choices: Choices) -> Result<Arrangement> {
        Arrangement::new(
            &Planner::new(self.graph.context(), self.options, choices)?,
            &self.snapshot.outline,
            None,
        )
    }

    /// The graph's launch classes, sorted with the most blocks in total first, and the choices that
    /// `arrangement` made for them.
    fn classes(&self, arrangement: &Arrangement) -> (Vec<LaunchClass>, Choices) {
        let (mut choices, mut blocks) = (Choices::default(), BTreeMap::<LaunchClass, u64>::new());
        for (at, launch) in self.snapshot.outline.launches() {
            let Some(kernel_plan) = &arrangement.kernels[at] else { continue };
            let class = LaunchClass::new(kernel_plan.function(), launch);
            choices.by_class.entry(class.clone()).or_insert_with(|| kernel_plan.choice.clone());
            let own = blocks.entry(class).or_default();
            *own = own.saturating_add(launch.config.grid.count());
        }
        let mut classes = Vec::from_iter(blocks);
        classes.sort_by_key(|(_, blocks)| std::cmp::Reverse(*blocks));
        (classes.into_iter().map(|(class, _)| class).collect(), choices)
    }

    fn candidate(
        &mut self,
        choices: Choices,
        arrangement: Arrangement,
        template: &PrivateCopy,
    ) -> Result<Candidate> {
        let graph =
            template.try_clone()?.into_overlapped(self.snapshot.clone(), arrangement.clone())?;
        let instance = graph.instantiate()?;
        self.bench.check(&instance)?;
        Ok(Candidate { choices, arrangement, instance })
    }
}

fn runs_the_same_graph(one: &Arrangement, other: &Arrangement) -> bool {
    let [own, others] = [one, other].map(|arrangement| {
        let kernels = arrangement.kernels.iter().flatten();
        kernels.map(|it| (it.swap.as_ref().ok().map(|swap| swap.function.identity()), &it.hints))
    });
    one.order.links() == other.order.links() && own.eq(others)
}

impl std::fmt::Display for TuningProgress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { elapsed, trials, original, best, .. } = self;
        let [best, original] = [best, original].map(|it| it.as_secs_f64() * 1e6);
        write!(f, "trial {trials}, after {elapsed:.1?}: {best:.1} µs against {original:.1} µs")
    }
}

impl std::fmt::Debug for Tuner<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Tuner");
        fields.field("options", &self.options).field("budget", &self.budget).finish_non_exhaustive()
    }
}
