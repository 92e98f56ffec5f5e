//! Negates a condition, moves its boundary or its constant, and forces it true or false.

use super::value::neighbours;
use super::{Change, Compiled, Offer, Operator, changes_a_variable, only};
use crate::arch::rewrite::{self, Relation, Rewrite, Subject};
use crate::mutate::syntax::{Clause, Condition, Language, Token, symbol_of, text};

pub fn offers(clause: Clause, compiled: &Compiled) -> Vec<Offer> {
    let pairs = pair_up(clause, compiled).into_iter();
    pairs.flat_map(|(source, machine)| mutate(clause.language, &source, machine)).collect()
}

/// rustc gives a condition's code the position at which it starts. gcc's positions are vague, but
/// it keeps the order of the source, as clang does.
fn pair_up<'a>(
    clause: Clause<'a>,
    compiled: &Compiled<'a>,
) -> Vec<(Condition<'a>, &'a rewrite::Condition<'a>)> {
    let written = clause.conditions();
    let tests =
        || compiled.conditions.iter().filter(|it| it.code.subject != Subject::LastCondition);
    if clause.language == Language::Rust {
        let starts = Vec::from_iter(written.iter().map(|it| it.tokens[0].start));
        let pair = |source: Condition<'a>| {
            only(starts.iter().filter(|&&start| start == source.tokens[0].start))?;
            let machine = only(tests().filter(|it| it.is_at(&source.tokens[0])))?;
            Some((source, machine.code))
        };
        return written.into_iter().filter_map(pair).collect();
    }
    let tests = tests().map(|it| it.code).filter(|it| it.subject != Subject::KeptBoolean);
    // gcc may put the arms of `?:` the other way round, and evaluates arguments from the last.
    let is_order_known = written.len() == 1
        || !clause.tokens.iter().any(|it| it.is(":")) && {
            let after_comma = |it: &Condition| {
                clause
                    .tokens
                    .windows(2)
                    .any(|pair| pair[0].is(",") && pair[1].start == it.tokens[0].start)
            };
            !written.iter().any(after_comma)
        };
    if tests.clone().count() != written.len() || !is_order_known {
        return Vec::new();
    }
    written.into_iter().zip(tests).collect()
}

fn mutate(language: Language, source: &Condition, machine: &rewrite::Condition) -> Vec<Offer> {
    let (tokens, mut offers) = (source.tokens, Vec::new());
    let mut offer = |change, rewrite: Option<Rewrite>| {
        offers.extend(rewrite.map(|rewrite| (change, vec![rewrite])));
    };
    let negation = match source.comparison {
        Some((at, relation)) => {
            Change::of_token(Operator::NegateCondition, tokens, at, symbol_of(relation.opposite()))
        }
        None => Change::new(Operator::NegateCondition, tokens, format!("!({})", text(tokens))),
    };
    offer(negation, Some(machine.negated()));
    let Some(agrees) = agrees(language, source, machine) else { return offers };
    for value in [true, false] {
        let change = Change::new(Operator::ForceCondition, tokens, forced(language, tokens, value));
        offer(change, machine.forced(value == agrees));
    }
    match source.comparison {
        Some((at, relation)) if !relation.is_equality() => {
            let symbol = symbol_of(relation.with_other_strictness());
            let change = Change::of_token(Operator::MoveBoundary, tokens, at, symbol);
            offer(change, moved_boundary(relation, machine, agrees));
        }
        Some((at, _)) if at + 2 == tokens.len() => {
            let literal = &tokens[at + 1];
            if literal.integer().map(|(value, _)| value) == machine.constant() {
                for (value, text) in neighbours(literal) {
                    let change = Change::of_token(Operator::ChangeConstant, tokens, at + 1, &text);
                    offer(change, machine.with_constant(value));
                }
            }
        }
        _ => {}
    }
    offers
}

/// Whether the machine's condition holds when the source's does, rather than when it does not.
/// `None` if that cannot be told.
fn agrees(language: Language, source: &Condition, machine: &rewrite::Condition) -> Option<bool> {
    let tested = machine.relation().filter(|_| machine.subject != Subject::Inverted)?;
    let is_boolean = matches!(machine.subject, Subject::CallResult | Subject::KeptBoolean);
    let comparison = source.comparison.filter(|_| !(is_boolean && language == Language::Rust));
    let Some((at, written)) = comparison else {
        let is_zero_test = tested.is_equality() && machine.constant() == Some(0);
        return is_zero_test.then_some(tested == Relation::NotEqual);
    };
    if is_boolean || written.is_equality() != tested.is_equality() {
        return None;
    }
    let (left, right) = (&source.tokens[..at], &source.tokens[at + 1..]);
    if written.is_equality() {
        // `(x & 4) == 4` may have become `(x & 4) != 0`.
        let may_be_turned = machine.constant() == Some(0)
            && source.tokens.iter().any(|it| it.is("&"))
            && !matches!(right, [zero] if zero.is("0"));
        return (!may_be_turned).then_some(written == tested);
    }
    if machine.constant().is_none() {
        // The operands may have changed places, and gcc turns `a < b + 1` into `a <= b`.
        let may_be_folded = language != Language::Rust
            && source.tokens.windows(2).any(|it| it[0].is_any(&["+", "-"]) && it[1].is("1"));
        return (!may_be_folded).then_some(written.is_strict() == tested.is_strict());
    }
    // The constant has gone to the right, and `< 10` may have become `<= 9`.
    let is_constant =
        |side: &[Token]| side.iter().filter(|it| it.is_word()).all(Token::looks_constant);
    let written =
        if is_constant(left) && !is_constant(right) { written.mirrored() } else { written };
    Some(tested == written || tested == written.with_other_strictness())
}

fn moved_boundary(
    written: Relation,
    machine: &rewrite::Condition,
    agrees: bool,
) -> Option<Rewrite> {
    let tested = machine.relation().filter(|it| !it.is_equality())?;
    let when_true = if agrees { tested } else { tested.opposite() };
    if when_true.is_strict() == written.is_strict() {
        return machine.with_other_strictness();
    }
    let step = match when_true {
        Relation::LessOrEqual | Relation::Greater => 1,
        _ => -1,
    };
    machine.with_constant(machine.constant()?.checked_add(step)?)
}

/// The mutant still evaluates the condition, which shows if that can have an effect or can fail.
fn forced(language: Language, tokens: &[Token], value: bool) -> String {
    let literal =
        if language == Language::Rust { value.to_string() } else { u8::from(value).to_string() };
    let matters = |it: &Token| {
        changes_a_variable(it) || it.is_any(&["(", "[", "->", "*", "/", "%", "+", "-", "?"])
    };
    if !tokens.iter().any(matters) {
        return literal;
    }
    let text = text(tokens);
    let operand = if tokens.iter().any(Token::is_assignment) { format!("({text})") } else { text };
    format!("({operand} {} {literal})", if value { "||" } else { "&&" })
}
