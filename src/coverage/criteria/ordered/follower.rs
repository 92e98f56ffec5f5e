//! What a few probes prove: that which holds on every way from one hit to the next.
//!
//! Between two hits with one frame, the call may have gone any way that passes no probe. It may also
//! have ended unseen, by a return, an exception or a `longjmp`, and another have begun in its place.
//! So the ways from the function's entry and handlers always count too.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::{Point, Route};
use crate::coverage::criteria::Walk;
use crate::coverage::criteria::known::Known;
use crate::coverage::criteria::walk::Rules;
use crate::recording::walks::graph::{ENTRY, Graph};
use crate::recording::walks::{Asked, Finding};

/// One hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub spot: usize,
    /// Of the call's frame.
    pub base: u64,
    /// The edge that a test chose, if the registers tell.
    pub edge: Option<usize>,
}

/// What holds on all the ways to a point.
#[derive(Clone)]
struct State {
    walk: Walk,
    /// Leaves out most of what is known already.
    found: BTreeSet<Finding>,
}

/// Where a call stands after a hit: each point that it may be at, and the edge that it takes.
#[derive(Clone, PartialEq)]
struct Position {
    walks: Vec<(usize, Walk)>,
    edge: Option<usize>,
}

pub struct Follower {
    rules: Rules,
    route: Arc<Route>,
    known: Known,
    /// By point, what holds there without any probe.
    always: BTreeMap<usize, State>,
}

impl Follower {
    /// It finds the edges that were taken whatever is asked, as they tell which plans can succeed.
    pub fn new(graph: Arc<Graph>, route: Arc<Route>, asked: Asked) -> Self {
        let rules = Rules::new(graph, Asked { conditions: true, ..asked });
        let mut follower = Self { rules, route, known: Known::default(), always: BTreeMap::new() };
        let mut everywhere = FixedBitSet::with_capacity(follower.route.points.len());
        everywhere.insert_range(..);
        follower.always = follower.flow(None, &[], &everywhere);
        follower
    }

    pub fn would_gain(&self, finding: &Finding) -> bool {
        self.known.would_gain(finding)
    }

    /// Some call has passed the spot. Each of these methods returns the findings that are new.
    pub fn passed(&mut self, spot: usize) -> Vec<Finding> {
        let states = at(&self.always, &self.route.spots[spot].points);
        self.conclude(states, None).1
    }

    /// Some call has taken the edge.
    pub fn took(&mut self, edge: usize) -> Vec<Finding> {
        let first = &self.route.points[self.route.edges[edge].start];
        self.conclude(at(&self.always, &first.previous), Some(edge)).1
    }

    /// Takes all the passes of one thread over the `probes` in some stretch of time, in order.
    pub fn follow(&mut self, probes: &[usize], sightings: &[Sighting]) -> Vec<Finding> {
        let (mut calls, mut news) = (FxHashMap::<u64, Position>::default(), Vec::new());
        // Busy code makes the same few moves again and again.
        let mut moves: Vec<(Option<Position>, usize, Position)> = Vec::new();
        for &Sighting { spot, base, edge } in sightings {
            let before = calls.remove(&base);
            let same =
                moves.iter().position(|it| (it.1, it.2.edge) == (spot, edge) && it.0 == before);
            let index = same.unwrap_or_else(|| {
                let states = self.states_at(spot, before.as_ref(), probes);
                let (after, found) = self.conclude(states, edge);
                news.extend(found);
                moves.push((before, spot, after));
                moves.len() - 1
            });
            calls.insert(base, moves[index].2.clone());
        }
        news
    }

    /// A call that has had no hit yet may have been anywhere when the probes were armed.
    fn states_at(
        &self,
        spot: usize,
        before: Option<&Position>,
        probes: &[usize],
    ) -> Vec<(usize, State)> {
        let (route, goals) = (&self.route, &self.route.spots[spot].points);
        if before.is_none() {
            return at(&self.always, goals);
        }
        let mut region = FixedBitSet::with_capacity(route.points.len());
        let mut pending = goals.clone();
        while let Some(point) = pending.pop() {
            if !region.put(point) {
                let previous = route.points[point].previous.iter();
                pending.extend(previous.filter(|&&it| !route.is_probed(it, probes)));
            }
        }
        at(&self.flow(before, probes, &region), goals)
    }

    /// The state at each point of the region that a call can get to without passing a probe.
    fn flow(
        &self,
        from: Option<&Position>,
        probes: &[usize],
        region: &FixedBitSet,
    ) -> BTreeMap<usize, State> {
        let points = &self.route.points;
        let (mut states, mut pending) = (BTreeMap::<usize, State>::new(), BTreeSet::new());
        let fresh = |walk| State { walk, found: BTreeSet::new() };
        let mut arrivals = Vec::new();
        for point in region.ones().filter(|&point| points[point].is_source) {
            let is_entry = point == self.route.edges[self.rules.shape.out[ENTRY][0]].start;
            arrivals
                .push((point, fresh(if is_entry { self.rules.begin() } else { Walk::default() })));
        }
        if let Some(Position { walks, edge }) = from {
            let is_open =
                |&&next: &&usize| region[next] && edge.is_none_or(|it| it == points[next].edge);
            for (point, walk) in walks {
                let next = points[*point].next.iter().filter(is_open);
                arrivals.extend(next.map(|&next| (next, fresh(walk.clone()))));
            }
        }
        loop {
            for (point, state) in arrivals.drain(..) {
                let state = self.pass(point, state);
                let has_changed = match states.entry(point) {
                    Entry::Occupied(known) => known.into_mut().keep_common(&state),
                    Entry::Vacant(new) => {
                        new.insert(state);
                        true
                    }
                };
                if has_changed && !self.route.is_probed(point, probes) {
                    pending.insert(point);
                }
            }
            let Some(point) = pending.pop_first() else { return states };
            let next = points[point].next.iter().filter(|&&next| region[next]);
            arrivals.extend(next.map(|&next| (next, states[&point].clone())));
        }
    }

    fn pass(&self, point: usize, mut state: State) -> State {
        let Point { edge, ref steps, .. } = self.route.points[point];
        let (rules, walk, mut found) = (&self.rules, &mut state.walk, Vec::new());
        if point == self.route.edges[edge].start {
            rules.depart(walk, edge, &mut found);
        }
        for &step in &rules.graph.edges[edge].steps[steps.clone()] {
            rules.step(walk, step, &mut found);
        }
        if point + 1 == self.route.edges[edge].end {
            rules.arrive(walk, edge, &mut found);
        }
        state.found.extend(found.into_iter().filter(|it| !self.known.findings().contains(it)));
        state
    }

    /// A call is in one of these states, and then takes the `edge`.
    fn conclude(
        &mut self,
        states: Vec<(usize, State)>,
        edge: Option<usize>,
    ) -> (Position, Vec<Finding>) {
        let (mut walks, mut common) = (Vec::new(), None::<BTreeSet<Finding>>);
        for (point, State { walk, mut found }) in states {
            if let Some(edge) = edge {
                let mut chosen = Vec::new();
                self.rules.depart(&mut walk.clone(), edge, &mut chosen);
                found.extend(chosen);
            }
            found.retain(|it| common.as_ref().is_none_or(|common| common.contains(it)));
            common = Some(found);
            walks.push((point, walk));
        }
        let news = common.into_iter().flatten().filter(|it| self.known.add(it)).collect();
        (Position { walks, edge }, news)
    }
}

impl State {
    /// Returns whether anything was lost.
    fn keep_common(&mut self, other: &Self) -> bool {
        let known = self.found.len();
        self.found.retain(|it| other.found.contains(it));
        self.walk.keep_common(&other.walk) || self.found.len() < known
    }
}

fn at(states: &BTreeMap<usize, State>, points: &[usize]) -> Vec<(usize, State)> {
    points.iter().filter_map(|&point| Some((point, states.get(&point)?.clone()))).collect()
}
