//! Just enough of the syntax of C, C++ and Rust to say what a change to machine code means.
//!
//! It knows no types and expands no macros. So the operators use what it finds only where the
//! machine code agrees with it.

mod conditions;
mod test_code;
#[cfg(test)]
mod tests;
mod tokens;

use std::ops::Range;

pub use self::conditions::{Condition, symbol_of};
pub use self::test_code::{is_test_file, is_test_function};
pub use self::tokens::{Position, Token};
use crate::source::Listing;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    /// Also headers, which may be either.
    Cpp,
    Rust,
}

pub struct Syntax {
    pub language: Language,
    pub listing: Listing,
    tokens: Vec<Token>,
    /// Ranges of `tokens`, in order. Tests and assertions are left out.
    clauses: Vec<Range<usize>>,
}

/// A simple statement, or the head of an `if` or a loop. It holds no braces. A statement ends with
/// its semicolon.
#[derive(Clone, Copy)]
pub struct Clause<'a> {
    pub language: Language,
    pub tokens: &'a [Token],
}

impl Language {
    pub fn of(path: &str) -> Option<Self> {
        match path.rsplit_once('.')?.1 {
            "c" => Some(Self::C),
            "h" | "cc" | "cpp" | "cxx" | "c++" | "C" | "hh" | "hpp" | "hxx" | "inl" | "ipp" => {
                Some(Self::Cpp)
            }
            "rs" => Some(Self::Rust),
            _ => None,
        }
    }
}

impl Syntax {
    pub fn new(language: Language, listing: Listing) -> Self {
        let tokens = tokens::read(language, &listing);
        let tests = test_code::test_items(&tokens);
        let mut clauses = split(language, &tokens);
        clauses.retain(|clause| {
            !tests.iter().any(|item| item.contains(&clause.start))
                && !test_code::is_assertion(&tokens[clause.clone()])
        });
        Self { language, listing, tokens, clauses }
    }

    /// The index of the clause that a line table's line and column point into.
    pub fn clause_at(&self, line: u32, column: u32) -> Option<usize> {
        let token = self.tokens.partition_point(|it| (it.start.line, it.column) <= (line, column));
        let token = token.checked_sub(1).filter(|&at| self.tokens[at].start.line == line)?;
        let clause = self.clauses.partition_point(|it| it.start <= token).checked_sub(1)?;
        self.clauses[clause].contains(&token).then_some(clause)
    }

    pub fn clause(&self, index: usize) -> Clause<'_> {
        Clause { language: self.language, tokens: &self.tokens[self.clauses[index].clone()] }
    }
}

/// The tokens as they were written, on one line and without comments.
pub fn text(tokens: &[Token]) -> String {
    let mut text = String::new();
    for (index, token) in tokens.iter().enumerate() {
        if index > 0 && tokens[index - 1].end != token.start {
            text.push(' ');
        }
        text += &token.text;
    }
    text
}

/// The index of the bracket that closes the one at `open`.
pub fn closing(tokens: &[Token], open: usize) -> Option<usize> {
    let mut depth = 0;
    (open..tokens.len()).find(|&at| {
        depth += i32::from(tokens[at].opens()) - i32::from(tokens[at].closes());
        depth == 0
    })
}

/// The indexes of the tokens that no brackets enclose. The outermost brackets are among them.
pub fn outermost(tokens: &[Token]) -> Vec<usize> {
    let (mut found, mut at) = (Vec::new(), 0);
    while at < tokens.len() {
        found.push(at);
        at =
            closing(tokens, at).filter(|&close| close > at && tokens[at].opens()).unwrap_or(at + 1);
    }
    found
}

fn split(language: Language, tokens: &[Token]) -> Vec<Range<usize>> {
    let (mut clauses, mut start, mut open) = (Vec::new(), 0, Vec::<usize>::new());
    for (at, token) in tokens.iter().enumerate() {
        let in_braces = open.last().is_none_or(|&bracket| tokens[bracket].is("{"));
        let closed = if token.closes() { open.pop() } else { None };
        if token.opens() {
            open.push(at);
        }
        let keyword = closed.and_then(|bracket| tokens[..bracket].last());
        let ends_head = keyword.is_some_and(|it| it.is_any(&["if", "while", "for", "switch"]));
        let is_last = match (language, &*token.text) {
            (_, ";") => in_braces,
            (Language::Rust, "," | "=>") => in_braces,
            (Language::Rust, _) => false,
            _ => ends_head,
        };
        if is_last || token.is_any(&["{", "}", "else", "do"]) {
            clauses.push(start..at + usize::from(is_last));
            start = at + 1;
        }
    }
    clauses.retain(|clause| !clause.is_empty());
    clauses
}
