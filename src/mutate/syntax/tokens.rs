//! Cuts a source file into words, literals and operators.

use super::Language;
use crate::source::{Listing, Token as Class};

/// Longest first.
const OPERATORS: [&str; 25] = [
    "<<=", ">>=", "..=", "<=>", "->", "=>", "==", "!=", "<=", ">=", "&&", "||", "<<", ">>", "++",
    "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "::",
];
/// Words that an operand cannot end with.
const KEYWORDS: [&str; 13] = [
    "return",
    "if",
    "while",
    "for",
    "switch",
    "case",
    "match",
    "in",
    "let",
    "mut",
    "break",
    "throw",
    "co_return",
];

/// Both count from 1, and the column counts characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub text: String,
    pub start: Position,
    /// Just after its last character.
    pub end: Position,
    /// As line tables count: in characters for Rust, and otherwise in bytes.
    pub column: u32,
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        self.text == text
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.contains(&&*self.text)
    }

    pub fn opens(&self) -> bool {
        self.is_any(&["(", "[", "{"])
    }

    pub fn closes(&self) -> bool {
        self.is_any(&[")", "]", "}"])
    }

    /// A name or a number.
    pub fn is_word(&self) -> bool {
        self.text.starts_with(is_word_character) && !self.is_any(&KEYWORDS)
    }

    /// Whether an operator after it has two operands.
    pub fn ends_operand(&self) -> bool {
        self.is_word()
            || self.closes()
            || self.is_any(&["++", "--"])
            || self.text.ends_with(['"', '\''])
    }

    pub fn is_assignment(&self) -> bool {
        self.text.ends_with('=') && !self.is_any(&["==", "!=", "<=", ">=", "..="])
    }

    /// A literal, or a name in capitals.
    pub fn looks_constant(&self) -> bool {
        let is_capitals = self.is_word() && !self.text.contains(char::is_lowercase);
        is_capitals
            || self.text.starts_with(|c: char| c.is_ascii_digit())
            || self.text.ends_with('\'')
    }

    /// The value of a decimal or hexadecimal integer, and its suffix.
    pub fn integer(&self) -> Option<(i64, &str)> {
        let (radix, text) = self.text.strip_prefix("0x").map_or((10, &*self.text), |it| (16, it));
        let end = text.find(|c: char| !c.is_digit(radix) && c != '_').unwrap_or(text.len());
        let (digits, suffix) = text.split_at(end);
        let is_octal = radix == 10 && digits.len() > 1 && digits.starts_with('0');
        let is_integer = suffix.is_empty() || suffix.starts_with(['u', 'U', 'l', 'L', 'i']);
        let value = i64::from_str_radix(&digits.replace('_', ""), radix).ok()?;
        (is_integer && !is_octal && !digits.starts_with('_')).then_some((value, suffix))
    }
}

pub fn read(language: Language, listing: &Listing) -> Vec<Token> {
    let (mut tokens, mut is_continued) = (Vec::new(), false);
    for line in 1..=listing.line_count() {
        let whole = listing.line(line);
        if language != Language::Rust && (is_continued || whole.trim_start().starts_with('#')) {
            is_continued = whole.ends_with('\\');
            continue;
        }
        let (mut characters, mut bytes) = (1, 1);
        for (class, mut rest) in listing.tokens(line) {
            while !rest.is_empty() {
                let length = match class {
                    Class::Comment | Class::String | Class::Number => rest.len(),
                    _ => first_length(rest),
                };
                let text;
                (text, rest) = rest.split_at(length);
                let start = Position { line, column: characters };
                let column = if language == Language::Rust { characters } else { bytes };
                characters += text.chars().count() as u32;
                bytes += length as u32;
                if class != Class::Comment && !text.trim().is_empty() {
                    let end = Position { line, column: characters };
                    tokens.push(Token { text: text.into(), start, end, column });
                }
            }
        }
    }
    tokens
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn first_length(text: &str) -> usize {
    if text.starts_with(is_word_character) {
        return text.find(|c| !is_word_character(c)).unwrap_or(text.len());
    }
    let operator = OPERATORS.iter().find(|operator| text.starts_with(**operator));
    operator.map_or_else(|| text.ceil_char_boundary(1), |operator| operator.len())
}
