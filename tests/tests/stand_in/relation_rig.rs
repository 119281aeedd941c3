//! What the generated tests of the spec's relations call. Attributes are given by their names.

use crate::attributes::{newest, newest_kernel};
use crate::samples::{self, Resources, Samples};
use cuda_launch::sys::{CUdevice_attribute, CUfunction_attribute};
use cuda_launch::*;
use cuda_launch_stand_in as stand_in;
use cuda_launch_tests::refusal;
use pretty_assertions::assert_eq;

struct Scene<'a> {
    kernel: Function,
    /// The event of every sample.
    event: &'a Event,
    samples: Vec<Samples<'a>>,
}

fn play(test: impl FnOnce(&Scene) -> Result<()>) {
    crate::on(newest(), |context| {
        let memory = DeviceBuffer::<u8>::zeroed(context, 4096)?;
        let (event, stream) = (context.event()?, context.stream()?);
        let resources = Resources { event, stream, memory: memory.address() };
        let samples = samples::of_launch_attributes(&resources);
        test(&Scene { kernel: newest_kernel(context)?, event: &resources.event, samples })
    });
}

impl<'a> Scene<'a> {
    fn samples_of(&self, name: &str) -> &Samples<'a> {
        self.samples.iter().find(|it| it.values[0].0.info().name == name).unwrap()
    }

    fn values_of(&self, name: &str) -> Vec<Attribute<'a>> {
        self.samples_of(name).values.iter().map(|(value, _)| *value).collect()
    }

    /// The first sample of each of `names`, and all that those need.
    fn config(&self, names: &[&str]) -> LaunchConfig<'a> {
        let with_companions = |name: &&str| {
            let Samples { values, companions, .. } = self.samples_of(name);
            [&companions[..], &[values[0].0]].concat()
        };
        config_of(names.iter().flat_map(with_companions))
    }

    fn config_with(&self, value: Attribute<'a>) -> LaunchConfig<'a> {
        self.config(&[value.info().name]).attribute(value).unwrap()
    }

    /// Launches in a capture, which takes every attribute that any launch does.
    fn launch(&self, kernel: &Function, config: &LaunchConfig) -> Result<()> {
        let stream = self.kernel.context().stream()?;
        // SAFETY: the kernel takes no arguments.
        stream.capture(|_| unsafe { kernel.launch(&stream, config, ()) }.map(drop)).map(drop)
    }

    /// Why both a check and a launch refuse `config`.
    fn refusal_of(&self, config: &LaunchConfig) -> Refusal {
        let reason = refusal(self.launch(&self.kernel, config));
        assert_eq!(refusal(self.kernel.check(config)), reason);
        reason
    }

    fn kernel_with_the_cluster_of(&self, config: &LaunchConfig) -> Result<Function> {
        let Dim3 { x, y, z } = config.get_cluster_dimension().unwrap();
        let ptx = format!(".target sm_990\n.entry own()\n.reqnctapercluster {x}, {y}, {z}\n{{}}");
        self.kernel.context().load_module(&ptx)?.function("own")
    }

    fn add(&self, graph: &Graph, config: &LaunchConfig, after: &[Node]) -> Result<Node> {
        // SAFETY: the kernel takes no arguments.
        unsafe { graph.add_kernel(&self.kernel, config, (), after) }
    }

    /// The names of the attributes that a new node gets, in their order.
    fn order_on_a_node(&self, config: &LaunchConfig) -> Result<Vec<&'static str>> {
        let graph = self.kernel.context().graph()?;
        let ids = stand_in::attributes_set_on(self.add(&graph, config, &[])?.as_raw());
        Ok(ids.iter().map(|id| ATTRIBUTES.iter().find(|it| it.id == id.0).unwrap().name).collect())
    }
}

fn config_of<'a>(attributes: impl Iterator<Item = Attribute<'a>>) -> LaunchConfig<'a> {
    attributes.fold(LaunchConfig::new(8, 32), |config, it| config.attribute(it).unwrap())
}

fn without<'a>(config: &LaunchConfig<'a>, name: &str) -> LaunchConfig<'a> {
    config_of(config.attributes().filter(|it| it.info().name != name))
}

fn kinds_of_edges(graph: &Graph) -> Result<Vec<EdgeKind>> {
    Ok(graph.edges()?.iter().map(|edge| edge.kind).collect())
}

pub fn assert_needs(name: &str, needed: &str) {
    play(|scene| {
        let config = scene.config(&[name]);
        scene.launch(&scene.kernel, &config)?;
        // Another attribute that this one needs may need it too.
        let reason = scene.refusal_of(&without(&config, needed));
        assert!(matches!(reason, Refusal::Needs { other, .. } if other == needed), "{reason}");
        Ok(())
    });
}

pub fn assert_needs_a_cluster(name: &str, cluster: &str) {
    play(|scene| {
        let config = scene.config(&[name]);
        scene.launch(&scene.kernel, &config)?;
        let reason = scene.refusal_of(&without(&config, cluster));
        assert!(matches!(reason, Refusal::ClusterMissing { .. }), "{reason}");

        scene.launch(&scene.kernel_with_the_cluster_of(&config)?, &without(&config, cluster))
    });
}

pub fn assert_conflicts(name: &str, conflicting: &str) {
    play(|scene| {
        scene.launch(&scene.kernel, &scene.config(&[name]))?;
        scene.launch(&scene.kernel, &scene.config(&[conflicting]))?;
        let both = scene.config(&[name, conflicting]);
        let reason = scene.refusal_of(&both);
        assert!(matches!(reason, Refusal::Conflict { .. }), "{reason}");
        if both.get_cluster_dimension().is_some() {
            let kernel = scene.kernel_with_the_cluster_of(&both)?;
            assert_eq!(
                refusal(scene.launch(&kernel, &without(&both, "cluster_dimension"))),
                reason
            );
        }
        Ok(())
    });
}

pub fn assert_set_after(name: &str, earlier: &str) {
    play(|scene| {
        let mut order = scene.order_on_a_node(&scene.config(&[name, earlier]))?;
        order.retain(|it| [name, earlier].contains(it));
        assert_eq!(order, [earlier, name]);
        Ok(())
    });
}

/// `last` are all the attributes that are to be set last.
pub fn assert_set_last(name: &str, last: &[&str]) {
    play(|scene| {
        let mut names = vec![name];
        for other in ATTRIBUTES.iter().filter(|it| it.allows(Scope::Capture)) {
            names.push(other.name);
            if scene.order_on_a_node(&scene.config(&names)).is_err() {
                names.pop();
            }
        }
        let order = scene.order_on_a_node(&scene.config(&names))?;
        let (earlier, rest) = order.split_at(order.iter().position(|it| *it == name).unwrap());
        assert!(!earlier.is_empty() && rest.iter().all(|it| last.contains(it)), "{order:?}");
        Ok(())
    });
}

pub fn assert_changes_occupancy(name: &str, queried_as: Option<CUfunction_attribute>) {
    play(|scene| {
        let (kernel, mut others) = (&scene.kernel, scene.values_of(name));
        others.extend(others[0].info().values_to_try());
        others.sort_by_key(|it| kernel.persistent_grid(&scene.config_with(*it)).unwrap().blocks());
        let value = others.pop().unwrap();
        others.retain(|other| *other != value);
        let crowded = scene.config_with(value);
        let (roomy, native) = (kernel.persistent_grid(&crowded)?, value.encode());
        match queried_as {
            // SAFETY: such an attribute is one number, and the rest of the union is zero.
            Some(id) => stand_in::crowd_functions_with(id, unsafe { native.value.priority }),
            None => stand_in::crowd_launches_with(native),
        }
        match kernel.persistent_grid(&crowded) {
            Ok(grid) => assert!(grid.blocks() < roomy.blocks()),
            refused => assert!(matches!(refusal(refused), Refusal::NothingFits { .. })),
        }

        // The residency of a launch without the value is cached first, and must not stand in for it.
        let others = others.into_iter().map(|other| scene.config_with(other));
        for other in others.chain([without(&crowded, name)]) {
            let one_cluster = other.get_cluster_dimension().unwrap_or(1.into());
            let _ = scene.launch(kernel, &other.grid(one_cluster).cooperative(true));
        }
        let too_many = crowded.grid(roomy).cooperative(true);
        let stream = kernel.context().stream()?;
        // SAFETY: the kernel takes no arguments.
        let reason = refusal(unsafe { kernel.launch(&stream, &too_many, ()) });
        let cannot_be_tried =
            matches!(reason, Refusal::Conflict { .. } | Refusal::NeedsCapture { .. });
        assert!(cannot_be_tried || matches!(reason, Refusal::NotResident { .. }), "{reason}");
        Ok(())
    });
}

pub fn assert_edge_from_dependencies(name: &str, kind: EdgeKind) {
    play(|scene| {
        let graph = scene.kernel.context().graph()?;
        let first = scene.add(&graph, &scene.config(&[]), &[])?;
        scene.add(&graph, &scene.config(&[name]), &[first])?;
        assert_eq!(kinds_of_edges(&graph)?, [kind]);
        Ok(())
    });
}

/// `kinds` has one for each sample.
pub fn assert_edges_to_waiters(name: &str, kinds: &[EdgeKind]) {
    play(|scene| {
        let mut found = Vec::new();
        for value in scene.values_of(name) {
            let graph = scene.kernel.context().graph()?;
            scene.add(&graph, &scene.config_with(value), &[])?;
            graph.add_wait(scene.add(&graph, &scene.config(&[]), &[])?, scene.event)?;
            found.extend(kinds_of_edges(&graph)?);
        }
        assert_eq!(found, kinds);
        Ok(())
    });
}

/// Gives `test` a config with each sample that selects a limit, and that limit. `limits` has the
/// device attributes of each sample.
fn for_each_limit(
    scene: &Scene,
    name: &str,
    limits: &[&[CUdevice_attribute]],
    test: impl Fn(LaunchConfig, u32),
) {
    let (values, device) = (scene.values_of(name), scene.kernel.context().device());
    assert_eq!(values.len(), limits.len());
    for (value, ids) in values.into_iter().zip(limits) {
        let config = scene.config_with(value);
        scene.kernel.check(&config).unwrap();
        if let Some(limit) = ids.iter().map(|id| device.attribute(*id).unwrap() as u32).max() {
            test(config, limit);
        }
    }
}

pub fn assert_limits_shared_memory(name: &str, limits: &[&[CUdevice_attribute]]) {
    play(|scene| {
        for_each_limit(scene, name, limits, |config, limit| {
            let at_the_limit = scene.kernel.check(&config.dynamic_shared_memory(limit)).err();
            let reason = at_the_limit.as_ref().and_then(Error::refusal);
            assert!(!matches!(reason, Some(Refusal::SharedMemoryTooLarge { .. })), "{config}");
            assert_eq!(
                scene.refusal_of(&config.dynamic_shared_memory(limit + 1)),
                Refusal::SharedMemoryTooLarge { dynamic_bytes: limit + 1, static_bytes: 0, limit }
            );
        });
        Ok(())
    });
}

pub fn assert_limits_block_size(name: &str, limits: &[&[CUdevice_attribute]]) {
    play(|scene| {
        // Each is below the kernel's own limit, and no two are the same.
        for (id, threads) in limits.concat().into_iter().zip((64..).step_by(32)) {
            stand_in::set_device_attribute(id, threads);
        }
        for_each_limit(scene, name, limits, |config, limit| {
            scene.launch(&scene.kernel, &config.block(limit)).unwrap();
            let reason = scene.refusal_of(&config.block(limit + 1));
            let Refusal::BlockOverSelectedLimit { setting, limit: found, .. } = reason else {
                panic!("{reason}")
            };
            assert_eq!((setting, found), (name, limit));
        });
        Ok(())
    });
}

pub fn assert_values_to_try(name: &str, values: &[Attribute<'static>]) {
    play(|scene| {
        assert_eq!(scene.values_of(name)[0].info().values_to_try(), values);
        values.iter().try_for_each(|value| scene.launch(&scene.kernel, &scene.config_with(*value)))
    });
}
