//! Decoding a seeded model with and without a `StepLoop`, for `bench` and `verify`.

use crate::model::{Model, most_likely, token_row};
use crate::seeded::{self, SeededModel};
use anyhow::{Result, ensure};
use candle_core::cuda::cudarc::driver::CudaStream;
use candle_core::{DType, Device, Tensor};
use cuda_launch::{Overlap, PtxSources, StepLoop};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Instant;

/// The PTX that this program embeds.
pub fn own_ptx() -> Result<PtxSources> {
    let start = Instant::now();
    let ptx = PtxSources::new().embedded_in(std::env::current_exe()?)?;
    println!("read the program's PTX in {:.1?}", start.elapsed());
    Ok(ptx)
}

#[derive(Clone, Copy, Debug)]
pub enum LoopKind {
    /// Replays the graphs as they were captured, with no overlap.
    Plain,
    /// The loop that `generate` uses, with the same `unsafe` promises. `StepLoop` chooses between
    /// plain and overlapped graphs.
    Usual,
    /// Like `Usual`, but every step is overlapped.
    Overlapped,
    /// Like `Usual`, but given only the PTX and no promises about the kernels.
    Unpromised,
}

impl LoopKind {
    pub fn new_loop<'stream>(
        self,
        stream: &'stream CudaStream,
        ptx: &PtxSources,
    ) -> cuda_launch::Result<StepLoop<'stream>> {
        match self {
            Self::Plain => StepLoop::plain(stream),
            Self::Usual => StepLoop::new(stream, promised_options(ptx)),
            Self::Overlapped => StepLoop::overlapped(stream, promised_options(ptx)),
            Self::Unpromised => StepLoop::new(stream, options(ptx)),
        }
    }
}

fn options(ptx: &PtxSources) -> Overlap {
    // SAFETY: callers pass `own_ptx()`, and candle loads its kernels from this program.
    unsafe { Overlap::new().ptx(ptx) }
}

/// The options that `generate` uses.
pub fn promised_options(ptx: &PtxSources) -> Overlap {
    // SAFETY: candle's kernels stay inside the buffers that they are given and signal no other
    // kernel, and the quantizer overwrites its parameter 1.
    unsafe { options(ptx).assume_in_bounds().scratch("mmvq_gguf_quantize_q8_1_f32", 1) }
}

/// A seeded model with an empty KV cache, and the device that it runs on.
pub struct Engine {
    pub seeded: SeededModel,
    pub stream: Arc<CudaStream>,
    pub device: Device,
    pub model: Model,
}

impl Engine {
    pub fn load(seeded: SeededModel, device: Device) -> Result<Self> {
        let start = Instant::now();
        let stream = device.as_cuda_device()?.cuda_stream();
        let model = seeded.load(&device)?;
        stream.synchronize()?;
        println!("loaded {seeded} on {} in {:.1?}", stream.context().name()?, start.elapsed());
        Ok(Self { seeded, stream, device, model })
    }

    /// Starts a sequence with `prompt` in its KV cache.
    pub fn prefill(&self, prompt: &[u32]) -> Result<Sequence> {
        let token = token_row(&[0], &self.device)?;
        let mut sequence = Sequence { model: self.model.clone(), token, position: 0 };
        sequence.read_prompt(prompt)?;
        Ok(sequence)
    }

    /// Starts a sequence with the prompt that `generate --seeded` uses.
    pub fn prefill_usual_prompt(&self) -> Result<Sequence> {
        self.prefill(&seeded::prompt(0, seeded::PREFILL))
    }
}

/// A generation in progress.
pub struct Sequence {
    pub model: Model,
    /// The next step's input, which is overwritten in place.
    pub token: Tensor,
    /// The number of tokens in the model's cache.
    pub position: usize,
}

impl Sequence {
    /// Adds `prompt` to the cache eagerly, and picks the token that follows it.
    pub fn read_prompt(&mut self, prompt: &[u32]) -> Result<()> {
        let logits = self.model.forward(&token_row(prompt, self.token.device())?, self.position)?;
        self.position += prompt.len();
        pick(&logits, self.position, &self.token).map(drop)
    }

    /// Runs `count` steps through `steps`, or eagerly for `None`. `observe` gets each step's logits
    /// and the token that was picked from them.
    pub fn decode(
        &mut self,
        steps: Option<&mut StepLoop<'_>>,
        count: usize,
        mut observe: impl FnMut(Tensor, u32) -> Result<()>,
    ) -> Result<()> {
        let positions = self.position..self.position + count;
        let mut forward = |position| self.model.forward(&self.token, position);
        let mut sample = |logits: Tensor| {
            self.position += 1;
            let id = pick(&logits, self.position, &self.token)?;
            observe(logits, id)
        };
        match steps {
            None => positions.into_iter().try_for_each(|position| sample(forward(position)?)),
            // SAFETY: a step only queues candle's work on the loop's stream, and the model and the
            // token outlive it.
            Some(steps) => unsafe { steps.run(positions, forward) }.try_for_each(|it| sample(it?)),
        }
    }

    /// Runs `count` steps as [`decode`](Self::decode) does, and hashes each step's logits.
    pub fn hashes(&mut self, steps: Option<&mut StepLoop<'_>>, count: usize) -> Result<Vec<u64>> {
        let mut hashes = Vec::with_capacity(count);
        self.decode(steps, count, |logits, _| hash_of(&logits).map(|hash| hashes.push(hash)))?;
        Ok(hashes)
    }

    /// The hash of the next step's eager logits. The sequence does not advance.
    pub fn peek(&self) -> Result<u64> {
        hash_of(&self.model.clone().forward(&self.token, self.position)?)
    }
}

/// Picks the input token for `position` from the previous step's logits, and writes it to `token`.
pub fn pick(logits: &Tensor, position: usize, token: &Tensor) -> Result<u32> {
    let id = seeded::vary(most_likely(logits)?, position);
    set_token(token, id)?;
    Ok(id)
}

pub fn set_token(token: &Tensor, id: u32) -> Result<()> {
    Ok(token.slice_set(&token_row(&[id], token.device())?, 0, 0)?)
}

/// A hash of every bit of `logits`. Fails unless they are finite, since NaNs would hide a
/// difference.
pub fn hash_of(logits: &Tensor) -> Result<u64> {
    let values = logits.to_dtype(DType::F32)?.to_vec1::<f32>()?;
    ensure!(values.iter().all(|value| value.is_finite()), "the logits are not finite");
    let mut hasher = DefaultHasher::new();
    values.into_iter().map(f32::to_bits).collect::<Vec<_>>().hash(&mut hasher);
    Ok(hasher.finish())
}

/// Fails with the first position at which `found` differs from `eager`. Both slices begin at
/// position `start`.
pub fn ensure_equal<T: PartialEq>(
    what: &str,
    start: usize,
    found: &[T],
    eager: &[T],
) -> Result<()> {
    if let Some(index) = found.iter().zip(eager).position(|(found, eager)| found != eager) {
        let position = start + index;
        anyhow::bail!("the {what} first differ from eager's at position {position} (step {index})");
    }
    ensure!(found.len() == eager.len(), "{} steps ran, and not {}", found.len(), eager.len());
    Ok(())
}
