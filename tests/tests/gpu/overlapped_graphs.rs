//! A graph from `overlap` gives the same bits as the original, even where a producer is slow.

use crate::any_driver::overlap::edges_and_report::{diamond, edge_set};
use cuda_launch::overlap::Hindrance;
use cuda_launch::*;
use cuda_launch_tests::programs::{Kind, Rig, STEPS, Step, random};
use cuda_launch_tests::{kernels, raw};
use cudarc::driver::{CudaContext, PushKernelArg};
use cudarc::nvrtc::Ptx;
use pretty_assertions::assert_eq;
use std::time::Duration;

driver_tests!(
    random_programs_give_the_originals_bits,
    without_a_wait_or_an_edge_the_bits_differ,
    an_update_to_other_buffers_is_never_a_race,
    changes_to_single_nodes_are_never_a_race,
    a_copy_that_is_switched_off_still_orders_the_others,
    launches_stay_in_order_after_an_update_adds_an_edge,
    a_constant_variable_waits_for_its_writer,
    cudarcs_launches_are_overlapped,
    a_timeline_shows_which_kernels_overlapped,
    the_critical_path_includes_nodes_with_no_timer,
    the_critical_path_of_a_lone_copy_covers_the_copy,
    a_tuned_graph_and_its_plan_give_the_originals_bits,
    random_programs_that_prefetch_give_the_originals_bits,
    the_tuner_stops_if_an_output_differs,
);

mod on_threads {
    use super::eight_threads_overlap_and_update_at_once;

    driver_tests!(with_a_watchdog: eight_threads_overlap_and_update_at_once);
}

fn agrees(rig: &Rig, instance: &GraphExec, original: &GraphExec, replays: usize) -> Result<bool> {
    let expected = rig.results(original)?;
    (0..replays).try_fold(true, |so_far, _| Ok(so_far && rig.results(instance)? == expected))
}

fn random_programs_give_the_originals_bits(context: &Context) -> Result<()> {
    let rig = Rig::new(context)?;
    let all =
        [rig.options()?, rig.options()?.pdl(false), rig.options()?.branches(false), Overlap::new()];
    for seed in 0..50 {
        let graph = rig.capture(&random(seed, seed))?;
        for options in &all {
            let (fast, report) = graph.overlap_with(options)?;
            assert!(
                agrees(&rig, &fast.instantiate()?, &graph.instantiate()?, 5)?,
                "seed {seed}: {report}"
            );
        }
    }
    Ok(())
}

/// The control for the other tests: it removes an edge or a wait from a raw clone of the overlapped
/// graph.
fn without_a_wait_or_an_edge_the_bits_differ(context: &Context) -> Result<()> {
    let rig = Rig::new(context)?;
    let failures = |steps: &[Step]| {
        let graph = rig.capture(steps)?;
        let (original, (fast, _)) = (graph.instantiate()?, graph.overlap_with(&rig.options()?)?);
        // SAFETY: each clone is dropped before `fast`, on this thread.
        let clone = || unsafe { raw::clone_of(context, &fast) };
        assert!(agrees(&rig, &clone()?.instantiate()?, &original, 3)?);
        let (mut of_edges, mut of_waits) = (0, 0);
        for (from, to, _) in edge_set(&fast)?.into_iter().filter(|link| link.2) {
            let (no_edge, no_wait) = (clone()?, clone()?);
            no_edge.remove_edge(no_edge.nodes()?[from], no_edge.nodes()?[to])?;
            let (kernel, config, arguments) = rig.launch(to, &steps[to]).unwrap();
            // SAFETY: these are the step's own kernel and arguments, and the race touches only the
            // rig's values.
            unsafe {
                no_wait.set_kernel(
                    no_wait.nodes()?[to],
                    &kernel.vouched_for()?,
                    &config,
                    arguments,
                )?
            };
            of_edges += usize::from(!agrees(&rig, &no_edge.instantiate()?, &original, 2)?);
            of_waits += usize::from(!agrees(&rig, &no_wait.instantiate()?, &original, 2)?);
        }
        Ok::<_, Error>([of_edges, of_waits])
    };
    // A read after a write, a write after a read, two writes, and a variable.
    for [(first, these), (second, those)] in [
        [(Kind::Overwrite, [1; 3]), (Kind::BlendReadOnly, [2, 1, 1])],
        [(Kind::Blend, [2, 1, 1]), (Kind::Overwrite, [1; 3])],
        [(Kind::Overwrite, [1; 3]), (Kind::Overwrite, [1; 3])],
        [(Kind::SwapWithVariable, [1; 3]), (Kind::SwapWithVariable, [2; 3])],
    ] {
        let steps = [Step::new(first, these).slow(), Step::new(second, those)];
        assert_eq!(failures(&steps)?, [1, 1], "{steps:?}");
    }
    for seed in 0..3 {
        let found = failures(&random(seed, seed))?;
        assert!(found.iter().all(|count| *count >= 3), "seed {seed}: {found:?}");
    }
    Ok(())
}

fn assert_updates_match_the_original(rig: &Rig, structure: u64) -> Result<()> {
    let (fast, _) = rig.capture(&random(structure, 0))?.overlap_with(&rig.options()?)?;
    let mut instance = fast.instantiate()?;
    for details in [1, 1, 0, 2] {
        let graph = rig.capture(&random(structure, details))?;
        instance.update(&graph)?;
        assert!(agrees(rig, &instance, &graph.instantiate()?, 3)?, "seeds {structure}, {details}");
    }
    let other = rig.capture(&random(!structure, 0)[1..])?;
    assert_ne!(instance.update_or_instantiate(&other)?, UpdateOutcome::Updated);
    assert!(agrees(rig, &instance, &other.instantiate()?, 3)?, "seed {structure}");
    Ok(())
}

fn an_update_to_other_buffers_is_never_a_race(context: &Context) -> Result<()> {
    let rig = Rig::new(context)?;
    (0..20).try_for_each(|seed| assert_updates_match_the_original(&rig, seed))
}

fn changes_to_single_nodes_are_never_a_race(context: &Context) -> Result<()> {
    let rig = Rig::new(context)?;
    for seed in 0..8 {
        let (mut steps, mut dice) = (random(seed, 0), fastrand::Rng::with_seed(seed));
        let graph = rig.capture(&steps)?;
        let (nodes, (fast, _)) = (graph.nodes()?, graph.overlap_with(&rig.options()?)?);
        let mut instances = [fast.instantiate()?, graph.instantiate()?];
        for change in 1..30 {
            let (at, how) = (dice.usize(..STEPS), dice.u8(..5));
            let new = random(if how == 0 { change } else { seed }, change)[at];
            let has_same_kernel = new.kind == steps[at].kind;
            let (Some(_), Some((kernel, config, arguments))) =
                (rig.launch(at, &steps[at]), rig.launch(at, &new))
            else {
                continue;
            };
            for instance in &mut instances {
                match how {
                    1 => instance.set_enabled(nodes[at], !instance.is_enabled(nodes[at])?)?,
                    2 => instance.set_grid(nodes[at], new.blocks)?,
                    // SAFETY: these are the kernel's parameters.
                    _ if has_same_kernel => unsafe {
                        instance.set_arguments(nodes[at], arguments)?
                    },
                    // SAFETY: as above.
                    _ => unsafe { instance.set_kernel(nodes[at], kernel, &config, arguments)? },
                }
            }
            steps[at] = if matches!(how, 1 | 2) { steps[at] } else { new };
            assert!(agrees(&rig, &instances[0], &instances[1], 2)?, "seed {seed}, change {change}");
        }
    }
    Ok(())
}

fn a_copy_that_is_switched_off_still_orders_the_others(context: &Context) -> Result<()> {
    let rig = Rig::new(context)?;
    for seed in 0..30 {
        let steps = random(seed, 0);
        let graph = rig.capture(&steps)?;
        let (nodes, (fast, _)) = (graph.nodes()?, graph.overlap_with(&rig.options()?)?);
        let mut instances = [fast.instantiate()?, graph.instantiate()?];
        for at in (0..STEPS).filter(|at| steps[*at].kind == Kind::Copy) {
            instances.iter_mut().try_for_each(|it| it.set_enabled(nodes[at], false))?;
            assert!(agrees(&rig, &instances[0], &instances[1], 2)?, "seed {seed}, node {at}");
        }
        let other = rig.capture(&random(seed, 1))?;
        instances.iter_mut().try_for_each(|it| it.update(&other))?;
        assert!(agrees(&rig, &instances[0], &instances[1], 2)?, "seed {seed}");
    }
    Ok(())
}

fn launches_stay_in_order_after_an_update_adds_an_edge(context: &Context) -> Result<()> {
    let (rig, other_stream) = (Rig::new(context)?, context.stream()?);
    let mut steps = [Step::new(Kind::Blend, [1; 3]), Step::new(Kind::Blend, [2; 3])];
    let graph = rig.capture(&steps)?;
    steps[1].places = [1; 3];
    let results = |mut instance: GraphExec| {
        rig.reset()?;
        let (kernel, config, mut arguments) = rig.launch(0, &steps[0]).unwrap();
        arguments.4 = 100_000_000;
        // SAFETY: these are the rig's own launches. Only the first step's delay has been changed.
        unsafe {
            instance.set_kernel(graph.nodes()?[0], kernel, &config, arguments)?;
            instance.launch(&rig.stream)?;
            instance.update(&rig.capture(&steps)?)?;
            instance.launch(&other_stream)?;
        }
        context.synchronize().and_then(|()| rig.buffer(1).to_vec(&rig.stream))
    };
    let fast = graph.overlap_with(&rig.options()?)?.0;
    assert_eq!(results(fast.instantiate()?)?, results(graph.instantiate()?)?);
    Ok(())
}

fn a_constant_variable_waits_for_its_writer(context: &Context) -> Result<()> {
    let (stream, module) = (context.stream()?, context.load_module(kernels::BETWEEN)?);
    let (weights, out) =
        (module.variable::<f32>("weights", 4)?, DeviceBuffer::<f32>::zeroed(context, 4)?);
    let (fill, weigh) = (kernels::load(context, "fill"), module.function("weigh")?);
    // SAFETY: these are the kernels' parameters, with a thread for each value.
    let graph = stream.capture(|_| unsafe {
        fill.launch(&stream, &LaunchConfig::new(1, 4), (&weights, 0u32, 4u32))?;
        weigh.launch(&stream, &LaunchConfig::new(1, 4), (&out,)).map(drop)
    })?;
    assert_eq!(edge_set(&graph.overlap()?.0)?, [(0, 1, false)].into());
    Ok(())
}

fn cudarcs_launches_are_overlapped(_: &Context) -> Result<()> {
    let theirs = CudaContext::new(0)?;
    // SAFETY: there is one stream.
    unsafe { theirs.disable_event_tracking() };
    let (stream, context) = (theirs.new_stream()?, Context::from_cudarc(&theirs)?);
    let step = theirs.load_module(Ptx::from_src(kernels::STEPS))?.load_function("slow_step")?;
    let mut values = [stream.alloc_zeros::<u32>(32)?, stream.alloc_zeros(32)?];
    let graph = context.capture(&stream, |_| {
        for term in 1..=6u32 {
            let mut launch = stream.launch_builder(&step);
            launch
                .arg(&mut values[term as usize % 2])
                .arg(&32u32)
                .arg(&10u32)
                .arg(&term)
                .arg(&50_000u64);
            // SAFETY: these are the kernel's parameters.
            unsafe { launch.launch(cudarc::driver::LaunchConfig::for_num_elems(32))? };
        }
        Ok(())
    })?;
    let known = Function::from_cudarc(&theirs, &step)?
        .with_ptx(&PtxModule::read(kernels::STEPS)?, "slow_step")?;
    let (fast, report) = graph.overlap_with(&Overlap::new().function(&known))?;
    assert_eq!(edge_set(&fast)?, (0..4).map(|from| (from, from + 2, true)).collect(), "{report}");
    // SAFETY: the slices outlive the launch.
    unsafe { fast.instantiate()?.launch(&stream)? };
    assert_eq!(
        [stream.clone_dtoh(&values[0])?, stream.clone_dtoh(&values[1])?],
        [[246; 32], [135; 32]]
    );
    context.synchronize()
}

fn a_timeline_shows_which_kernels_overlapped(context: &Context) -> Result<()> {
    let (rig, mut steps) =
        (Rig::new(context)?, Vec::from_iter(diamond().into_iter().map(Step::slow)));
    steps.push(Step::new(Kind::Opaque, [5; 3]));
    let (graph, options) = (rig.capture(&steps)?, rig.options()?);
    // SAFETY: the graphs use only the rig's memory, which is alive.
    let timeline = |graph: &Graph| unsafe { graph.timeline(&rig.stream, &options, || rig.reset()) };
    let (plain, fast) = (timeline(&graph)?, timeline(&graph.overlap_with(&options)?.0)?);
    assert_eq!(plain.untimed, [(graph.nodes()?[5], Hindrance::NoPtx)]);
    assert!(plain.kernels.is_sorted_by(|one, next| one.end <= next.start), "{plain:?}");
    let [first, one, _, other, last] = &fast.kernels[..] else { panic!("{fast:?}") };
    assert!(one.start < first.end && first.end <= one.ready, "{fast:?}");
    assert!(one.ready < other.end && other.ready < one.end, "{fast:?}");
    assert!(one.end.max(other.end) <= last.ready, "{fast:?}");
    // Each kernel spins for 30 microseconds, on the same timer that the timeline uses.
    let mut all = plain.kernels.iter().chain(&fast.kernels);
    assert!(all.all(|it| it.end - it.ready >= Duration::from_micros(30)), "{plain:?} {fast:?}");
    Ok(())
}

fn the_critical_path_includes_nodes_with_no_timer(context: &Context) -> Result<()> {
    let rig = Rig::new(context)?;
    let untimed = || Step::new(Kind::Opaque, [5; 3]).slow();
    let mut steps = vec![untimed(), untimed()];
    steps.extend(diamond().into_iter().map(Step::slow).chain([untimed()]));
    let (graph, options) = (rig.capture(&steps)?, rig.options()?);
    let path = |graph: &Graph| {
        // SAFETY: the graphs use only the rig's memory, which is alive.
        unsafe { graph.timeline(&rig.stream, &options, || rig.reset()) }.map(|it| it.critical_path)
    };
    let (plain, fast) = (path(&graph)?, path(&graph.overlap_with(&options)?.0)?);
    assert_eq!(Vec::from_iter(plain.steps.iter().map(|it| it.node)), graph.nodes()?);
    assert!(fast.steps.len() < plain.steps.len(), "{fast}");
    for path in [plain, fast] {
        let untimed = path.steps.iter().filter(|it| !it.is_timed);
        assert_eq!(untimed.count(), 3, "{path}");
        // Each kernel spins for 30 microseconds. A clock may start a little after its node's end.
        let least = Duration::from_micros(20);
        assert!(path.steps.iter().all(|it| it.end - it.begin >= least), "{path:?}");
        let (first, last) = (&path.steps[0], &path.steps[path.steps.len() - 1]);
        assert_eq!(path.duration(), last.end - first.begin);
    }
    Ok(())
}

fn the_critical_path_of_a_lone_copy_covers_the_copy(context: &Context) -> Result<()> {
    let (stream, from) = (context.stream()?, DeviceBuffer::<u8>::zeroed(context, 1 << 30)?);
    let mut to = DeviceBuffer::zeroed(context, from.len())?;
    let graph = stream.capture(|_| stream.copy(&mut to, &from).map(drop))?;
    for graph in [&graph, &graph.overlap()?.0].repeat(4) {
        // SAFETY: the graph keeps its buffers alive.
        let path = unsafe { graph.timeline(&stream, &Overlap::new(), || Ok(())) }?.critical_path;
        // No GPU copies 1 GiB this fast.
        assert!(path.duration() > Duration::from_micros(20), "{path}");
    }
    Ok(())
}

fn a_tuned_graph_and_its_plan_give_the_originals_bits(context: &Context) -> Result<()> {
    let (rig, mut reports) = (Rig::new(context)?, 0);
    let (graph, options) = (rig.capture(&random(1, 1))?, rig.options()?);
    let tuner = Tuner::new(&rig.stream).output(rig.logs()).options(options.clone());
    let tuner = tuner.budget(Duration::from_secs(1)).progress(|_| reports += 1);
    // SAFETY: the graph uses only the rig's memory, which is alive.
    let tuned = unsafe { tuner.tune(&graph, || rig.reset())? };
    assert_eq!(reports, tuned.progress.trials);
    let (planned, report) =
        TuningPlan::from_json(&tuned.plan.to_json()?)?.apply(&graph, &options)?;
    assert_eq!(report, tuned.report);
    for fast in [planned, tuned.graph] {
        assert!(agrees(&rig, &fast.instantiate()?, &graph.instantiate()?, 5)?);
    }
    Ok(())
}

/// The tuner keeps a prefetch only where it is faster, so this test writes one into each plan.
fn random_programs_that_prefetch_give_the_originals_bits(context: &Context) -> Result<()> {
    let (rig, mut prefetches) = (Rig::new(context)?, 0);
    let options = rig.options()?;
    for (seed, prefetch) in (0..20).zip(["first-wave", "own-share"].repeat(10)) {
        let graph = rig.capture(&random(seed, seed))?;
        let tuner = Tuner::new(&rig.stream).output(rig.logs()).options(options.clone());
        // SAFETY: the graph uses only the rig's memory, which is alive.
        let tuned = unsafe { tuner.budget(Duration::ZERO).tune(&graph, || rig.reset())? };
        let mut plan: serde_json::Value = serde_json::from_str(&tuned.plan.to_json()?).unwrap();
        for choice in plan["choices"].as_array_mut().unwrap() {
            (choice["trigger"], choice["prefetch"]) = ("before-wait".into(), prefetch.into());
        }
        let (fast, report) = TuningPlan::from_json(&plan.to_string())?.apply(&graph, &options)?;
        prefetches += report.kernels.iter().filter(|it| it.prefetched.is_some()).count();
        assert!(
            agrees(&rig, &fast.instantiate()?, &graph.instantiate()?, 5)?,
            "seed {seed}: {report}"
        );
    }
    assert!(prefetches >= 20, "only {prefetches} launches prefetched");
    Ok(())
}

fn the_tuner_stops_if_an_output_differs(context: &Context) -> Result<()> {
    let rig = Rig::new(context)?;
    let mut steps =
        [Kind::Overwrite, Kind::Overwrite, Kind::Blend].map(|kind| Step::new(kind, [1; 3]));
    (steps[1].offsets, steps[2].places) = ([64; 3], [3, 1, 2]);
    let graph = rig.capture(&steps)?;
    let is_in_original = |options: Overlap, restore: &dyn Fn() -> Result<()>| {
        let tuner = Tuner::new(&rig.stream).output(rig.logs()).options(options);
        // SAFETY: the graph uses only the rig's memory, and the race touches only the values in it.
        match unsafe { tuner.tune(&graph, restore) } {
            Err(Error::OutputsDiffer { output: 0, in_original, .. }) => in_original,
            other => panic!("{other:?}"),
        }
    };
    let rounds = std::cell::Cell::new(0);
    // SAFETY: the buffer is alive, and only the rig's stream uses it.
    let input = || unsafe { BorrowedMemory::from_raw(rig.buffer(2).address(), 1) };
    assert!(is_in_original(rig.options()?, &|| rig
        .stream
        .fill(&mut input(), rounds.replace(rounds.get() + 1u32))
        .map(drop)));
    // SAFETY: the promise is deliberately false, since the last step reads what the first wrote.
    // That corrupts only the rig's values.
    let with_scratch = unsafe { rig.options()?.scratch("overwrite", 0) };
    assert!(!is_in_original(with_scratch, &|| rig.reset()));
    Ok(())
}

fn eight_threads_overlap_and_update_at_once(context: &Context) -> Result<()> {
    let (shared, counter) =
        (kernels::load(context, "count"), DeviceBuffer::<u64>::zeroed(context, 1)?);
    let stream = context.stream()?;
    // SAFETY: the kernel takes one pointer.
    let count =
        |_| unsafe { shared.launch(&stream, &LaunchConfig::new(1, 1), (&counter,)) }.map(drop);
    let counting = stream.capture(|_| (0..10).try_for_each(count))?;
    let work = |thread: u64| {
        let rig = Rig::new(context)?;
        for seed in 10 * thread..10 * thread + 4 {
            assert_updates_match_the_original(&rig, seed)?;
            cuda_launch_tests::replay(&counting.overlap()?.0.instantiate()?, &rig.stream)?;
        }
        Ok::<_, Error>(())
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..8).map(|thread| scope.spawn(move || work(thread))));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    assert_eq!(counter.to_vec(&stream)?, [8 * 4 * 10]);
    Ok(())
}
