//! The default choices that keep an overlapped graph from being slower than its plain graph.

use cuda_launch::overlap::{Hindrance, OverlapReport};
use cuda_launch::ptx::Trigger;
use cuda_launch::*;
use cuda_launch_tests::kernels;
use pretty_assertions::assert_eq;

driver_tests!(
    only_a_short_launch_triggers_early,
    a_launch_with_much_arithmetic_does_not_trigger_early,
    a_kernel_is_not_copied_if_its_loads_would_wait_for_its_stores,
    launches_that_write_large_buffers_keep_their_order,
    a_graph_on_a_partition_has_branches_only_on_request
);

fn only_a_short_launch_triggers_early(context: &Context) -> Result<()> {
    let (stream, scale) =
        (context.stream()?, context.load_module(kernels::SWEEP)?.function("scale")?);
    let resident = scale.persistent_grid(&LaunchConfig::new(1, 256))?.blocks().0;
    for (blocks, values_per_thread, expected) in [
        (16, 4, Trigger::BeforeWait),
        (16, 64, Trigger::Omitted),
        (resident / 2, 1, Trigger::BeforeWait),
        (resident / 2 + 1, 1, Trigger::Omitted),
    ] {
        let (config, len) = (LaunchConfig::new(blocks, 256), blocks * 256 * values_per_thread);
        for is_allocated_by_the_graph in [false, true] {
            let outside =
                [(); 2].map(|()| DeviceBuffer::<f32>::zeroed(context, len as usize).unwrap());
            // SAFETY: each buffer has `len` values.
            let launch = |[from, to]: &[DeviceBuffer<f32>; 2]| unsafe {
                scale.launch(&stream, &config, (from, to, len)).map(drop)
            };
            let graph = stream.capture(|_| {
                if !is_allocated_by_the_graph {
                    return launch(&outside);
                }
                let inside = [stream.allocate(len as usize)?, stream.allocate(len as usize)?];
                launch(&inside).and_then(|()| inside.into_iter().try_for_each(|it| stream.free(it)))
            })?;
            let case =
                format!("{blocks} blocks, {values_per_thread} values, {is_allocated_by_the_graph}");
            assert_eq!(graph.overlap()?.1.kernels[0].swapped, Ok(expected), "{case}");
        }
    }
    Ok(())
}

/// Overlaps two launches of a kernel of the sweep, which share no buffer.
fn two_launches(
    stream: &Stream,
    kernel: &str,
    [blocks, threads, values_per_thread]: [u32; 3],
    options: &Overlap,
) -> Result<(Graph, OverlapReport)> {
    let (context, len) = (stream.context(), blocks * threads * values_per_thread);
    let (kernel, config) = (
        context.load_module(kernels::SWEEP)?.function(kernel)?,
        LaunchConfig::new(blocks, threads),
    );
    let buffers = [(); 4].map(|()| DeviceBuffer::<f32>::zeroed(context, len as usize).unwrap());
    // SAFETY: each buffer has `len` values.
    let launch =
        |pair: &[_]| unsafe { kernel.launch(stream, &config, (&pair[0], &pair[1], len)).map(drop) };
    stream.capture(|_| buffers.chunks(2).try_for_each(launch))?.overlap_with(options)
}

fn swapped(context: &Context, kernel: &str, shape: [u32; 3]) -> Result<Result<Trigger, Hindrance>> {
    Ok(two_launches(&context.stream()?, kernel, shape, &Overlap::new())?
        .1
        .kernels
        .remove(0)
        .swapped)
}

fn a_launch_with_much_arithmetic_does_not_trigger_early(context: &Context) -> Result<()> {
    let sms = context.sm_count()?;
    for (kernel, shape, expected) in [
        ("scale", [sms, 512, 1], Trigger::BeforeWait),
        ("iterate", [sms, 512, 1], Trigger::Omitted),
        ("iterate", [sms, 64, 1], Trigger::BeforeWait),
        ("iterate", [sms / 2, 512, 1], Trigger::BeforeWait),
        ("iterate", [sms / 2, 512, 4], Trigger::Omitted),
    ] {
        assert_eq!(swapped(context, kernel, shape)?, Ok(expected), "{kernel} {shape:?}");
    }
    Ok(())
}

fn a_kernel_is_not_copied_if_its_loads_would_wait_for_its_stores(context: &Context) -> Result<()> {
    assert_eq!(
        swapped(context, "scale_unrolled", [32, 256, 16])?,
        Err(Hindrance::LoadsBehindStores)
    );
    assert_eq!(swapped(context, "scale_restrict", [32, 256, 1])?, Ok(Trigger::BeforeWait));
    assert_eq!(swapped(context, "scale", [32, 256, 16])?, Ok(Trigger::Omitted));
    Ok(())
}

fn launches_that_write_large_buffers_keep_their_order(context: &Context) -> Result<()> {
    let stream = context.stream()?;
    // The first grid writes 16 MiB and fills the GPU. Each of the others does only one of the two.
    for (shape, edges) in [([16384, 256, 1], 1), ([64, 256, 256], 0), ([8192, 32, 1], 0)] {
        let (graph, _) = two_launches(&stream, "scale", shape, &Overlap::new())?;
        assert_eq!(graph.edges()?.len(), edges, "{shape:?}");
    }
    Ok(())
}

fn a_graph_on_a_partition_has_branches_only_on_request(context: &Context) -> Result<()> {
    let stream = context.split(&[16])?.0[0].stream()?;
    for (options, edges, hindrance) in [
        (Overlap::new(), 1, Some(Hindrance::OnAPartition)),
        (Overlap::new().branches(true), 0, None),
    ] {
        let (graph, report) = two_launches(&stream, "scale", [4, 256, 1], &options)?;
        assert_eq!((graph.edges()?.len(), &report.kernels[0].keeps_order), (edges, &hindrance));
    }
    Ok(())
}
