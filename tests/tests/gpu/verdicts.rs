//! What is concluded from a kernel's PTX, held against what the GPU does.

use cuda_launch::*;
use cuda_launch_tests::consumers::{self, THREADS};
use cuda_launch_tests::kernels;
use pretty_assertions::assert_eq;

driver_tests!(
    only_kernels_that_are_not_called_safe_read_stale_data,
    the_written_mistakes_read_stale_data_and_their_corrections_do_not,
    a_grid_counts_blocks_whatever_the_driver_counts,
    a_typed_function_computes_what_it_is_given,
);

/// A slow producer, and the buffers between it and its consumers.
struct Scene {
    writer: Function,
    stream: Stream,
    data: DeviceBuffer<u32>,
    seen: DeviceBuffer<u32>,
    zeros: DeviceBuffer<u32>,
    value: u32,
}

impl Scene {
    fn new(context: &Context) -> Result<Self> {
        let buffer = || DeviceBuffer::zeroed(context, THREADS as usize);
        let (writer, stream) = (kernels::load(context, "slow_writer"), context.stream()?);
        Ok(Self { writer, stream, data: buffer()?, seen: buffer()?, zeros: buffer()?, value: 0 })
    }

    /// Whether, in any of a few runs with PDL, a thread of `consumer` saw what was there before.
    fn reads_stale_data(&mut self, consumer: &Function) -> Result<bool> {
        let (config, consumer) = (LaunchConfig::new(1, THREADS), consumer.vouched_for()?);
        let mut is_stale = false;
        for _ in 0..4 {
            self.value += 1;
            let mut arguments = ArgList::new();
            arguments.push(&self.data).push(&self.seen);
            if consumer.parameter_sizes().unwrap().len() == 3 {
                arguments.push(&self.zeros);
            }
            // SAFETY: these are the kernels' parameters, and each buffer has a value for each thread.
            unsafe {
                self.writer.launch(&self.stream, &config, (&self.data, self.value, 300_000u64))?;
                consumer.launch(
                    &self.stream,
                    &config.programmatic_stream_serialization(true),
                    &mut arguments,
                )?;
            }
            is_stale |= self.seen.to_vec(&self.stream)?.iter().any(|seen| *seen < self.value);
        }
        Ok(is_stale)
    }
}

fn only_kernels_that_are_not_called_safe_read_stale_data(context: &Context) -> Result<()> {
    context.set_strict(false);
    let (module, mut scene) = (context.load_module(&consumers::module(1))?, Scene::new(context)?);
    let (mut safe, mut stale) = (0, 0);
    for name in consumers::names() {
        let consumer = module.function(&name)?;
        let (is_called_safe, is_stale) =
            (consumer.pdl_verdict() == PdlVerdict::Safe, scene.reads_stale_data(&consumer)?);
        assert!(!(is_called_safe && is_stale), "{name} is called safe, and read stale data");
        (safe, stale) = (safe + usize::from(is_called_safe), stale + usize::from(is_stale));
    }
    let all = consumers::names().count();
    println!("of {all} kernels, {safe} are called safe, and {stale} of the others read stale data");
    assert!(safe > all / 5 && stale > all / 5);
    Ok(())
}

fn the_written_mistakes_read_stale_data_and_their_corrections_do_not(
    context: &Context,
) -> Result<()> {
    let made_right = kernels::load(context, "load_is_hoisted").with_constant_parameters(&[2])?;
    assert!(!Scene::new(context)?.reads_stale_data(&made_right)?);
    context.set_strict(false);
    let (module, mut scene) = (context.load_module(kernels::MISTAKES)?, Scene::new(context)?);
    // Whether ptxas does move the load of `load_is_hoisted` depends on its version.
    println!(
        "load_is_hoisted is stale: {}",
        scene.reads_stale_data(&module.function("load_is_hoisted")?)?
    );
    for (name, is_stale) in [
        ("waits", false),
        ("weights_first", false),
        ("never_waits", true),
        ("loads_first", true),
        ("one_warp_skips", true),
    ] {
        assert_eq!(scene.reads_stale_data(&module.function(name)?)?, is_stale, "{name}");
    }
    Ok(())
}

fn a_grid_counts_blocks_whatever_the_driver_counts(context: &Context) -> Result<()> {
    let [clustered, exact] =
        ["grid_counts_clusters", "exact_block"].map(|name| kernels::load(context, name));
    let (stream, config) = (context.stream()?, LaunchConfig::new([6, 3], 256));
    let counted = |work: &dyn Fn(&DeviceBuffer<u32>) -> Result<()>| {
        let count = DeviceBuffer::zeroed(context, 1)?;
        work(&count).and_then(|()| Ok(count.to_vec(&stream)?[0]))
    };
    // SAFETY: both kernels take a pointer to one count, and wait for nothing.
    unsafe {
        let launch = |config: &LaunchConfig, count: &DeviceBuffer<u32>| {
            clustered.launch(&stream, config, (count,)).map(drop)
        };
        assert_eq!(counted(&|count| launch(&config, count))?, 18);
        assert_eq!(counted(&|count| launch(&config.cluster_dimension(2), count))?, 18);
        let in_a_graph = counted(&|count| {
            let graph = stream.capture(|_| launch(&config, count))?;
            let (captured, added) =
                (graph.nodes()?[0], graph.add_kernel(&clustered, &config, (count,), &[])?);
            let mut instance = graph.instantiate()?;
            instance.launch(&stream)?;
            instance
                .set_arguments(captured, (count,))
                .and_then(|()| instance.set_grid(added, 4))?;
            instance.launch(&stream)
        });
        assert_eq!(in_a_graph?, 18 + 18 + 18 + 4);
        let resident = clustered.persistent_grid(&config)?;
        assert_eq!(
            counted(&|count| launch(&config.grid(resident).cooperative(true), count))?,
            resident.blocks().0
        );
        assert_eq!(
            counted(&|count| exact.launch(&stream, &LaunchConfig::new(3, 1), (count,)).map(drop))?,
            3 * 512
        );
    }
    Ok(())
}

fn a_typed_function_computes_what_it_is_given(context: &Context) -> Result<()> {
    let scale = kernels::load(context, "scale").typed::<(*mut f32, f32, u32)>()?;
    let (stream, mut data) = (context.stream()?, DeviceBuffer::from_slice(context, &[3.0f32; 2])?);
    let (graph, config) = (context.graph()?, LaunchConfig::new(1, 32));
    // SAFETY: the kernel stays within the length that it is given.
    unsafe {
        scale.launch(&stream, &config, (&mut data, 2.0, 2))?;
        let node = scale.add_to(&graph, &config, (&mut data, 0.0, 2), &[])?;
        let mut instance = graph.instantiate()?;
        scale.set_arguments(&mut instance, node, (&mut data, 10.0, 1))?;
        instance.launch(&stream)?;
    }
    assert_eq!(data.to_vec(&stream)?, [60.0, 6.0]);
    Ok(())
}
