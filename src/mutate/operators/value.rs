//! Changes a constant by one, swaps an arithmetic operator, and returns 0.

use super::{Change, Compiled, Ending, Offer, Operator, Placed, changes_a_variable, only};
use crate::arch::rewrite::{Arithmetic, Operation, Rewrite};
use crate::mutate::syntax::{Clause, Language, Token};

/// Each operator, what it computes, and what it is swapped for.
const SWAPS: [(&str, Arithmetic, &str, Arithmetic); 12] = {
    use Arithmetic::{Add, And, Or, Subtract, Xor};
    [
        ("+", Add, "-", Subtract),
        ("+=", Add, "-=", Subtract),
        ("++", Add, "--", Subtract),
        ("-", Subtract, "+", Add),
        ("-=", Subtract, "+=", Add),
        ("--", Subtract, "++", Add),
        ("&", And, "|", Or),
        ("&=", And, "|=", Or),
        ("|", Or, "&", And),
        ("|=", Or, "&=", And),
        ("^", Xor, "|", Or),
        ("^=", Xor, "|=", Or),
    ]
};

pub fn offers(clause: Clause, compiled: &Compiled) -> Vec<Offer> {
    let mut offers = Vec::from_iter(return_zero(clause, compiled));
    for at in 0..clause.tokens.len() {
        offers.extend(swap(clause, at, compiled));
        offers.extend(change_constant(clause, at, compiled).into_iter().flatten());
    }
    offers
}

/// The values next to an integer literal, each with its text. None is negative, as the type may
/// have no sign.
pub fn neighbours(literal: &Token) -> Vec<(i64, String)> {
    let Some((value, suffix)) = literal.integer() else { return Vec::new() };
    let values = [value.checked_add(1), (value > 0).then(|| value - 1)].into_iter().flatten();
    let text = |value: i64| match literal.text.starts_with("0x") {
        true => format!("{value:#x}{suffix}"),
        false => format!("{value}{suffix}"),
    };
    values.map(|value| (value, text(value))).collect()
}

/// For a literal that is assigned, passed or returned as it is, or is added or subtracted.
fn change_constant(clause: Clause, at: usize, compiled: &Compiled) -> Option<Vec<Offer>> {
    let (tokens, literal) = (clause.tokens, &clause.tokens[at]);
    let (value, others) = match &*literal.text {
        "true" => (1, vec![(0, "false".into())]),
        "false" => (0, vec![(1, "true".into())]),
        _ => (literal.integer()?.0, neighbours(literal)),
    };
    only(tokens.iter().filter(|it| it.text == literal.text))?;
    let before = tokens[..at].last();
    // rustc copies such a constant to where the variable is used.
    let is_propagated = clause.language == Language::Rust
        && matches!(tokens, [first, second, ..] if first.is("let") && !second.is("mut"))
        && before.is_some_and(|it| it.is("="));
    if is_propagated || !ends_operand_at(tokens, at) {
        return None;
    }
    let operation = if before.is_some_and(|it| it.is_any(&["+", "-", "+=", "-="])) {
        arithmetic_of(clause, at - 1, compiled).filter(|it| it.code.constant() == Some(value))?
    } else if before.is_none_or(|it| it.is_any(&["=", "return", "(", ","])) {
        let load =
            only(compiled.operations.iter().filter(|it| it.code.loaded_constant() == Some(value)))?;
        // rustc also stores the tags of enums and its own flags.
        let is_assigned = before.is_some_and(|it| it.is("=")) && load.is_at(&tokens[0]);
        let is_sure = clause.language != Language::Rust || load.is_at(literal) || is_assigned;
        Some(load).filter(|_| is_sure)?
    } else {
        return None;
    };
    let offer = |(value, text): (i64, String)| {
        let change = Change::of_token(Operator::ChangeConstant, &tokens[at..=at], 0, &text);
        Some((change, vec![operation.code.with_constant(value)?]))
    };
    Some(others.into_iter().filter_map(offer).collect())
}

fn swap(clause: Clause, at: usize, compiled: &Compiled) -> Option<Offer> {
    let tokens = clause.tokens;
    let &(_, written, symbol, _) = SWAPS.iter().find(|swap| tokens[at].is(swap.0))?;
    let operation = arithmetic_of(clause, at, compiled)?;
    // This differs from what is written where the compiler adds -1 to subtract 1.
    let computed = operation.code.arithmetic()?;
    let &(.., swapped) = SWAPS.iter().find(|swap| swap.1 == computed)?;
    // A C compiler may exchange the terms of a sum, and a difference depends on their order.
    let is_order_known = clause.language == Language::Rust
        || operation.code.is_store()
        || operation.code.constant().is_some() && right_constant(tokens, at).is_some();
    if written == Arithmetic::Add && !is_order_known || operation.code.constant() == Some(0) {
        return None;
    }
    let mut rewrites = vec![operation.code.with_arithmetic(swapped)?];
    rewrites.extend(adapted_check(operation)?);
    Some((Change::of_token(Operator::SwapArithmetic, &tokens[at..=at], 0, symbol), rewrites))
}

/// rustc checks an unsigned sum or difference by a comparison that is wrong for the other.
fn adapted_check(operation: &Placed<Operation>) -> Option<Vec<Rewrite>> {
    let Ending::Check(check) = operation.ending else { return Some(Vec::new()) };
    match operation.code.arithmetic()? {
        _ if check.comparison().address() == operation.code.address() => Some(Vec::new()),
        Arithmetic::Add => Some(vec![check.checking_a_difference()?]),
        Arithmetic::Subtract => Some(vec![check.forced(false)?]),
        _ => Some(Vec::new()),
    }
}

/// The instruction that computes the operator at `at`, if the clause has only one of its kind.
fn arithmetic_of<'a>(
    clause: Clause,
    at: usize,
    compiled: &'a Compiled<'a>,
) -> Option<&'a Placed<'a, Operation<'a>>> {
    let tokens = clause.tokens;
    let family = |it: Arithmetic| if it == Arithmetic::Subtract { Arithmetic::Add } else { it };
    let computes = |at: usize| {
        let is_binary = at > 0 && tokens[at - 1].ends_operand();
        let swap = SWAPS.iter().find(|swap| tokens[at].is(swap.0))?;
        (is_binary || tokens[at].is_any(&["++", "--"])).then_some(swap.1)
    };
    let written = computes(at)?;
    let is_alike = |other: Option<Arithmetic>| other.map(family) == Some(family(written));
    let mut candidates =
        Vec::from_iter(compiled.operations.iter().filter(|it| is_alike(it.code.arithmetic())));
    if clause.language != Language::Rust && candidates.iter().any(|it| it.is_at(&tokens[at])) {
        candidates.retain(|it| it.is_at(&tokens[at]));
    } else {
        only((0..tokens.len()).filter(|&other| is_alike(computes(other))))?;
        // gcc also adds to find an element, and may fold the constant into that.
        if clause.language != Language::Rust && tokens.iter().any(|it| it.is_any(&["[", "&", "->"]))
        {
            candidates.retain(|it| it.code.is_store());
        }
    }
    let found = only(candidates)?;
    let is_same = found.code.arithmetic() == Some(written);
    let is_plain = match (found.code.constant(), right_constant(tokens, at)) {
        (None, None) => is_same,
        // A step of a pointer is a multiple of what is written.
        (Some(constant), Some(_)) if family(written) == Arithmetic::Add => {
            is_same == (constant > 0)
        }
        (Some(constant), Some(literal)) => literal.is_none_or(|it| it == constant),
        _ => false,
    };
    is_plain.then_some(found)
}

/// `Some` if the whole right operand is a constant, with its value if that is written out.
fn right_constant(tokens: &[Token], operator: usize) -> Option<Option<i64>> {
    if tokens[operator].is_any(&["++", "--"]) {
        return Some(Some(1));
    }
    let operand = tokens.get(operator + 1).filter(|it| it.looks_constant())?;
    ends_operand_at(tokens, operator + 1).then(|| operand.integer().map(|(value, _)| value))
}

/// Whether no arithmetic follows the token.
fn ends_operand_at(tokens: &[Token], at: usize) -> bool {
    tokens.get(at + 1).is_none_or(|next| next.closes() || next.is_any(&[";", ","]))
}

fn return_zero(clause: Clause, compiled: &Compiled) -> Option<Offer> {
    let [keyword, value @ .., _semicolon] = clause.tokens else { return None };
    let is_plain = clause.language != Language::Rust
        && keyword.is("return")
        && value.iter().any(|it| {
            it.is_word() && !it.looks_constant() && !it.is_any(&["true", "false", "nullptr"])
        })
        && !value.iter().any(changes_a_variable)
        && !compiled.has_call()
        && !compiled.conditions.iter().any(|it| it.code.is_jump());
    let mut code = compiled.operations.iter().rev().map(|it| it.code);
    let last = code.find(|it| !it.is_leaving() && !it.is_store_to_stack()).filter(|_| is_plain)?;
    Some((Change::new(Operator::ReturnZero, value, "0".into()), vec![last.with_zero_result()?]))
}
