//! Truth tables: each way through a decision of several conditions, and whether it was seen.

use std::collections::BTreeSet;
use std::fmt;

use crate::coverage::criteria::units::{shows_independence, ways};
use crate::recording::walks::graph::{Decision, Graph, Next};
use crate::recording::walks::{Finding, Walked, Way};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TruthTable {
    pub line: u32,
    /// As in sentences, with the source's text between backticks.
    pub name: String,
    /// In order of evaluation.
    pub conditions: Vec<Column>,
    pub rows: Vec<Row>,
    /// There are too many ways to list, so the rows are only those that were seen.
    pub is_cut: bool,
    /// How many rows the probes of a sampled recording could not have seen.
    beyond_reach: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub line: u32,
    pub name: String,
    /// Two rows that were seen show that it changes the outcome, as MC/DC asks.
    pub matters: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// One for each condition.
    pub cells: Vec<Cell>,
    pub outcome: Cell,
    pub is_seen: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    /// An earlier condition made this one needless.
    Skipped,
    Value(bool),
    /// Where it is not known which outcome is true, a cell says where it leads. This counts from 1.
    ToCondition(usize),
    ToLine(u32),
}

impl fmt::Display for Cell {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Skipped => out.pad("-"),
            Self::Value(value) => value.fmt(out),
            Self::ToCondition(number) => out.pad(&format!("to condition {number}")),
            Self::ToLine(line) => out.pad(&format!("to line {line}")),
        }
    }
}

/// One for each decision of several conditions. A simple test needs no more than its two sentences.
pub fn truth_tables(graph: &Graph, walked: &Walked) -> Vec<TruthTable> {
    let decisions = graph.decisions.iter().enumerate();
    let compound = decisions.filter(|(_, it)| walked.asked.conditions && it.conditions.len() > 1);
    let table = |(index, decision)| {
        let reachable = walked.reachable.as_deref().map(|findings| evaluations(findings, index));
        TruthTable::new(graph, decision, &evaluations(&walked.findings, index), reachable)
    };
    compound.map(table).collect()
}

fn evaluations(findings: &BTreeSet<Finding>, decision: usize) -> BTreeSet<Way> {
    let first = |decision| Finding::Evaluation { decision, way: Way::default() };
    let own = findings.range(first(decision)..first(decision + 1));
    let ways = own.filter_map(|finding| match finding {
        Finding::Evaluation { way, .. } => Some(*way),
        _ => None,
    });
    ways.collect()
}

impl TruthTable {
    /// `reachable` is what probes could have seen, if no traps followed the function.
    fn new(
        graph: &Graph,
        decision: &Decision,
        seen: &BTreeSet<Way>,
        reachable: Option<BTreeSet<Way>>,
    ) -> Self {
        let conditions = decision.conditions.iter().enumerate().map(|(place, condition)| Column {
            line: condition.line,
            name: condition.name.clone(),
            matters: (seen.iter())
                .any(|&one| seen.iter().any(|&other| shows_independence(place, one, other))),
        });
        let all = ways(decision);
        let is_cut = all.is_none();
        let is_beyond = |way: &&Way| {
            !seen.contains(way) && reachable.as_ref().is_some_and(|it| !it.contains(way))
        };
        let beyond_reach = all.iter().flatten().filter(is_beyond).count();
        let rows = (all.unwrap_or_else(|| seen.iter().copied().collect()).into_iter())
            .map(|way| Row::new(graph, decision, way, seen.contains(&way)));
        Self {
            line: decision.line,
            name: decision.name.clone(),
            conditions: conditions.collect(),
            rows: rows.collect(),
            is_cut,
            beyond_reach,
        }
    }

    /// Why rows are missing or cannot be seen, to be shown with the table.
    pub fn note(&self) -> Option<String> {
        if self.is_cut {
            return Some(
                "There are too many ways to list, so these are only those that were seen.".into(),
            );
        }
        let (beyond, rows) = (self.beyond_reach, self.rows.len());
        (beyond > 0).then(|| {
            format!(
                "Beyond the reach of probes: {beyond} of {rows} rows. `run --exact` sees them all."
            )
        })
    }

    /// Its own, and those of its conditions.
    pub fn lines(&self) -> BTreeSet<u32> {
        self.conditions.iter().map(|condition| condition.line).chain([self.line]).collect()
    }
}

impl Row {
    fn new(graph: &Graph, decision: &Decision, way: Way, is_seen: bool) -> Self {
        let cells = decision.conditions.iter().enumerate().map(|(place, condition)| {
            let Some(value) = way.value(place) else { return Cell::Skipped };
            let side = usize::from(value);
            match condition.next[side] {
                _ if decision.is_oriented => Cell::Value(value),
                Next::Condition(next) => Cell::ToCondition(next + 1),
                Next::Outcome(_) => Cell::ToLine(graph.edges[condition.edges[side]].line),
            }
        });
        let cells = Vec::from_iter(cells);
        let exit = cells.iter().copied().find(|cell| matches!(cell, Cell::ToLine(_)));
        Self { cells, outcome: exit.unwrap_or(Cell::Value(way.outcome)), is_seen }
    }
}
