//! Groups tests into decisions, and gives them the source's words.

use std::collections::BTreeMap;
use std::ops::Range;

use super::explore::Goal;
use super::expression::{self, Operand};
use super::text::{ClauseKind, Text};
use super::{Draft, loops};
use crate::recording::walks::graph::{Condition, Decision, MOST_CONDITIONS, Next, NodeKind};

/// Tests that have one way in and two ways out between them.
struct Group {
    nodes: Vec<usize>,
    goals: [Goal; 2],
}

impl Draft<'_> {
    /// Whether the node is a test that the source has, and not one for clean-up or a `catch`.
    pub(super) fn is_written(&self, node: usize) -> bool {
        let (kind, block) = self.places[node];
        let is_added = self.code.token_of_test(block).is_some_and(|(text, token)| {
            matches!(text.word(token), "}" | "catch")
                || text.word(text.clause(token).tokens.start) == "catch"
        });
        kind == NodeKind::Test && self.graph.nodes[node].line != 0 && !is_added
    }

    /// The nodes of each decision, in order of evaluation. Two groups are operands of one `&&` or
    /// `||` if only the first leads to the second, and its other way out is one of the second's.
    pub(super) fn groups(&self) -> Vec<Vec<usize>> {
        let mut groups = BTreeMap::new();
        for node in (0..self.places.len()).filter(|&node| self.is_written(node)) {
            if let [one, other] = self.out[node][..]
                && !self.graph.switches.contains(&node)
            {
                let goals = [one, other].map(|edge| self.stretches[edge].goal);
                groups.insert(node, Group { nodes: vec![node], goals });
            }
        }
        let mut has_joined = true;
        while std::mem::take(&mut has_joined) {
            for first in Vec::from_iter(groups.keys().rev().copied()) {
                let Some(second) = self.joinable(first, &groups) else { continue };
                let Some(second) = groups.remove(&second) else { continue };
                groups.entry(first).and_modify(|group| {
                    group.nodes.extend(second.nodes);
                    group.goals = second.goals;
                });
                has_joined = true;
            }
        }
        groups.into_values().map(|group| group.nodes).collect()
    }

    fn joinable(&self, first: usize, groups: &BTreeMap<usize, Group>) -> Option<usize> {
        let group = groups.get(&first)?;
        [[0, 1], [1, 0]].into_iter().find_map(|ways| {
            let [onward, aside] = ways.map(|way| group.goals[way]);
            let node = self.places.binary_search(&onward.node).ok().filter(|&it| it != first)?;
            let second = groups.get(&node)?;
            let is_from_group = |&edge: &usize| {
                group.nodes.contains(&self.graph.edges[edge].from)
                    && self.stretches[edge].goal == onward
            };
            let fits = second.goals.contains(&aside)
                && second.goals[0] != second.goals[1]
                && self.incoming[node].iter().all(is_from_group)
                && group.nodes.len() + second.nodes.len() <= MOST_CONDITIONS
                && self.code.test_key(self.places[first].1) == self.code.test_key(onward.node.1);
            fits.then_some(node)
        })
    }

    /// `is_alone` says that its clause has no other decision.
    pub(super) fn decision(&self, nodes: &[usize], is_alone: bool) -> Decision {
        let last = &self.out[nodes[nodes.len() - 1]];
        let condition = |(place, &node): (usize, &usize)| {
            let edges = [self.out[node][0], self.out[node][1]];
            let next = edges.map(|edge| {
                let later = nodes.iter().position(|&it| it == self.graph.edges[edge].to);
                match later.filter(|&later| later > place) {
                    Some(later) => Next::Condition(later),
                    None if nodes.len() == 1 => Next::Outcome(edge == last[1]),
                    None => {
                        Next::Outcome(self.stretches[edge].goal == self.stretches[last[1]].goal)
                    }
                }
            });
            Condition { line: self.graph.nodes[node].line, name: String::new(), edges, next }
        };
        let conditions = Vec::from_iter(nodes.iter().enumerate().map(condition));
        let line = conditions[0].line;
        let mut decision = Decision { line, name: "a test".into(), conditions, is_oriented: false };
        if let Some((text, token)) = self.code.token_of_test(self.places[nodes[0]].1) {
            decision.name = format!("a test in {}", text.quote(text.clause(token).tokens.clone()));
            match nodes {
                &[node] if is_alone => self.name_simple(&mut decision, node, text, token),
                [_] => {}
                _ => self.name_compound(&mut decision, nodes, text, token),
            }
        }
        for (condition, number) in decision.conditions.iter_mut().zip(1..) {
            if condition.name.is_empty() {
                condition.name = format!("condition {number} of {}", decision.name);
            }
        }
        decision
    }

    fn name_simple(&self, decision: &mut Decision, node: usize, text: &Text, token: usize) {
        let clause = text.clause(token);
        let tested = expression::without_brackets(text, text.tested(clause));
        let is_plain_test = matches!(clause.kind, ClauseKind::If | ClauseKind::Loop)
            && text.word(clause.tokens.start) != "for"
            && expression::operands(text, tested.clone()).len() == 1;
        if !is_plain_test {
            return;
        }
        decision.name = text.quote(tested);
        let condition = &mut decision.conditions[0];
        condition.name.clone_from(&decision.name);
        let only = |holds: &dyn Fn(usize) -> bool| match condition.edges.map(holds) {
            [one, other] if one == other => None,
            [_, second] => Some(second),
        };
        let is_second_true = if clause.kind == ClauseKind::Loop {
            let around = loops::innermost(&self.graph.loops, node);
            around.and_then(|it| only(&|edge| it.nodes.contains(&self.graph.edges[edge].to)))
        } else {
            let body = text.governed(clause);
            let begins_in_body = |blocks: &[usize]| {
                let positions = blocks.iter().flat_map(|&block| self.code.positions(block));
                let mut tokens = positions.filter_map(|position| text.token_at(position));
                tokens.find(|it| !clause.tokens.contains(it)).is_some_and(|it| body.contains(&it))
            };
            only(&|edge| begins_in_body(&[self.stretches[edge].goal.landing]))
                .or_else(|| only(&|edge| begins_in_body(&self.stretches[edge].blocks)))
        };
        if is_second_true == Some(false) {
            condition.edges.reverse();
        }
        decision.is_oriented = is_second_true.is_some();
    }

    /// Looks in the clause for an expression whose operands lead to each other as the tests do.
    fn name_compound(&self, decision: &mut Decision, nodes: &[usize], text: &Text, token: usize) {
        let holds_a_test = |tokens: &Range<usize>| {
            let mut tests =
                nodes.iter().filter_map(|&it| self.code.token_of_test(self.places[it].1));
            tests.any(|(_, token)| tokens.contains(&token))
        };
        let candidates = expression::candidates(text, text.tested(text.clause(token)));
        for tokens in candidates.into_iter().filter(holds_a_test) {
            let operands = expression::operands(text, tokens.clone());
            let oriented = |is_flipped| orient(&decision.conditions, &operands, is_flipped, text);
            if let Some(conditions) = oriented(false).or_else(|| oriented(true)) {
                let name = text.quote(expression::without_brackets(text, tokens));
                *decision =
                    Decision { line: conditions[0].line, name, conditions, is_oriented: true };
                return;
            }
        }
    }
}

/// The conditions with their false outcomes first, if they fit the operands.
fn orient(
    conditions: &[Condition],
    operands: &[Operand],
    is_flipped: bool,
    text: &Text,
) -> Option<Vec<Condition>> {
    let fit = |(condition, operand): (&Condition, &Operand)| {
        let next = condition.next.map(|next| match next {
            Next::Outcome(outcome) => Next::Outcome(outcome != is_flipped),
            later => later,
        });
        let order =
            [[0, 1], [1, 0]].into_iter().find(|it| it.map(|way| next[way]) == operand.next)?;
        Some(Condition {
            line: text.line(operand.tokens.clone().next()?),
            name: text.quote(operand.tokens.clone()),
            edges: order.map(|way| condition.edges[way]),
            next: operand.next,
        })
    };
    (conditions.len() == operands.len())
        .then(|| conditions.iter().zip(operands).map(fit).collect())?
}
