//! Lists what happens along each edge: definitions, uses, jumps and calls.

use std::collections::BTreeSet;
use std::ops::Range;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::Draft;
use super::code::Code;
use super::text::ClauseKind;
use crate::arch::{Access, Slot};
use crate::cfg::Exit;
use crate::recording::walks::graph::{NodeKind, SEQUENCE, Site, Step};

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Line { variable: usize, line: u32 },
    Start { block: usize },
    Jump { from: usize, to: Option<usize> },
}

#[derive(Default)]
struct Sites(IndexMap<Key, Site, FxBuildHasher>);

impl Sites {
    fn index(&mut self, key: Key, variable: usize, line: u32, is_in_condition: bool) -> u32 {
        let entry = self.0.entry(key);
        let index = entry.index() as u32;
        entry.or_insert(Site { variable, line, is_in_condition }).is_in_condition |=
            is_in_condition;
        index
    }
}

impl Draft<'_> {
    pub(super) fn add_steps(&mut self) {
        let (code, mut sites) = (self.code, Sites::default());
        let in_blocks = self.steps_of_blocks(&mut sites);
        let own_line = self.graph.line;
        let line =
            |position: Option<crate::binary::Position>| position.map_or(own_line, |it| it.line);
        let start = |sites: &mut Sites, block| {
            let line = line(code.positions(block).next());
            Step::Define(sites.index(Key::Start { block }, SEQUENCE, line, false))
        };
        let jump = |sites: &mut Sites, from, to| {
            let line = line(code.positions(from).next_back());
            Step::Use(sites.index(Key::Jump { from, to }, SEQUENCE, line, false))
        };
        for (edge, stretch) in self.graph.edges.iter_mut().zip(&mut self.stretches) {
            let (kind, last) = stretch.goal.node;
            if self.places[edge.from].0 == NodeKind::Entry {
                edge.steps.push(start(&mut sites, 0));
            }
            let mut before = stretch.after;
            let head = (kind == NodeKind::LoopHead).then_some((last, &[][..]));
            for (block, steps) in
                stretch.blocks.iter().map(|&it| (it, &in_blocks[it][..])).chain(head)
            {
                if let Some(from) = before.replace(block)
                    && code.blocks[from].table.end() != code.blocks[block].table.start
                {
                    edge.steps
                        .extend([jump(&mut sites, from, Some(block)), start(&mut sites, block)]);
                }
                edge.steps.extend(steps);
                stretch.ends.push(edge.steps.len());
            }
            stretch.ends.truncate(stretch.blocks.len());
            if kind == NodeKind::Exit {
                edge.steps.push(jump(&mut sites, last, None));
                stretch.ends.last_mut().into_iter().for_each(|end| *end += 1);
            }
        }
        self.graph.sites = sites.0.into_values().collect();
    }

    fn steps_of_blocks(&mut self, sites: &mut Sites) -> Vec<Vec<Step>> {
        let code = self.code;
        let accesses = Vec::from_iter(code.blocks.iter().map(|it| it.code.accesses(code.frame)));
        let variables = followed(code, accesses.iter().flatten().map(|it| (it.1, it.2, it.3)));
        let names = variables.iter().map(|(_, name)| name.to_string());
        self.graph.variables = [String::new()].into_iter().chain(names).collect();
        let tests = (0..self.places.len()).filter(|&node| self.is_written(node));
        let tests = BTreeSet::from_iter(tests.map(|node| self.places[node].1));
        let is_head = |&&block: &&usize| {
            code.clause_of_test(block).is_some_and(|it| it.kind != ClauseKind::Plain)
        };
        let heads =
            FxHashSet::from_iter(tests.iter().filter(is_head).filter_map(|&it| code.test_key(it)));

        let mut all = Vec::new();
        for (index, (block, accesses)) in code.blocks.iter().zip(accesses).enumerate() {
            let own_test = tests.contains(&index).then(|| code.test_key(index)).flatten();
            let (mut steps, mut last) = (Vec::new(), None);
            for (address, slot, _, access) in accesses {
                let found = variables.iter().position(|(slots, _)| slots.contains(&slot));
                let Some(variable) = found.map(|found| found + 1) else { continue };
                last = code.position(address).or(last);
                let Some(position) = last.or_else(|| code.positions(index).next()) else {
                    // A definition on no line still ends the one before it.
                    let site = sites.index(Key::Line { variable, line: 0 }, variable, 0, false);
                    steps.extend((access == Access::Write).then_some(Step::Define(site)));
                    continue;
                };
                let (key, line) = (code.clause_key(position), position.line);
                let is_tested =
                    access == Access::Read && (heads.contains(&key) || Some(key) == own_test);
                let site = sites.index(Key::Line { variable, line }, variable, line, is_tested);
                steps.push(if access == Access::Read {
                    Step::Use(site)
                } else {
                    Step::Define(site)
                });
            }
            let returns = matches!(block.table.exit, Exit::Call(_)) && !block.next.is_empty();
            if returns && (code.has_reentry || steps.iter().any(|it| matches!(it, Step::Use(_)))) {
                steps.push(Step::Call(index as u32));
            }
            all.push(steps);
        }
        all
    }
}

/// The scalars that only this function's own instructions can change, each with its slots.
fn followed<'a>(
    code: &Code<'a>,
    accesses: impl Iterator<Item = (Slot, u64, Access)>,
) -> Vec<(Range<Slot>, &'a str)> {
    let accesses = FxHashSet::from_iter(accesses.map(|(slot, size, access)| {
        (slot..slot.saturating_add(size as i64), access == Access::AddressTaken)
    }));
    let scalars = code.variables.iter().filter_map(|&(slot, scalar)| {
        scalar.map(|(name, size)| (slot..slot.saturating_add(size as i64), name))
    });
    let is_private = |(own, _): &(Range<Slot>, _)| {
        let escapes = |(other, is_address): &(Range<Slot>, bool)| {
            let overlaps = other.start < own.end && own.start < other.end;
            overlaps && (*is_address || other.start < own.start || own.end < other.end)
        };
        let sharers = code.variables.iter().filter(|(slot, _)| own.contains(slot));
        sharers.count() == 1 && !accesses.iter().any(escapes)
    };
    scalars.filter(is_private).collect()
}
