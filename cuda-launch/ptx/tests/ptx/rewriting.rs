//! Rewriting kernels within their module.

use crate::{analysis, with_kernel};
use cuda_launch_ptx::{Module, OldTarget, Reason, Rewrite, Rewritten, Trigger};

const WAIT: &str = "griddepcontrol.wait;";

#[track_caller]
fn rewrite(text: &str, old_target: OldTarget, constant: &[usize]) -> Rewritten {
    let rewrite = Rewrite::new(Trigger::Omitted).with_constant_parameters(constant);
    Module::read(text).unwrap().rewrite(old_target, |_| Some(rewrite.clone()))
}

/// The text of a rewritten module, with its waits taken out again.
#[track_caller]
fn without_the_wait(text: &str, constant: &[usize]) -> String {
    let new = rewrite(text, OldTarget::Keep, constant);
    assert_eq!(new.outcomes[0].left_alone, None);
    assert_eq!(analysis(&new.text, constant).findings, []);
    new.text.replace(&format!("{WAIT}\n"), "")
}

#[test]
fn the_wait_and_the_trigger_come_first_in_the_files_own_style() {
    let trigger = "griddepcontrol.launch_dependents;";
    for (place, lines) in [
        (Trigger::BeforeWait, vec![trigger, WAIT]),
        (Trigger::AfterWait, vec![WAIT, trigger]),
        (Trigger::Omitted, vec![WAIT]),
    ] {
        for (mark, newline) in [("", "\n"), ("\u{feff}", "\r\n")] {
            let text = |added: &str| {
                let text = format!(
                    "{mark}.target sm_90a\n.entry k() {{\n\t.reg .b32 r; // é\n\t{added}AGAIN: st.u32 [r], 0; bra AGAIN;\n}}\0"
                );
                text.replace('\n', newline)
            };
            let module = Module::read(text("")).unwrap();
            let new = module.rewrite(OldTarget::Keep, |_| Some(Rewrite::new(place)));
            assert_eq!(new.text, text(&(lines.join("\n\t") + "\n\t")));
        }
    }
}

#[test]
fn every_spelling_of_a_non_coherent_load_becomes_an_ordinary_one() {
    for (old, new) in [
        ("ld.global.nc.u32 %r1, [%a]", "ld.global.u32 %r1, [%a]"),
        ("ld.nc.global.u32 %r1, [%a]", "ld.global.u32 %r1, [%a]"),
        ("ld.global.u32.nc %r1, [%a]", "ld.global.u32 %r1, [%a]"),
        ("ld .global /* .nc */ .nc .u32 %r1, [%a]", "ld .global /* .nc */  .u32 %r1, [%a]"),
        (
            "@!%p1 ld.global.ca.nc.L2::128B.v2.u32 {%r1, %r2}, [%a]",
            "@!%p1 ld.global.ca.L2::128B.v2.u32 {%r1, %r2}, [%a]",
        ),
        ("ldu.global.u32 %r1, [%a]", "ld.global.u32 %r1, [%a]"),
        ("@ldu ldu.u32 %r1, [%raw_a]", "@ldu ld.u32 %r1, [%raw_a]"),
    ] {
        let [old, new] = [old, new].map(|load| with_kernel("", &format!("{load};")));
        assert_eq!(without_the_wait(&old, &[]), new);
        assert_eq!(without_the_wait(&old, &[1]), new);
        assert_eq!(without_the_wait(&old, &[0]), old);
    }
}

#[test]
fn a_load_that_may_go_elsewhere_than_a_constant_parameter_is_changed() {
    for setup in ["selp.b64 %rd1, %a, %b, %p1;", "ld.global.u64 %rd1, [%a];"] {
        let old = with_kernel("", &format!("{setup} ld.global.nc.u32 %r1, [%rd1];"));
        assert_eq!(without_the_wait(&old, &[0]), old.replace(".nc", ""));
    }
}

#[test]
fn a_shared_function_is_right_for_all_its_callers() {
    let kernel = |name, call| {
        format!(
            ".entry {name}(.param .u64 p) {{ .reg .u64 a; ld.param.u64 a, [p]; call {call}, (a); }}\n"
        )
    };
    let function = |name| format!(".func {name}(.reg .u64 a) {{ ld.global.nc.u32 %r, [a+8]; }}\n");
    let kernels = [("constant", "shared"), ("plain", "shared"), ("passed_over", "own")];
    let kernels = String::from_iter(kernels.map(|(name, call)| kernel(name, call)));
    let module =
        Module::read(format!(".target sm_90\n{}{}{kernels}", function("shared"), function("own")))
            .unwrap();
    let new = module.rewrite(OldTarget::Keep, |kernel| match kernel.name() {
        "constant" => Some(Rewrite::new(Trigger::Omitted).with_constant_parameters(&[0])),
        "plain" => Some(Rewrite::new(Trigger::Omitted)),
        _ => None,
    });
    let outcomes = Vec::from_iter(new.outcomes.iter().map(|it| (&*it.name, it.changed_loads)));
    assert_eq!(outcomes, [("constant", 0), ("plain", 1)]);
    assert_eq!(new.text.matches(WAIT).count(), 2);
    assert_eq!(
        new.text.replace(&format!("{WAIT} "), ""),
        module.to_string().replacen(".nc", "", 1)
    );
}

#[test]
fn a_kernel_that_cannot_be_rewritten_stays_as_it_is_with_the_reason() {
    let functions = ".extern .func elsewhere(); .extern .func cudaLaunchDeviceV2();
        .func waits() { griddepcontrol.wait; } .func hides() { call elsewhere; }";
    for (body, name, instruction) in [
        ("griddepcontrol.launch_dependents;", "uses-pdl", "griddepcontrol.launch_dependents"),
        ("call elsewhere; call waits;", "uses-pdl", "griddepcontrol.wait"),
        ("call hides;", "external-call", "call elsewhere"),
        ("call elsewhere; call cudaLaunchDeviceV2;", "device-launch", "call cudaLaunchDeviceV2"),
        ("P: .callprototype ()_ (); call %rd1, (), P;", "indirect-call", "call %rd1, (), P"),
        ("frobnicate.nc %r1;", "unknown-instruction", "frobnicate.nc %r1"),
        (
            "tex.1d.v4.s32.s32 {%r1}, [%raw_a, {%r5}];",
            "texture-load",
            "tex.1d.v4.s32.s32 {%r1}, [%raw_a, {%r5}]",
        ),
    ] {
        let text = with_kernel(functions, &format!("ld.global.nc.u32 %r1, [%a]; {body}"));
        let new = rewrite(&text, OldTarget::Raise, &[]);
        let reason = new.outcomes[0].left_alone.as_ref().unwrap();
        assert_eq!((reason.name(), &*reason.place().unwrap().instruction), (name, instruction));
        assert!(reason.to_string().contains(instruction), "{reason}");
        assert_eq!(new.text, text);
    }
    let new = rewrite(&with_kernel("", ""), OldTarget::Keep, &[4]);
    assert_eq!(new.outcomes[0].left_alone, Some(Reason::NoSuchParameter(4)));
}

#[test]
fn cudas_own_calls_and_a_constant_texture_do_not_stand_in_the_way() {
    let body = "call vprintf; tex.1d.v4.s32.s32 {%r1}, [%raw_a, {%r5}]; call __assertfail;";
    let text = with_kernel("", body);
    assert_eq!(without_the_wait(&text, &[0]), text);
}

#[test]
fn rewriting_twice_changes_nothing_more() {
    let once = rewrite(&with_kernel("", "ldu.global.u32 %r1, [%a];"), OldTarget::Keep, &[]);
    let twice = rewrite(&once.text, OldTarget::Keep, &[]);
    assert!(matches!(twice.outcomes[0].left_alone, Some(Reason::UsesPdl(_))));
    assert_eq!(twice.text, once.text);
}

#[test]
fn an_old_target_is_raised_only_on_request() {
    let text = |header: &str, first: &str| {
        format!("{header} .address_size 64 .entry k() {{ {first}ret; }}")
    };
    for (old, target, new) in [
        (".version 7.0 .target sm_80", 80, ".version 7.8 .target sm_90"),
        (".version 6.3 .target compute_75, debug", 75, ".version 7.8 .target sm_90, debug"),
        (".version 10.0 .target sm_89", 89, ".version 10.0 .target sm_90"),
    ] {
        let kept = rewrite(&text(old, ""), OldTarget::Keep, &[]);
        assert_eq!(
            (kept.text, &kept.outcomes[0].left_alone),
            (text(old, ""), &Some(Reason::OldTarget(target)))
        );
        assert_eq!(
            rewrite(&text(old, ""), OldTarget::Raise, &[]).text,
            text(new, &format!("{WAIT} "))
        );
    }
}

#[test]
fn a_target_is_not_raised_where_that_would_break_the_module() {
    let header = ".version 6.0 .target sm_70 .address_size 64";
    for (text, name) in [
        (".version 6.0 .target sm_61 .address_size 64".to_owned(), "target-too-old"),
        (".version 7.0 .target sm_80 .address_size 32".to_owned(), "target-too-old"),
        (format!("{header} .func unused() {{ shfl.up.b32 a, a, 1, 0; }}"), "removed-instruction"),
        (format!("{header} .func unused() {{ vote.any.pred p, p; }}"), "removed-instruction"),
        (
            format!("{header} .func unused() {{ wmma.load.a.sync.row.m16n16k16.f16 {{a}}, [b]; }}"),
            "removed-instruction",
        ),
    ] {
        let text = text + " .entry k() { ret; }";
        let new = rewrite(&text, OldTarget::Raise, &[]);
        assert_eq!(
            (new.outcomes[0].left_alone.as_ref().map(Reason::name), new.text),
            (Some(name), text)
        );
    }
}

#[test]
fn a_result_that_cannot_be_judged_is_not_used() {
    // Sharing the variable adds a scope, and the kernel is at the limit already.
    let nested = cuda_launch_ptx::MAX_NESTING - 1;
    let body = format!("{}st.global.u32 [counter], 0;{}", "{".repeat(nested), "}".repeat(nested));
    let module = Module::read(with_kernel(".global .u32 counter;", &body)).unwrap();
    let variant = cuda_launch_ptx::Variant::new("k", Rewrite::new(Trigger::Omitted));
    let new = module.variants(&[variant], OldTarget::Keep, |_| Some(256));
    assert!(matches!(new.outcomes[0].left_alone, Some(Reason::Unreadable(_))));
    assert_eq!(Module::read(new.text).unwrap().kernels().count(), 0);
}
