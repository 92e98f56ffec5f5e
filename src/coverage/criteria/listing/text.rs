//! Cuts a source file into tokens and clauses. Machine code cannot tell `if (a && b)` from
//! `if (a) if (b)`, but the clauses in which their jumps stand can.

use std::ops::Range;

use crate::binary::Position;
use crate::source::{self, Listing};
use crate::text::shorten;

/// The most columns of source that a name quotes.
const QUOTE_WIDTH: usize = 72;
const PAIRS: [&str; 9] = ["&&", "||", "::", "==", "!=", "<=", ">=", "=>", "->"];

pub struct Text {
    listing: Listing,
    is_rust: bool,
    tokens: Vec<Token>,
    clauses: Vec<Clause>,
}

struct Token {
    line: u32,
    /// The bytes of that line.
    span: Range<u32>,
    clause: u32,
}

/// A simple statement, or the head of a compound one.
#[derive(Clone)]
pub struct Clause {
    pub kind: ClauseKind,
    pub tokens: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClauseKind {
    If,
    Loop,
    Switch,
    Plain,
}

impl Text {
    pub fn new(listing: Listing, is_rust: bool) -> Self {
        let mut tokens = Vec::new();
        (1..=listing.line_count()).for_each(|line| lex(&listing, line, &mut tokens));
        let mut text = Self { listing, is_rust, tokens, clauses: Vec::new() };
        text.cut_clauses();
        text
    }

    /// Empty past the end of the file.
    pub fn word(&self, token: usize) -> &str {
        let Some(Token { line, span, .. }) = self.tokens.get(token) else { return "" };
        &self.listing.line(*line)[span.start as usize..span.end as usize]
    }

    pub fn line(&self, token: usize) -> u32 {
        self.tokens[token].line
    }

    pub fn token_at(&self, Position { line, column, .. }: Position) -> Option<usize> {
        let started = self.tokens.partition_point(|it| (it.line, it.span.start) < (line, column));
        started.checked_sub(1).filter(|&token| self.tokens[token].line == line)
    }

    /// clang places some tests of loops on `for`, or on the brace before `while`.
    pub fn token_of_test(&self, position: Position) -> Option<usize> {
        let token = self.token_at(position)?;
        Some(match (self.word(token), self.word(token + 1)) {
            ("for", _) | ("}", "while") if !self.is_rust => {
                self.clause(token).tokens.end.min(self.tokens.len() - 1)
            }
            _ => token,
        })
    }

    pub fn clause(&self, token: usize) -> &Clause {
        &self.clauses[self.tokens[token].clause as usize]
    }

    /// The expression that the head of an `if` or a loop tests.
    pub fn tested(&self, clause: &Clause) -> Range<usize> {
        let Range { start, end } = clause.tokens;
        let has_keyword = matches!(self.word(start), "if" | "while");
        let has_end = matches!(self.word(end - 1), ";" | "{");
        start + usize::from(has_keyword)..end - usize::from(has_end)
    }

    /// The statement that the head of an `if` governs.
    pub fn governed(&self, clause: &Clause) -> Range<usize> {
        let start = clause.tokens.end - usize::from(self.word(clause.tokens.end - 1) == "{");
        let mut depth = 0;
        let last = (start..self.tokens.len()).find(|&token| {
            depth += nesting(self.word(token));
            depth <= 0 && matches!(self.word(token), ";" | "}")
        });
        start..last.map_or(start, |last| last + 1)
    }

    /// The tokens on one line, in backquotes.
    pub fn quote(&self, tokens: Range<usize>) -> String {
        let mut text = String::new();
        for index in tokens.clone() {
            let (before, token) = (&self.tokens[index.max(1) - 1], &self.tokens[index]);
            if index > tokens.start
                && (before.line, before.span.end) != (token.line, token.span.start)
            {
                text.push(' ');
            }
            text += self.word(index);
        }
        format!("`{}`", shorten(&text, QUOTE_WIDTH))
    }

    fn cut_clauses(&mut self) {
        let (mut start, mut kind, mut depth) = (0, ClauseKind::Plain, 0);
        for index in 0..self.tokens.len() {
            let word = self.word(index);
            let begins = match word {
                "if" => Some(ClauseKind::If),
                "while" | "for" => Some(ClauseKind::Loop),
                "match" if self.is_rust => Some(ClauseKind::Switch),
                "switch" if !self.is_rust => Some(ClauseKind::Switch),
                "return" | "else" | "do" | "}" => Some(ClauseKind::Plain),
                _ => None,
            };
            let is_for_setup = word == ";" && !self.is_rust && self.word(start) == "for";
            let (is_end, is_closing) = (matches!(word, ";" | "{" | "}" | "=>"), word == ")");
            depth += nesting(word);
            if let Some(next) = begins {
                self.add_clause(start..index, kind);
                (start, kind, depth) = (index, next, 0);
            }
            let ends_head =
                is_closing && depth == 0 && matches!(self.word(start), "if" | "while" | "switch");
            if is_end || !self.is_rust && (ends_head || is_closing && depth < 0) {
                self.add_clause(
                    start..index + 1,
                    if is_for_setup { ClauseKind::Plain } else { kind },
                );
                kind = if is_for_setup { ClauseKind::Loop } else { ClauseKind::Plain };
                (start, depth) = (index + 1, 0);
            }
        }
        self.add_clause(start..self.tokens.len(), kind);
    }

    fn add_clause(&mut self, tokens: Range<usize>, kind: ClauseKind) {
        let clause = self.clauses.len() as u32;
        self.tokens[tokens.clone()].iter_mut().for_each(|token| token.clause = clause);
        self.clauses.push(Clause { kind, tokens });
    }
}

/// 1 for an opening bracket, and -1 for a closing one.
pub fn nesting(word: &str) -> i32 {
    match word {
        "(" | "[" | "{" => 1,
        ")" | "]" | "}" => -1,
        _ => 0,
    }
}

/// Leaves out comments and preprocessor directives.
fn lex(listing: &Listing, line: u32, tokens: &mut Vec<Token>) {
    let text = listing.line(line);
    if text.trim_start().starts_with('#') {
        return;
    }
    let is_in_word = |it: char| it.is_alphanumeric() || it == '_';
    let mut start = 0;
    for (colour, piece) in listing.tokens(line) {
        let end = start + piece.len();
        while let Some(first) = text[start..end].chars().next() {
            let rest = &text[start..end];
            let length = match colour {
                source::Token::Comment | source::Token::String => rest.len(),
                _ if is_in_word(first) => rest.find(|it| !is_in_word(it)).unwrap_or(rest.len()),
                _ if rest.get(..2).is_some_and(|pair| PAIRS.contains(&pair)) => 2,
                _ => first.len_utf8(),
            };
            if !matches!(colour, source::Token::Comment) && !first.is_whitespace() {
                tokens.push(Token { line, span: start as u32..(start + length) as u32, clause: 0 });
            }
            start += length;
        }
    }
}
