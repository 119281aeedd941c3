//! Lists the kernels of a PTX text without parsing it.

use super::cursor::{Cursor, is_in_names};
use memchr::{memchr2, memmem};
use std::collections::HashSet;

/// The name after each `.entry` that is neither `.extern` nor within a comment or a string.
pub(super) fn kernel_names(text: &[u8]) -> Vec<String> {
    let (mut cursor, mut names) = (Cursor::new(text), Vec::new());
    for entry in memmem::find_iter(text, ".entry") {
        while let Some(gap) = text.get(cursor.position..entry)
            && let Some(offset) = memchr2(b'/', b'"', gap)
        {
            cursor.position += offset;
            _ = cursor.skip_comment() || cursor.skip(b"/") || cursor.skip_string();
        }
        if cursor.position > entry {
            continue;
        }
        cursor.position = entry + ".entry".len();
        let is_directive = cursor.take_while(is_in_names).is_empty();
        if is_directive && !text[..entry].trim_ascii_end().ends_with(b".extern") {
            names.push(cursor.name());
        }
    }
    // A kernel may be declared before it is defined.
    let mut seen = HashSet::new();
    names.retain(|name| !name.is_empty() && seen.insert(*name));
    names.iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}
