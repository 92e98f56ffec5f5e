//! Plans for the pairs of a definition and a use.

use std::collections::{BTreeMap, BTreeSet};

use super::{Goal, MOST_VARIANTS, Planner};
use crate::coverage::criteria::units;
use crate::recording::walks::Finding;
use crate::recording::walks::graph::{SEQUENCE, Step};

impl Planner<'_> {
    pub(super) fn add_pairs(&mut self) {
        let graph = self.graph;
        // By site, the spots whose block ends with its value, or uses the value that it starts with.
        let (mut sets, mut uses) =
            (BTreeMap::<u32, Vec<usize>>::new(), BTreeMap::<u32, Vec<usize>>::new());
        let goal = |definition, usage, spots| Goal {
            finding: Finding::Pair { definition, usage },
            edges: Vec::new(),
            spots,
        };
        for (index, spot) in self.route.spots.iter().enumerate() {
            let (mut values, mut read) = (BTreeMap::new(), BTreeSet::new());
            for &step in self.steps(spot.points[0]) {
                let (Step::Define(site) | Step::Use(site)) = step else { continue };
                match graph.sites[site as usize].variable {
                    SEQUENCE => {}
                    variable if step == Step::Define(site) => _ = values.insert(variable, site),
                    variable => _ = read.insert((values.get(&variable).copied(), site)),
                }
            }
            values.into_values().for_each(|site| sets.entry(site).or_default().push(index));
            for (definition, usage) in read {
                match definition {
                    Some(definition) => self.add(vec![index], goal(definition, usage, vec![index])),
                    None => uses.entry(usage).or_default().push(index),
                }
            }
        }
        for (definition, usage) in units::pairs(graph, &self.shape) {
            let (Some(sets), Some(uses)) = (sets.get(&definition), uses.get(&usage)) else {
                continue;
            };
            for &used in uses.iter().take(MOST_VARIANTS) {
                for &set in sets.iter().take(MOST_VARIANTS) {
                    if let Some(probes) = self.search.for_pair(definition, set, used) {
                        self.add(probes, goal(definition, usage, vec![set, used]));
                    }
                }
            }
        }
    }
}
