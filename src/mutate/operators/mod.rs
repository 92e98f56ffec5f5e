//! The mutation operators. Each looks at one clause of the source beside the machine code of one
//! copy of it, and offers a change only where the two leave no doubt about each other.

mod decision;
mod statement;
mod value;

use super::syntax::{self, Clause, Position, Token};
use crate::arch::rewrite::{Condition, Operation, Rewrite};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operator {
    NegateCondition,
    MoveBoundary,
    ForceCondition,
    ChangeConstant,
    SwapArithmetic,
    ReturnZero,
    DropCall,
    DropAssignment,
}

/// A change to a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Change {
    pub start: Position,
    /// Just after the last character that is replaced.
    pub end: Position,
    pub operator: Operator,
    pub original: String,
    pub replacement: String,
}

/// A change, and what it does to one copy. The first rewrite is reached before the others.
pub type Offer = (Change, Vec<Rewrite>);

/// The code that one compiled function has for one clause, in order of address.
#[derive(Default)]
pub struct Compiled<'a> {
    pub operations: Vec<Placed<'a, Operation<'a>>>,
    pub conditions: Vec<Placed<'a, Condition<'a>>>,
}

/// Machine code, and what is known of its place.
pub struct Placed<'a, T> {
    pub code: &'a T,
    /// The line and column that the line table gives it.
    pub source: (u32, u32),
    pub ending: Ending<'a>,
}

/// How the block that holds an instruction ends.
#[derive(Clone, Copy)]
pub enum Ending<'a> {
    Ordinary,
    /// In a check that the compiler added, as for overflow.
    Check(&'a Condition<'a>),
    /// In a call that never returns.
    DeadEnd,
}

/// An optimiser moves, merges and folds code, so that few changes still mean what they seem to.
pub fn offers(clause: Clause, compiled: &Compiled, is_optimised: bool) -> Vec<Offer> {
    let mut offers = Vec::from_iter(statement::drop_call(clause, compiled));
    if !is_optimised {
        offers.extend(decision::offers(clause, compiled));
        offers.extend(value::offers(clause, compiled));
        offers.extend(statement::drop_assignment(clause, compiled));
    }
    offers
}

impl Change {
    fn new(operator: Operator, tokens: &[Token], replacement: String) -> Self {
        let (start, end) = (tokens[0].start, tokens[tokens.len() - 1].end);
        Self { start, end, operator, original: syntax::text(tokens), replacement }
    }

    /// Replaces only the token at `at`, and shows the others for context.
    fn of_token(operator: Operator, tokens: &[Token], at: usize, text: &str) -> Self {
        let mut changed = tokens.to_vec();
        changed[at].text = text.into();
        Self::new(operator, tokens, syntax::text(&changed))
    }
}

impl<T> Placed<'_, T> {
    fn is_at(&self, token: &Token) -> bool {
        self.source == (token.start.line, token.column)
    }
}

impl Compiled<'_> {
    fn has_call(&self) -> bool {
        self.operations.iter().any(|it| it.code.is_call() && !matches!(it.ending, Ending::DeadEnd))
    }
}

/// The one item, if there is exactly one.
fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

fn changes_a_variable(token: &Token) -> bool {
    token.is_assignment() || token.is_any(&["++", "--"])
}
