//! Small modules of rewritten copies, and the variables that those share with the original.

use crate::with_kernel;
use cuda_launch_ptx::{Module, OldTarget, Reason, Rewrite, Trigger, VariableKind, Variant};

const MODULE: &str = r#".version 7.0
.target sm_80
.address_size 64
.extern .func vprintf(.param .b64 format);
.extern .func unused_elsewhere();
.func later(.reg .u64 a);
.global .u32 unused, counter;
.global .b8 $str[2] = {65, 0};
.extern .shared .b8 dynamic[];
.func unused_function() { shfl.up.b32 a, a, 1, 0; }
.entry other() { st.global.u32 [unused], 0; }
.visible .entry k(.param .u64 k_param) .maxntid 64 {
.reg .u64 a; // a comment
.loc 1 2 3, function_name $name, inlined_at 1 1 1
ld.param.u64 a, [k_param];
call later, (a);
st.shared.u8 [dynamic], 0;
call vprintf, ($str);
}
.func later(.reg .u64 a) { .reg .u32 r; ld.global.nc.u32 r, [a]; red.global.add.u32 [counter+4], r; }
.file 1 "a.cu"
.section .debug_str { $name: .b8 0 }
"#;

const EXPECTED: &str = ".version 7.8 .target sm_90 .address_size 64
.extern .func vprintf(.param .b64 format);
.func later(.reg .u64 a);
.global .b8 $str[2] = {65, 0};
.extern .shared .b8 dynamic[];
.func later(.reg .u64 a) { .reg .u32 r; ld.global.u32 r, [a];
{ .reg .b64 %overlap0_variable0; mov.u64 %overlap0_variable0, 0x7f00; red.global.add.u32 [%overlap0_variable0+4], r; } }
.visible .entry k(.param .u64 k_param) .maxntid 64 { .reg .u64 a;
griddepcontrol.wait;
ld.param.u64 a, [k_param]; call later, (a); st.shared.u8 [dynamic], 0; call vprintf, ($str); }
.visible .entry early(.param .u64 k_param) .maxntid 64 { .reg .u64 a;
griddepcontrol.launch_dependents; griddepcontrol.wait;
ld.param.u64 a, [k_param]; call later, (a); st.shared.u8 [dynamic], 0; call vprintf, ($str); }";

fn variant(kernel: &str) -> Variant {
    Variant::new(kernel, Rewrite::new(Trigger::Omitted))
}

fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn a_module_of_variants_has_only_what_they_need() {
    let early = Rewrite::new(Trigger::BeforeWait).with_constant_parameters(&[0]);
    let (variants, mut asked) =
        ([variant("k"), Variant::new("k", early).named("early")], Vec::new());
    let new = Module::read(MODULE).unwrap().variants(&variants, OldTarget::Raise, |name| {
        asked.push(name.to_owned());
        Some(0x7f00)
    });
    assert_eq!(words(&new.text), words(EXPECTED));
    assert_eq!(asked, ["counter"]);
    assert_eq!(Vec::from_iter(new.outcomes.iter().map(|it| &*it.name)), ["k", "early"]);
}

#[test]
fn variants_of_one_kernel_keep_their_own_loads() {
    let module = Module::read(with_kernel("", "ld.global.nc.u32 %r1, [%a];")).unwrap();
    let constant = Variant::new("k", Rewrite::new(Trigger::Omitted).with_constant_parameters(&[0]));
    let new =
        module.variants(&[variant("k"), constant.named("constant")], OldTarget::Keep, |_| None);
    let (plain, constant) = new.text.split_once(".entry constant").unwrap();
    assert_eq!((plain.contains(".nc"), constant.contains(".nc")), (false, true));
}

#[test]
fn a_name_is_an_identifier_that_nothing_else_has() {
    let module = Module::read(MODULE).unwrap();
    let names = [
        "",
        "_",
        "1k",
        "%tid",
        "a b",
        "k() { trap; } .entry j",
        "é",
        "counter",
        "later",
        "vprintf",
        "taken",
    ];
    for name in names {
        let variants =
            [variant("other").named("taken"), variant("k").named(name), variant("later")];
        let new = module.variants(&variants, OldTarget::Raise, |_| Some(8));
        let reasons = Vec::from_iter(new.outcomes.into_iter().map(|it| it.left_alone));
        assert_eq!(
            reasons,
            [None, Some(Reason::UnusableName), Some(Reason::NoSuchKernel)],
            "{name}"
        );
        assert_eq!(Module::read(new.text).unwrap().kernels().count(), 1);
    }
}

const VARIABLES: &str = ".global .u32 plain[4]; .const .f32 first = 1.0, second = 2.0;
    .global .attribute(.managed) .u32 managed; .global .surfref surface; .shared .u32 everyones;
    .global .b8 __cudart_table[1] = {1}; .visible .global .b8 $strange[1] = {1};
    .func reads() { .reg .u32 r; ld.global.u32 r, [plain]; }";

#[test]
fn a_variable_that_cannot_be_shared_is_the_reason() {
    for (body, name, kind) in [
        ("call reads;", "plain", VariableKind::Global),
        ("ld.global.u8 %r1, [$strange];", "$strange", VariableKind::Global),
        ("ld.global.u32 %r1, plain[1];", "plain", VariableKind::Indexed),
        ("ld.const.u32 %r1, [second];", "second", VariableKind::Constant),
        ("mov.u64 %rd1, managed;", "managed", VariableKind::Managed),
        ("mov.u64 %rd1, surface;", "surface", VariableKind::Handle),
        (".global .u32 own; st.global.u32 [own], 1;", "own", VariableKind::Inner),
    ] {
        let module = Module::read(with_kernel(VARIABLES, body)).unwrap();
        let [variable] = &module.kernel("k").unwrap().variables()[..] else { panic!("{body}") };
        assert_eq!((&*variable.name, variable.kind), (name, kind));
        let reason = |address| {
            module
                .variants(&[variant("k")], OldTarget::Keep, |_| address)
                .outcomes
                .remove(0)
                .left_alone
        };
        let unshared = Some(Reason::UnsharedVariable(variable.clone()));
        assert_eq!(reason(None), unshared);
        assert_eq!(reason(Some(8)), unshared.filter(|_| kind != VariableKind::Global));
    }
}

#[test]
fn these_need_no_sharing() {
    for body in [
        "{ .reg .u64 plain; st.global.u32 [plain], 1; }",
        "plain: bra plain;",
        "ld.global.nc.u8 %r1, [__cudart_table]; st.shared.u32 [everyones], %r1; mov.b64 {%r1, _}, %a;",
    ] {
        let module = Module::read(with_kernel(VARIABLES, body)).unwrap();
        assert_eq!(module.kernel("k").unwrap().variables(), []);
        let new = module.variants(&[variant("k")], OldTarget::Keep, |_| None);
        assert_eq!(new.outcomes[0].left_alone, None);
        assert!(words(&new.text).contains(body), "{}", new.text);
    }
}

#[test]
fn a_functions_address_cannot_be_shared() {
    let module = Module::read(with_kernel(VARIABLES, "mov.u64 %rd1, reads;")).unwrap();
    let new = module.variants(&[variant("k")], OldTarget::Keep, |_| Some(8));
    assert!(matches!(new.outcomes[0].left_alone, Some(Reason::UnsharedName(_))));
}

#[test]
fn the_wait_comes_before_a_first_instruction_that_is_changed_too() {
    let text = ".target sm_90 .global .u32 g; .entry k() { ldu.global.u32 %r, [g]; }";
    let new = Module::read(text).unwrap().variants(&[variant("k")], OldTarget::Keep, |_| Some(8));
    assert_eq!(
        words(&new.text),
        ".target sm_90 .entry k() { griddepcontrol.wait; { .reg .b64 %overlap0_variable0; \
         mov.u64 %overlap0_variable0, 0x8; ld.global.u32 %r, [%overlap0_variable0]; } }"
    );
}
