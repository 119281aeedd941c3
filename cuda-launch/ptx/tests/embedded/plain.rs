//! PTX texts that lie among other data, with or without a terminator.

use crate::{PTX, counts, texts};
use cuda_launch_ptx::Module;
use cuda_launch_ptx::embedded::find;

const AWKWARD: &str = r#"// A comment with } and .entry commented() and é.
.version 8.0 // .target sm_50
.target texmode_independent, sm_100a
.address_size 64
# 1 "source.cu"
.pragma "nounroll";
.global .b8 table[2][2] = {{1, 2}, {3, 4}};
.extern .entry elsewhere();
.visible .entry first();
/* .entry hidden() { */
.visible .entry first() .pragma "nounroll"; { { .pragma "} .entry quoted"; } ret; /* } */ }
.entry /* name: */ second$1(.param .u32 a) { ret; }
.file 1 "dir//a.cu", 123, 456
.section .debug_str { .b8 0 }
"#;

#[test]
fn a_text_is_cut_exactly_whatever_surrounds_it() {
    let neighbours: [&[u8]; 14] = [
        b"",
        b"\0",
        b"\xff\xfe",
        b"called `Option::unwrap()` on a `None` value",
        b"https://example.org/",
        b"}{;",
        b"\"quoted",
        b"/* never closed",
        b".text.data;",
        b".entry.func.visible.extern",
        b".global is not a known space; ",
        b".entry cut() { ret; ",
        b".file not found",
        b"#version",
    ];
    let with_file = format!("{PTX}\t.file\t1 \"two.cu\"\n");
    for text in [PTX, PTX.trim_end(), AWKWARD, &with_file, with_file.trim_end()] {
        Module::read(text).unwrap();
        for neighbour in neighbours {
            let file = [neighbour, text.as_bytes(), neighbour, text.as_bytes(), neighbour].concat();
            assert_eq!(texts(&file), [text, text], "{}", neighbour.escape_ascii());
        }
    }
}

#[test]
fn only_defined_kernels_are_listed() {
    let text = find(AWKWARD.as_bytes()).unwrap().remove(0).texts.remove(0);
    assert_eq!((text.target(), text.options()), (100, ""));
    assert_eq!(text.kernels(), ["first", "second$1"]);
}

#[test]
fn windows_line_ends_are_kept() {
    let text = PTX.replace('\n', "\r\n");
    assert_eq!(texts(format!("a{text}{text}b").as_bytes()), [&*text, &*text]);
}

#[test]
fn a_header_alone_is_not_a_text() {
    assert_eq!(counts(b".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry "), []);
}
