//! A chain of gated MLP layers, by the kernels of tests/kernels/triton_step.py.

use crate::step::{Step, copies, kernel_text, zeroed};
use cuda_launch::*;
use half::f16;

const LAYERS: usize = 32;
const WIDTH: u32 = 1024;
const MLP_WIDTH: u32 = 4096;

pub fn capture(context: &Context, stream: &Stream) -> Result<Step> {
    let load =
        |name| context.load_module(&kernel_text(&format!("triton_{name}.ptx"))?)?.function(name);
    let (norm, matvec, gated, add) = (load("norm")?, load("matvec")?, load("gated")?, load("add")?);
    let mut random = fastrand::Rng::with_seed(3);
    let weight = |_| f16::from_f32((random.f32() - 0.5) / 16.0);
    let matrices =
        copies(context, &Vec::from_iter((0..WIDTH * MLP_WIDTH).map(weight)), 3 * LAYERS)?;
    let ([normed, change], [gate, up]) = (zeroed(context, WIDTH)?, zeroed(context, MLP_WIDTH)?);

    let blocks = |count: u32| LaunchConfig::new(count, 128).dynamic_shared_memory(4096);
    // Triton adds two parameters for scratch memory, which these kernels do not use.
    let null = DevicePointer(0);
    Step::capture(context, stream, WIDTH as usize, |state| {
        // SAFETY: these are the kernels' parameters, and their blocks cover the buffers exactly.
        matrices.chunks(3).try_for_each(|layer| unsafe {
            let project = |out: &DeviceBuffer<f32>, input: &DeviceBuffer<f32>, matrix| {
                let arguments = (out, input, matrix, input.len() as u32, null, null);
                matvec.launch(stream, &blocks(out.len() as u32 / 4), arguments)
            };
            norm.launch(stream, &blocks(1), (&normed, state, null, null))?;
            project(&gate, &normed, &layer[0])?;
            project(&up, &normed, &layer[1])?;
            gated.launch(stream, &blocks(MLP_WIDTH / 256), (&up, &gate, null, null))?;
            project(&change, &up, &layer[2])?;
            add.launch(stream, &blocks(WIDTH / 256), (state, &change, null, null)).map(drop)
        })
    })
}
