//! The units of data flow: which definitions can reach which uses.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;

use super::{Shape, Unit, Units, never};
use crate::recording::Criterion;
use crate::recording::walks::Finding;
use crate::recording::walks::graph::{Graph, SEQUENCE, Step};

/// Each site that defines a variable, with each site whose use it can reach.
pub fn pairs(graph: &Graph, shape: &Shape) -> BTreeSet<(u32, u32)> {
    let mut sites_of = vec![Vec::new(); graph.variables.len()];
    for (index, site) in graph.sites.iter().enumerate() {
        sites_of[site.variable].push(index);
    }
    let none = FixedBitSet::with_capacity(graph.sites.len());
    let mut masks = vec![none.clone(); graph.variables.len()];
    masks.iter_mut().zip(sites_of).for_each(|(mask, sites)| mask.extend(sites));
    let mask = |site: u32| &masks[graph.sites[site as usize].variable];
    let follow = |edge: usize, mut live: FixedBitSet, visit: &mut dyn FnMut(&FixedBitSet, u32)| {
        for &step in &graph.edges[edge].steps {
            match step {
                Step::Define(site) => {
                    live.difference_with(mask(site));
                    live.insert(site as usize);
                }
                Step::Use(site) => visit(&live, site),
                Step::Call(_) => {}
            }
        }
        live
    };

    let mut reaching = vec![none; graph.nodes.len()];
    let mut pending = BTreeSet::from_iter(0..graph.nodes.len());
    while let Some(node) = pending.pop_first() {
        for &edge in &shape.out[node] {
            let (live, to) =
                (follow(edge, reaching[node].clone(), &mut |_, _| {}), graph.edges[edge].to);
            if !live.is_subset(&reaching[to]) {
                reaching[to].union_with(&live);
                pending.insert(to);
            }
        }
    }
    let mut pairs = BTreeSet::new();
    for (index, edge) in graph.edges.iter().enumerate() {
        follow(index, reaching[edge.from].clone(), &mut |live, usage| {
            pairs.extend((live & mask(usage)).ones().map(|definition| (definition as u32, usage)));
        });
    }
    pairs
}

impl Units<'_> {
    pub(super) fn add_dataflow(&mut self, pairs: &BTreeSet<(u32, u32)>) {
        let graph = self.graph;
        // For each definition: whether each use is in a condition, and whether it was reached.
        let mut uses = BTreeMap::<u32, Vec<(bool, bool)>>::new();
        for &(definition, usage) in pairs {
            let [set, used] = [definition, usage].map(|site| &graph.sites[site as usize]);
            if set.variable == SEQUENCE || set.line == 0 {
                continue;
            }
            let is_covered = self.findings.contains(&Finding::Pair { definition, usage });
            uses.entry(definition).or_default().push((used.is_in_condition, is_covered));
            let (name, never) = (&graph.variables[set.variable], never(is_covered));
            let text =
                format!("`{name}` as set on line {} {never}reached line {}", set.line, used.line);
            let kinds = match used.is_in_condition {
                true => [Criterion::PUses, Criterion::AllPSomeC],
                false => [Criterion::CUses, Criterion::AllCSomeP],
            };
            let (line, other_line) = (set.line, Some(used.line));
            let unit = |criterion, text| Unit {
                criterion,
                line,
                other_line,
                is_covered,
                is_beyond_reach: false,
                text,
            };
            self.list.push(unit(Criterion::DuPairs, text));
            self.list.extend(kinds.map(|criterion| unit(criterion, String::new())));
        }
        for (definition, uses) in uses {
            let line = graph.sites[definition as usize].line;
            let is_covered = uses.iter().any(|&(_, is_covered)| is_covered);
            self.add(Criterion::Defs, line, is_covered, String::new());
            // A definition without uses of the one kind needs some use of the other.
            for (criterion, kind) in [(Criterion::AllPSomeC, true), (Criterion::AllCSomeP, false)] {
                if uses.iter().all(|&(is_in_condition, _)| is_in_condition != kind) {
                    self.add(criterion, line, is_covered, String::new());
                }
            }
        }
    }
}
