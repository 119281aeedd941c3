//! The table of operations that overlap, tune and time graphs, and run a `StepLoop`.

use super::between_launches::{run, step};
use super::operation::{Operation, PLAIN};
use cuda_launch::*;
use std::time::Duration;

pub const OVERLAPPING: &[Operation] = &[
    Operation {
        name: "overlap",
        calls: &[
            |it| {
                // The other thread may be changing this graph, and the settings of its kernel.
                let built = it.built();
                let mut instance = built.graph.overlap()?.0.instantiate()?;
                instance.set_grid(built.first, 3)?;
                instance.set_enabled(built.first, false)?;
                run(it, &instance).and_then(|()| instance.set_enabled(built.first, true))?;
                instance.update_or_instantiate(&it.built().graph)?;
                run(it, &instance)
            },
            |it| {
                let mut instance = step(it)?.overlap()?.0.instantiate()?;
                instance.update(&step(it)?)?;
                run(it, &instance)
            },
        ],
        captures: true,
        ..PLAIN
    },
    Operation {
        name: "step loop",
        calls: &[|it| {
            let mut steps = StepLoop::new(&it.own, Overlap::new())?;
            // SAFETY: the kernel uses only a buffer that outlives the loop.
            unsafe { steps.run(0..4, |_| it.launch(&it.own, &LaunchConfig::new(1, 1))) }
                .collect::<Result<()>>()?;
            it.own.synchronize()
        }],
        captures: true,
        ..PLAIN
    },
    Operation {
        name: "tune and time",
        calls: &[
            |it| {
                let unchanged = DeviceBuffer::<u8>::zeroed(&it.context, 1)?;
                let tuner = Tuner::new(&it.own).output(&unchanged).budget(Duration::ZERO);
                // SAFETY: the graph's kernels use only buffers that it keeps alive.
                unsafe { tuner.tune(&step(it)?, || Ok(())) }.map(drop)
            },
            |it| {
                // SAFETY: as above.
                unsafe { it.built().graph.timeline(&it.own, &Overlap::new(), || Ok(())) }.map(drop)
            },
        ],
        captures: true,
        ..PLAIN
    },
];
