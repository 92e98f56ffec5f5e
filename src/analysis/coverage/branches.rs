//! Counts each decision of the source once, over all the copies of its function.
//!
//! Copies are laid out differently, so outcomes are matched by the lines that they lead to. A
//! decision that cannot be matched with certainty stays apart: a wrong match would cover an outcome
//! that never ran.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::file::Destination;
use super::owners::Owner;
use super::tally::{Judge, Verdict};
use crate::arch::Test;
use crate::cfg::{BlockId, Exit, FunctionId, Line, LineId};
use crate::coverage::inference::Status;
use crate::recording::ModuleIndex;

/// How many blocks an outcome is followed through, in search of its line.
const LOOKAHEAD: usize = 8;

/// How many unmatched decisions of one line a further one is compared with.
const MOST_COMPARED: usize = 16;

/// A conditional jump or a switch, or several that stand for one decision.
pub struct Jump {
    pub line: u32,
    /// The number of its source function.
    pub function: usize,
    /// Which copy of that function it is in.
    pub copy: (ModuleIndex, Option<(FunctionId, Option<u32>)>),
    pub block: BlockId,
    pub status: Status,
    pub outcomes: Vec<(Destination, Verdict)>,
    form: Form,
}

/// What must be alike for outcomes to be matched by position, where their lines cannot tell.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Form {
    Switch,
    /// The test says which outcome the jump is.
    Equality(u8),
    /// The test does not, so these are the sizes of the blocks that follow.
    Order([u32; 2]),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Signature {
    /// Sorted, as each outcome leads to another line.
    Distinct(Vec<Destination>),
    Positional(Vec<Destination>, Form),
}

/// Where a decision stands in the source.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub line: Line,
    pub owner: Owner,
    /// For each line that counts, the declaration of the function whose text holds it.
    pub declarations: &'a FxHashMap<LineId, Option<Line>>,
}

impl Jump {
    pub fn new(judge: Judge, block: BlockId, position: Position, function: usize) -> Self {
        let table = judge.table;
        let targets = table.successors.get(block.index());
        let destinations = targets.iter().map(|&target| position.destination(judge, target));
        let size = |way: usize| targets[way].map_or(0, |target| table[target].size);
        let copy = (table[block].function, position.owner.inlined_copy(table, block));
        Self {
            line: position.line.number,
            function,
            copy: (judge.module, Some(copy)),
            block,
            status: judge.proof.block(block),
            outcomes: destinations.zip(judge.outcomes(block)).collect(),
            form: match table[block].exit {
                Exit::Branch(Test::Order) => Form::Order([size(0), size(1)]),
                Exit::Branch(test) => Form::Equality(test as u8),
                _ => Form::Switch,
            },
        }
    }

    fn destinations(&self) -> impl Iterator<Item = Destination> {
        self.outcomes.iter().map(|&(destination, _)| destination)
    }

    fn signature(&self) -> Signature {
        let mut sorted = Vec::from_iter(self.destinations());
        sorted.sort_unstable();
        sorted.dedup();
        if sorted.len() == self.outcomes.len() {
            Signature::Distinct(sorted)
        } else {
            Signature::Positional(self.destinations().collect(), self.form)
        }
    }

    /// Takes in a jump with the same signature.
    fn absorb(&mut self, mut other: Self) {
        if !self.destinations().eq(other.destinations()) {
            let positions: FxHashMap<_, _> = self.destinations().zip(0usize..).collect();
            other.outcomes.sort_by_key(|(destination, _)| positions.get(destination).copied());
        }
        self.absorb_in_order(other);
    }

    fn absorb_in_order(&mut self, other: Self) {
        self.status = self.status.max(other.status);
        for (own, (destination, verdict)) in self.outcomes.iter_mut().zip(other.outcomes) {
            own.1.keep_best(verdict);
            if own.0 == Destination::Elsewhere {
                own.0 = destination;
            }
        }
    }

    /// For two-way jumps that have one line in common: whether their outcomes are in reverse order.
    fn is_reverse_of(&self, other: &Self) -> Option<bool> {
        let ([(a, _), (b, _)], [(c, _), (d, _)]) = (&self.outcomes[..], &other.outcomes[..]) else {
            return None;
        };
        let same = |one: &Destination, two| one == two && *one != Destination::Elsewhere;
        let (straight, reverse) = (same(a, c) || same(b, d), same(a, d) || same(b, c));
        (straight != reverse).then_some(reverse)
    }
}

impl Position<'_> {
    /// The first line of the decision's own function that an outcome leads to.
    fn destination(self, judge: Judge, mut next: Option<BlockId>) -> Destination {
        let table = judge.table;
        let declared = self.owner.declared(table);
        for _ in 0..LOOKAHEAD {
            let Some(block) = next else { break };
            let is_own = |&line: &LineId| {
                let known = self.declarations.get(&line).copied();
                let holder = || Owner::of_line(table, block, line).declared(table);
                table[line].file == self.line.file && known.unwrap_or_else(holder) == declared
            };
            let lines = table.statements.get(block.index()).iter().copied();
            if let Some(line) = lines.chain(table[block].line).find(is_own) {
                return Destination::Line(table[line].number);
            }
            if Owner::all_in(table, block).all(|owner| owner != self.owner) {
                break;
            }
            next = match *table.successors.get(block.index()) {
                [only] => only,
                _ => table.facts(block).post_dominator,
            };
        }
        Destination::Elsewhere
    }
}

/// One jump for each decision of a file, in order of line. The jumps of one copy must be in order.
pub fn merge_copies(mut jumps: Vec<Jump>) -> Vec<Jump> {
    jumps.sort_by_key(|jump| (jump.line, jump.function, jump.copy));
    let mut merged = Vec::with_capacity(jumps.len());
    let mut jumps = jumps.into_iter().peekable();
    let mut same_line = Vec::new();
    while let Some(first) = jumps.next() {
        let place = (first.line, first.function);
        same_line.push(first);
        while let Some(next) = jumps.next_if(|next| (next.line, next.function) == place) {
            same_line.push(next);
        }
        if same_line.iter().all(|jump| jump.copy == same_line[0].copy) {
            merged.append(&mut same_line);
        } else {
            merged.extend(merge_line(std::mem::take(&mut same_line)));
        }
    }
    merged
}

fn merge_line(jumps: Vec<Jump>) -> Vec<Jump> {
    let keys = Vec::from_iter(jumps.chunk_by(|a, b| a.copy == b.copy).flat_map(keys_in_copy));
    let mut merged: Vec<Jump> = Vec::new();
    let mut by_key = FxHashMap::default();
    // Those that were the line's only decision in their copy.
    let mut lone: Vec<usize> = Vec::new();
    for (mut jump, (key, is_lone)) in jumps.into_iter().zip(keys) {
        let vacant = match by_key.entry(key) {
            Entry::Vacant(vacant) => vacant,
            Entry::Occupied(known) => {
                Jump::absorb(&mut merged[*known.get()], jump);
                continue;
            }
        };
        let candidates = if is_lone { &lone[..] } else { &[] };
        let similar = |&index: &usize| Some((index, merged[index].is_reverse_of(&jump)?));
        if let Some((index, is_reverse)) = candidates.iter().take(MOST_COMPARED).find_map(similar) {
            if is_reverse {
                jump.outcomes.reverse();
            }
            merged[index].absorb_in_order(jump);
        } else {
            lone.extend(is_lone.then_some(merged.len()));
            vacant.insert(merged.len());
            merged.push(jump);
        }
    }
    merged
}

/// A signature, which of the copy's jumps with that signature this is, and how many there are.
type Key = (Signature, usize, usize);

/// For each of one copy's jumps on a line: its key, and whether it is the only one.
fn keys_in_copy(jumps: &[Jump]) -> Vec<(Key, bool)> {
    let mut counts = FxHashMap::<Signature, usize>::default();
    let numbered = Vec::from_iter(jumps.iter().map(|jump| {
        let signature = jump.signature();
        let count = counts.entry(signature.clone()).or_default();
        *count += 1;
        (signature, *count)
    }));
    let key = |((signature, number), jump): ((Signature, usize), &Jump)| {
        // The operands of `a && b && c` look alike, so none may have been optimised away.
        let is_operand = jump.destinations().any(|to| to == Destination::Line(jump.line));
        let count = if is_operand { counts[&signature] } else { 0 };
        ((signature, number, count), jumps.len() == 1)
    };
    numbered.into_iter().zip(jumps).map(key).collect()
}
