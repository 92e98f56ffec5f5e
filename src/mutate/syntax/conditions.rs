//! Finds the conditions of a clause: its comparisons, and other operands whose truth is tested.

use super::{Clause, Language, Token, closing, outermost};
use crate::arch::rewrite::Relation;

const RELATIONS: [(&str, Relation); 6] = [
    ("<", Relation::Less),
    ("<=", Relation::LessOrEqual),
    (">", Relation::Greater),
    (">=", Relation::GreaterOrEqual),
    ("==", Relation::Equal),
    ("!=", Relation::NotEqual),
];

/// An expression that has no `&&`, `||` or `!` at its top.
pub struct Condition<'a> {
    pub tokens: &'a [Token],
    /// The index of its operator in `tokens`, if it is a comparison.
    pub comparison: Option<(usize, Relation)>,
}

pub fn symbol_of(relation: Relation) -> &'static str {
    RELATIONS.iter().find(|(_, it)| *it == relation).map_or("", |(symbol, _)| symbol)
}

impl<'a> Clause<'a> {
    /// In the order in which they are evaluated.
    pub fn conditions(self) -> Vec<Condition<'a>> {
        /// Generated code can nest deeply enough to overflow the stack.
        const LONGEST: usize = 1000;
        let mut search = Search { language: self.language, found: Vec::new() };
        if self.tokens.len() <= LONGEST {
            search.expression(self.tokens, false);
        }
        search.found
    }
}

struct Search<'a> {
    language: Language,
    found: Vec<Condition<'a>>,
}

impl<'a> Search<'a> {
    /// Splits at the operator that binds least. `is_tested` says that the truth of it all is used.
    fn expression(&mut self, tokens: &'a [Token], is_tested: bool) {
        let is_rust = self.language == Language::Rust;
        let outer = outermost(tokens);
        let find = |wanted: &dyn Fn(usize) -> bool| outer.iter().copied().find(|&at| wanted(at));
        let find_any = |texts: &[&str]| find(&|at| tokens[at].is_any(texts));
        let ends_operand = |at: usize| tokens[at].ends_operand() || is_rust && tokens[at].is("?");
        let is_binary = |at: usize| at > 0 && ends_operand(at - 1);
        let is_unclosed = |at: usize| tokens[at].opens() && closing(tokens, at).is_none();
        let mut split = |at: usize, left: bool, right: bool| {
            self.expression(&tokens[..at], left);
            self.expression(&tokens[at + 1..], right);
        };
        if tokens.is_empty() {
        } else if let (false, [keyword, _, head @ .., _]) = (is_rust, tokens)
            && keyword.is("for")
        {
            for (index, part) in head.split(|token| token.is(";")).enumerate() {
                self.expression(part, index == 1);
            }
        } else if let Some(at) = find(&is_unclosed).or_else(|| find_any(&[";", ",", "=>"])) {
            split(at, false, is_tested);
        } else if let Some(at) = find_any(&["if", "while"]) {
            split(at, false, true);
        } else if let Some(at) = find_any(&["return", "match", "in"]) {
            split(at, false, false);
        } else if let Some(at) = find(&|at| is_rust && tokens[at].is("|") && !is_binary(at)) {
            // The parameters of a closure.
            let end = find(&|end| end > at && tokens[end].is("|")).unwrap_or(at);
            self.expression(&tokens[end + 1..], false);
        } else if let Some(at) = find(&|at| tokens[at].is_assignment()) {
            split(at, false, false);
            if is_tested && !is_rust {
                self.found.push(Condition { tokens, comparison: None });
            }
        } else if let Some(at) = find_any(&["?", ":"]).filter(|_| !is_rust) {
            split(at, tokens[at].is("?"), is_tested);
        } else if let Some(at) = find(&|at| tokens[at].is_any(&["&&", "||"]) && is_binary(at)) {
            split(at, true, true);
        } else if tokens[0].is("(") && outer.len() == 2 && tokens.len() > 2 {
            self.expression(&tokens[1..tokens.len() - 1], is_tested);
        } else {
            let comparison = self.comparison(tokens, &outer);
            if comparison.is_none() && tokens[0].is("!") {
                return self.expression(&tokens[1..], is_tested || !is_rust);
            }
            for pair in outer.windows(2).filter(|pair| tokens[pair[0]].opens()) {
                self.expression(&tokens[pair[0] + 1..pair[1]], false);
            }
            let is_fixed = matches!(tokens, [only] if only.integer().is_some()
                || only.is_any(&["true", "false"]));
            if comparison.is_some() || is_tested && !is_fixed {
                self.found.push(Condition { tokens, comparison });
            }
        }
    }

    fn comparison(&self, tokens: &[Token], outer: &[usize]) -> Option<(usize, Relation)> {
        let inner = || outer.iter().copied().filter(|&at| at > 0 && at + 1 < tokens.len());
        let is_bitwise =
            |at: usize| tokens[at].is_any(&["&", "|", "^"]) && tokens[at - 1].ends_operand();
        // In C these bind less than a comparison.
        if self.language != Language::Rust && inner().any(is_bitwise) {
            return None;
        }
        let mut relations = inner().filter_map(|at| {
            let (before, token, after) = (&tokens[at - 1], &tokens[at], &tokens[at + 1]);
            let is_spaced = before.end != token.start && token.end != after.start;
            let may_be_generic = self.language != Language::C && token.is_any(&["<", ">"]);
            let (_, relation) = RELATIONS.iter().find(|(symbol, _)| token.is(symbol))?;
            (is_spaced || !may_be_generic).then_some((at, *relation))
        });
        relations.next().filter(|_| relations.next().is_none())
    }
}
