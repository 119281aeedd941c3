//! `generate`: greedy decoding as a user of candle would write it.

use crate::model::{Model, most_likely, open_device, token_row};
use crate::seeded::{self, SeededModel};
use anyhow::{Context, Error, Result, ensure};
use candle_core::quantized::{gguf_file::Content, tokenizer::TokenizerFromGguf};
use candle_core::{Device, Tensor};
use std::io::{BufReader, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Instant;
use tokenizers::Tokenizer;

// ---- What cuda-launch adds: compare `decode` with `decode_eagerly` below. ----

use cuda_launch::{Overlap, PtxSources, StepLoop};

cuda_launch::serve_allocations!();

fn decode(model: &mut Model, positions: Range<usize>, output: &mut Output) -> Result<()> {
    let token = output.next_token.clone();
    let stream = token.device().as_cuda_device()?.cuda_stream();
    let ptx = PtxSources::new().embedded_in(std::env::current_exe()?)?;
    // SAFETY: candle loads its kernels from this program. They stay inside the buffers that they
    // are given and signal no other kernel, and the quantizer overwrites its parameter 1.
    let options = unsafe {
        Overlap::new().ptx(&ptx).assume_in_bounds().scratch("mmvq_gguf_quantize_q8_1_f32", 1)
    };
    let mut steps = StepLoop::new(&*stream, options)?;
    // SAFETY: a step only queues candle's work on `stream`, and `model` and `token` outlive it.
    for logits in unsafe { steps.run(positions, |position| model.forward(&token, position)) } {
        if !output.push(&logits?)? {
            break;
        }
    }
    steps.report().inspect(|report| eprintln!("\n{report}"));
    Ok(())
}

// ---- The rest is candle alone. ----

fn decode_eagerly(model: &mut Model, positions: Range<usize>, output: &mut Output) -> Result<()> {
    let token = output.next_token.clone();
    for position in positions {
        if !output.push(&model.forward(&token, position)?)? {
            break;
        }
    }
    Ok(())
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("weights").required(true))]
pub struct Arguments {
    /// A GGUF file of the architecture qwen3 or llama
    #[arg(long, value_name = "FILE", group = "weights", requires = "prompt")]
    model: Option<PathBuf>,
    /// The model's tokenizer.json, in place of the tokenizer in the GGUF file
    #[arg(long, value_name = "FILE", conflicts_with = "seeded")]
    tokenizer: Option<PathBuf>,
    /// The text to continue; no chat template is applied
    #[arg(long, value_name = "TEXT", conflicts_with = "seeded")]
    prompt: Option<String>,
    /// Use random weights and a random prompt, and print token ids
    #[arg(long, value_name = "MODEL", group = "weights")]
    seeded: Option<SeededModel>,
    /// The most tokens to generate
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..))]
    tokens: u32,
    /// Run candle without cuda-launch
    #[arg(long)]
    eager: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let device = open_device()?;
    let (mut model, prompt, text) = match (arguments.seeded, &arguments.model, &arguments.prompt) {
        (Some(seeded), ..) => (seeded.load(&device)?, seeded::prompt(0, seeded::PREFILL), None),
        (None, Some(path), Some(prompt)) => {
            let (model, text) = load(path, arguments.tokenizer.as_deref(), &device)?;
            let prompt = text.tokenizer.encode(prompt.as_str(), true).map_err(Error::msg)?;
            (model, prompt.get_ids().to_vec(), Some(text))
        }
        _ => unreachable!("clap requires --seeded, or --model with --prompt"),
    };
    ensure!(!prompt.is_empty(), "the prompt has no tokens");

    let mut output = Output::new(text, &prompt, &device)?;
    if output.push(&model.forward(&token_row(&prompt, &device)?, 0)?)? {
        let positions = prompt.len()..prompt.len() + arguments.tokens as usize - 1;
        let decode = if arguments.eager { decode_eagerly } else { decode };
        decode(&mut model, positions, &mut output)?;
    }
    output.print_speed();
    Ok(())
}

/// The tokenizer that turns a model's token ids into text, and the id that ends the text.
struct Text {
    tokenizer: Tokenizer,
    end_of_text: Option<u32>,
}

fn load(path: &Path, tokenizer: Option<&Path>, device: &Device) -> Result<(Model, Text)> {
    let cannot_read = |path: &Path| format!("cannot read {}", path.display());
    let mut file = BufReader::new(std::fs::File::open(path).with_context(|| cannot_read(path))?);
    let gguf = Content::read(&mut file).with_context(|| cannot_read(path))?;
    let tokenizer = match tokenizer {
        Some(path) => Tokenizer::from_file(path).map_err(Error::msg).context(cannot_read(path))?,
        None => Tokenizer::from_gguf(&gguf)
            .context("cannot use the GGUF file's tokenizer; pass --tokenizer tokenizer.json")?,
    };
    let end_of_text = gguf.metadata.get("tokenizer.ggml.eos_token_id");
    let end_of_text = end_of_text.map(|id| id.to_u32()).transpose()?;
    Ok((Model::from_gguf(gguf, &mut file, device)?, Text { tokenizer, end_of_text }))
}

/// Picks, prints and times the generated tokens.
struct Output {
    /// The next step's input. It is overwritten in place, because a step is captured before its
    /// token is known.
    next_token: Tensor,
    /// `None` for a seeded model.
    text: Option<Text>,
    prompt_length: usize,
    /// The state of `tokenizers::step_decode_stream`, which holds back incomplete characters.
    decoder_state: (Vec<u32>, String, usize),
    token_times: Vec<Instant>,
}

impl Output {
    fn new(text: Option<Text>, prompt: &[u32], device: &Device) -> Result<Self> {
        Ok(Self {
            next_token: token_row(&[0], device)?,
            text,
            prompt_length: prompt.len(),
            decoder_state: (prompt.to_vec(), String::new(), 0),
            token_times: Vec::new(),
        })
    }

    /// Picks a token from `logits` and prints it. Returns false at the end of the text.
    fn push(&mut self, logits: &Tensor) -> Result<bool> {
        let mut id = most_likely(logits)?;
        match &self.text {
            Some(text) if text.end_of_text == Some(id) => return Ok(false),
            Some(Text { tokenizer, .. }) => {
                let (ids, prefix, index) = &mut self.decoder_state;
                let piece =
                    tokenizers::step_decode_stream(tokenizer, vec![id], true, ids, prefix, index);
                print!("{}", piece.map_err(Error::msg)?.unwrap_or_default());
            }
            None => {
                id = seeded::vary(id, self.prompt_length + self.token_times.len());
                print!("{id} ");
            }
        }
        std::io::stdout().flush()?;
        self.next_token.slice_set(&token_row(&[id], logits.device())?, 0, 0)?;
        self.token_times.push(Instant::now());
        Ok(true)
    }

    fn print_speed(&self) {
        println!();
        // The loop's warm-up and its first `overlap` call fall within the first four tokens.
        for (skipped, which) in [(1, "after the prompt"), (4, "after the first 4")] {
            if let Some([first, .., last]) = self.token_times.get(skipped - 1..) {
                let count = self.token_times.len() - skipped;
                let rate = count as f64 / (*last - *first).as_secs_f64();
                eprintln!("{count} tokens {which}: {rate:.1} tokens/s");
            }
        }
    }
}
