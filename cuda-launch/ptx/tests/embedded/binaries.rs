//! Fatbins and cubins, alone and within other files.

use crate::{LINKED, LZ4, OLD, PTX, UNCOMPRESSED, ZSTD, counts, texts};
use cuda_launch_ptx::Module;
use cuda_launch_ptx::embedded::{Error, Unit, find, result_changing_option};

fn sorted(names: &[String]) -> Vec<&str> {
    let mut names = Vec::from_iter(names.iter().map(String::as_str));
    names.sort_unstable();
    names
}

#[test]
fn a_fatbin_is_one_unit_with_each_compression() {
    for (file, options) in [(UNCOMPRESSED, ""), (LZ4, "-fmad=false"), (ZSTD, "--fmad false")] {
        assert_eq!(counts(file), [(1, 1)]);
        let unit = find(file).unwrap().remove(0);
        let (text, cubin) = (&unit.texts[0], &unit.cubins[0]);
        assert_eq!((text.target(), text.options()), (90, options));
        assert_eq!(text.kernels(), ["scale", "clear"]);
        let ptx = text.read().unwrap();
        assert!(!ptx.contains('\0'));
        assert_eq!(Module::read(ptx).unwrap().kernels().count(), 2);

        assert_eq!((cubin.target, cubin.assembler), (90, Some((13, 0))));
        assert_eq!(sorted(&cubin.kernels), ["clear", "scale"]);
        let changing = result_changing_option(cubin.options.as_deref().unwrap());
        assert_eq!(changing.as_deref(), (!options.is_empty()).then_some("-fmad false"));
    }
}

#[test]
fn a_linked_cubin_has_the_options_of_ptxas_and_not_of_nvlink() {
    let cubin = find(LINKED).unwrap().remove(0).cubins.remove(0);
    assert_eq!((cubin.target, cubin.assembler), (90, Some((13, 0))));
    assert_eq!(sorted(&cubin.kernels), ["clear", "scale"]);
    let options = cubin.options.unwrap();
    assert!(options.contains("-fmad false") && options.matches("-arch").count() == 1, "{options}");
}

#[test]
fn an_old_cubin_has_a_release_and_no_options() {
    let cubin = find(OLD).unwrap().remove(0).cubins.remove(0);
    assert_eq!((cubin.target, cubin.assembler, cubin.options), (90, Some((12, 4)), None));
    assert_eq!(sorted(&cubin.kernels), ["clear", "scale"]);
}

#[test]
fn units_are_found_in_order_at_any_alignment() {
    let parts = [ZSTD, OLD, UNCOMPRESSED, PTX.as_bytes(), LINKED, LZ4];
    for filler in [&b""[..], b"x", b"\0\xff\0", &ZSTD[..8], &OLD[..20], b".version 9"] {
        let file = [filler, &parts.join(filler), filler].concat();
        assert_eq!(counts(&file), [(1, 1), (0, 1), (1, 1), (1, 0), (0, 1), (1, 1)], "{filler:?}");
    }
}

#[test]
fn a_program_finds_what_it_includes() {
    let found = texts(&std::fs::read(std::env::current_exe().unwrap()).unwrap());
    assert!(found.iter().any(|text| text == PTX));
    assert!(found.contains(&texts(ZSTD)[0]));
}

#[test]
fn a_file_without_gpu_code_has_no_units() {
    assert_eq!(counts(b""), []);
    assert_eq!(counts(b"package.version 1.0 .target x86\0\x7fELF\x02\x01"), []);
}

#[test]
fn the_results_may_be_shared_between_threads() {
    fn assert_shareable<T: Send + Sync + 'static>() {}
    assert_shareable::<(Unit, Error)>();
}
