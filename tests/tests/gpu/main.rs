//! Tests that need a real GPU of compute capability 9.0 or later and a CUDA 13.0 driver.
//! Run them with `cargo test --test gpu -- --ignored`, or from `cargo xtask gpu-bundle`.

/// Makes a test of each function, which takes the primary context. A test listed under
/// `with_a_watchdog` could hang, crash or lose its context, and so gets a process of its own.
macro_rules! driver_tests {
    (with_a_watchdog: $($name:ident),* $(,)?) => {
        mod on_a_gpu {$(
            #[test]
            #[ignore = "needs a GPU"]
            fn $name() {
                let _turn = crate::turn();
                cuda_launch_tests::in_own_process(|| {
                    cuda_launch_tests::start_watchdog(std::time::Duration::from_secs(45));
                    super::$name(&cuda_launch::Context::primary(0).unwrap()).unwrap();
                });
            }
        )*}
    };
    ($($name:ident),* $(,)?) => {
        mod on_a_gpu {$(
            #[test]
            #[ignore = "needs a GPU"]
            fn $name() {
                let (_turn, context) = crate::gpu();
                super::$name(&context).unwrap();
            }
        )*}
    };
}

#[path = "../any_driver/mod.rs"]
mod any_driver;
#[path = "generated/attributes.rs"]
mod attributes;
#[path = "../../../cuda-launch/examples/attributes/generated/samples.rs"]
mod samples;
#[path = "../../../cuda-launch/examples/attributes/trial.rs"]
mod trial;

mod branches;
mod fused_products;
mod graphs;
mod growth;
mod kernel_inputs_and_updates;
mod kernels;
mod overlap_allocations_and_children;
mod overlapped_graphs;
mod padded_arguments;
mod partitions;
mod pdl;
mod pdl_verdicts;
mod persistent;
mod priorities;
mod races;
mod rig;
mod stress;
mod with_cudarc;

use cuda_launch::Context;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// Locks the GPU for one test at a time: several tests observe timing, and a capture forbids some
/// calls.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes a [`turn`], and returns it with the context that the tests of this process share.
fn gpu() -> (MutexGuard<'static, ()>, Context) {
    static CONTEXT: OnceLock<Context> = OnceLock::new();
    let (turn, context) = (turn(), CONTEXT.get_or_init(|| Context::primary(0).unwrap()).clone());
    // An earlier test may have turned strict mode off.
    context.set_strict(true);
    (turn, context)
}
