//! Reads the `&&`, `||` and `!` of a clause, to name a decision's conditions and tell true from false.

use std::ops::Range;

use super::text::{Text, nesting};
use crate::recording::walks::graph::Next;

/// Brackets nested deeper than this are not looked into.
const MOST_DEPTH: usize = 32;
/// What binds less tightly than `||`.
const SEPARATORS: [&str; 9] = [",", "?", ":", "=", ";", "{", "=>", "return", "else"];

/// An operand of `&&` or `||`, and what follows when it is false and when it is true.
pub struct Operand {
    pub tokens: Range<usize>,
    pub next: [Next; 2],
}

/// The operands of an expression, in order of evaluation.
pub fn operands(text: &Text, tokens: Range<usize>) -> Vec<Operand> {
    // They are found from the last to the first, and numbered so until the end.
    let mut found = Vec::new();
    add_operands(text, tokens, [Next::Outcome(false), Next::Outcome(true)], 0, &mut found);
    let count = found.len();
    for next in found.iter_mut().flat_map(|operand| &mut operand.next) {
        if let Next::Condition(number) = next {
            *number = count - 1 - *number;
        }
    }
    found.reverse();
    found
}

fn add_operands(
    text: &Text,
    tokens: Range<usize>,
    next: [Next; 2],
    depth: usize,
    found: &mut Vec<Operand>,
) {
    let tokens = without_brackets(text, tokens);
    if depth < MOST_DEPTH && split(text, tokens.clone(), &SEPARATORS).len() == 1 {
        for (operator, goes_on) in [("||", 0), ("&&", 1)] {
            let parts = split(text, tokens.clone(), &[operator]);
            if parts.len() > 1 {
                let mut next = next;
                for part in parts.into_iter().rev() {
                    add_operands(text, part, next, depth + 1, found);
                    next[goes_on] = Next::Condition(found.len() - 1);
                }
                return;
            }
        }
        let negated = tokens.start + 1..tokens.end;
        let inside = without_brackets(text, negated.clone());
        if text.word(tokens.start) == "!" && inside != negated {
            let known = found.len();
            add_operands(text, inside, [next[1], next[0]], depth + 1, found);
            if found.len() > known + 1 {
                return;
            }
            found.truncate(known);
        }
    }
    found.push(Operand { tokens, next });
}

/// Every expression among the tokens that could be a decision, outermost first.
pub fn candidates(text: &Text, tokens: Range<usize>) -> Vec<Range<usize>> {
    let mut found = split(text, tokens.clone(), &SEPARATORS);
    let mut open = Vec::new();
    let outer = found.len();
    for token in tokens {
        match nesting(text.word(token)) {
            1 => open.push(token + 1),
            -1 if let Some(start) = open.pop().filter(|_| open.len() < MOST_DEPTH) => {
                found.extend(split(text, start..token, &SEPARATORS));
            }
            _ => {}
        }
    }
    found[outer..].reverse();
    found
}

pub fn without_brackets(text: &Text, mut tokens: Range<usize>) -> Range<usize> {
    while tokens.len() > 2 && text.word(tokens.start) == "(" {
        let mut depth = 0;
        let closing = tokens.clone().find(|&token| {
            depth += nesting(text.word(token));
            depth == 0
        });
        if closing != Some(tokens.end - 1) {
            break;
        }
        tokens = tokens.start + 1..tokens.end - 1;
    }
    tokens
}

/// Cuts at the separators that are in no bracket.
fn split(text: &Text, tokens: Range<usize>, separators: &[&str]) -> Vec<Range<usize>> {
    let (mut parts, mut start, mut depth) = (Vec::new(), tokens.start, 0);
    for token in tokens.clone() {
        if depth == 0 && separators.contains(&text.word(token)) {
            parts.push(start..token);
            start = token + 1;
        }
        depth += nesting(text.word(token));
    }
    parts.push(start..tokens.end);
    parts
}
