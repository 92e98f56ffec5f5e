//! Plans for acyclic paths, whole calls and linear code sequences.

use std::collections::{BTreeMap, BTreeSet};

use super::{MOST_VARIANTS, Planner, Trail, is_choice};
use crate::coverage::criteria::rank::Basis;
use crate::recording::walks::Finding;
use crate::recording::walks::graph::{ENTRY, NodeKind, SEQUENCE, Step};

impl Planner<'_> {
    /// The acyclic paths, and enough whole calls for a basis: those paths, and one call over each edge.
    pub(super) fn add_paths(&mut self) {
        let (graph, mut basis) = (self.graph, Basis::default());
        let is_exit = |node: usize| graph.nodes[node].kind == NodeKind::Exit;
        let mut calls = BTreeSet::new();
        for path in self.shape.acyclic_paths(graph).unwrap_or_default() {
            if graph.edges[path[0]].from != ENTRY {
                self.add_path_from_head(&path);
            } else if let Some(probes) = self.probes(self.trail(&path)) {
                self.add(probes, self.goal(Finding::Path(path.clone()), &path));
                if is_exit(graph.edges[path[path.len() - 1]].to) && basis.add(&self.counts(&path)) {
                    calls.insert(path);
                }
            }
        }
        for (index, edge) in graph.edges.iter().enumerate() {
            let before = self.shortest(ENTRY, &|node| node == edge.from);
            let halves = before.zip(self.shortest(edge.to, &is_exit));
            calls.extend(halves.map(|(before, after)| [before, vec![index], after].concat()));
        }
        for call in calls {
            if let Some(probes) = self.probes(self.trail(&call)) {
                self.add(probes, self.goal(Finding::Call(self.counts(&call)), &call));
            }
        }
    }

    /// Such a path begins only when the call has come round the loop.
    fn add_path_from_head(&mut self, path: &[usize]) {
        let first = &self.route.points[self.route.edges[path[0]].start];
        let edge_of = |point: usize| self.route.points[point].edge;
        let (round, barred): (Vec<usize>, Vec<usize>) =
            first.previous.iter().partition(|&&it| self.shape.back[edge_of(it)]);
        for back in Vec::from_iter(round.into_iter().take(MOST_VARIANTS).map(edge_of)) {
            let edges = [&[back], path].concat();
            let mut trail = Trail { barred: barred.clone(), ..self.trail(&edges) };
            trail.start += self.route.edges[back].len();
            if let Some(probes) = self.probes(trail) {
                self.add(probes, self.goal(Finding::Path(path.to_vec()), &edges));
            }
        }
    }

    fn counts(&self, call: &[usize]) -> Vec<(usize, u32)> {
        let mut counts = BTreeMap::new();
        for &edge in call.iter().filter(|&&it| is_choice(self.graph, it)) {
            *counts.entry(edge).or_default() += 1;
        }
        Vec::from_iter(counts)
    }

    /// From each jump's target, follows the code that falls through to each jump that is taken.
    pub(super) fn add_sequences(&mut self) {
        let (graph, points) = (self.graph, &self.route.points);
        let is_own = |site: u32| graph.sites[site as usize].variable == SEQUENCE;
        let jump = |steps: &[Step]| {
            steps.iter().find_map(|&it| {
                if let Step::Use(site) = it { is_own(site).then_some(site) } else { None }
            })
        };
        for (first, point) in points.iter().enumerate() {
            let steps = self.steps(first);
            let start = steps.iter().enumerate().find_map(|(at, &step)| match step {
                Step::Define(site) if is_own(site) => Some((site, &steps[at..])),
                _ => None,
            });
            let Some((definition, rest)) = start else { continue };
            let mut lead = self.trail(&[point.edge]).points;
            lead.truncate(lead.len() - (self.route.edges[point.edge].end - first));
            let mut seen = BTreeSet::from([first]);
            let mut pending = vec![(vec![first], jump(rest))];
            while let Some((way, usage)) = pending.pop() {
                let Some(usage) = usage else {
                    let next = points[way[way.len() - 1]].next.iter();
                    let next = next.filter(|&&it| seen.insert(it));
                    pending
                        .extend(next.map(|&it| ([&way[..], &[it]].concat(), jump(self.steps(it)))));
                    continue;
                };
                let mut edges = Vec::from_iter(way.iter().map(|&it| points[it].edge));
                edges.dedup();
                let points = [&lead[..], &way].concat();
                if let Some(probes) =
                    self.probes(Trail { points, start: lead.len(), barred: Vec::new() })
                {
                    self.add(probes, self.goal(Finding::Pair { definition, usage }, &edges));
                }
            }
        }
    }
}
