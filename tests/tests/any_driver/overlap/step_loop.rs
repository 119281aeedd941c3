//! A `StepLoop` whose steps allocate and free, with a cache that grows. Fills and copies stand for
//! a model.

use super::allocations_and_children::in_bounds_options;
use cuda_launch::overlap::StepStatistics;
use cuda_launch::*;
use cuda_launch_tests::programs::{Rig, random};
use cuda_launch_tests::served::Tensor;
use cuda_launch_tests::{assert_says, raw, refusal};
use std::panic::{AssertUnwindSafe, catch_unwind};

driver_tests!(
    with_a_watchdog: a_cache_grows_as_it_would_eagerly,
    a_step_of_another_structure_gets_an_instance_that_is_kept,
    a_loop_tries_plain_overlapped_and_eager_steps_and_loses_none,
    a_break_or_a_failure_loses_no_work,
    memory_that_the_body_frees_outlasts_the_prepared_step,
    a_copy_of_pageable_memory_is_refused,
    a_step_may_free_and_upload_on_a_branch,
    a_raw_free_in_a_step_suggests_serve_allocations,
    a_step_can_be_replayed,
    loops_on_several_threads_do_not_interfere,
    loops_with_branches_run_ahead_of_the_gpu_on_several_threads,
);

/// A model whose step appends the token to the cache, through a temporary buffer.
pub struct Model<'s> {
    stream: &'s Stream,
    cache: Tensor<'s>,
}

impl<'s> Model<'s> {
    fn new(stream: &'s Stream) -> Result<Self> {
        let cache = Tensor::new(stream, 1);
        stream.fill(&mut cache.part(0..1), 0).map(|_| Self { stream, cache })
    }

    fn forward(&mut self, token: &Tensor) -> Result<Tensor<'s>> {
        let (stream, len) = (self.stream, self.cache.len);
        let [temporary, cache, output] = [1, len + 1, 1].map(|len| Tensor::new(stream, len));
        stream.copy(&mut temporary.part(0..1), &token.part(0..1))?;
        stream.copy(&mut cache.part(0..len), &self.cache.part(0..len))?;
        stream.copy(&mut cache.part(len..len + 1), &temporary.part(0..1))?;
        stream.copy(&mut output.part(0..1), &temporary.part(0..1))?;
        self.cache = cache;
        Ok(output)
    }
}

fn set(stream: &Stream, token: &Tensor, value: u32) -> Result<()> {
    stream.fill(&mut token.part(0..1), value).map(drop)
}

fn start(stream: &Stream) -> Result<(Model<'_>, Tensor<'_>)> {
    let token = Tensor::new(stream, 1);
    set(stream, &token, 1).and(Model::new(stream)).map(|model| (model, token))
}

/// Runs `count` steps and checks the cache. Each token is one more than the last output.
fn generate(stream: &Stream, steps: &mut StepLoop, count: u32) -> Result<()> {
    let (mut model, token) = start(stream)?;
    // SAFETY: the model's memory is freed through the loop.
    for output in unsafe { steps.run(0..count, |_| model.forward(&token)) } {
        set(stream, &token, output?.to_vec()?[0] + 1)?;
    }
    assert_eq!(model.cache.to_vec()?, Vec::from_iter(0..=count));
    Ok(())
}

fn a_cache_grows_as_it_would_eagerly(context: &Context) -> Result<()> {
    let stream = context.stream()?;
    for mut steps in [
        StepLoop::plain(&stream)?,
        StepLoop::overlapped(&stream, Overlap::new())?,
        StepLoop::overlapped(&stream, in_bounds_options())?,
    ] {
        generate(&stream, &mut steps, 300)?;
        generate(&stream, &mut steps, 10)?;
        let StepStatistics { steps: launched, instantiations, updates, .. } = steps.statistics();
        assert_eq!((launched, instantiations + updates), (309, 309));
        // The driver declines some changes of a copy's length.
        assert!(instantiations < 10, "{instantiations}");
    }
    Ok(())
}

fn a_step_of_another_structure_gets_an_instance_that_is_kept(context: &Context) -> Result<()> {
    let stream = context.stream()?;
    let ((mut model, token), mut steps) =
        (start(&stream)?, StepLoop::overlapped(&stream, in_bounds_options())?);
    let step = |index: usize| (0..=index % 3).try_for_each(|_| model.forward(&token).map(drop));
    // SAFETY: the model's memory is freed through the loop.
    unsafe { steps.run(0..30, step) }.collect::<Result<()>>()?;
    assert_eq!(model.cache.to_vec()?, [&[0][..], &[1; 60]].concat());
    assert_eq!((steps.statistics().instantiations, steps.report().is_some()), (3, true));
    Ok(())
}

fn a_loop_tries_plain_overlapped_and_eager_steps_and_loses_none(context: &Context) -> Result<()> {
    let stream = context.stream()?;
    let mut steps = StepLoop::new(&stream, in_bounds_options())?;
    generate(&stream, &mut steps, 300)?;
    let StepStatistics { steps: captured, overlapped_steps, .. } = steps.statistics();
    assert_eq!(captured, 299);
    assert!((16..=299 - 16).contains(&overlapped_steps), "{overlapped_steps}");

    // No two steps have the same graph structure, so the loop runs some steps without a capture.
    let ((mut model, token), mut steps) =
        (start(&stream)?, StepLoop::new(&stream, in_bounds_options())?);
    let step = |count| (0..count).try_for_each(|_| model.forward(&token).map(drop));
    // SAFETY: the model's memory is freed through the loop.
    unsafe { steps.run(1..=30, step) }.collect::<Result<()>>()?;
    assert_eq!(model.cache.to_vec()?, [&[0][..], &[1; 465]].concat());
    assert!((16..=29 - 8).contains(&steps.statistics().steps), "{steps:?}");
    Ok(())
}

fn a_break_or_a_failure_loses_no_work(context: &Context) -> Result<()> {
    let stream = context.stream()?;
    let ((mut model, token), mut steps) =
        (start(&stream)?, StepLoop::new(&stream, in_bounds_options())?);
    let mut step = |index| {
        let output = model.forward(&token)?;
        assert_ne!(index, 22, "a panic");
        if index == 12 { Err(Error::other("a failure")) } else { Ok(output) }
    };
    // SAFETY: the model's memory is freed through the loop.
    unsafe {
        // When the loop breaks, the fourth step has already been captured, so it runs too.
        steps.run(0.., &mut step).take(3).try_for_each(|output| output.map(drop))?;
        let outputs = Vec::from_iter(
            steps.run(10..20, &mut step).map(|it| it.map(drop).map_err(|it| it.to_string())),
        );
        assert_eq!(outputs, [Ok(()), Ok(()), Err("a failure".to_owned())]);
        // The failing step runs after the break, so the next call reports its error.
        steps.run(11.., &mut step).next().transpose()?;
        assert_says(steps.step(|| step(0)), "a failure");
        assert!(catch_unwind(AssertUnwindSafe(|| steps.run(20.., &mut step).count())).is_err());
        steps.step(|| step(0))?;
    }
    assert_eq!(model.cache.to_vec()?, [&[0][..], &[1; 4 + 3 + 2 + 3 + 1]].concat());
    Ok(())
}

fn memory_that_the_body_frees_outlasts_the_prepared_step(context: &Context) -> Result<()> {
    let stream = context.stream()?;
    let ((mut model, token), mut steps) =
        (start(&stream)?, StepLoop::new(&stream, in_bounds_options())?);
    let token = std::cell::RefCell::new(token);
    // SAFETY: the model's memory and the tokens are freed through the loop.
    for (output, value) in unsafe { steps.run(0..6, |_| model.forward(&token.borrow())) }.zip(2..) {
        drop((output?, token.replace(Tensor::new(&stream, 1))));
        set(&stream, &token.borrow(), value)?;
    }
    // From the third step on, each step was captured before the loop's body replaced the token.
    assert_eq!(model.cache.to_vec()?, [0, 1, 2, 2, 3, 4, 5]);
    Ok(())
}

fn a_copy_of_pageable_memory_is_refused(context: &Context) -> Result<()> {
    let (stream, buffer) = (context.stream()?, DeviceBuffer::<u32>::zeroed(context, 1)?);
    let (mut steps, mut host) = (StepLoop::new(&stream, Overlap::new())?, Box::new(5u32));
    let (device, host) = (buffer.address().0, (&raw mut *host).cast());
    // SAFETY: the source and the destination each have one word, and outlive the loop.
    unsafe {
        let upload = || {
            raw::within(context, |driver| {
                Ok(driver.cuMemcpyHtoDAsync_v2(device, host, 4, stream.as_raw())?)
            })
        };
        let download = || {
            raw::within(context, |driver| {
                Ok(driver.cuMemcpyDtoHAsync_v2(host, device, 4, stream.as_raw())?)
            })
        };
        steps.step(upload)?;
        assert_eq!(
            [refusal(steps.step(upload)), refusal(steps.step(download))],
            [const { Refusal::PageableCopyInStep }; 2]
        );
    }
    assert_says(StepLoop::plain(&context.legacy_stream()), "legacy default stream");
    generate(&stream, &mut steps, 3)
}

fn a_step_may_free_and_upload_on_a_branch(context: &Context) -> Result<()> {
    let (stream, branch, event) = (context.stream()?, context.stream()?, context.event()?);
    let mut steps = StepLoop::overlapped(&stream, in_bounds_options())?;
    let step = |value| {
        let [temporary, output] = [(); 2].map(|()| Tensor::new(&stream, 1));
        set(&stream, &temporary, value).and(stream.record(&event)).and(branch.wait(&event))?;
        branch.copy(&mut output.part(0..1), &temporary.part(0..1))?;
        output.upload(&branch, &[]);
        let freed = temporary.freed_on(&branch).address;
        // None of these allocations may get the memory that the branch is still reading. In the
        // warm-up step, the driver ensures that.
        let others = Vec::from_iter((0..100).map(|_| Tensor::new(&stream, 1).address));
        assert!(value == 0 || !others.contains(&freed));
        branch.record(&event).and(stream.wait(&event)).map(|()| output)
    };
    // SAFETY: the step's memory is freed through the loop.
    for (output, value) in unsafe { steps.run(0..5, step) }.zip(0..) {
        assert_eq!(output?.to_vec()?, [value]);
    }
    Ok(())
}

fn a_raw_free_in_a_step_suggests_serve_allocations(context: &Context) -> Result<()> {
    let stream = context.stream()?;
    let (mut steps, mut address) = (StepLoop::plain(&stream)?, 0);
    // SAFETY: the pointer is to a local, and the memory is freed once, since the captured free
    // fails.
    unsafe {
        raw::within(context, |driver| {
            Ok(driver.cuMemAllocAsync(&mut address, 4, stream.as_raw())?)
        })?;
        let free =
            || raw::within(context, |driver| Ok(driver.cuMemFreeAsync(address, stream.as_raw())?));
        steps.step(|| Ok::<_, Error>(()))?;
        assert_says(steps.step(free), "serve_allocations!()");
        free().and(stream.synchronize())
    }
}

fn a_step_can_be_replayed(context: &Context) -> Result<()> {
    let stream = context.stream()?;
    let ((_, token), mut steps) = (start(&stream)?, StepLoop::new(&stream, in_bounds_options())?);
    let step = || Model::new(&stream)?.forward(&token);
    // SAFETY: the step frees only what it has allocated, and its output is kept.
    unsafe {
        steps.step(step)?;
        assert_says(steps.replay(), "run two steps first");
        let output = steps.step(step)?;
        set(&stream, &token, 9).and(steps.replay())?;
        assert_eq!(output.to_vec()?, [9]);

        let instance = steps.graph()?.overlap_with(&in_bounds_options())?.0.instantiate()?;
        set(&stream, &token, 4).and(instance.launch(&stream))?;
        assert_eq!(output.to_vec()?, [4]);
        steps.run(0..1, |_| step()).try_for_each(|output| output.map(drop))?;
        assert_says(steps.graph(), "run two steps first");
    }
    Ok(())
}

fn loops_on_several_threads_do_not_interfere(context: &Context) -> Result<()> {
    let work = || {
        let stream = context.stream()?;
        (0..3).try_for_each(|_| {
            generate(&stream, &mut StepLoop::new(&stream, in_bounds_options())?, 20)
        })
    };
    std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(work)).into_iter().try_for_each(|it| it.join().unwrap())
    })
}

/// No step is waited for, so instances are updated and replaced while their launches are queued.
fn loops_with_branches_run_ahead_of_the_gpu_on_several_threads(context: &Context) -> Result<()> {
    let work = |seed: u64| {
        let rig = Rig::new(context)?;
        let step = |index: u64| rig.queue(&random(100 * seed + index / 2 % 11, index));
        let mut steps =
            StepLoop::overlapped(&rig.stream, rig.options()?.pdl(seed.is_multiple_of(2)))?;
        rig.reset().and((0..26).try_for_each(step))?;
        let expected = rig.logs().to_vec(&rig.stream)?;
        rig.reset()?;
        // SAFETY: each step stays within the rig's memory, which outlives the loop.
        unsafe { steps.run(0..26, step) }.collect::<Result<()>>()?;
        assert_eq!(rig.logs().to_vec(&rig.stream)?, expected);
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3, 4, 5].map(|seed| scope.spawn(move || work(seed)));
        threads.into_iter().try_for_each(|it| it.join().unwrap())
    })
}
