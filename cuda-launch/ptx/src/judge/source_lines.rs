//! From a statement to its place in the PTX and in the source.

use super::finding::{Place, SourceLine};
use super::instruction::tokens;
use crate::read::module::{Kernel, Module, Statement};

/// A file's number, a line and a column.
type Position = [u64; 3];

impl Kernel<'_> {
    /// The declaration of its parameter at `position`, from 0.
    pub fn declaration_of(self, position: usize) -> Option<Place> {
        let (span, line) = self.parameters().get(position)?.declaration.clone();
        Some(Place { instruction: on_one_line(&self.module.text[span]), line, source: Vec::new() })
    }
}

fn on_one_line(text: &str) -> String {
    let (mut line, mut end) = (String::new(), 0);
    for token in tokens(text).filter(|token| !token.is(b';')) {
        line.extend((token.start > end).then_some(' '));
        line.extend(token.text.chars().filter(|it| !it.is_control()));
        end = token.start + token.text.len();
    }
    line
}

impl Module {
    pub(crate) fn place(&self, index: usize) -> Place {
        let Statement { text, line, .. } = self.statement(index);
        Place { instruction: on_one_line(text), line, source: self.source_lines(index) }
    }

    fn source_lines(&self, index: usize) -> Vec<SourceLine> {
        let start =
            self.functions[self.functions.partition_point(|it| it.body.end <= index)].body.start;
        let earlier = self.spans.source_lines_in(start..index).rev();
        let (mut chain, mut caller) = (Vec::new(), None);
        for (position, inlined_at) in earlier.map(|index| positions(self.text_of(index))) {
            // Only the directive for a call's own position says where that was inlined in turn.
            if caller.is_none() {
                chain.push(position);
            } else if caller != Some(position) {
                continue;
            }
            let Some(next) = inlined_at else { break };
            caller = Some(next);
            chain.push(next);
        }
        let in_a_file = |[file, line, column]: Position| {
            let file = self.files.get(&file).filter(|_| line > 0)?.clone();
            Some(SourceLine { file, line: line.try_into().ok()?, column: column.try_into().ok()? })
        };
        chain.into_iter().filter_map(in_a_file).collect()
    }
}

/// The position that a `.loc` gives, and the one that it was inlined at.
fn positions(directive: &str) -> (Position, Option<Position>) {
    let after = |lead: &str| {
        let mut rest = tokens(directive).skip_while(|token| token.text != lead).skip(1);
        Some([rest.next()?.number()?, rest.next()?.number()?, rest.next()?.number()?])
    };
    (after(".loc").unwrap_or_default(), after("inlined_at"))
}
