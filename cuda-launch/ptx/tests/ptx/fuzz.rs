//! A mutation fuzzer. `FUZZ_ROUNDS` makes it run longer.

use crate::reading::VARIED;
use crate::{seeded, with_kernel};
use cuda_launch_ptx::Module;

const PIECES: &str = "{ } ( ) [ ] ; : :: , @ ! \" /* */ // \n \0 é \u{feff} . .entry .func .loc .file .section .param \
    .branchtargets .reg .v4 < > call bra brx.idx ret cp tex ld.param.u64 st.param.b64 cvta 99999999999999999999 0x k twice % #";

#[test]
fn damaged_text_is_refused_with_a_line_or_read_whole() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(20_000, |rounds| rounds.parse().unwrap());
    let calls = with_kernel(
        ".func (.param .b64 r) f(.param .b64 p) { .reg .b64 x; ld.param.u64 x, [p]; st.param.b64 [r], x; }",
        "T: .branchtargets A, B; brx.idx %r1, T; A: { .param .b64 x; call (x), f, (%a); } B: cp.async.ca.shared.global [tile], [%b], 4;",
    );
    let (mut random, pieces, mut accepted) = (seeded(), Vec::from_iter(PIECES.split(' ')), 0);
    for _ in 0..rounds {
        let mut bytes = random.choice([VARIED, &calls]).unwrap().as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let [here, there] = [(); 2].map(|()| random.usize(..=bytes.len()));
            let [here, there] =
                [here, there].map(|start| start..(start + random.usize(..12)).min(bytes.len()));
            let new = match random.u8(..4) {
                0 => Vec::new(),
                1 => bytes[there].to_vec(),
                2 => vec![random.u8(..)],
                _ => format!(" {} ", random.choice(&pieces).unwrap()).into_bytes(),
            };
            bytes.splice(here, new);
        }
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let lines = 1..=text.split('\n').count() as u32;
        match Module::read(&text) {
            Err(error) => assert!(lines.contains(&error.line), "{error}\n{text}"),
            Ok(module) => {
                accepted += 1;
                assert_eq!(module.to_string(), text);
                for kernel in module.kernels() {
                    kernel.declared_shared_memory();
                    let findings = kernel.analyze(&[0, 200]).findings;
                    assert!(findings.iter().all(|it| lines.contains(&it.place.line)), "{text}");
                }
            }
        }
    }
    assert!((rounds / 20..rounds / 2).contains(&accepted), "{accepted} were accepted");
}
