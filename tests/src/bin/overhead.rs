//! The library's own time for a launch, against a driver whose launch does nothing. It needs no GPU:
//! `cargo run --release --bin overhead`.

use cuda_launch::*;
use cuda_launch_tests::kernels;
use cuda_launch_tests::race::{Contender, race, time};
use std::ffi::{CStr, c_void};
use std::hint::black_box;

const BATCH: usize = 10_000;

extern "C" fn launch_nothing(
    _: *const sys::CUlaunchConfig,
    _: sys::CUfunction,
    _: *mut *mut c_void,
    _: *mut *mut c_void,
) -> sys::CUresult {
    sys::CUresult::CUDA_SUCCESS
}

fn contender<'a>(
    name: &'static str,
    mut launch: impl FnMut() -> Result<Launched> + 'a,
) -> Contender<'a> {
    (name, Box::new(move || time(BATCH, &mut || launch().map(drop))))
}

fn main() -> Result<()> {
    let find = |symbol: &CStr| {
        if symbol == c"cuLaunchKernelEx" {
            launch_nothing as *const c_void
        } else {
            cuda_launch_stand_in::find(symbol)
        }
    };
    // SAFETY: `launch_nothing` has the signature of the function that it replaces.
    unsafe { sys::Driver::from_symbols(find) }?.install()?;

    let context = Context::primary(0)?;
    let (add, stream, buffer) = (
        kernels::load(&context, "add"),
        context.stream()?,
        DeviceBuffer::<f32>::zeroed(&context, 1)?,
    );
    let arguments =
        || (black_box(&buffer), black_box(&buffer), black_box(&buffer), black_box(1u32));
    let plain = || LaunchConfig::new(black_box(4), black_box(256));
    let with_four = || {
        plain()
            .priority(Priority::Highest)
            .programmatic_stream_serialization(true)
            .cluster_dimension(2)
            .shared_memory_carveout(50)
    };
    let kept = with_four();
    // SAFETY: no kernel runs.
    let contenders = unsafe {
        vec![
            contender("no attribute", || add.launch(&stream, &plain(), arguments())),
            contender("four attributes", || add.launch(&stream, &with_four(), arguments())),
            contender("four, unknown to the compiler", || {
                add.launch(&stream, black_box(&kept), arguments())
            }),
            contender("cooperative", || {
                add.launch(&stream, &plain().cooperative(true), arguments())
            }),
        ]
    };
    print!("ns for a launch of three buffers and a count\n{}", race(201, contenders)?);
    Ok(())
}
