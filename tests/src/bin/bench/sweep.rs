//! Whether `Graph::overlap` makes any chain of kernels slower than its plain graph, over many sizes
//! and grids.

use crate::report::{Report, Target};
use cuda_launch::*;
use cuda_launch_tests::kernels;
use cuda_launch_tests::race::{Contender, race};

const KIB: [u32; 8] = [4, 64, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10];
const CHAIN: usize = 16;
/// Two instances of one short graph can differ by 4%, so each graph is timed as several instances.
const INSTANCES: usize = 3;
const ROUNDS: usize = 3 * INSTANCES;
/// A point with more work for each thread is left out, since it would take seconds.
const MOST_VALUES_PER_THREAD: u32 = 512;

#[derive(Clone, Copy)]
struct Point {
    kernel: &'static str,
    /// The values in each buffer.
    len: u32,
    blocks: u32,
    threads: u32,
    /// How many chains are captured one after another. They share no buffer.
    chains: usize,
}

impl Point {
    fn new(kernel: &'static str, (blocks, threads): (u32, u32), values_per_thread: u32) -> Self {
        Self { kernel, len: blocks * threads * values_per_thread, blocks, threads, chains: 1 }
    }
}

fn points(sms: u32) -> Vec<Point> {
    let mut all = Vec::new();
    for kernel in ["scale", "scale_restrict", "iterate"] {
        for len in KIB.map(|kib| kib * 1024 / size_of::<f32>() as u32) {
            let one_value_per_thread = len / 256;
            let mut grids = vec![1, 16, sms / 2, sms, 2 * sms, 4 * sms, 6 * sms, 8 * sms, 32 * sms];
            grids.retain(|blocks| {
                *blocks < one_value_per_thread
                    && one_value_per_thread / blocks <= MOST_VALUES_PER_THREAD
            });
            grids.push(one_value_per_thread);
            all.extend(grids.into_iter().map(|blocks| Point {
                kernel,
                len,
                blocks,
                threads: 256,
                chains: 1,
            }));
        }
    }
    // These grids leave room for the next kernel's blocks, which may then be placed unevenly.
    for shape in [(sms / 4, 768), (sms / 2, 512), (3 * sms / 4, 768), (sms, 512), (4 * sms, 128)] {
        all.extend([1, 4].map(|values| Point::new("iterate", shape, values)));
    }
    all.extend([32, 256, 4096].map(|blocks| Point::new("scale_unrolled", (blocks, 256), 16)));
    all.extend(
        [4, 256, 1024, 1536, 4096, 16384]
            .map(|blocks| Point { chains: 6, ..Point::new("scale", (blocks, 256), 1) }),
    );
    all
}

pub fn run(context: &Context, report: &mut Report) -> Result<()> {
    let (module, stream) = (context.load_module(kernels::SWEEP)?, context.stream()?);
    let mut worst = 0.0;
    println!(
        "kernel, KiB, blocks, threads, chains, the plain graph in µs, the overlapped graph over that"
    );
    for Point { kernel: name, len, blocks, threads, chains } in points(context.sm_count()?) {
        let (kernel, config) = (module.function(name)?, LaunchConfig::new(blocks, threads));
        let buffers = (0..2 * chains).map(|_| DeviceBuffer::<f32>::zeroed(context, len as usize));
        let buffers = buffers.collect::<Result<Vec<_>>>()?;
        let launch = |at: usize| {
            let pair = &buffers[at / CHAIN * 2..];
            // SAFETY: each buffer has `len` values.
            unsafe { kernel.launch(&stream, &config, (&pair[at % 2], &pair[1 - at % 2], len)) }
                .map(drop)
        };
        let graph = stream.capture(|_| (0..chains * CHAIN).try_for_each(launch))?;
        let [plain, overlapped] = time_both(&stream, &graph)?;
        let (kib, micros, ratio) = (len / 256, plain / 1e3, overlapped / plain);
        println!(
            "{name:>15} {kib:>7} {blocks:>7} {threads:>4} {chains} {micros:>9.1} {ratio:>6.3}"
        );
        worst = f64::max(worst, ratio);
    }
    report.add("overlap_sweep_worst", worst, Target::AtMost(1.02));
    Ok(())
}

/// The nanoseconds that a replay takes on the GPU, as a plain graph and overlapped.
fn time_both(stream: &Stream, graph: &Graph) -> Result<[f64; 2]> {
    let instances_of =
        |graph: &Graph| (0..INSTANCES).map(|_| graph.instantiate()).collect::<Result<Vec<_>>>();
    let instances =
        [("plain", instances_of(graph)?), ("overlap", instances_of(&graph.overlap()?.0)?)];
    let (start, end) = (&stream.context().timing_event()?, &stream.context().timing_event()?);
    let contenders = instances.iter().map(|(name, instances)| -> Contender {
        let mut turns = 0;
        let turn = move || {
            turns += 1;
            // SAFETY: the graph keeps its buffers alive.
            let launch = || unsafe { instances[turns % INSTANCES].launch(stream) };
            // The first replay keeps the GPU busy while the timed one is queued.
            launch().and_then(|()| stream.record(start))?;
            launch().and_then(|()| stream.record(end))?;
            Ok(end.elapsed_since(start)?.as_nanos() as f64)
        };
        (name, Box::new(turn))
    });
    let standings = race(ROUNDS, contenders.collect())?;
    Ok(["plain", "overlap"].map(|name| standings.median(name)))
}
