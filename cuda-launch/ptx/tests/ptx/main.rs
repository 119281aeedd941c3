//! The reader, the analyses and the rewriter, on written, generated and damaged PTX.

mod barriers;
mod bounds;
mod ends;
mod facts;
mod fields;
mod first_thread;
mod footprints;
mod fuzz;
mod interpreter;
mod late_waits;
mod machine;
mod mending;
mod polling;
mod prefetching;
mod properties;
mod random_bounds;
mod reading;
mod rewriting;
mod rounding;
mod sharing;
mod variants;
mod verdicts;

use cuda_launch_ptx::{Analysis, Module};

/// A module whose kernel `k` has `body`, after `functions`. `%a` and `%b` hold its two pointers as
/// global addresses, and `%n` its 64-bit integer.
fn with_kernel(functions: &str, body: &str) -> String {
    format!(
        ".version 8.0 .target sm_90 .address_size 64 {functions}
.visible .entry k(.param .u64 a, .param .u64 b, .param .u64 n, .param .align 64 .b8 map[128]) {{
.reg .pred %p<9>; .reg .b32 %r<9>; .reg .b64 %rd<9>, %a, %b, %n, %raw_a, %raw_b; .shared .b32 tile[8];
ld.param.u64 %raw_a, [a]; cvta.to.global.u64 %a, %raw_a; ld.param.u64 %n, [n];
ld.param.u64 %raw_b, [b]; cvta.to.global.u64 %b, %raw_b;
{body}
}}"
    )
}

#[track_caller]
fn analysis(text: &str, constant: &[usize]) -> Analysis {
    let module = Module::read(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    module.kernel("k").unwrap().analyze(constant)
}

/// Seeded by `PROPERTY_SEED`, to try other cases than the usual ones.
fn seeded() -> fastrand::Rng {
    let seed = std::env::var("PROPERTY_SEED").map_or(1, |seed| seed.parse().unwrap());
    eprintln!("PROPERTY_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}
