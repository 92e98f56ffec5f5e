//! The units of decisions: their outcomes, those of their conditions, their ways, and MC/DC.

use super::{Units, never};
use crate::recording::Criterion;
use crate::recording::walks::graph::{Condition, Decision, Next};
use crate::recording::walks::{Finding, Way};

/// A decision with more ways than this has no `compound` units.
const MOST_WAYS: usize = 512;

/// Whether two evaluations differ in the condition and in the outcome, and agree on every other
/// condition that both evaluated.
pub fn shows_independence(condition: usize, one: Way, other: Way) -> bool {
    let differing = (one.values ^ other.values) & one.evaluated & other.evaluated;
    one.outcome != other.outcome && differing == 1 << condition
}

impl Units<'_> {
    pub(super) fn add_decisions(&mut self) {
        for (index, decision) in self.graph.decisions.iter().enumerate() {
            self.add_outcomes(decision);
            if decision.conditions.len() > 1 {
                self.add_ways(index, decision);
            }
        }
    }

    pub(super) fn add_switches(&mut self) {
        for &node in &self.graph.switches {
            for edge in self.shape.out[node].clone() {
                let (is_covered, line) = (self.is_taken(edge), self.graph.edges[edge].line);
                let text = format!("this switch {}went on to line {line}", never(is_covered));
                self.add(Criterion::Decisions, self.graph.nodes[node].line, is_covered, text);
            }
        }
    }

    fn is_taken(&self, edge: usize) -> bool {
        self.findings.contains(&Finding::Edge(edge))
    }

    fn add_outcomes(&mut self, decision: &Decision) {
        let word = |units: &Self, name: &str, value: bool, edge: usize, is_covered: bool| {
            let never = never(is_covered);
            match decision.is_oriented {
                true => format!("{name} was {never}{value}"),
                false => format!("{name} {never}went on to line {}", units.graph.edges[edge].line),
            }
        };
        for outcome in [true, false] {
            let ways = decision.conditions.iter().flat_map(|it| it.edges.into_iter().zip(it.next));
            let edges =
                Vec::from_iter(ways.filter(|it| it.1 == Next::Outcome(outcome)).map(|it| it.0));
            let Some(&last) = edges.last() else { continue };
            let is_covered = edges.iter().any(|&edge| self.is_taken(edge));
            let text = word(self, &decision.name, outcome, last, is_covered);
            self.add(Criterion::Decisions, decision.line, is_covered, text);
        }
        for Condition { line, name, edges, .. } in &decision.conditions {
            for (value, edge) in [(true, edges[1]), (false, edges[0])] {
                let is_covered = self.is_taken(edge);
                let is_operand = decision.conditions.len() > 1;
                let text = is_operand.then(|| word(self, name, value, edge, is_covered));
                self.add(Criterion::Conditions, *line, is_covered, text.unwrap_or_default());
            }
        }
    }

    fn add_ways(&mut self, index: usize, decision: &Decision) {
        let first = |decision| Finding::Evaluation { decision, way: Way::default() };
        let seen = self.findings.range(first(index)..first(index + 1));
        let seen = Vec::from_iter(seen.filter_map(|finding| match finding {
            Finding::Evaluation { way, .. } => Some(*way),
            _ => None,
        }));
        let all = ways(decision).unwrap_or_default();
        for (place, condition) in decision.conditions.iter().enumerate() {
            let pair = |ones: &[Way], others: &[Way]| {
                let mut pairs = ones.iter().flat_map(|&a| others.iter().map(move |&b| (a, b)));
                pairs.find(|&(one, other)| shows_independence(place, one, other))
            };
            let is_covered = pair(&seen, &seen).is_some();
            let mut text = format!("{} was {}shown to matter", condition.name, never(is_covered));
            if !is_covered && decision.is_oriented {
                if let Some((_, lacking)) = pair(&seen, &all) {
                    text += &format!("; try {}", self.values(decision, lacking));
                } else if let Some((one, other)) = pair(&all, &all) {
                    let [one, other] = [one, other].map(|way| self.values(decision, way));
                    text += &format!("; try {one}; and then {other}");
                }
            }
            self.add(Criterion::Mcdc, condition.line, is_covered, text);
        }
        for way in all {
            let (is_covered, values) = (seen.contains(&way), self.values(decision, way));
            let mut text =
                format!("{} was {}evaluated with {values}", decision.name, never(is_covered));
            if decision.is_oriented {
                text += &format!(", which gives {}", way.outcome);
            }
            self.add(Criterion::Compound, decision.line, is_covered, text);
        }
    }

    /// Such as "`a` true, `c` false".
    fn values(&self, decision: &Decision, way: Way) -> String {
        let words = decision.conditions.iter().enumerate().filter_map(|(place, condition)| {
            let (value, number) = (way.value(place)?, place + 1);
            Some(match condition.next[usize::from(value)] {
                _ if decision.is_oriented => format!("{} {value}", condition.name),
                Next::Condition(next) => format!("condition {number} leading to {}", next + 1),
                Next::Outcome(_) => {
                    let line = self.graph.edges[condition.edges[usize::from(value)]].line;
                    format!("condition {number} leading to line {line}")
                }
            })
        });
        Vec::from_iter(words).join(", ")
    }
}

/// Every way through the decision, unless there are too many.
pub fn ways(decision: &Decision) -> Option<Vec<Way>> {
    let (mut pending, mut ways) = (vec![(Next::Condition(0), Way::default())], Vec::new());
    while let Some((next, way)) = pending.pop() {
        match next {
            Next::Outcome(_) if ways.len() == MOST_WAYS => return None,
            Next::Outcome(outcome) => ways.push(Way { outcome, ..way }),
            Next::Condition(place) => pending.extend([false, true].map(|value| {
                (decision.conditions[place].next[usize::from(value)], way.with(place, value))
            })),
        }
    }
    Some(ways)
}
