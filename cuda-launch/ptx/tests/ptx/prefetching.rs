//! The prefetches and the trigger of a rewritten kernel, by running each of its threads.

use crate::interpreter::Thread;
use cuda_launch_ptx::{Module, OldTarget, Reason, Rewrite, Trigger};

const KERNEL: &str = ".version 8.0 .target sm_90 .address_size 64
.entry k(.param .u32 count, .param .u64 %overlap0_base, .param .f64 factor) {\n}";

fn rewritten(rewrite: &Rewrite) -> Result<Module, Reason> {
    let mut new = Module::read(KERNEL).unwrap().rewrite(OldTarget::Keep, |_| Some(rewrite.clone()));
    new.outcomes.remove(0).left_alone.map_or_else(|| Ok(Module::read(new.text).unwrap()), Err)
}

fn prefetching(trigger: Trigger, block_bytes: u64, total_bytes: u64) -> Module {
    let rewrite = Rewrite::new(trigger).with_constant_parameters(&[1]);
    rewritten(&rewrite.with_prefetch(1, block_bytes, total_bytes)).unwrap()
}

/// What the thread with these linear indices does, in a grid and a block of these shapes.
fn run(module: &Module, base: u64, shapes: [[u64; 3]; 2], indices: [u64; 2]) -> Vec<(String, u64)> {
    let mut thread = Thread::default();
    thread.set("%overlap0_base", base);
    for ((register, shape), mut index) in ["ctaid", "tid"].iter().zip(shapes).zip(indices) {
        for (axis, size) in ["x", "y", "z"].iter().zip(shape) {
            thread.set(&format!("%n{register}.{axis}"), size);
            thread.set(&format!("%{register}.{axis}"), index % size);
            index /= size;
        }
    }
    thread.run(module.kernel("k").unwrap());
    thread.accesses
}

/// The lines that all the threads of a block prefetch, in order.
fn lines(module: &Module, base: u64, shapes: [[u64; 3]; 2], block: u64) -> Vec<u64> {
    let threads = 0..shapes[1].iter().product();
    let accesses = threads.flat_map(|thread| run(module, base, shapes, [block, thread]));
    let prefetches = accesses.filter(|(opcode, _)| opcode == "prefetch.global.L2");
    let mut lines = Vec::from_iter(prefetches.map(|(_, address)| address / 128));
    lines.sort_unstable();
    lines
}

#[test]
fn each_block_prefetches_each_line_of_its_share_once() {
    let mut random = crate::seeded();
    for _ in 0..40 {
        let shapes = [(); 2].map(|()| [(); 3].map(|()| random.u64(1..=3)));
        let [blocks, threads] = shapes.map(|shape| shape.iter().product::<u64>());
        let (base, share) = (0x7f00_0000_0000 + random.u64(..256), random.u64(1..threads * 700));
        let total = random.u64(1..share * (blocks + 2));
        let module = prefetching(Trigger::Omitted, share, total);
        for block in 0..blocks {
            let (start, end) = (base + block * share, base + total.min((block + 1) * share));
            let expected = (start / 128..end.div_ceil(128)).filter(|_| start < end);
            let expected = expected.take((threads * Rewrite::MAX_PREFETCHED_LINES) as usize);
            assert_eq!(lines(&module, base, shapes, block), Vec::from_iter(expected), "{module}");
        }
    }
}

#[test]
fn nothing_is_prefetched_out_of_bounds_or_through_null() {
    let (huge_grid, thread) = ([0x7fff_ffff, 65535, 65535], [1, 1, 1]);
    let last_block = huge_grid.iter().product::<u64>() - 1;
    let prefetched = |share, total, base, block| {
        lines(&prefetching(Trigger::Omitted, share, total), base, [huge_grid, thread], block)
    };
    assert_eq!(prefetched(1, u64::MAX, 128, last_block), [1 + last_block / 128]);
    assert_eq!(prefetched(1 << 63, 256, 128, 0), [1, 2]);
    assert_eq!(prefetched(1 << 63, 256, 128, 2), []);
    assert_eq!(prefetched(128, 256, 0, 1), []);
    assert_eq!(prefetched(0, 256, 128, 0), []);
    assert_eq!(prefetched(128, 0, 128, 0), []);
}

#[test]
fn the_prefetch_comes_before_the_wait_and_after_an_early_trigger() {
    let order = |trigger| {
        let accesses = run(&prefetching(trigger, 1, 1), 128, [[1; 3]; 2], [0, 0]);
        Vec::from_iter(accesses.iter().map(|(opcode, _)| opcode.rsplit('.').next().unwrap()))
            .join(" ")
    };
    assert_eq!(order(Trigger::BeforeWait), "launch_dependents L2 wait");
    assert_eq!(order(Trigger::AfterWait), "L2 wait launch_dependents");
}

#[test]
fn only_what_may_be_a_pointer_can_be_prefetched() {
    assert!(rewritten(&Rewrite::new(Trigger::Omitted).with_prefetch(1, 1, 1)).is_ok());
    for position in [0, 2, 3] {
        let refusal = rewritten(&Rewrite::new(Trigger::Omitted).with_prefetch(position, 1, 1));
        assert_eq!(refusal.unwrap_err(), Reason::CannotPrefetch(position));
    }
}

#[test]
fn only_the_last_blocks_trigger_and_all_wait_first() {
    let (module, shapes) = (prefetching(Trigger::InLastBlocks(7), 128, 256), [[2, 3, 5], [1; 3]]);
    for block in 0..30 {
        let done = run(&module, 0, shapes, [block, 0]).into_iter().map(|(opcode, _)| opcode);
        let expected = ["griddepcontrol.wait", "griddepcontrol.launch_dependents"];
        assert_eq!(Vec::from_iter(done), expected[..if block < 23 { 1 } else { 2 }]);
    }
}
