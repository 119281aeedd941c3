//! Strict mode refuses what a capturing thread would leave out of its graph.

use cuda_launch::*;
use cuda_launch_tests::{assert_says, kernels, on_another_thread, raw, replay};
use pretty_assertions::assert_eq;

driver_tests!(with_a_watchdog: work_that_would_run_at_once_is_refused, so_it_is_in_another_librarys_capture);

fn work_that_would_run_at_once_is_refused(context: &Context) -> Result<()> {
    let (kernel, stream, side) =
        (kernels::load(context, "plain"), context.stream()?, context.stream()?);
    let (fork, instance) = (context.stream()?, context.graph()?.instantiate()?);
    let (mut buffer, host) =
        (DeviceBuffer::<u32>::zeroed(context, 1)?, PinnedBuffer::zeroed(context, 1)?);
    // SAFETY: the kernel takes no arguments.
    let launch = |kernel: &Function, on: &BorrowedStream| unsafe {
        kernel.launch(on, &LaunchConfig::new(1, 1), ()).map(drop)
    };
    let mut mistakes = || {
        [
            launch(&kernel, &side),
            launch(&kernel, &context.legacy_stream()),
            launch(&kernel, &context.per_thread_stream()),
            side.fill(&mut buffer, 1).map(drop),
            side.copy(&mut buffer, &host).map(drop),
            buffer.copy_from(&side, &[1]),
            replay(&instance, &side),
            DeviceBuffer::<u32>::zeroed(context, 1).map(drop),
            DeviceBuffer::from_slice(context, &[1]).map(drop),
        ]
    };
    stream.capture(|_| mistakes().into_iter().collect())?;
    context.set_strict(true);
    let graph = stream.capture(|capture| {
        launch(&kernel, &stream)?;
        for outcome in mistakes() {
            assert!(matches!(outcome.unwrap_err().refusal(), Some(Refusal::OutsideCapture { .. })));
        }
        assert_says(DeviceBuffer::<u32>::zeroed(context, 1), "`fill` it on the capturing stream");
        assert_says(launch(&kernel, &side), "`plain`: this thread is capturing");
        launch(&kernel.vouched_for()?, &side)?;
        on_another_thread(|| launch(&kernel, &side))?;
        capture.fork(&fork).and_then(|()| launch(&kernel, &fork))
    })?;
    assert_eq!(graph.nodes()?.len(), 2);
    assert_says(stream.capture(|_| Err(Error::other("stop"))), "stop");
    mistakes().into_iter().collect()
}

fn so_it_is_in_another_librarys_capture(context: &Context) -> Result<()> {
    let (kernel, stream, side) =
        (kernels::load(context, "plain"), context.stream()?, context.stream()?);
    context.set_strict(true);
    // SAFETY: the kernel takes no arguments, and no other thread has the streams.
    unsafe {
        let launch = |on: &Stream| kernel.launch(on, &LaunchConfig::new(1, 1), ()).map(drop);
        raw::capture(context, &stream, raw::RELAXED, || {
            launch(&stream).map(|()| assert_says(launch(&side), "is capturing"))
        })?;
        launch(&side)
    }
}
