//! Changes to a module's text, and the text with them made.

use crate::judge::instruction::tokens;
use crate::read::lexer::Token;
use crate::read::module::Module;
use std::collections::BTreeMap;
use std::ops::Range;

/// New texts, by the start and the end of what each replaces. No two overlap.
#[derive(Default)]
pub(super) struct Edits(BTreeMap<(usize, usize), String>);

impl Edits {
    /// The same range may be replaced twice, as two kernels may call one function.
    pub(super) fn replace(&mut self, range: Range<usize>, text: impl Into<String>) {
        self.0.insert((range.start, range.end), text.into());
    }

    /// Puts `text` at `at`, before anything that was put there earlier.
    pub(super) fn prepend(&mut self, at: usize, text: &str) {
        self.0.entry((at, at)).or_default().insert_str(0, text);
    }

    pub(super) fn and(mut self, mut other: Self) -> Self {
        self.0.append(&mut other.0);
        self
    }

    /// Adds to `out` only what was put at `at`.
    pub(super) fn write_insertion(&self, at: usize, out: &mut String) {
        out.extend(self.0.get(&(at, at)).map(String::as_str));
    }

    /// Adds `range` of `text` to `out`, with the edits that lie within it.
    pub(super) fn write(&self, text: &str, range: Range<usize>, out: &mut String) {
        let mut written = range.start;
        for (&(start, end), new) in self.0.range((range.start, 0)..(range.end, 0)) {
            out.push_str(&text[written..start]);
            out.push_str(new);
            written = end;
        }
        out.push_str(&text[written..range.end]);
    }

    /// Makes the `ld.global.nc` or `ldu` at `statement` an ordinary load.
    pub(super) fn make_coherent(&mut self, module: &Module, statement: usize) {
        let mut tokens = module.tokens_after_the_guard(statement);
        let Some(opcode) = tokens.next() else { return };
        if opcode.text.starts_with("ldu") {
            self.replace(opcode.start..opcode.start + "ldu".len(), "ld");
        }
        let modifiers = tokens.take_while(|token| token.text.starts_with('.'));
        for token in [opcode].into_iter().chain(modifiers) {
            for (at, _) in token.text.match_indices(".nc") {
                if matches!(token.text.as_bytes().get(at + ".nc".len()), None | Some(b'.')) {
                    self.replace(token.start + at..token.start + at + ".nc".len(), "");
                }
            }
        }
    }
}

impl Module {
    /// Where a statement is in the text.
    pub(super) fn range_of(&self, statement: usize) -> Range<usize> {
        self.spans[statement].start as usize..self.spans[statement].end as usize
    }

    /// A statement's tokens, each with its place in the whole text.
    pub(super) fn tokens_of(&self, statement: usize) -> impl Iterator<Item = Token<'_>> {
        let range = self.range_of(statement);
        let start = range.start;
        tokens(&self.text[range]).map(move |token| Token { start: start + token.start, ..token })
    }

    /// An instruction's tokens, from its opcode on.
    pub(super) fn tokens_after_the_guard(
        &self,
        statement: usize,
    ) -> impl Iterator<Item = Token<'_>> {
        let mut tokens = self.tokens_of(statement).peekable();
        if tokens.next_if(|token| token.is(b'@')).is_some() {
            tokens.next_if(|token| token.is(b'!'));
            tokens.next();
        }
        tokens
    }
}

impl Token<'_> {
    pub(super) fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}
