//! Splits the same texts into tokens over and over: matches that become jump tables without bounds
//! checks, calls through trait objects and the GOT, and a panic that is caught.

use std::fmt::Write;
use std::hint::black_box;

#[derive(Debug)]
enum Token {
    Number(u64),
    Word(String),
    Plus,
    Star,
    Open,
    Close,
    Quote(Vec<u8>),
}

#[inline(never)]
fn split(text: &str) -> Vec<Token> {
    let token = |word: &str| match word.as_bytes()[0] {
        b'0'..=b'9' => Token::Number(word.parse().expect("a number")), // @throw
        b'+' => Token::Plus,
        b'*' => Token::Star,
        b'(' => Token::Open,
        b')' => Token::Close,
        b'\'' => Token::Quote(word.bytes().rev().collect()), // @dead
        _ => Token::Word(word.to_uppercase()),
    };
    text.split(' ').map(token).collect()
}

#[inline(never)]
fn show(token: &Token, out: &mut dyn Write) -> std::fmt::Result {
    match token {
        Token::Number(number) => write!(out, "{number:>4x}"),
        Token::Word(word) => out.write_str(word),
        Token::Plus => out.write_char('+'),
        Token::Star => write!(out, "{:.1}", black_box(2.25)),
        Token::Open | Token::Close => write!(out, "{token:?}"),
        Token::Quote(bytes) => write!(out, "{bytes:?}"),
    }
}

fn main() {
    std::panic::set_hook(Box::new(|_| ()));
    println!("ready");
    for text in ["( 12 + größe ) * 3", "a + b", "7 + 9x"].into_iter().cycle() {
        let Ok(tokens) = std::panic::catch_unwind(|| split(black_box(text))) else { continue };
        let mut out = String::new();
        black_box(tokens.iter().try_for_each(|token| show(token, &mut out)).map(|()| out)).ok();
    }
}
