//! Which of ptxas's options may change results.

use cuda_launch_ptx::embedded::result_changing_option;

#[test]
fn harmless_options_are_passed_over() {
    for options in [
        "",
        "-arch sm_90a -m 64 ",
        "--gpu-name=sm_90 -m64 -O3 -O 3 --opt-level=3 -fmad true --fmad=true",
        "-v  -warn-spills  -maxrregcount 64 -lineinfo -Werror --generate-line-info",
        "-regUsageLevel 10 --maxrregcount=32 --suppress-stack-size-warning -w",
        "-v k.ptx -o k.cubin",
    ] {
        assert_eq!(result_changing_option(options), None, "{options}");
    }
}

#[test]
fn the_first_other_option_is_named_with_its_value() {
    for (options, expected) in [
        ("-arch sm_90 -fmad false -g", "-fmad false"),
        (" --fmad=false ", "--fmad=false"),
        ("-O0", "-O0"),
        ("-v -O 1", "-O 1"),
        ("-g k.ptx -O 0", "-g"),
        ("-Ofc max", "-Ofc max"),
        ("--optimize-float-atomics", "--optimize-float-atomics"),
        ("--unknown 1", "--unknown 1"),
        ("-arch -fmad=false", "-arch"),
        ("-m64 v", "v"),
    ] {
        assert_eq!(result_changing_option(options).as_deref(), Some(expected), "{options}");
    }
}
