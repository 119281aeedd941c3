//! A kernel's names, and the patterns that select it by them.

use cpp_demangle::{DemangleOptions, Symbol};
use std::fmt;
use std::sync::OnceLock;
use wildmatch::WildMatch;

/// A short mangled name can stand for a huge one. Past this many bytes it stays mangled.
const MAX_DEMANGLED_BYTES: usize = 1 << 16;

pub struct Name {
    /// The name in the file.
    pub symbol: String,
    /// The C++ name with its parameters, if the symbol is mangled.
    pub demangled: Option<String>,
    /// The C++ name without its parameters.
    qualified: Option<String>,
}

impl Name {
    pub fn new(symbol: &str) -> Self {
        let parsed = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok()).flatten();
        let demangle = |options: DemangleOptions| {
            let mut name = BoundedText(String::new());
            parsed.as_ref()?.structured_demangle(&mut name, &options.no_return_type()).ok()?;
            Some(name.0)
        };
        Self {
            symbol: symbol.to_owned(),
            demangled: demangle(DemangleOptions::new()),
            qualified: demangle(DemangleOptions::new().no_params()),
        }
    }

    /// ptxas names a kernel's own copy of a function `$kernel$function`.
    pub fn of_function(symbol: &str) -> Self {
        let original = symbol.strip_prefix('$').and_then(|rest| rest.split_once('$'));
        Self { symbol: symbol.to_owned(), ..Self::new(original.map_or(symbol, |(_, name)| name)) }
    }

    pub fn readable(&self) -> &str {
        self.demangled.as_ref().unwrap_or(&self.symbol)
    }
}

struct BoundedText(String);

impl fmt::Write for BoundedText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// A whole name, in which `*` stands for any text and `?` for one character.
#[derive(Clone)]
pub struct Pattern {
    wildcard: WildMatch,
    /// It is set at the first match.
    matched: OnceLock<()>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self { wildcard: WildMatch::new(text), matched: OnceLock::new() }
    }

    pub fn matches(&self, name: &Name) -> bool {
        let mut forms = [&name.symbol].into_iter().chain(&name.demangled).chain(&name.qualified);
        let matches = forms.any(|form| self.wildcard.matches(form));
        if matches {
            _ = self.matched.set(());
        }
        matches
    }

    pub fn has_matched(&self) -> bool {
        self.matched.get().is_some()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.wildcard.fmt(f)
    }
}
