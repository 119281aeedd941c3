//! One build on drivers and GPUs older than the header.

use cuda_launch::*;
use cuda_launch_stand_in::{self as stand_in, Machine};
use cuda_launch_tests::{DropCounter, kernels, refusal};
use pretty_assertions::assert_eq;

fn oldest_driver() -> Machine {
    Machine { version: sys::Driver::OLDEST, ..Machine::default() }
}

fn dropped_names(adapted: &Adapted) -> Vec<&'static str> {
    adapted.dropped.iter().map(|dropped| dropped.attribute.name).collect()
}

#[test]
fn arguments_go_unchecked_where_the_driver_has_no_parameter_table() {
    crate::on(Machine { version: Version::new(12, 3), ..Machine::default() }, |context| {
        let (fill, stream) = (kernels::load(context, "fill"), context.stream()?);
        assert_eq!(fill.parameter_sizes(), None);
        // SAFETY: the driver reads the three arguments that the kernel takes, and nothing runs.
        unsafe {
            fill.launch(
                &stream,
                &LaunchConfig::new(1, 1),
                (DevicePointer(0), 7u32, 0u32, "surplus".len()),
            )?
        };
        assert_eq!(stand_in::take_launches()[0].arguments[1], 7u32.to_ne_bytes());
        Ok(())
    });
}

#[test]
fn the_oldest_driver_captures_and_says_what_it_lacks_for_typed_edges() {
    crate::on(oldest_driver(), |context| {
        let (kernel, stream, counter) =
            (kernels::load(context, "plain"), context.stream()?, DropCounter::default());
        let (config, mut nodes) = (LaunchConfig::new(1, 1), Vec::new());
        let graph = stream.capture(|_| {
            for _ in 0..3 {
                // SAFETY: the kernel takes no arguments.
                nodes.extend(unsafe { kernel.launch(&stream, &config, ())? }.node());
            }
            stream.host_function(counter.closure(()))
        })?;
        assert_eq!(graph.edges()?[0], Edge { from: nodes[0], to: nodes[1], kind: EdgeKind::Full });
        assert_eq!(
            graph.add_edge(nodes[0], nodes[2], EdgeKind::Programmatic).unwrap_err().to_string(),
            "cuGraphAddDependencies_v2 needs a CUDA 12.3 driver, and this one is CUDA 12.0; update the NVIDIA driver"
        );
        // SAFETY: the kernels use no memory.
        unsafe { graph.instantiate()?.launch(&stream)? };
        stream.synchronize()?;
        assert_eq!((stand_in::take_launches().len(), counter.calls()), (3, 1));
        Ok(())
    });
}

#[test]
fn large_clusters_have_an_opt_in_on_the_oldest_driver() {
    crate::on(oldest_driver(), |context| {
        let (kernel, config) =
            (kernels::load(context, "plain"), LaunchConfig::new(16, 32).cluster_dimension(16));
        assert_eq!(
            refusal(kernel.check(&config)),
            Refusal::ClusterTooLarge { blocks: 16, limit: 8, opted_in: false }
        );
        kernel.set_non_portable_cluster_size_allowed(true)?;
        kernel.check(&config)
    });
}

#[test]
fn adapting_to_an_old_driver_drops_only_hints() {
    crate::on(oldest_driver(), |context| {
        let (kernel, event) = (kernels::load(context, "plain"), context.event()?);
        let kept =
            LaunchConfig::new(2, 32).cluster_dimension(2).programmatic_stream_serialization(true);
        let adapted = kernel.adapt(&kept.shared_memory_carveout(50))?;
        assert_eq!(
            (adapted.config, dropped_names(&adapted)),
            (kept, vec!["shared_memory_carveout"])
        );
        assert!(matches!(
            refusal(kernel.adapt(&kept.launch_completion_event(&event))),
            Refusal::DriverTooOld { setting: "launch_completion_event", .. }
        ));
        Ok(())
    });
}

#[test]
fn an_old_gpu_refuses_clusters_and_can_do_without_pdl() {
    let found = Version::new(8, 6);
    crate::on(Machine { compute_capability: found, ..Machine::default() }, |context| {
        let (kernel, plain) = (kernels::load(context, "plain"), LaunchConfig::new(2, 32));
        let too_old = |setting| Refusal::GpuTooOld { setting, needs: Version::new(9, 0), found };
        let pdl = plain.programmatic_stream_serialization(true);
        assert_eq!(refusal(kernel.check(&pdl)), too_old("programmatic_stream_serialization"));
        let adapted = kernel.adapt(&pdl)?;
        assert_eq!(
            (adapted.config, dropped_names(&adapted)),
            (plain, vec!["programmatic_stream_serialization"])
        );
        assert_eq!(refusal(kernel.adapt(&pdl.cluster_dimension(2))), too_old("cluster_dimension"));
        Ok(())
    });
}
