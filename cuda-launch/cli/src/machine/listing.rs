//! The output of `nvdisasm`, split into functions and their instructions.

use anyhow::{Context, Result};
use std::collections::HashMap;

pub struct Listing<'a> {
    pub functions: HashMap<&'a str, Function<'a>>,
    /// Source positions, each a file and a line. A [`Line`] has a range of these.
    pub positions: Vec<(&'a str, u32)>,
}

#[derive(Default)]
pub struct Function<'a> {
    pub lines: Vec<Line<'a>>,
    /// The index of the line that follows each label.
    pub labels: HashMap<&'a str, usize>,
}

/// One instruction.
pub struct Line<'a> {
    /// Its distance from the start of its section, in bytes.
    pub offset: u64,
    pub text: &'a str,
    /// What it was compiled from, and then each call that this was inlined at.
    pub positions: std::ops::Range<usize>,
}

impl<'a> Listing<'a> {
    pub fn read(text: &'a str) -> Result<Self> {
        let (mut functions, mut positions) = (Vec::<(&str, Function)>::new(), Vec::new());
        let (mut declared, mut chain_start, mut is_chain_used) = (None, 0, false);
        for line in text.lines().map(str::trim) {
            if let Some(symbol) = line.strip_prefix(".type") {
                declared = symbol.trim().strip_suffix(",@function");
            } else if let Some(position) = line.strip_prefix("//## File \"") {
                if std::mem::take(&mut is_chain_used) {
                    chain_start = positions.len();
                }
                positions.extend(source_position(position));
            } else if let Some(rest) = line.strip_prefix("/*") {
                let unexpected = || format!("nvdisasm printed a line that is not known: {line}");
                let (offset, text) = rest.split_once("*/").with_context(unexpected)?;
                let offset = u64::from_str_radix(offset, 16).with_context(unexpected)?;
                let (_, function) = functions.last_mut().with_context(unexpected)?;
                let text = text.trim_end_matches(';').trim();
                is_chain_used = true;
                // Padding follows a function's last jump, and would seem to run past its end.
                if text != "NOP" {
                    let positions = chain_start..positions.len();
                    function.lines.push(Line { offset, text, positions });
                }
            } else if let Some(label) = line.strip_suffix(':') {
                if declared == Some(label) {
                    functions.push((label, Function::default()));
                    chain_start = positions.len();
                } else if let Some((_, function)) = functions.last_mut() {
                    function.labels.insert(label, function.lines.len());
                }
            }
        }
        functions.retain(|(_, function)| !function.lines.is_empty());
        Ok(Self { functions: functions.into_iter().collect(), positions })
    }
}

/// Reads `a.cu", line 7`. What it was inlined at may follow, and has a comment of its own too.
fn source_position(comment: &str) -> Option<(&str, u32)> {
    let (file, rest) = comment.split_once("\", line ")?;
    Some((file, rest.split(' ').next()?.parse().ok()?))
}
