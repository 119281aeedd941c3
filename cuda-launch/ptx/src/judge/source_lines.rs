//! From a statement to its place in the PTX and in the source.

use super::finding::{Place, SourceLine};
use super::instruction::tokens;
use crate::read::module::{Module, Role};

/// A file's number, a line and a column.
type Position = [u64; 3];

impl Module {
    pub(super) fn place(&self, index: usize) -> Place {
        let statement = self.statement(index);
        let mut instruction = String::new();
        let mut end = 0;
        for token in tokens(statement.text).filter(|token| !token.is(b';')) {
            instruction.extend((token.start > end).then_some(' '));
            instruction.extend(token.text.chars().filter(|it| !it.is_control()));
            end = token.start + token.text.len();
        }
        Place { instruction, line: statement.line, source: self.source_lines(index) }
    }

    fn source_lines(&self, index: usize) -> Vec<SourceLine> {
        let start =
            self.functions[self.functions.partition_point(|it| it.body.end <= index)].body.start;
        let earlier =
            (start..index).rev().filter(|index| self.spans[*index].role == Role::SourceLine);
        let (mut chain, mut caller) = (Vec::new(), None);
        for (position, inlined_at) in earlier.map(|index| positions(self.statement(index).text)) {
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
