//! The units of paths.

use std::collections::BTreeSet;

use super::{Unit, Units, never};
use crate::coverage::criteria::rank::Basis;
use crate::recording::Criterion;
use crate::recording::walks::Finding;
use crate::recording::walks::graph::{ENTRY, NodeKind, SEQUENCE};

impl Units<'_> {
    pub(super) fn add_basis_paths(&mut self) {
        let mut basis = Basis::default();
        for finding in self.findings {
            if let Finding::Call(counts) = finding {
                basis.add(counts);
            }
        }
        let (rank, total) = (basis.rank(), self.shape.independent_paths(self.graph));
        for number in 0..total {
            let text = (number + 1 == total)
                .then(|| format!("this function took {rank} of its {total} independent paths"));
            self.add_whole(Criterion::BasisPaths, number < rank, text.unwrap_or_default());
        }
    }

    pub(super) fn add_acyclic_paths(&mut self) {
        for path in self.shape.acyclic_paths(self.graph).unwrap_or_default() {
            let route = self.route(&path);
            let is_covered = self.findings.contains(&Finding::Path(path));
            let text = format!("a call {}went {route}", never(is_covered));
            self.add_whole(Criterion::AcyclicPaths, is_covered, text);
        }
    }

    pub(super) fn add_sequences(&mut self, pairs: &BTreeSet<(u32, u32)>) {
        for &(definition, usage) in pairs {
            let [start, end] = [definition, usage].map(|site| &self.graph.sites[site as usize]);
            if start.variable == SEQUENCE {
                let is_covered = self.findings.contains(&Finding::Pair { definition, usage });
                let (never, start, end) = (never(is_covered), start.line, end.line);
                let text =
                    format!("a call {never}ran straight from line {start} to a jump on line {end}");
                self.add_whole(Criterion::Lcsaj, is_covered, text);
            }
        }
    }

    fn add_whole(&mut self, criterion: Criterion, is_covered: bool, text: String) {
        self.list.push(Unit {
            criterion,
            line: self.graph.line,
            other_line: None,
            is_covered,
            is_beyond_reach: false,
            text,
        });
    }

    /// The choice at each test, such as "from the entry, with `a` true, to the exit on line 9".
    fn route(&self, path: &[usize]) -> String {
        let (Some(&first), Some(&last)) = (path.first(), path.last()) else { return String::new() };
        let graph = self.graph;
        let (start, end) = (graph.edges[first].from, &graph.nodes[graph.edges[last].to]);
        let mut parts = vec![match start {
            ENTRY => "from the entry".into(),
            head => format!("from the loop on line {}", graph.nodes[head].line),
        }];
        for &index in path {
            let (edge, node) = (&graph.edges[index], &graph.nodes[graph.edges[index].from]);
            let oriented = graph.decisions.iter().filter(|decision| decision.is_oriented);
            let named = oriented.flat_map(|decision| &decision.conditions).find_map(|it| {
                let value = it.edges.iter().position(|&other| other == index)? == 1;
                Some(format!("{} {value} (line {})", it.name, it.line))
            });
            let is_test = node.kind == NodeKind::Test;
            parts.extend(
                named.or_else(|| is_test.then(|| format!("line {} to {}", node.line, edge.line))),
            );
        }
        parts.push(match end.kind {
            NodeKind::Exit => "to the exit".into(),
            _ => format!("back to line {}", end.line),
        });
        parts.join(", ")
    }
}
