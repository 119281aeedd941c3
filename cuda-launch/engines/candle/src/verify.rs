//! `verify`: checks that a `StepLoop` gives eager candle's logits, bit for bit.

use crate::checks::Checks;
use crate::decoding::{Engine, LoopKind, ensure_equal, hash_of, own_ptx, pick, set_token};
use crate::memory::MemoryUse;
use crate::model::open_device;
use crate::seeded::{self, PREFILL, SeededModel};
use anyhow::{Context, Result, anyhow, bail, ensure};
use candle_core::Device;
use cuda_launch::PtxSources;
use std::process::ExitCode;

/// The number of steps in each part of the checks that `--tokens` does not govern.
const SHORT_RUN: usize = 16;
const STEPS_ON_EACH_THREAD: usize = 128;
const MEMORY_SAMPLES: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// The seeded models to check; small also checks the other ways to open a device
    #[arg(default_values = ["small", "large", "bf16", "llama"])]
    models: Vec<SeededModel>,
    /// The length of the long generation
    #[arg(long, default_value_t = 1000)]
    tokens: usize,
    /// Also run the long generation with plain graphs
    #[arg(long)]
    plain: bool,
    /// Also run the long generation with only the PTX, and no promises
    #[arg(long)]
    unpromised: bool,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    let mut checks = Checks::default();
    if let [model] = arguments.models[..] {
        check_model(model, arguments, &mut checks);
    } else {
        let tokens = arguments.tokens.to_string();
        let mut words = vec!["verify", "--tokens", &tokens];
        words.extend(arguments.plain.then_some("--plain"));
        words.extend(arguments.unpromised.then_some("--unpromised"));
        checks.run_in_processes(&words, &arguments.models, |line| println!("{line}"));
    }
    checks.finish()
}

fn check_model(model: SeededModel, arguments: &Arguments, checks: &mut Checks) {
    let load = || Ok((own_ptx()?, Engine::load(model, open_device()?)?));
    let Some((ptx, engine)) = &checks.run(&format!("{model}: load"), load) else { return };
    checks.run(&format!("{model}: the logits depend on the input"), || inputs_matter(engine));

    let tokens = arguments.tokens;
    let run_eagerly = || engine.prefill_usual_prompt()?.hashes(None, tokens);
    if let Some(eager) = checks.run(&format!("{model}: {tokens} tokens, Eager"), run_eagerly) {
        let kinds = [
            Some(LoopKind::Usual),
            Some(LoopKind::Overlapped),
            arguments.plain.then_some(LoopKind::Plain),
            arguments.unpromised.then_some(LoopKind::Unpromised),
        ];
        for kind in kinds.into_iter().flatten() {
            let name = format!("{model}: {tokens} tokens, {kind:?}");
            checks.run(&name, || long_generation(kind, engine, ptx, &eager));
        }
    }

    checks.run(&format!("{model}: prompts after a break"), || prompts_after_a_break(engine, ptx));
    checks.run(&format!("{model}: a failed step"), || failed_step(engine, ptx));
    checks.run(&format!("{model}: two threads"), || two_threads(engine, ptx));
    if model == SeededModel::Small {
        checks.run("event tracking is refused", || event_tracking_is_refused(ptx));
        checks.run("Device::new_cuda", || works_or_is_refused(Device::new_cuda(0)?, ptx));
        checks.run("Device::new_cuda without event tracking", || {
            let device = Device::new_cuda(0)?;
            // SAFETY: the device has no tensors yet, and only this thread's stream uses them.
            unsafe { device.as_cuda_device()?.disable_event_tracking() };
            works_or_is_refused(device, ptx)
        });
    }
}

/// Checks that eager logits are repeatable, and change with the token and the KV cache. Otherwise
/// equal logits would prove nothing.
fn inputs_matter(engine: &Engine) -> Result<()> {
    let logits_for = |prompt_seed, id| {
        let sequence = engine.prefill(&seeded::prompt(prompt_seed, PREFILL))?;
        set_token(&sequence.token, id)?;
        sequence.peek()
    };
    let usual = logits_for(0, 0)?;
    ensure!(logits_for(0, 0)? == usual, "eager's logits differ between two equal runs");
    ensure!(logits_for(0, 1)? != usual, "the logits do not depend on the token");
    ensure!(logits_for(1, 0)? != usual, "the logits do not depend on the prompt");
    Ok(())
}

/// Compares every step's logits with `eager`, and checks that memory use stays bounded.
fn long_generation(kind: LoopKind, engine: &Engine, ptx: &PtxSources, eager: &[u64]) -> Result<()> {
    let mut sequence = engine.prefill_usual_prompt()?;
    println!("before the loop: {}", MemoryUse::measure(&engine.stream)?);
    let mut steps = kind.new_loop(&engine.stream, ptx)?;
    let (mut hashes, mut memory) = (Vec::new(), Vec::new());
    let interval = eager.len().div_ceil(MEMORY_SAMPLES);
    let outcome = sequence.decode(Some(&mut steps), eager.len(), |logits, _| {
        hashes.push(hash_of(&logits)?);
        // The first sample is taken after the loop's one-time costs.
        let done = hashes.len();
        if done == SHORT_RUN || done > SHORT_RUN && (done % interval == 0 || done == eager.len()) {
            let in_use = MemoryUse::measure(&engine.stream)?;
            let cache_bytes = engine.seeded.cache_bytes(PREFILL + done);
            println!("after {done} tokens: {in_use}, cache {} MiB", cache_bytes >> 20);
            memory.push((in_use, cache_bytes));
        }
        Ok(())
    });
    println!("{:.1?}", steps.statistics());
    if let Some(report) = steps.report() {
        println!("{report}");
    }
    // Report wrong logits before any later error, since they are its likely cause.
    ensure_equal("logits", PREFILL, &hashes, &eager[..hashes.len().min(eager.len())])?;
    outcome.with_context(|| format!("at position {}", PREFILL + hashes.len()))?;
    ensure_equal("logits", PREFILL, &hashes, eager)?;
    memory.iter().try_for_each(|&(in_use, cache)| in_use.ensure_bounded(memory[0].0, cache))
}

/// Breaks out of a loop, then reuses the loop after a further prompt and for a new sequence.
fn prompts_after_a_break(engine: &Engine, ptx: &PtxSources) -> Result<()> {
    let mut steps = LoopKind::Usual.new_loop(&engine.stream, ptx)?;
    let (mut looped, mut eager) = (engine.prefill_usual_prompt()?, engine.prefill_usual_prompt()?);
    let forward = |position| looped.model.forward(&looped.token, position);
    // SAFETY: a step only queues candle's work on the loop's stream, and `looped` outlives it.
    for logits in unsafe { steps.run(PREFILL..PREFILL + 2 * SHORT_RUN, forward) } {
        looped.position += 1;
        pick(&logits?, looped.position, &looped.token)?;
        if looped.position == PREFILL + SHORT_RUN {
            break;
        }
    }
    // The step that was prepared at the `break` has been launched, so its token is in the cache.
    looped.position += 1;
    eager.hashes(None, SHORT_RUN + 1)?;

    let prompt = seeded::prompt(1, 37);
    looped.read_prompt(&prompt)?;
    eager.read_prompt(&prompt)?;
    let start = eager.position;
    let found = looped.hashes(Some(&mut steps), SHORT_RUN)?;
    ensure_equal("logits after a further prompt", start, &found, &eager.hashes(None, SHORT_RUN)?)?;

    // A prompt this short makes candle move its scratch buffer for quantized matrix products.
    let prompt = seeded::prompt(2, 5);
    (looped, eager) = (engine.prefill(&prompt)?, engine.prefill(&prompt)?);
    let found = looped.hashes(Some(&mut steps), SHORT_RUN)?;
    ensure_equal("logits of a new prompt", prompt.len(), &found, &eager.hashes(None, SHORT_RUN)?)
}

/// Makes a step fail after its forward pass, then continues with the KV cache that the step wrote.
fn failed_step(engine: &Engine, ptx: &PtxSources) -> Result<()> {
    const MESSAGE: &str = "this step fails on purpose";
    const FAILING_POSITION: usize = PREFILL + SHORT_RUN;
    let mut steps = LoopKind::Usual.new_loop(&engine.stream, ptx)?;
    let (mut looped, mut eager) = (engine.prefill_usual_prompt()?, engine.prefill_usual_prompt()?);
    let forward = |position| {
        let logits = looped.model.forward(&looped.token, position)?;
        ensure!(position != FAILING_POSITION, MESSAGE);
        Ok(logits)
    };
    // SAFETY: a step only queues candle's work on the loop's stream, and `looped` outlives it.
    let outcome =
        unsafe { steps.run(PREFILL..PREFILL + 2 * SHORT_RUN, forward) }.try_for_each(|it| {
            let logits = it?;
            looped.position += 1;
            pick(&logits, looped.position, &looped.token).map(drop)
        });
    let error = outcome.err().context("the loop did not yield the step's error")?;
    ensure!(format!("{error:#}").contains(MESSAGE), error);
    ensure!(looped.position == FAILING_POSITION, "the error came at position {}", looped.position);
    looped.position += 1;

    eager.hashes(None, SHORT_RUN)?;
    eager.model.forward(&eager.token, FAILING_POSITION)?;
    eager.position += 1;

    let found = looped.hashes(Some(&mut steps), SHORT_RUN)?;
    ensure_equal("logits", FAILING_POSITION + 1, &found, &eager.hashes(None, SHORT_RUN)?)
}

/// Generates on `engine` and on a second device with the small model at the same time.
fn two_threads(engine: &Engine, ptx: &PtxSources) -> Result<()> {
    let second = Engine::load(SeededModel::Small, open_device()?)?;
    let mut jobs = Vec::new();
    for (seed, engine) in (0..).zip([engine, &second]) {
        let prompt = seeded::prompt(seed, PREFILL);
        let eager = engine.prefill(&prompt)?.hashes(None, STEPS_ON_EACH_THREAD)?;
        let (mut sequence, ptx) = (engine.prefill(&prompt)?, ptx.clone());
        jobs.push(move || {
            let mut steps = LoopKind::Usual.new_loop(&engine.stream, &ptx)?;
            let found = sequence.hashes(Some(&mut steps), eager.len())?;
            ensure_equal("logits", PREFILL, &found, &eager)
        });
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> = jobs.into_iter().map(|job| scope.spawn(job)).collect();
        threads.into_iter().enumerate().try_for_each(|(index, thread)| {
            let outcome = thread.join().unwrap_or_else(|_| Err(anyhow!("it panicked")));
            outcome.with_context(|| format!("thread {index}"))
        })
    })
}

fn event_tracking_is_refused(ptx: &PtxSources) -> Result<()> {
    let stream = Device::new_cuda_with_stream(0)?.as_cuda_device()?.cuda_stream();
    let Err(error) = LoopKind::Usual.new_loop(&stream, ptx) else {
        bail!("the loop accepted a device that tracks events");
    };
    println!("refused: {error}");
    ensure!(error.to_string().contains("disable_event_tracking"), "the message names no remedy");
    Ok(())
}

/// Checks that a `StepLoop` either refuses `device` at once, or gives the eager logits on it.
fn works_or_is_refused(device: Device, ptx: &PtxSources) -> Result<()> {
    let stream = device.as_cuda_device()?.cuda_stream();
    let mut steps = match LoopKind::Usual.new_loop(&stream, ptx) {
        Ok(steps) => steps,
        Err(error) => {
            println!("refused: {error}");
            return Ok(());
        }
    };
    let engine = Engine::load(SeededModel::Small, device)?;
    let eager = engine.prefill_usual_prompt()?.hashes(None, SHORT_RUN)?;
    let found = engine.prefill_usual_prompt()?.hashes(Some(&mut steps), SHORT_RUN)?;
    ensure_equal("logits", PREFILL, &found, &eager)?;
    println!("works, with eager's logits");
    Ok(())
}
