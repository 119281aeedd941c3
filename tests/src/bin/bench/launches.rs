//! The host's time for one launch or one update.

use crate::raw::{self, Peer, THREADS, address, attribute};
use crate::{Report, Target};
use cuda_launch::sys::CUlaunchAttributeID as Id;
use cuda_launch::*;
use cuda_launch_tests::race::{Contender, race, time};
use cuda_launch_tests::{current_context, kernels};
use cudarc::driver::PushKernelArg;
use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

const BLOCKS: u32 = 4;
const LEN: u32 = BLOCKS * THREADS;
const ROUNDS: usize = 1001;
/// Few enough that the stream's queue never fills.
const BATCH: usize = 100;
/// Streams differ by up to 2%, with the hardware queue that they get, so each contender uses as
/// many as there are queues.
const STREAMS: usize = 8;

/// `add` and its three buffers. Every launch here passes it those and their length, which is sound.
struct Work {
    add: Function,
    buffers: [DeviceBuffer<f32>; 3],
}

impl Work {
    fn streams(&self) -> [Stream; STREAMS] {
        [(); STREAMS].map(|()| self.add.context().stream().unwrap())
    }

    #[inline(always)]
    fn ours(&self, stream: &Stream, config: &LaunchConfig) -> Result<()> {
        let [a, b, sum] = &self.buffers;
        // SAFETY: see `Work`.
        unsafe { self.add.launch(stream, config, (a, b, sum, LEN)).map(drop) }
    }

    #[inline(always)]
    fn raw(&self, stream: &Stream, attributes: &mut [sys::CUlaunchAttribute]) -> Result<()> {
        let [a, b, sum] = self.buffers.each_ref().map(DeviceMemory::address);
        // SAFETY: see `Work`.
        unsafe {
            raw::launch(
                self.add.as_raw(),
                stream,
                BLOCKS,
                attributes,
                &mut [address(&a), address(&b), address(&sum), address(&LEN)],
            )
        }
    }
}

fn base() -> LaunchConfig<'static> {
    LaunchConfig::new(black_box(BLOCKS), THREADS)
}

/// A contender that times a batch of `launch` on each of `streams` in turn, and waits for it
/// outside the clock.
fn batch<'a, S: AsStream + 'a>(
    name: &'static str,
    streams: [S; STREAMS],
    mut launch: impl FnMut(&S) -> Result<()> + 'a,
) -> Contender<'a> {
    let mut turn = 0;
    let measure = move || {
        turn += 1;
        let stream = &streams[turn % STREAMS];
        time(BATCH, &mut || launch(stream))
            .and_then(|each| stream.as_stream().synchronize().map(|()| each))
    };
    (name, Box::new(measure))
}

fn trio<'a>(
    work: &Work,
    ours: impl FnMut(&Stream) -> Result<()> + 'a,
    raw: impl FnMut(&Stream) -> Result<()> + Copy + 'a,
) -> Vec<Contender<'a>> {
    vec![
        batch("raw", work.streams(), raw),
        batch("raw again", work.streams(), raw),
        batch("ours", work.streams(), ours),
    ]
}

pub fn run(context: &Context, report: &mut Report) -> Result<()> {
    let buffer = || DeviceBuffer::zeroed(context, LEN as usize);
    let work =
        &Work { add: kernels::load(context, "add"), buffers: [buffer()?, buffer()?, buffer()?] };
    plain(work, report)?;

    let highest = *context.priority_range().start();
    let ours = |stream: &Stream| {
        work.ours(
            stream,
            &base()
                .priority(Priority::Highest)
                .programmatic_stream_serialization(true)
                .cluster_dimension(2)
                .shared_memory_carveout(50),
        )
    };
    let raw = |stream: &Stream| {
        let cluster = attribute(Id::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, |value| {
            value.clusterDim = sys::CUlaunchAttributeValue_union_clusterDim { x: 2, y: 1, z: 1 }
        });
        let priority =
            attribute(Id::CU_LAUNCH_ATTRIBUTE_PRIORITY, |value| value.priority = highest);
        let carveout =
            attribute(Id::CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, |value| {
                value.sharedMemCarveout = 50
            });
        work.raw(stream, &mut [cluster, raw::pdl(), priority, carveout])
    };
    report.against_raw("attributes_vs_raw", &race(ROUNDS, trio(work, ours, raw))?, 1.02);

    let raw = |stream: &Stream| {
        work.raw(
            stream,
            &mut [attribute(Id::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, |value| value.cooperative = 1)],
        )
    };
    report.against_raw(
        "cooperative_vs_raw",
        &race(ROUNDS, trio(work, |stream| work.ours(stream, &base().cooperative(true)), raw))?,
        1.03,
    );

    threads(work, report)?;
    update(work, report, true)?;
    update(work, report, false)
}

fn plain(work: &Work, report: &mut Report) -> Result<()> {
    let (tracking, untracked) = (Peer::new("add", true)?, Peer::new("add", false)?);
    let cached = Function::from_cudarc(untracked.stream.context(), &untracked.function)?;
    let slices =
        |peer: &Peer| [(); 3].map(|()| peer.stream.alloc_zeros::<f32>(LEN as usize).unwrap());
    let mut contenders =
        trio(work, |stream| work.ours(stream, &base()), |stream| work.raw(stream, &mut []));
    for (name, peer) in [("cudarc", &tracking), ("cudarc, tracking off", &untracked)] {
        let [a, b, mut sum] = slices(peer);
        contenders.push(batch(name, peer.streams(), move |stream| {
            // SAFETY: see `Work`.
            unsafe {
                stream
                    .launch_builder(&peer.function)
                    .arg(&a)
                    .arg(&b)
                    .arg(&mut sum)
                    .arg(&LEN)
                    .launch(Peer::shape(BLOCKS))?
            };
            Ok(())
        }));
    }
    let ([a, b, mut sum], [c, d, mut other_sum]) = (slices(&untracked), slices(&untracked));
    // SAFETY: see `Work`.
    unsafe {
        contenders.push(batch("ours, cudarc's handles", untracked.streams(), move |stream| {
            cached.launch(stream, &base(), (&a, &b, &mut sum, LEN)).map(drop)
        }));
        let uncached = &untracked.function;
        contenders.push(batch("ours, uncached function", untracked.streams(), move |stream| {
            uncached.launch(stream, &base(), (&c, &d, &mut other_sum, LEN)).map(drop)
        }));
    }
    work.add.context().synchronize()?;
    let standings = race(ROUNDS, contenders)?;
    report.against_raw("launch_vs_raw", &standings, 1.02);
    report.ratio("raw_vs_raw", &standings, ["raw again", "raw"], Target::None);
    report.ratio("cudarc_vs_raw", &standings, ["cudarc", "raw"], Target::None);
    report.ratio(
        "cudarc_untracked_vs_raw",
        &standings,
        ["cudarc, tracking off", "raw"],
        Target::None,
    );
    Ok(())
}

fn threads(work: &Work, report: &mut Report) -> Result<()> {
    // From the first thread's start to the last one's end, over all their launches.
    let together = |name, launch: fn(&Work, &Stream) -> Result<()>| -> Contender {
        let streams = work.streams();
        let measure = move || {
            let start_line = &Barrier::new(streams.len());
            let run = |stream: &Stream| {
                start_line.wait();
                let start = Instant::now();
                let span = (0..BATCH)
                    .try_for_each(|_| launch(work, stream))
                    .map(|()| [start, Instant::now()])?;
                stream.synchronize().map(|()| span)
            };
            let spans = std::thread::scope(|scope| {
                let threads: Vec<_> =
                    streams.iter().map(|stream| scope.spawn(move || run(stream))).collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>>>()
            })?;
            let moments = || spans.iter().flatten();
            Ok((*moments().max().unwrap() - *moments().min().unwrap()).as_nanos() as f64
                / (BATCH * streams.len()) as f64)
        };
        (name, Box::new(measure))
    };
    let raw = |work: &Work, stream: &Stream| work.raw(stream, &mut []);
    let contenders = vec![
        together("raw", raw),
        together("raw again", raw),
        together("ours", |work, stream| work.ours(stream, &base())),
    ];
    report.against_raw("threads_vs_raw", &race(ROUNDS / 2, contenders)?, 1.03);
    Ok(())
}

fn update(work: &Work, report: &mut Report, keeps_graph: bool) -> Result<()> {
    let (graph, [a, b, sum]) = (work.add.context().graph()?, &work.buffers);
    // SAFETY: see `Work`.
    let node = unsafe { graph.add_kernel(&work.add, &base(), (a, b, sum, LEN), &[])? };
    let mut instance = graph.instantiate()?;
    // While the graph lives, an update has to lock it.
    let graph = keeps_graph.then_some(graph);
    let key = if graph.is_some() { "update_vs_raw" } else { "update_vs_raw_graph_dropped" };
    // The length changes each time, so that the driver has something to do.
    let next = |len: &mut u32| std::mem::replace(len, (*len + 1) % LEN);
    let (raw_instance, mut len) = (instance.as_raw(), 0);
    let raw = move |_: &Stream| {
        let ([a, b, sum], len) =
            (work.buffers.each_ref().map(DeviceMemory::address), next(&mut len));
        let mut arguments = [address(&a), address(&b), address(&sum), address(&len)];
        let mut parameters = sys::CUDA_KERNEL_NODE_PARAMS {
            func: work.add.as_raw(),
            kernelParams: arguments.as_mut_ptr(),
            ..Default::default()
        };
        [parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ] = [BLOCKS, 1, 1];
        [parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ] = [THREADS, 1, 1];
        // SAFETY: see `Work`; the instance outlives the race.
        unsafe {
            sys::driver()?.cuGraphExecKernelNodeSetParams_v2(
                raw_instance,
                node.as_raw(),
                &parameters,
            )
        }
        .map_err(Error::from)
    };
    // SAFETY: see `Work`.
    let ours = |_: &Stream| unsafe { instance.set_arguments(node, (a, b, sum, next(&mut len))) };
    let mut contenders = trio(work, ours, raw);
    // What any caller needs that cannot assume a current context.
    let mut raw = raw;
    contenders.push(batch("raw and cuCtxGetCurrent", work.streams(), move |stream| {
        black_box(current_context());
        raw(stream)
    }));
    report.against_raw(key, &race(ROUNDS, contenders)?, 1.05);
    Ok(())
}
