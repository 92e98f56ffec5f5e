//! Drops a call whose result is unused, or an assignment.

use super::{Change, Compiled, Ending, Offer, Operator, changes_a_variable, only};
use crate::mutate::syntax::{Clause, Language, Token, outermost, text};

pub fn drop_call(clause: Clause, compiled: &Compiled) -> Option<Offer> {
    let statement = statement(clause)?;
    let [name, .., close] = statement else { return None };
    // A macro, and the arguments, may do more than the one call.
    let is_lone_call = close.is(")")
        && is_place(statement)
        && name.is_word()
        && !name.looks_constant()
        && !statement.iter().any(|it| changes_a_variable(it) || it.is("?"))
        && only(statement.windows(2).filter(|it| it[0].is_word() && it[1].is("("))).is_some()
        && compiled.conditions.is_empty();
    let calls = compiled.operations.iter().filter(|it| it.code.is_call());
    let call = only(calls.filter(|it| !matches!(it.ending, Ending::DeadEnd)))?;
    let change = Change::new(Operator::DropCall, statement, String::new());
    is_lone_call.then(|| (change, vec![call.code.removed()]))
}

pub fn drop_assignment(clause: Clause, compiled: &Compiled) -> Option<Offer> {
    let statement = statement(clause)?;
    let at = only((0..statement.len()).filter(|&at| changes_a_variable(&statement[at])))?;
    let (before, after) = (&statement[..at], &statement[at + 1..]);
    let (target, value) = match statement[at].is_assignment() {
        true => (before, after),
        false if before.is_empty() => (after, before),
        false if after.is_empty() && !before[0].is("*") => (before, after),
        false => return None,
    };
    if !is_place(target) || !outermost(statement).contains(&at) {
        return None;
    }
    // Before a check, rustc stores only what it needs afterwards.
    let stores = compiled.operations.iter().filter(|it| it.code.is_store());
    let store = only(stores.filter(|it| matches!(it.ending, Ending::Ordinary)))?;
    let replacement = match clause.language {
        _ if !compiled.has_call() && !value.iter().any(|it| it.is("?")) => String::new(),
        // The call may do the assigning, or drop the old value.
        Language::Rust | Language::Cpp => return None,
        Language::C if target.iter().any(|it| it.is("(")) => return None,
        Language::C => format!("(void)({})", text(value)),
    };
    Some((
        Change::new(Operator::DropAssignment, statement, replacement),
        vec![store.code.removed()],
    ))
}

/// The clause without its semicolon, if it has one.
fn statement<'a>(clause: Clause<'a>) -> Option<&'a [Token]> {
    let (last, statement) = clause.tokens.split_last()?;
    last.is(";").then_some(statement)
}

/// Whether the tokens are a path of names, fields, elements and calls. A declaration is not.
fn is_place(tokens: &[Token]) -> bool {
    let tokens = &tokens[tokens.iter().take_while(|it| it.is("*")).count()..];
    let outer = Vec::from_iter(outermost(tokens).into_iter().map(|at| &tokens[at]));
    let joins = |token: &Token| token.is_any(&[".", "->", "::"]);
    let follows = |pair: &[&Token]| match pair[1] {
        next if next.is_word() => joins(pair[0]),
        next if next.closes() => pair[0].opens(),
        next => next.opens() || joins(next),
    };
    outer.first().is_some_and(|it| it.is_word() || it.is("(")) && outer.windows(2).all(follows)
}
