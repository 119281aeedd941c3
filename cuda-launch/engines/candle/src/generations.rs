//! The part of `bench` that generates text from end to end.

use crate::decoding::{Engine, LoopKind, ensure_equal, hash_of};
use crate::figures::{Figures, median, milliseconds_since};
use crate::seeded::{PREFILL, SeededModel};
use anyhow::{Context, Result, ensure};
use cuda_launch::{PtxSources, overlap::StepStatistics};
use std::time::Instant;

const GENERATE_ROUNDS: usize = 3;
const GENERATED_TOKENS: usize = 256;

/// Times the generation of the tokens after the prompt, from end to end.
pub fn time(engine: &Engine, ptx: &PtxSources, figures: &mut Figures) -> Result<()> {
    // This warm-up is not timed. It loads the kernels for every context length that follows.
    let reference = Generation::run(None, engine, ptx)?;
    let [overlapped, unpromised, plain] =
        [LoopKind::Overlapped, LoopKind::Unpromised, LoopKind::Plain].map(Some);
    let mut runs =
        [None, Some(LoopKind::Usual), overlapped, unpromised, plain].map(|kind| (kind, Vec::new()));
    for round in 0..GENERATE_ROUNDS {
        for (kind, generations) in &mut runs {
            let name = kind.map_or("Eager".to_owned(), |kind| format!("{kind:?}"));
            let generation = Generation::run(*kind, engine, ptx)
                .and_then(|generation| generation.checked_against(&reference))
                .with_context(|| format!("{name}, round {round}"))?;
            generation.print(&name);
            if let Some(report) = generation.report.as_ref().filter(|_| round == 0) {
                println!("{report}");
            }
            generations.push(generation);
        }
    }

    let medians = |figure: fn(&Generation) -> f64| {
        runs.each_ref().map(|(_, generations)| median(generations.iter().map(figure)))
    };
    let model = engine.seeded;
    let [eager, usual, overlapped, unpromised, plain] = medians(|it| it.milliseconds);
    for (suffix, time) in [("", usual), ("_overlapped", overlapped), ("_unpromised", unpromised)] {
        figures.insert(format!("candle_generate_{model}_vs_eager{suffix}"), eager / time);
        figures.insert(format!("candle_generate_{model}_vs_plain{suffix}"), plain / time);
    }
    if model == SeededModel::Small {
        let [_, _, overlapped, _, plain] = medians(Generation::mean_update_milliseconds);
        figures.insert("candle_update_vs_plain".to_owned(), overlapped / plain);
    }
    Ok(())
}

/// The outcome of generating [`GENERATED_TOKENS`] tokens.
struct Generation {
    tokens: Vec<u32>,
    last_logits_hash: u64,
    milliseconds: f64,
    statistics: Option<StepStatistics>,
    report: Option<String>,
}

impl Generation {
    /// Generates with a new `StepLoop` of `kind`, or eagerly for `None`. The prompt is not timed.
    fn run(kind: Option<LoopKind>, engine: &Engine, ptx: &PtxSources) -> Result<Self> {
        let mut sequence = engine.prefill_usual_prompt()?;
        let (mut tokens, mut last_logits) = (Vec::with_capacity(GENERATED_TOKENS), None);
        engine.stream.synchronize()?;

        let start = Instant::now();
        let mut steps = kind.map(|kind| kind.new_loop(&engine.stream, ptx)).transpose()?;
        sequence.decode(steps.as_mut(), GENERATED_TOKENS, |logits, id| {
            tokens.push(id);
            last_logits = (tokens.len() == GENERATED_TOKENS).then_some(logits);
            Ok(())
        })?;
        engine.stream.synchronize()?;
        let milliseconds = milliseconds_since(start);

        Ok(Self {
            tokens,
            last_logits_hash: hash_of(&last_logits.context("the loop ended early")?)?,
            milliseconds,
            statistics: steps.as_ref().map(|steps| steps.statistics()),
            report: steps.as_ref().and_then(|steps| Some(steps.report()?.to_string())),
        })
    }

    fn checked_against(self, eager: &Self) -> Result<Self> {
        ensure_equal("tokens", PREFILL, &self.tokens, &eager.tokens)?;
        ensure!(self.last_logits_hash == eager.last_logits_hash, "the last logits are not eager's");
        Ok(self)
    }

    /// The mean time to update the instance. This includes destroying a graph, since a plain update
    /// releases the previous graph. NaN, which JSON shows as null, if no update succeeded.
    fn mean_update_milliseconds(&self) -> f64 {
        self.statistics.map_or(f64::NAN, |it| {
            (it.updating + it.destroying).as_secs_f64() * 1e3 / it.updates as f64
        })
    }

    fn print(&self, name: &str) {
        let for_a_token = self.milliseconds / GENERATED_TOKENS as f64;
        print!("{name}: {:.1} ms, {for_a_token:.3} ms a token", self.milliseconds);
        if let Some(statistics) = self.statistics {
            print!(", {:.3} ms an update; {statistics:.1?}", self.mean_update_milliseconds());
        }
        println!();
    }
}
