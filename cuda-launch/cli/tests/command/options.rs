//! Filters, allowances and exit codes.

use crate::run::{PTX, assert_has, check};

#[test]
fn findings_fail_only_with_pdl() {
    let (listed, enforced) = (check(&[PTX]), check(&["--pdl", PTX]));
    assert_eq!((listed.code, enforced.code), (0, 1));
    assert_has(&listed.stdout, "warning[never-waits]");
    assert_has(&enforced.stdout, "error[never-waits]");
    assert_eq!(check(&["--pdl", "--kernel=waits_first", PTX]).code, 0);
}

#[test]
fn a_run_that_judges_nothing_does_not_pass() {
    for filter in ["--kernel=waits", "--arch=sm_100"] {
        let run = check(&["--pdl", filter, PTX]);
        assert_eq!(run.code, 1);
        assert_has(&run.stderr, "error: no kernel was judged");
    }
}

#[test]
fn a_kernel_is_selected_by_any_of_its_names() {
    for name in ["_ZN3ops4fill*", "ops::fill<float>", "ops::fill<float>(float*, float)", "*fill*"] {
        let run = check(&["--kernel", name, PTX]);
        assert_has(&run.stdout, "  ops::fill<float>(float*, float)\n");
        assert_has(&run.stdout, "\n1 kernel: ");
    }
}

#[test]
fn a_finding_is_allowed_in_one_kernel_or_in_all() {
    let allowing =
        |it| check(&["--pdl", "--kernel=never_waits", "--kernel=ops::*", "--allow", it, PTX]);
    assert_eq!(allowing("never-waits").code, 0);
    assert_eq!(allowing("movable-load,cannot-judge").code, 1);
    let one = allowing("never_waits=never-waits");
    assert_eq!(one.code, 1);
    assert_has(&one.stdout, "never-waits (allowed)");
    assert_has(&one.stdout, "2 kernels: 0 safe, 1 allowed, 1 not known to be safe");
}

#[test]
fn a_pattern_that_matches_nothing_is_reported() {
    let run = check(&["--constant=gemv=0", "--allow=gemm=never-waits", PTX]);
    assert_has(&run.stderr, "`gemv` of --constant matches no kernel");
    assert_has(&run.stderr, "`gemm` of --allow matches no kernel");
}

#[test]
fn a_wrong_option_is_explained() {
    for (option, cause) in [
        ("--allow=slow", "the findings are never-waits, "),
        ("--constant=1", "such as `gemv=1,2`"),
        ("--constant=never_waits=2", "parameter 2 of `never_waits`, which has 2"),
        ("--constant=bounded=1+5000", "offset 5000 of parameter 1 of `bounded`, which has 5000"),
        ("--constant=bounded=1+4", "a multiple of 8"),
        ("--constant=bounded=1+99999999999999999999", "such as `gemv=1,2`"),
        ("--allow=never-waits:peek", "the kinds of access are load, "),
        ("--allow=never-waits@here", "a place is a source line"),
        ("--pdl=some", "possible values: all, used"),
        ("--arch=hopper", "such as sm_90"),
    ] {
        let run = check(&[option, PTX]);
        assert_eq!(run.code, 2, "{option}");
        assert_has(&run.stderr, cause);
    }
}
