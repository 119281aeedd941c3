//! A mutation fuzzer. `FUZZ_ROUNDS` makes it run longer.

use crate::reading::VARIED;
use crate::{seeded, with_kernel};
use cuda_launch_ptx::{Argument, LaunchValues, Module, OldTarget, Rewrite, Trigger, Variant};

const PIECES: &str = "{ } ( ) [ ] ; : :: , @ ! \" /* */ // \n \0 é \u{feff} . .entry .func .loc .file .section .param \
    .branchtargets .reg .v4 < > call bra brx.idx ret cp tex ld.param.u64 st.param.b64 cvta 99999999999999999999 0x k twice % # g .nc ldu";

#[test]
fn damaged_text_is_refused_with_a_line_or_read_whole() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(20_000, |rounds| rounds.parse().unwrap());
    let calls = with_kernel(
        ".global .u32 g; .func (.param .b64 r) f(.param .b64 p) { .reg .b64 x; ld.param.u64 x, [p]; st.param.b64 [r], x; }",
        "T: .branchtargets A, B; brx.idx %r1, T; A: { .param .b64 x; call (x), f, (%a); } B: cp.async.ca.shared.global [tile], [%b], 4; \
         ldu.global.u32 %r1, [g+4]; ld.global.nc.u32 %r1, [%a]; ld.param.u64 %rd1, [map+8];",
    );
    let counts = with_kernel(
        "",
        "mov.u32 %r1, %tid.x; L: div.u32 %r2, %r1, 3; prmt.b32 %r3, %r2, %r1, 8452; bfi.b32 %r3, %r3, %r2, 4, 8; \
         mov.b64 %rd2, {%r3, %r1}; shl.b64 %rd2, %rd2, 2; mad.wide.s32 %rd1, %r3, 4, %a; @%p1 ld.v2.u32 {%r4, %r5}, [%rd1+-8]; \
         add.s32 %r1, %r1, 32; setp.lt.and.u32 %p1, %r1, 999, %p2; @%p1 bra L; st.u8 [%rd2], 0;",
    );
    let (mut random, pieces, mut accepted) = (seeded(), Vec::from_iter(PIECES.split(' ')), 0);
    for _ in 0..rounds {
        let mut bytes = random.choice([VARIED, &calls, &counts]).unwrap().as_bytes().to_vec();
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
                    _ = kernel.footprint().buffers(|_, _| Argument::Buffer);
                    let (arguments, pointers) = (&[&[7; 8][..]; 3], &[(0, 0), (1, 0)]);
                    let launch = LaunchValues { grid: [3; 3], block: [5; 3], arguments, pointers };
                    assert!(
                        kernel.unstable_product().is_none_or(|it| lines.contains(&it.line)),
                        "{text}"
                    );
                    let bounds = kernel.bounds();
                    bounds.first_thread(&launch);
                    if let Err(unbounded) = bounds.reach(&launch) {
                        assert!(lines.contains(&unbounded.place.line), "{text}");
                    }
                }
                assert_rewriting_is_sound(&module);
            }
        }
    }
    assert!((rounds / 20..rounds / 2).contains(&accepted), "{accepted} were accepted");
}

fn assert_rewriting_is_sound(module: &Module) {
    let rewrite = Rewrite::new(Trigger::BeforeWait).with_late_wait();
    let prefetch =
        Rewrite::new(Trigger::AfterWait).with_constant_parameters(&[0]).with_prefetch(0, 64, 640);
    let variants = [Variant::new("k", rewrite.clone()), Variant::new("k", prefetch).named("j")];
    for new in [
        module.rewrite(OldTarget::Raise, |_| Some(rewrite.clone())),
        module.variants(&variants, OldTarget::Raise, |_| Some(256)),
    ] {
        let written = Module::read(new.text).unwrap_or_else(|error| panic!("{error}\n{module}"));
        for outcome in new.outcomes.iter().filter(|it| it.left_alone.is_none()) {
            let constant = if outcome.name == "j" { &[0][..] } else { &[] };
            assert_eq!(written.kernel(&outcome.name).unwrap().analyze(constant).findings, []);
        }
    }
}
