//! The driver calls of `overlap` and its instances, including on old machines and when a call
//! fails.

use crate::any_driver::overlap::edges_and_report::{diamond, edge_set};
use crate::calls_of;
use crate::failures::fail_each_call_in_turn;
use cuda_launch::overlap::Hindrance;
use cuda_launch::*;
use cuda_launch_stand_in::{self as stand_in, Machine};
use cuda_launch_tests::programs::{Kind, Rig, Step, random};
use cuda_launch_tests::{assert_says, kernels, replay};
use pretty_assertions::assert_eq;

driver_tests!(
    a_kernel_is_compiled_once,
    the_kernels_of_the_random_programs_wait_late,
    a_kernel_that_may_leave_its_variable_keeps_its_order,
    an_update_adds_edges_only_when_two_branches_would_clash,
    a_declined_update_says_where,
);

#[test]
fn an_old_driver_gets_branches_and_the_reason() {
    let old_driver = Machine { version: sys::Driver::OLDEST, ..Machine::default() };
    crate::on(old_driver, |context| has_no_pdl(context, Hindrance::OldDriver));
}

#[test]
fn an_old_gpu_gets_branches_and_the_reason() {
    let old_gpu = Machine { compute_capability: Version::new(8, 0), ..Machine::default() };
    crate::on(old_gpu, |context| has_no_pdl(context, Hindrance::OldGpu));
}

fn has_no_pdl(context: &Context, reason: Hindrance) -> Result<()> {
    let ptx = kernels::CHECKS.replace(".target sm_90", ".target sm_80");
    let (stream, count) = (context.stream()?, context.load_module(&ptx)?.function("count")?);
    let counters = [DeviceBuffer::<u64>::zeroed(context, 1)?, DeviceBuffer::zeroed(context, 1)?];
    // SAFETY: the kernel takes one pointer.
    let launch = |at: usize| unsafe {
        count.launch(&stream, &LaunchConfig::new(1, 1), (&counters[at % 2],))
    };
    let graph = stream.capture(|_| (0..3).try_for_each(|at| launch(at).map(drop)))?;
    // SAFETY: nothing polls the counters.
    let (fast, report) = graph.overlap_with(&unsafe { Overlap::new().assume_in_bounds() })?;
    assert_eq!(edge_set(&fast)?, [(0, 2, false)].into());
    assert!(report.kernels.iter().all(|it| it.swapped == Err(reason.clone())), "{report}");
    let mut instance = fast.instantiate()?;
    instance.update(&graph)?;
    replay(&instance, &stream)?;
    assert_eq!(stand_in::take_launches().len(), 3);
    Ok(())
}

fn count(calls: &[&str], start: &str) -> usize {
    calls.iter().filter(|call| call.starts_with(start)).count()
}

fn a_kernel_is_compiled_once(context: &Context) -> Result<()> {
    let rig = Rig::new(context)?;
    let loads =
        || Ok::<_, Error>(count(&calls_of(|| rig.capture(&diamond())?.overlap())?, "cuModuleLoad"));
    assert_eq!([loads()?, loads()?], [1, 0]);
    Ok(())
}

/// So the tests that compare those programs' bits on a GPU cover the late wait, both where a thread
/// jumps out of the preamble and where it runs past the preamble's end.
fn the_kernels_of_the_random_programs_wait_late(context: &Context) -> Result<()> {
    let rig = Rig::new(context)?;
    let mut steps = random(0, 0);
    steps.retain(|step| !matches!(step.kind, Kind::Opaque | Kind::Fill | Kind::Copy));
    // A grid of many waves waits at its entry.
    steps.retain(|step| step.blocks == 1);
    replay(&rig.capture(&steps)?.overlap()?.0.instantiate()?, &rig.stream)?;
    let copies = Vec::from_iter(stand_in::take_launches().iter().map(stand_in::ptx_of));
    assert_eq!(copies.len(), steps.len());
    for copy in copies {
        let parts = Vec::from_iter(copy.split("griddepcontrol.wait"));
        assert!(parts.len() == 3 && parts[0].contains("%ctaid.x"), "{copy}");
    }
    Ok(())
}

fn a_kernel_that_may_leave_its_variable_keeps_its_order(context: &Context) -> Result<()> {
    const PTX: &str = ".version 7.8 .target sm_90 .address_size 64 .visible .global .u32 table[64];
        .visible .entry bump() { .reg .u32 index, value; .reg .u64 at;
        mov.u32 index, %tid.x; mov.u64 at, table; mad.wide.u32 at, index, 4, at;
        ld.global.u32 value, [at]; add.u32 value, value, 1; st.global.u32 [at], value; }";
    let (stream, bump) = (context.stream()?, context.load_module(PTX)?.function("bump")?);
    for (threads, expected) in [(64, None), (65, Some(Hindrance::MayLeaveVariable))] {
        // SAFETY: the graph is never launched.
        let launch = || unsafe { bump.launch(&stream, &LaunchConfig::new(1, threads), ()) };
        let (_, report) = stream.capture(|_| launch().map(drop))?.overlap()?;
        assert_eq!(report.kernels[0].keeps_order, expected);
    }
    Ok(())
}

fn an_update_adds_edges_only_when_two_branches_would_clash(context: &Context) -> Result<()> {
    let rig = Rig::new(context)?;
    let with_output = |place| {
        let mut steps = diamond();
        steps[2].places[0] = place;
        rig.capture(&steps)
    };
    let mut instance = with_output(2)?.overlap_with(&rig.options()?)?.0.instantiate()?;
    let mut calls_for = |place| {
        let graph = with_output(place)?;
        let calls = calls_of(|| instance.update(&graph))?;
        let kinds = ["cuGraphExecNodeSetParams", "cuGraphInstantiate", "cuModuleLoad"];
        Ok::<_, Error>(kinds.map(|start| count(&calls, start)))
    };
    assert_eq!(calls_for(2)?, [0, 0, 0]);
    assert_eq!(calls_for(5)?, [1, 0, 0]);
    // The kernel in the other branch writes place 1 too, so this update adds an edge. The edge then
    // stays.
    assert_eq!(calls_for(1)?, [0, 1, 0]);
    assert_eq!([calls_for(2)?, calls_for(1)?], [[1, 0, 0]; 2]);
    Ok(())
}

fn a_declined_update_says_where(context: &Context) -> Result<()> {
    let (rig, mut steps) = (Rig::new(context)?, diamond());
    let mut instance = rig.capture(&steps)?.overlap()?.0.instantiate()?;
    assert_says(instance.update(&rig.capture(&steps[1..])?), "has 4 nodes, and the instance 5");
    steps[3] = Step::new(Kind::Fill, [1; 3]);
    assert_says(instance.update(&rig.capture(&steps)?), "at node 3 (from 0), a fill");
    Ok(())
}

/// Replays `instance`, and returns the first argument of each launch, sorted.
fn outputs(instance: &GraphExec, rig: &Rig) -> Result<Vec<Vec<u8>>> {
    stand_in::take_launches();
    replay(instance, &rig.stream)?;
    let mut all =
        Vec::from_iter(stand_in::take_launches().into_iter().map(|mut it| it.arguments.remove(0)));
    all.sort();
    Ok(all)
}

/// `cargo xtask test` runs these under valgrind too.
mod failures {
    use super::{Rig, diamond, fail_each_call_in_turn, outputs, stand_in};
    use cuda_launch::*;
    use cuda_launch_tests::{eventually, served::Tensor};

    driver_tests!(
        while_overlapping,
        while_updating,
        while_tuning_and_timing,
        while_launching_a_step
    );

    fn while_launching_a_step(context: &Context) -> Result<()> {
        let stream = context.stream()?;
        let run = |is_failing: bool| {
            let mut steps = StepLoop::plain(&stream)?;
            // SAFETY: the steps queue no work, and free their memory through the loop.
            let earlier = unsafe { steps.step(|| Ok::<_, Error>(Tensor::new(&stream, 1)))? };
            let step = || {
                drop((earlier, Tensor::new(&stream, 1)));
                if is_failing {
                    stand_in::fail_next(
                        "cuStreamWaitEvent",
                        sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY,
                    );
                }
                Ok::<_, Error>(())
            };
            // SAFETY: as above.
            assert_eq!(unsafe { steps.step(step) }.is_err(), is_failing);
            drop(steps);
            context.synchronize()?;
            // Dropping a buffer also destroys the events that track the launches of instances.
            DeviceBuffer::<u8>::zeroed(context, 1).map(drop).map(|()| stand_in::live_objects())
        };
        let objects = run(false)?;
        run(true)?;
        eventually("the step's frees are done", || stand_in::live_objects() <= objects);
        Ok(())
    }

    fn while_overlapping(context: &Context) -> Result<()> {
        // The context creates a stream for its first fill and keeps it, so do that before objects
        // are counted.
        DeviceBuffer::<u8>::zeroed(context, 1)?;
        fail_each_call_in_turn(context, |injector, _| {
            let rig = Rig::new(context)?;
            let (graph, options) = (rig.capture(&diamond()[..3])?, rig.options()?);
            injector.run(|| graph.overlap_with(&options)?.0.instantiate());
            let (fast, report) = graph.overlap_with(&options)?;
            assert!(report.kernels.iter().all(|it| it.swapped.is_ok()), "{report}");
            assert_eq!(outputs(&fast.instantiate()?, &rig)?, outputs(&graph.instantiate()?, &rig)?);
            Ok(0)
        })
    }

    fn while_updating(context: &Context) -> Result<()> {
        let rig = Rig::new(context)?;
        let old = rig.capture(&diamond())?;
        let (fast, _) = old.overlap_with(&rig.options()?)?;
        // The first update only rewrites nodes, and the second needs a new edge.
        for [one, other] in [[5, 6], [5, 5]] {
            let mut steps = diamond();
            (steps[1].places[0], steps[2].places[0]) = (one, other);
            let new = rig.capture(&steps)?;
            fail_each_call_in_turn(context, |injector, _| {
                let mut instance = fast.instantiate()?;
                let expected =
                    if injector.run(|| instance.update(&new)).is_some() { &new } else { &old };
                assert_eq!(outputs(&instance, &rig)?, outputs(&expected.instantiate()?, &rig)?);
                Ok(0)
            })?;
        }
        Ok(())
    }

    fn while_tuning_and_timing(context: &Context) -> Result<()> {
        let rig = Rig::new(context)?;
        let (graph, options) = (rig.capture(&diamond()[..1])?, rig.options()?);
        let tuner = || Tuner::new(&rig.stream).output(rig.logs()).budget(std::time::Duration::ZERO);
        // SAFETY: nothing runs.
        let tune = || unsafe { tuner().tune(&graph, || Ok(())) };
        // SAFETY: as above.
        let time = || unsafe { graph.timeline(&rig.stream, &options, || Ok(())) };
        let injected = sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY;
        let code = |call, job: &dyn Fn() -> Result<()>| {
            cuda_launch_stand_in::fail_next(call, injected);
            job().expect_err(call).code()
        };
        for call in
            ["cuGraphClone", "cuGraphInstantiateWithFlags", "cuGraphLaunch", "cuMemcpyDtoHAsync_v2"]
        {
            assert_eq!(code(call, &|| tune().map(drop)), Some(injected));
            assert_eq!(code(call, &|| time().map(drop)), Some(injected));
        }
        tune().and(time()).map(drop)
    }
}
