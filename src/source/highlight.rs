//! A lexer that knows just enough of C, C++ and Rust to colour them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Plain,
    Keyword,
    Type,
    Number,
    /// A string or character literal.
    String,
    Comment,
    /// A preprocessor directive, or the name of a Rust macro.
    Macro,
}

/// A piece of text that begins where the one before it ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub end: u32,
    pub token: Token,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Language {
    /// C++ too: headers do not say which they are.
    C,
    Rust,
}

pub(super) fn spans(path: &str, text: &str) -> Vec<Span> {
    let language = if path.ends_with(".rs") { Language::Rust } else { Language::C };
    let mut spans: Vec<Span> = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (token, length) = next_token(language, rest);
        rest = &rest[length..];
        let end = (text.len() - rest.len()) as u32;
        match spans.last_mut() {
            Some(last) if last.token == token => last.end = end,
            _ => spans.push(Span { end, token }),
        }
    }
    spans
}

/// The class and length of the token at the start of `text`, which is not empty.
fn next_token(language: Language, text: &str) -> (Token, usize) {
    match text.as_bytes() {
        [b'/', b'/', ..] => (Token::Comment, text.find('\n').unwrap_or(text.len())),
        [b'/', b'*', ..] => (Token::Comment, block_comment(language, text)),
        [b'"', ..] => (Token::String, quoted(text, language == Language::Rust)),
        [b'\'', b'\\', ..] => (Token::String, quoted(text, false)),
        // Any other lone quote begins a lifetime or a label.
        [b'\'', ..] if text.chars().nth(2) == Some('\'') => (Token::String, quoted(text, false)),
        [b'#', ..] if language == Language::C => {
            let name = text[1..].trim_start_matches([' ', '\t']);
            (Token::Macro, text.len() - name.len() + word(name))
        }
        [b'0'..=b'9', ..] => (Token::Number, number(text)),
        _ => match word(text) {
            0 => (Token::Plain, 1),
            length => named(language, text, length),
        },
    }
}

/// The length of an identifier. It takes in all that is not ASCII, so no character is ever cut.
fn word(text: &str) -> usize {
    let inside = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    text.bytes().take_while(inside).count()
}

fn number(text: &str) -> usize {
    let mut length = word(text);
    while let [b'.' | b'\'', b'0'..=b'9', ..] = text.as_bytes()[length..] {
        length += 1 + word(&text[length + 1..]);
    }
    length
}

fn block_comment(language: Language, text: &str) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        (depth, at) = match text.as_bytes()[at..] {
            [] => break,
            [b'*', b'/', ..] => (depth - 1, at + 2),
            [b'/', b'*', ..] if language == Language::Rust => (depth + 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    at
}

fn quoted(text: &str, spans_lines: bool) -> usize {
    let bytes = text.as_bytes();
    let mut at = 1;
    loop {
        at += match bytes[at..] {
            [] => return at,
            [b'\\', b'\r', b'\n', ..] => 3,
            [b'\\', _, ..] => 2,
            [b'\n', ..] if !spans_lines => return at,
            [byte, ..] if byte == bytes[0] => return at + 1,
            _ => 1,
        };
    }
}

/// A token that begins with an identifier of this length.
fn named(language: Language, text: &str, length: usize) -> (Token, usize) {
    let (name, after) = text.split_at(length);
    if let Some((body, closing)) = raw_string(language, name, after) {
        let rest = body.split_once(&closing).map_or("", |(_, rest)| rest);
        return (Token::String, text.len() - rest.len());
    }
    if language == Language::Rust && after.starts_with('!') && !after.starts_with("!=") {
        return (Token::Macro, length + 1);
    }
    (class(language, name), length)
}

/// If a raw string begins here, the text after its opening and what will close it.
fn raw_string<'a>(language: Language, prefix: &str, after: &'a str) -> Option<(&'a str, String)> {
    match (language, prefix) {
        (Language::Rust, "r" | "br" | "cr") => {
            let (hashes, body) = after.split_at(after.find(|c| c != '#')?);
            Some((body.strip_prefix('"')?, format!("\"{hashes}")))
        }
        (Language::C, "R" | "LR" | "uR" | "UR" | "u8R") => {
            let opened = after.strip_prefix('"')?;
            let (delimiter, body) = opened.split_at(word(opened));
            Some((body.strip_prefix('(')?, format!("){delimiter}\"")))
        }
        _ => None,
    }
}

#[rustfmt::skip]
fn class(language: Language, name: &str) -> Token {
    match (language, name) {
        (_, "break" | "const" | "continue" | "else" | "enum" | "extern" | "false" | "for" | "if"
            | "return" | "static" | "struct" | "true" | "union" | "while") => Token::Keyword,
        (Language::C, "alignas" | "alignof" | "auto" | "case" | "catch" | "class" | "co_await"
            | "co_return" | "co_yield" | "concept" | "consteval" | "constexpr" | "decltype"
            | "default" | "delete" | "do" | "explicit" | "final" | "friend" | "goto" | "inline"
            | "mutable" | "namespace" | "new" | "noexcept" | "NULL" | "nullptr" | "operator"
            | "override" | "private" | "protected" | "public" | "register" | "requires"
            | "restrict" | "sizeof" | "static_assert" | "static_cast" | "switch" | "template"
            | "this" | "thread_local" | "throw" | "try" | "typedef" | "typename" | "using"
            | "virtual" | "volatile") => Token::Keyword,
        (Language::Rust, "as" | "async" | "await" | "crate" | "dyn" | "fn" | "impl" | "in" | "let"
            | "loop" | "match" | "mod" | "move" | "mut" | "pub" | "ref" | "self" | "super"
            | "trait" | "type" | "unsafe" | "use" | "where") => Token::Keyword,
        (_, "bool" | "char")
        | (Language::C, "double" | "float" | "int" | "long" | "short" | "signed" | "unsigned"
            | "void")
        | (Language::Rust, "f32" | "f64" | "i8" | "i16" | "i32" | "i64" | "i128" | "isize" | "str"
            | "u8" | "u16" | "u32" | "u64" | "u128" | "usize") => Token::Type,
        (Language::C, _) if name.ends_with("_t") => Token::Type,
        (Language::Rust, _) if is_camel_case(name) => Token::Type,
        _ => Token::Plain,
    }
}

fn is_camel_case(name: &str) -> bool {
    name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase)
}
