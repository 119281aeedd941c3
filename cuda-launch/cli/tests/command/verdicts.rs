//! PTX and machine code get the same verdicts, parameters and constraints.

use crate::run::{BLACKWELL, CUBIN, DEBUG, LIBRARY, PTX, images, kernel};
use serde_json::{Value, json};

#[track_caller]
fn assert_verdicts(images: &[Value], expected: &[(&str, &str)]) {
    assert!(!images.is_empty());
    for image in images {
        for (name, verdict) in expected {
            let kernel = kernel(image, name);
            assert_eq!(kernel["verdict"], *verdict, "{} {kernel:#}", image["embedded"]);
        }
    }
}

#[test]
fn every_form_of_a_kernel_gets_the_same_verdict() {
    let images = images(&[PTX, CUBIN, BLACKWELL, DEBUG]);
    let forms = images.iter().map(|it| json!([it["code"], it["architecture"]]));
    let expected = [("ptx", 90), ("machine", 90), ("machine", 100), ("machine", 120)];
    assert_eq!(
        Value::from_iter(forms),
        json!([&expected[..], &[("machine", 90), ("ptx", 90)]].concat())
    );
    assert_verdicts(
        &images,
        &[
            ("waits_first", "safe"),
            ("never_waits", "never-waits"),
            ("loads_first", "access-before-wait"),
            ("stores_first", "access-before-wait"),
            ("one_warp_waits", "access-before-wait"),
            ("hoisted", "access-before-wait"),
            ("sums_weights", "access-before-wait"),
            ("callee_waits", "safe"),
            ("callee_loads", "access-before-wait"),
            ("calls_a_pointer", "cannot-judge"),
            ("prints_first", "cannot-judge"),
            ("asserts_first", "safe"),
            ("switches", "safe"),
            ("stores_to_shared", "safe"),
            ("copies_a_tensor", "access-before-wait"),
            ("clustered", "safe"),
        ],
    );
}

#[test]
fn only_loads_through_a_constant_parameter_may_come_first() {
    let expected = [
        ("loads_first", "safe"),
        ("sums_weights", "safe"),
        ("callee_loads", "safe"),
        ("stores_first", "access-before-wait"),
        ("loads_either", "access-before-wait"),
        ("follows_a_pointer", "access-before-wait"),
    ];
    let options = expected.map(|(name, _)| format!("--constant={name}=0"));
    let arguments = options.iter().map(String::as_str).chain([PTX, CUBIN, BLACKWELL, DEBUG]);
    assert_verdicts(&images(&Vec::from_iter(arguments)), &expected);
}

#[test]
fn tensor_maps_and_several_parameters_can_be_constant() {
    let options = ["--constant=copies_a_tensor=1", "--constant=loads_either=0,1"];
    let images = images(&[&options[..], &[PTX, CUBIN, BLACKWELL]].concat());
    assert_verdicts(&images, &[("copies_a_tensor", "safe"), ("loads_either", "safe")]);
}

#[test]
fn the_cubin_shows_that_a_movable_load_was_moved() {
    let weights = images(&["--constant=hoisted=1", PTX, CUBIN]);
    assert_verdicts(&weights[..1], &[("hoisted", "movable-load")]);
    assert_verdicts(&weights[1..], &[("hoisted", "access-before-wait")]);

    let finding = &kernel(&weights[1], "hoisted")["findings"][0];
    let source = std::fs::read_to_string("tests/kernels/kernels.cu").unwrap();
    let line = source.lines().position(|line| line.contains("= in[threadIdx.x]")).unwrap() + 1;
    assert_eq!(finding["source"][0]["line"], line);
    assert!(finding["instruction"].as_str().unwrap().starts_with("LDG.E.CONSTANT"));

    assert_verdicts(&images(&["--constant=hoisted=0,1", PTX, CUBIN]), &[("hoisted", "safe")]);
}

#[test]
fn relocatable_code_in_a_static_library_is_followed() {
    let old = images(&["--arch=sm_80", LIBRARY]);
    assert_verdicts(&old, &[("calls_late", "never-waits")]);
    let new = images(&["--arch=sm_90", LIBRARY]);
    assert_verdicts(&new, &[("calls_late", "safe"), ("calls_early", "cannot-judge")]);
    assert_eq!((old.len(), new.len()), (1, 2));
    assert_eq!(old[0]["member"], "linked.o");
}

#[test]
fn machine_code_has_the_parameters_and_constraints_of_its_ptx() {
    let images = images(&[PTX, CUBIN, BLACKWELL]);
    let sizes = |kernel: &Value| {
        Value::from_iter(
            kernel["parameters"].as_array().unwrap().iter().map(|it| it["size"].clone()),
        )
    };
    assert_eq!(sizes(kernel(&images[0], "bounded")), json!([1, 5000]));
    assert_eq!(
        kernel(&images[0], "exact_block")["constraints"]["required_block"],
        json!([64, 2, 1])
    );
    for in_ptx in images[0]["kernels"].as_array().unwrap() {
        for image in &images[1..] {
            let compiled = kernel(image, in_ptx["name"].as_str().unwrap());
            assert_eq!(sizes(compiled), sizes(in_ptx), "{}", in_ptx["name"]);
            assert_eq!(compiled["constraints"], in_ptx["constraints"], "{}", in_ptx["name"]);
        }
    }
}
