//! The parts of `bench` that replay one step, and so measure only the GPU's time.

use crate::decoding::{Engine, LoopKind, hash_of, promised_options};
use crate::figures::{Figures, median, milliseconds_since};
use crate::model::Model;
use crate::seeded::{self, PREFILL};
use anyhow::{Context, Result, ensure};
use candle_core::cuda::cudarc::driver::sys::CUdevice_attribute;
use candle_core::{DType, Storage, Tensor};
use cuda_launch::{GraphExec, PtxSources, StepLoop, Tuner};
use std::time::{Duration, Instant};

const ROUNDS: u64 = 7;
/// A round replays a step this often, or until it has taken `LONGEST_ROUND`.
const REPLAYS_IN_A_ROUND: u32 = 30;
const LONGEST_ROUND: Duration = Duration::from_millis(60);
const BATCH: usize = 16;

/// Times the first decode step after the prompt, and prints its critical path.
pub fn decode(engine: &Engine, ptx: &PtxSources, figures: &mut Figures) -> Result<()> {
    let work = Workload::new(engine, (1, 1), PREFILL)?;
    // `Overlapped` comes first, so that its first step shows the cost of compiling the PDL copies.
    let mut steps =
        work.capture([LoopKind::Overlapped, LoopKind::Unpromised, LoopKind::Plain], ptx)?;
    let [overlapped, unpromised, plain] = work.time(&mut steps)?;
    let model = engine.seeded;
    figures.insert(format!("candle_replay_{model}"), plain / overlapped);
    figures.insert(format!("candle_replay_{model}_unpromised"), plain / unpromised);
    figures.insert(format!("candle_bandwidth_{model}"), bandwidth_share(engine, overlapped)?);

    let options = promised_options(ptx);
    let (graph, _) = steps[0].steps.graph()?.overlap_with(&options)?;
    // SAFETY: `steps` keeps the step's memory alive, and the step changes none of its inputs.
    let timeline = unsafe { graph.timeline(&*engine.stream, &options, || Ok(())) }?;
    println!("{}", timeline.critical_path);
    Ok(())
}

/// Times a whole prompt and a batch of decode steps, whose kernels are longer and fill the GPU.
pub fn large_steps(engine: &Engine, ptx: &PtxSources, figures: &mut Figures) -> Result<()> {
    for (name, shape, position) in [("prefill", (1, PREFILL), 0), ("batch", (BATCH, 1), PREFILL)] {
        let time = || {
            let work = Workload::new(engine, shape, position)?;
            work.time(&mut work.capture([LoopKind::Overlapped, LoopKind::Plain], ptx)?)
        };
        let [overlapped, plain] = time().context(name)?;
        figures.insert(format!("candle_{name}_{}", engine.seeded), plain / overlapped);
    }
    Ok(())
}

/// Tunes the first decode step after the prompt for up to `budget`, and times the result.
pub fn tuned(
    engine: &Engine,
    ptx: &PtxSources,
    budget: Duration,
    figures: &mut Figures,
) -> Result<()> {
    let work = Workload::new(engine, (1, 1), PREFILL)?;
    let mut steps = work.capture([LoopKind::Overlapped, LoopKind::Plain], ptx)?;
    let step = &mut steps[0];
    let tuner = Tuner::new(&*engine.stream).options(promised_options(ptx)).budget(budget);
    let tuner = match &*step.logits.storage_and_layout().0 {
        Storage::Cuda(logits) if step.logits.dtype() == DType::F32 => {
            tuner.output(logits.as_cuda_slice::<f32>()?)
        }
        Storage::Cuda(logits) => tuner.output(logits.as_cuda_slice::<half::bf16>()?),
        _ => anyhow::bail!("the logits are not on the GPU"),
    };
    let clear_logits = || step.logits.zero_set().map_err(cuda_launch::Error::other);
    // SAFETY: `step` keeps the step's memory alive, and the step changes none of its inputs.
    let tuned = unsafe { tuner.tune(step.steps.graph()?, clear_logits) }?;
    println!("{}", tuned.progress);
    step.tuned = Some(tuned.graph.instantiate()?);

    let [tuned, plain] = work.time(&mut steps)?;
    let model = engine.seeded;
    figures.insert(format!("candle_tuned_{model}"), plain / tuned);
    figures.insert(format!("candle_bandwidth_{model}_tuned"), bandwidth_share(engine, tuned)?);
    Ok(())
}

/// The share of the memory's peak bandwidth that a decode step of `milliseconds` uses, counting one
/// read of the weights and of the KV cache.
fn bandwidth_share(engine: &Engine, milliseconds: f64) -> Result<f64> {
    let attribute = |it| engine.stream.context().attribute(it).map(f64::from);
    let kilohertz = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?;
    let bus_bits = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?;
    // The memory makes two transfers in each cycle.
    let peak_bytes = 2. * kilohertz * milliseconds * bus_bits / 8.;
    let bytes = engine.seeded.weight_bytes() + engine.seeded.cache_bytes(PREFILL);
    println!("{} MB at a peak of {:.2} TB/s", bytes / 1_000_000, peak_bytes / milliseconds / 1e9);
    Ok(bytes as f64 / peak_bytes)
}

/// One step of a model, and the state that the step starts from.
struct Workload<'a> {
    engine: &'a Engine,
    model: Model,
    /// The step's input, with a row for each sequence. It is overwritten in place.
    tokens: Tensor,
    position: usize,
}

/// A captured step, with its outputs.
struct CapturedStep<'a> {
    kind: LoopKind,
    logits: Tensor,
    /// A tuned instance, which is replayed in place of the loop's.
    tuned: Option<GraphExec>,
    /// Holds the KV cache that the step writes.
    _model: Model,
    steps: StepLoop<'a>,
}

impl<'a> Workload<'a> {
    /// A step that takes `rows` sequences of `length` tokens, after `position` earlier tokens.
    fn new(engine: &'a Engine, (rows, length): (usize, usize), position: usize) -> Result<Self> {
        let mut model = engine.model.clone();
        // candle's quantized models take a batch only one token at a time.
        let chunk = if rows == 1 { position.max(1) } else { 1 };
        for start in (0..position).step_by(chunk) {
            model.forward(&random_tokens(engine, start as u64, (rows, chunk))?, start)?;
        }
        Ok(Self { engine, model, tokens: random_tokens(engine, 1, (rows, length))?, position })
    }

    /// Captures the step in a loop of each kind.
    fn capture<const N: usize>(
        &self,
        kinds: [LoopKind; N],
        ptx: &PtxSources,
    ) -> Result<[CapturedStep<'_>; N]> {
        let capture = |kind| self.capture_in(kind, ptx).with_context(|| format!("{kind:?}"));
        let steps = kinds.into_iter().map(capture).collect::<Result<Vec<_>>>()?;
        steps.try_into().ok().context("a step is missing")
    }

    fn capture_in(&self, kind: LoopKind, ptx: &PtxSources) -> Result<CapturedStep<'_>> {
        let mut steps = kind.new_loop(&self.engine.stream, ptx)?;
        let mut step_on_a_clone = |name: &str| -> Result<(Model, Tensor)> {
            let (mut model, start) = (self.model.clone(), Instant::now());
            // SAFETY: the step only queues candle's work on the loop's stream, and the model and
            // the tokens outlive it.
            let logits = unsafe { steps.step(|| model.forward(&self.tokens, self.position)) }?;
            self.engine.stream.synchronize()?;
            println!("{kind:?}: the {name} took {:.1?}", start.elapsed());
            Ok((model, logits))
        };
        step_on_a_clone("warm-up")?;
        let (model, logits) = step_on_a_clone("first captured step")?;
        if let Some(report) = steps.report() {
            println!("{report}");
        }
        Ok(CapturedStep { kind, logits, tuned: None, _model: model, steps })
    }

    /// Gives the step other tokens, and returns the hash of eager candle's logits for them.
    fn set_tokens(&self, seed: u64) -> Result<u64> {
        self.tokens.slice_set(&random_tokens(self.engine, seed, self.tokens.dims2()?)?, 0, 0)?;
        hash_of(&self.model.clone().forward(&self.tokens, self.position)?)
    }

    /// The median time of a replay of each of `steps`, in milliseconds.
    fn time<const N: usize>(&self, steps: &mut [CapturedStep; N]) -> Result<[f64; N]> {
        let mut times = [const { Vec::new() }; N];
        // Each round has its own tokens, so logits that are left from an earlier round cannot pass.
        for round in 0..ROUNDS {
            let eager_hash = self.set_tokens(2 + round)?;
            for (step, times) in steps.iter_mut().zip(&mut times) {
                let once = step.replay(self.engine, 1)?;
                let count = (LONGEST_ROUND.as_secs_f64() * 1e3 / once) as u32;
                times.push(step.replay(self.engine, count.clamp(1, REPLAYS_IN_A_ROUND))?);
                ensure!(
                    hash_of(&step.logits)? == eager_hash,
                    "{:?}, round {round}: the logits differ from eager's",
                    step.kind
                );
            }
        }
        Ok(std::array::from_fn(|at| {
            let milliseconds = median(times[at].iter().copied());
            println!("{:?}: {milliseconds:.3} ms a replay, of {:.3?}", steps[at].kind, times[at]);
            milliseconds
        }))
    }
}

impl CapturedStep<'_> {
    /// Replays the step `count` times, and returns the mean time in milliseconds.
    fn replay(&mut self, engine: &Engine, count: u32) -> Result<f64> {
        engine.stream.synchronize()?;
        let start = Instant::now();
        for _ in 0..count {
            // SAFETY: `self` keeps the step's outputs alive, and borrows its inputs.
            unsafe {
                match &self.tuned {
                    Some(instance) => instance.launch(&*engine.stream),
                    None => self.steps.replay(),
                }
            }?;
        }
        engine.stream.synchronize()?;
        Ok(milliseconds_since(start) / f64::from(count))
    }
}

fn random_tokens(engine: &Engine, seed: u64, (rows, length): (usize, usize)) -> Result<Tensor> {
    Ok(Tensor::from_vec(seeded::prompt(seed, rows * length), (rows, length), &engine.device)?)
}
