//! Callers and lines of all functions at once, for a report that cannot ask about one at a time.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Profile;
use super::stacks::Outermost;
use crate::recording::Weight;

/// The time that passes from one function to another. Both are indexes into `Profile::functions`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallEdge {
    pub caller: u32,
    pub callee: u32,
    /// Recursion counts once.
    pub total: Weight,
}

impl Profile {
    /// Every pair of different functions of which one calls the other, most time first.
    pub fn call_edges(&self) -> Vec<CallEdge> {
        let chains = &self.sites.chains;
        let mut sums = FxHashMap::<(u32, u32), Outermost>::default();
        for node in &self.nodes {
            let calling_frame = node.caller.map(|caller| self.nodes[caller as usize].frame);
            let mut above = calling_frame.and_then(|frame| chains.get(frame as usize).last());
            for site in chains.get(node.frame as usize) {
                if let Some(above) = above.filter(|above| above.function != site.function) {
                    sums.entry((above.function, site.function)).or_default().add(node);
                }
                above = Some(site);
            }
        }
        let mut edges: Vec<_> = (sums.into_iter())
            .map(|((caller, callee), sum)| CallEdge { caller, callee, total: sum.total })
            .collect();
        edges.sort_unstable_by_key(|edge| (Reverse(edge.total.nanos), edge.caller, edge.callee));
        edges
    }

    /// For each of `Profile::functions`, its line with the most own time, or else the most total
    /// time, in the file that declares it.
    pub fn hottest_lines(&self) -> Vec<Option<u32>> {
        let mut sums = FxHashMap::<(u32, u32), (Weight, Outermost)>::default();
        for node in &self.nodes {
            let chain = self.sites.chains.get(node.frame as usize);
            for (depth, site) in chain.iter().enumerate() {
                let declared = &self.functions()[site.function as usize].source;
                if let (Some((file, line)), Some((home, _))) = (site.source, declared)
                    && self.sites.files[file as usize] == *home
                {
                    let (own, total) = sums.entry((site.function, line)).or_default();
                    total.add(node);
                    if depth + 1 == chain.len() {
                        *own += node.own;
                    }
                }
            }
        }
        let mut hottest = vec![None; self.functions().len()];
        for ((function, line), (own, sum)) in sums {
            let best = &mut hottest[function as usize];
            *best = (*best).max(Some((own.nanos, sum.total.nanos, Reverse(line))));
        }
        hottest.into_iter().map(|best| best.map(|(_, _, Reverse(line))| line)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::fixture::Code::Do;
    use crate::recording::fixture::Fixture;

    fn profile() -> Profile {
        let fixture = Fixture::new("/srv/app")
            .function("main", "/a.c", &[Do(1), Do(2), Do(3)])
            .function("walk", "/a.c", &[Do(11), Do(12), Do(13)])
            .function("visit", "/a.c", &[Do(21), Do(22)])
            .samples("app", &[("main", 2), ("walk", 12), ("visit", 22)], 40)
            .samples("app", &[("main", 3), ("walk", 11), ("walk", 13)], 2)
            .samples(
                "app",
                &[("main", 2), ("walk", 12), ("visit", 21), ("walk", 12), ("visit", 22)],
                5,
            );
        Profile::new(&fixture.build())
    }

    #[test]
    fn an_edge_counts_recursion_once() {
        let profile = profile();
        let name = |function: u32| &*profile.functions()[function as usize].name;
        let edges = (profile.call_edges().into_iter())
            .map(|edge| (name(edge.caller), name(edge.callee), edge.total.samples));
        let expected = [("main", "walk", 47), ("walk", "visit", 45), ("visit", "walk", 5)];
        assert_eq!(Vec::from_iter(edges), expected);
    }

    #[test]
    fn own_time_picks_the_hottest_line_before_total_time() {
        let profile = profile();
        let names = profile.functions().iter().map(|function| &*function.name);
        let lines = Vec::from_iter(names.zip(profile.hottest_lines()));
        assert_eq!(lines, [("main", Some(2)), ("walk", Some(13)), ("visit", Some(22))]);
    }
}
