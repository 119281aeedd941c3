//! A driver failure at each step of an operation leaks nothing and leaves nothing dangling.
//! `cargo xtask test` runs these under valgrind too.

use crate::any_driver::graph::allocation_nodes::graph_with_an_allocation;
use cuda_launch::sys::CUresult;
use cuda_launch::*;
use cuda_launch_stand_in as stand_in;
use cuda_launch_tests::{DropCounter, block_on, eventually, kernels};
use pretty_assertions::assert_eq;

driver_tests!(
    queuing_a_closure,
    capturing_a_closure,
    giving_a_graph_a_value,
    adding_a_kernel,
    an_attribute_that_nodes_refuse_adds_nothing_beside_an_allocation,
    capturing_two_streams,
    making_handles,
    awaiting_a_pipeline,
    a_fault_drops_closures_uncalled,
    a_capture_that_begins_during_a_copy_does_not_capture_the_copy,
);

const INJECTED: CUresult = CUresult::CUDA_ERROR_OUT_OF_MEMORY;

/// Runs an operation with one of its driver calls failing.
pub struct FailureInjector {
    calls_to_spare: usize,
    has_failed_a_call: bool,
}

impl FailureInjector {
    /// Returns the result of `operation` if it succeeded. It can succeed despite the failure, if
    /// the failed call's error had no caller to go to.
    pub fn run<T>(&mut self, operation: impl FnOnce() -> Result<T>) -> Option<T> {
        stand_in::fail_after(self.calls_to_spare, INJECTED);
        let outcome = operation();
        self.has_failed_a_call = !stand_in::cancel_failure();
        outcome.inspect_err(|error| assert_eq!(error.code(), Some(INJECTED), "{error}")).ok()
    }
}

/// Runs `trial` once for each driver call that its operation makes, with that call failing, and
/// once more with no failure. `trial` returns how many closures it made. After each run those
/// closures must be dropped, and every driver object destroyed.
pub fn fail_each_call_in_turn(
    context: &Context,
    trial: impl Fn(&mut FailureInjector, &DropCounter) -> Result<usize>,
) -> Result<()> {
    // The first closure starts the library's threads. Start them now, so that their setup does not
    // take the injected failure.
    block_on(schedule(&StreamPool::new(context).scheduler(Priority::Lowest)?))?;
    let (stream, started) = (context.stream()?, DropCounter::default());
    stream.host_function(started.closure(()))?;
    stream.synchronize()?;
    eventually("the threads have started", || started.drops() == 1);

    // Dropping a buffer also destroys the events that track the launches of live instances.
    let live_objects = || {
        DeviceBuffer::<u8>::zeroed(context, 1).map(drop).map(|()| stand_in::live_objects()).unwrap()
    };
    let (mut objects, mut recounts, mut calls_to_spare) = (live_objects(), 0, 0);
    loop {
        let (mut injector, counter) =
            (FailureInjector { calls_to_spare, has_failed_a_call: false }, DropCounter::default());
        let (closures, mut left) = (trial(&mut injector, &counter)?, 0);
        eventually(&format!("all is freed after call {calls_to_spare} failed"), || {
            left = live_objects();
            counter.drops() == closures && left <= objects
        });
        // The earlier count included an object that one of the library's threads was still using, so
        // this run proved nothing. A trial that destroys too much lowers the count every time.
        if left < objects {
            (objects, recounts) = (left, recounts + 1);
            assert!(recounts <= 3, "each run destroys an object that it did not make");
        } else if injector.has_failed_a_call {
            calls_to_spare += 1;
        } else {
            assert!(calls_to_spare >= 3, "the operation made only {calls_to_spare} calls");
            return Ok(());
        }
    }
}

fn queuing_a_closure(context: &Context) -> Result<()> {
    let stream = context.stream()?;
    fail_each_call_in_turn(context, |injector, counter| {
        let queued = injector.run(|| stream.host_function(counter.closure(vec![0u8; 64])));
        stream.synchronize()?;
        assert_eq!(counter.calls(), queued.iter().count());
        Ok(1)
    })
}

fn capturing_a_closure(context: &Context) -> Result<()> {
    let stream = context.stream()?;
    fail_each_call_in_turn(context, |injector, counter| {
        let mut nodes = 0;
        let graph = stream.capture(|_| {
            nodes = injector
                .run(|| stream.host_function(counter.closure(vec![0u8; 64])))
                .iter()
                .count();
            Ok(())
        })?;
        assert_eq!(graph.nodes()?.len(), nodes);
        let instance = graph.instantiate()?;
        drop(graph);
        // SAFETY: the graph has no kernel.
        (0..3).try_for_each(|_| unsafe { instance.launch(&stream) })?;
        stream.synchronize()?;
        assert_eq!(counter.calls(), 3 * nodes);
        Ok(1)
    })
}

fn giving_a_graph_a_value(context: &Context) -> Result<()> {
    fail_each_call_in_turn(context, |injector, counter| {
        let graph = context.graph()?;
        if injector.run(|| graph.keep_alive(counter.closure(vec![0u8; 64]))).is_some() {
            assert_eq!(counter.drops(), 0);
        }
        Ok(1)
    })
}

fn adding_a_kernel(context: &Context) -> Result<()> {
    fail_each_call_in_turn(context, |injector, _| {
        let (kernel, graph, plain) =
            (kernels::load(context, "plain"), context.graph()?, LaunchConfig::new(2, 32));
        let config = plain
            .cluster_dimension(2)
            .priority(Priority::Highest)
            .programmatic_stream_serialization(true);
        // SAFETY: the kernel takes no arguments.
        let add = |config, after: &[Node]| unsafe { graph.add_kernel(&kernel, config, (), after) };
        let first = add(&plain, &[])?;
        let added = injector.run(|| add(&config, &[first])).iter().count();
        assert_eq!((graph.nodes()?.len(), graph.edges()?.len()), (1 + added, added));
        Ok(0)
    })
}

fn an_attribute_that_nodes_refuse_adds_nothing_beside_an_allocation(
    context: &Context,
) -> Result<()> {
    let (kernel, graph) = (kernels::load(context, "plain"), graph_with_an_allocation(context)?);
    let before = (graph.nodes()?, graph.edges()?);
    stand_in::refuse_on_nodes(sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN);
    let config = LaunchConfig::new(1, 1).mem_sync_domain(MemSyncDomain::Remote);
    // SAFETY: the kernel takes no arguments.
    assert!(unsafe { graph.add_kernel(&kernel, &config, (), &before.0[..1]) }.is_err());
    assert_eq!((graph.nodes()?, graph.edges()?), before);
    Ok(())
}

fn capturing_two_streams(context: &Context) -> Result<()> {
    let kernel = kernels::load(context, "plain");
    fail_each_call_in_turn(context, |injector, counter| {
        let (left, right, closure) = (context.stream()?, context.stream()?, counter.closure(()));
        let outcome = left.capture(|capture| {
            let recorded = injector.run(|| {
                // SAFETY: the kernel takes no arguments.
                unsafe { kernel.launch(&left, &LaunchConfig::new(1, 1), ())? };
                capture.fork(&right)?;
                right.host_function(closure)
            });
            recorded.ok_or(Error::other("a step failed"))
        });
        assert!(outcome.is_ok() || injector.has_failed_a_call);
        assert_eq!([left.is_capturing()?, right.is_capturing()?], [false; 2]);
        Ok(1)
    })
}

fn making_handles(context: &Context) -> Result<()> {
    fail_each_call_in_turn(context, |injector, _| {
        injector.run(|| Context::primary(0));
        Ok(0)
    })?;
    fail_each_call_in_turn(context, |injector, _| {
        let module = context.load_module(kernels::CHECKS)?;
        injector.run(|| Ok((module.function("fill")?, context.event()?)));
        Ok(0)
    })
}

fn awaiting_a_pipeline(context: &Context) -> Result<()> {
    fail_each_call_in_turn(context, |injector, _| {
        let pool = StreamPool::new(context);
        let (low, high) = (pool.scheduler(Priority::Lowest)?, pool.scheduler(Priority::Highest)?);
        let submission = schedule(&low).continues_on(&high).submit();
        // A wait that could not be set up must end, and not hang.
        injector.run(|| block_on(submission));
        Ok(0)
    })
}

fn a_fault_drops_closures_uncalled(context: &Context) -> Result<()> {
    let (stream, counter) = (context.stream()?, DropCounter::default());
    stand_in::pause();
    stream.host_function(counter.closure(()))?;
    stream.host_function_once(counter.closure(()))?;
    stand_in::fault(CUresult::CUDA_ERROR_LAUNCH_FAILED);
    assert_eq!(stream.synchronize().unwrap_err().code(), Some(CUresult::CUDA_ERROR_LAUNCH_FAILED));
    eventually("both are dropped", || counter.drops() == 2);
    assert_eq!(counter.calls(), 0);
    Ok(())
}

fn a_capture_that_begins_during_a_copy_does_not_capture_the_copy(context: &Context) -> Result<()> {
    let (stream, buffer) = (context.stream()?, DeviceBuffer::from_slice(context, &[7u8])?);
    let (driver, raw, mut graph) = (sys::driver()?, stream.as_raw().addr(), std::ptr::null_mut());
    // SAFETY: the stream outlives the copy, and the graph is handed over once.
    unsafe {
        stand_in::before_next("cuMemcpyDtoHAsync_v2", move || {
            let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
            driver.cuStreamBeginCapture_v2(std::ptr::without_provenance_mut(raw), mode).unwrap();
        });
        assert_eq!(buffer.to_vec(&stream)?, [7]);
        driver.cuStreamEndCapture(stream.as_raw(), &mut graph)?;
        assert_eq!(Graph::from_raw(context, graph)?.nodes()?, []);
    }
    Ok(())
}
