//! Chooses, for each finding that a function's units need, probes that can prove it.

mod pairs;
mod paths;

use std::collections::{BTreeMap, VecDeque};

use super::Route;
use super::cuts::{Search, Trail};
use crate::arch::DEBUG_REGISTERS;
use crate::coverage::criteria::Shape;
use crate::coverage::criteria::units::{self, MANY_RUNS};
use crate::recording::walks::graph::{ENTRY, Graph, Loop, Next, NodeKind, Step};
use crate::recording::walks::{Asked, Finding};

/// How many of a loop's back edges, or of the blocks that hold one site, get plans.
const MOST_VARIANTS: usize = 3;

/// One set of probes.
#[derive(Debug)]
pub struct Plan {
    pub spots: Vec<usize>,
    pub goals: Vec<Goal>,
}

/// A finding, which is not worth waiting for until these edges and spots are known to have run.
#[derive(Debug)]
pub struct Goal {
    pub finding: Finding,
    pub edges: Vec<usize>,
    pub spots: Vec<usize>,
}

struct Planner<'a> {
    graph: &'a Graph,
    route: &'a Route,
    shape: Shape,
    search: Search<'a>,
    plans: BTreeMap<Vec<usize>, Vec<Goal>>,
}

/// A finding that no plan has is beyond the reach of probes.
pub fn plan(graph: &Graph, route: &Route, asked: Asked) -> Vec<Plan> {
    let shape = Shape::new(graph);
    let entry = route.points[route.edges[shape.out[ENTRY][0]].start].spot;
    let search = Search::new(graph, route, entry);
    let mut planner = Planner { graph, route, shape, search, plans: BTreeMap::new() };
    for edge in (0..graph.edges.len()).filter(|&it| is_choice(graph, it)) {
        planner.add_choices(Finding::Edge(edge), &[edge]);
    }
    if asked.conditions {
        planner.add_ways();
    }
    if asked.loops {
        graph.loops.iter().enumerate().for_each(|(index, it)| _ = planner.add_stays(index, it));
    }
    if asked.paths {
        planner.add_paths();
        planner.add_sequences();
    }
    if asked.dataflow {
        planner.add_pairs();
    }
    planner.plans.into_iter().map(|(spots, goals)| Plan { spots, goals }).collect()
}

fn is_choice(graph: &Graph, edge: usize) -> bool {
    graph.nodes[graph.edges[edge].from].kind == NodeKind::Test
}

impl<'a> Planner<'a> {
    fn add(&mut self, mut probes: Vec<usize>, goal: Goal) {
        probes.sort_unstable();
        probes.dedup();
        if probes.len() <= DEBUG_REGISTERS {
            self.plans.entry(probes).or_default().push(goal);
        }
    }

    fn goal(&self, finding: Finding, edges: &[usize]) -> Goal {
        let is_needed = |&it: &usize| is_choice(self.graph, it) && finding != Finding::Edge(it);
        let needed = edges.iter().copied().filter(is_needed).collect();
        Goal { finding, edges: needed, spots: Vec::from_iter(self.spot_before(edges[0])) }
    }

    fn point_before(&self, edge: usize) -> Option<usize> {
        self.route.points[self.route.edges[edge].start].previous.first().copied()
    }

    /// That of the test which the edge leaves.
    fn spot_before(&self, edge: usize) -> Option<usize> {
        self.route.points[self.point_before(edge)?].spot
    }

    fn spots_on(&self, edge: usize) -> impl DoubleEndedIterator<Item = usize> + use<'a> {
        self.route.points[self.route.edges[edge].clone()].iter().filter_map(|it| it.spot)
    }

    /// The whole of the edges, after the point before them.
    fn trail(&self, edges: &[usize]) -> Trail {
        let before = self.point_before(edges[0]);
        let own = edges.iter().flat_map(|&edge| self.route.edges[edge].clone());
        let points = before.into_iter().chain(own).collect();
        Trail { points, start: usize::from(before.is_some()), barred: Vec::new() }
    }

    /// The probes for a trail that goes on from its end to the next spot.
    fn probes(&mut self, mut trail: Trail) -> Option<Vec<usize>> {
        for _ in 0..self.route.points.len() {
            let last = &self.route.points[*trail.points.last()?];
            match last.next[..] {
                _ if last.spot.is_some() => return self.search.for_trail(&trail),
                [next] => trail.points.push(next),
                _ => break,
            }
        }
        None
    }

    /// For a finding that is made as the last of the edges is chosen. A probe after that test is
    /// hit less often than one on it.
    fn add_choices(&mut self, finding: Finding, edges: &[usize]) {
        let last = edges[edges.len() - 1];
        let [after, at_test] = [1, 0].map(|kept| {
            let mut trail = self.trail(edges);
            trail.points.truncate(trail.points.len() - self.route.edges[last].len() + kept);
            let decides = self.spot_before(last).is_some_and(|it| self.route.spots[it].decides);
            (kept == 1 || decides).then(|| self.probes(trail)).flatten()
        });
        if let Some(probes) = after.into_iter().chain(at_test).min_by_key(Vec::len) {
            self.add(probes, self.goal(finding, edges));
        }
    }

    fn add_ways(&mut self) {
        let decisions = self.graph.decisions.iter().enumerate();
        for (index, decision) in decisions.filter(|(_, it)| it.conditions.len() > 1) {
            for way in units::ways(decision).unwrap_or_default() {
                let (mut next, mut edges) = (Next::Condition(0), Vec::new());
                while let Next::Condition(place) = next {
                    let value = usize::from(way.value(place) == Some(true));
                    edges.push(decision.conditions[place].edges[value]);
                    next = decision.conditions[place].next[value];
                }
                self.add_choices(
                    Finding::Evaluation { decision: index, way },
                    &self.joined(&edges),
                );
            }
        }
    }

    /// The edges, with those that the compiler's own tests put between them.
    fn joined(&self, edges: &[usize]) -> Vec<usize> {
        let mut all = vec![edges[0]];
        for pair in edges.windows(2) {
            let (from, to) = (self.graph.edges[pair[0]].to, self.graph.edges[pair[1]].from);
            all.extend(self.shortest(from, &|node| node == to).into_iter().flatten());
            all.push(pair[1]);
        }
        all
    }

    /// Probes on each way into the loop, on its first test, and on one way out.
    fn add_stays(&mut self, in_loop: usize, found: &Loop) -> Option<()> {
        let (graph, is_inside) = (self.graph, |node: usize| found.nodes.contains(&node));
        let edges = || graph.edges.iter().enumerate();
        let entering = edges().filter(|(_, it)| it.to == found.head && !is_inside(it.from));
        let guard = |(edge, _)| self.spots_on(edge).next_back().or_else(|| self.spot_before(edge));
        let mut probes: Vec<usize> = entering.map(guard).collect::<Option<_>>()?;
        probes.push(self.spots_on(*self.shape.out[found.head].first()?).next_back()?);
        for (exit, _) in edges().filter(|(_, it)| is_inside(it.from) && !is_inside(it.to)) {
            let test = self.spot_before(exit).filter(|&it| self.route.spots[it].decides);
            let Some(end) = test.or_else(|| self.spots_on(exit).next()) else { continue };
            for runs in u8::from(found.into_body.is_empty())..=MANY_RUNS {
                let goal = self.goal(Finding::Stay { in_loop, runs }, &[exit]);
                self.add([&probes[..], &[end]].concat(), goal);
            }
        }
        Some(())
    }

    /// The edges of a shortest way to a node that `is_goal` accepts.
    fn shortest(&self, from: usize, is_goal: &dyn Fn(usize) -> bool) -> Option<Vec<usize>> {
        let (mut came_by, mut pending) = (BTreeMap::from([(from, None)]), VecDeque::from([from]));
        while let Some(node) = pending.pop_front() {
            if is_goal(node) {
                let earlier = |&edge: &usize| came_by[&self.graph.edges[edge].from];
                let mut edges = Vec::from_iter(std::iter::successors(came_by[&node], earlier));
                edges.reverse();
                return Some(edges);
            }
            for &edge in &self.shape.out[node] {
                let to = self.graph.edges[edge].to;
                came_by.entry(to).or_insert_with(|| {
                    pending.push_back(to);
                    Some(edge)
                });
            }
        }
        None
    }

    fn steps(&self, point: usize) -> &'a [Step] {
        let point = &self.route.points[point];
        &self.graph.edges[point.edge].steps[point.steps.clone()]
    }
}
