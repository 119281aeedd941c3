//! A seeded family of kernels that wait and load in random ways, as consumers of PDL.
//!
//! Each takes `in` and `out`. A thread writes the least value that it loaded from its place in `in`, or
//! the greatest `u32` if it loaded none. All branches but a counted loop go forward, so every kernel ends.

use fastrand::Rng;

/// The block to launch them with.
pub const THREADS: u32 = 256;
const KERNELS: usize = 300;

const FUNCTIONS: &str = "
.func wait_if(.reg .b32 asked) { .reg .pred p; setp.eq.u32 p, asked, 0; @p ret; griddepcontrol.wait; ret; }
.func always_wait() { griddepcontrol.wait; ret; }
.func (.reg .b32 value) fetch(.reg .b64 from) { ld.volatile.u32 value, [from]; ret; }";

/// The ways to load `value` from `%in`.
const LOADS: [&str; 7] = [
    "ld.global.u32 value, [%in]",
    "ld.global.u32 value, [%in]",
    "ld.volatile.u32 value, [%generic]",
    "ld.relaxed.gpu.global.u32 value, [%in]",
    "ld.global.nc.u32 value, [%in]",
    "atom.global.or.b32 value, [%in], 0",
    "call (value), fetch, (%generic)",
];
const WAITS: [&str; 4] =
    ["griddepcontrol.wait", "griddepcontrol.wait", "call always_wait", "call wait_if, (%odd_warp)"];

/// The names of the kernels.
pub fn names() -> impl Iterator<Item = String> {
    (0..KERNELS).map(|number| format!("consumer_{number}"))
}

/// The PTX of all the kernels.
pub fn module(seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let kernels = String::from_iter(names().map(|name| kernel(&name, &mut random)));
    format!(".version 8.0\n.target sm_90\n.address_size 64\n{FUNCTIONS}\n{kernels}")
}

fn kernel(name: &str, random: &mut Rng) -> String {
    let length = random.usize(2..8);
    let steps = String::from_iter(
        (0..length).map(|at| format!("STEP{at}: {}\n", step(random, at, length))),
    );
    format!(
        ".visible .entry {name}(.param .u64 in, .param .u64 out) {{
.reg .pred %p<4>; .reg .b32 value, least, rounds, %thread, %odd_warp, %odd_lane; .reg .b64 %offset, %generic, %in, %out;
mov.u32 %thread, %tid.x; and.b32 %odd_warp, %thread, 32; and.b32 %odd_lane, %thread, 1; mul.wide.u32 %offset, %thread, 4;
setp.eq.u32 %p0, %odd_warp, 0; setp.lt.u32 %p1, %thread, 64; setp.eq.u32 %p2, %odd_lane, 0;
ld.param.u64 %generic, [in]; add.s64 %generic, %generic, %offset; cvta.to.global.u64 %in, %generic;
mov.u32 least, -1; mov.u32 value, -1; mov.u32 rounds, {};
{steps}STEP{length}: sub.u32 rounds, rounds, 1; setp.ne.u32 %p3, rounds, 0; @%p3 bra STEP0;
griddepcontrol.wait;
ld.param.u64 %out, [out]; add.s64 %out, %out, %offset; st.u32 [%out], least; ret;
}}\n",
        random.u32(1..3)
    )
}

fn step(random: &mut Rng, at: usize, length: usize) -> String {
    let predicate = random.usize(..3);
    let guard = *random.choice(&["", "@", "@!"]).unwrap();
    let guard = if guard.is_empty() { String::new() } else { format!("{guard}%p{predicate} ") };
    match random.u8(..8) {
        0..3 => format!("{guard}{};", random.choice(WAITS).unwrap()),
        3..6 => format!("{guard}{}; min.u32 least, least, value;", random.choice(LOADS).unwrap()),
        6 => format!("{guard}bra STEP{};", random.usize(at + 1..=length)),
        _ => format!("not.pred %p{predicate}, %p{predicate};"),
    }
}
