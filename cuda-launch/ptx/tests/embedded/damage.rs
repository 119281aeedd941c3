//! Damaged and oversized input. `FUZZ_ROUNDS` and `PROPERTY_SEED` vary the mutation test.

use crate::{LINKED, LZ4, OLD, PTX, UNCOMPRESSED, ZSTD, counts};
use cuda_launch_ptx::embedded::find;

/// Where the first member's header starts. In the samples, that member is the PTX.
const MEMBER: usize = 16;

fn patched(file: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    file[offset..][..bytes.len()].copy_from_slice(bytes);
    file
}

#[test]
fn a_member_with_a_false_size_is_skipped() {
    for file in [LZ4, ZSTD] {
        for size in [0, 100, 10_000, 1 << 29, 1 << 40, u64::MAX] {
            assert_eq!(counts(&patched(file, MEMBER + 56, &size.to_le_bytes())), [(0, 1)]);
        }
    }
}

#[test]
fn a_text_whose_options_are_damaged_is_skipped() {
    assert_eq!(counts(&patched(UNCOMPRESSED, MEMBER + 20, &[0xff; 4])), [(0, 1)]);
}

#[test]
fn a_fatbin_with_a_false_size_hides_nothing() {
    let file = [&patched(ZSTD, 8, &[0xff; 8]), LZ4].concat();
    assert_eq!(counts(&file), [(1, 1), (1, 1)]);
}

#[test]
fn a_truncated_fatbin_has_only_its_whole_members() {
    let whole = crate::texts(UNCOMPRESSED);
    for length in 0..UNCOMPRESSED.len() {
        let file = &UNCOMPRESSED[..length];
        assert!(counts(file).is_empty() || crate::texts(file) == whole, "{length}");
    }
}

#[test]
fn a_member_that_expands_past_the_limit_is_an_error() {
    // A zstd frame of blocks that each repeat one byte 128 Ki times.
    let (blocks, mut frame) = (4096_u64, b"\x28\xb5\x2f\xfd\x00\x58".to_vec());
    for block in 1..=blocks {
        frame.extend([2 | u8::from(block == blocks), 0, 0x10, b' ']);
    }
    let mut file = [&ZSTD[..MEMBER + 64], &frame].concat();
    let length = frame.len() as u64;
    file = patched(&file, 8, &(64 + length).to_le_bytes());
    file = patched(&file, MEMBER + 4, &64_u32.to_le_bytes());
    file = patched(&file, MEMBER + 8, &[length.to_le_bytes(), length.to_le_bytes()].concat());
    file = patched(&file, MEMBER + 56, &(blocks << 17).to_le_bytes());
    let error = find(&file).unwrap_err().to_string();
    assert!(error.contains("64 MiB plus 256 times the file's size"), "{error}");
}

#[test]
fn overlapping_candidates_end_at_the_limit() {
    assert!(find(".version 1.0 //".repeat(100_000).as_bytes()).is_err());
}

#[test]
fn mutated_input_is_searched_without_a_panic() {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (rounds, seed) = (setting("FUZZ_ROUNDS", 10_000), setting("PROPERTY_SEED", 1));
    eprintln!("PROPERTY_SEED={seed}");
    let (mut random, mut members) = (fastrand::Rng::with_seed(seed), 0);
    let samples = [UNCOMPRESSED, LZ4, ZSTD, LINKED, OLD, PTX.as_bytes()];
    for _ in 0..rounds {
        let mut file = random.choice(samples).unwrap().to_vec();
        for _ in 0..random.usize(1..4) {
            // Half of the changes fall among the first headers.
            let reach = if random.bool() { file.len() } else { file.len().min(128) };
            let [at, from] = [reach, file.len()].map(|end| random.usize(..=end));
            let new = match random.u8(..4) {
                0 => vec![random.u8(..)],
                1 => vec![random.choice([0, 0x7f, 0xff]).unwrap(); random.usize(1..=8)],
                2 => (1_u64 << random.u32(..64)).to_le_bytes().to_vec(),
                _ => file[from..].iter().copied().take(random.usize(..64)).collect(),
            };
            let replaced =
                if random.u8(..8) == 0 { random.usize(..file.len().max(1)) } else { new.len() };
            file.splice(at..file.len().min(at + replaced), new);
        }
        for unit in find(&file).unwrap() {
            members += (unit.texts.len() + unit.cubins.len()) as u64;
            for text in unit.texts {
                let ptx = text.read().unwrap();
                assert!(text.kernels().iter().all(|name| ptx.contains(name)));
            }
        }
    }
    assert!(members > rounds / 4, "only {members} members were found");
}
