//! Searches for the few probes that tell one walk from all its rivals.
//!
//! Each search starts with a probe at the walk's end. It looks for a rival that would give the same
//! hits, and tries each of a few probes that would cut that rival off.

use fixedbitset::FixedBitSet;

use super::Route;
use crate::arch::DEBUG_REGISTERS;
use crate::recording::walks::graph::{Graph, Step};

/// A search gives up after it has visited this many points.
const MOST_VISITS: usize = 20_000;
/// How many of the spots before a join, and of the tests, are tried.
const NEAREST: usize = 2;

/// One way through some points.
pub(super) struct Trail {
    pub points: Vec<usize>,
    /// The points before this index only offer places for probes.
    pub start: usize,
    /// The points from which a call must not have come to the start.
    pub barred: Vec<usize>,
}

/// Where a rival comes from.
#[derive(PartialEq)]
enum Origin {
    /// The last hit, or anywhere if there was none.
    Hit,
    Outside,
}

pub(super) struct Search<'a> {
    graph: &'a Graph,
    route: &'a Route,
    /// The first spot of each call.
    entry: Option<usize>,
    visits: usize,
}

/// The spots of which one more is needed, or `None` if there is no rival.
type Lack = Option<Vec<usize>>;

impl<'a> Search<'a> {
    pub fn new(graph: &'a Graph, route: &'a Route, entry: Option<usize>) -> Self {
        Self { graph, route, entry, visits: 0 }
    }

    /// The trail must end at a spot.
    pub fn for_trail(&mut self, trail: &Trail) -> Option<Vec<usize>> {
        let end = self.route.points[*trail.points.last()?].spot?;
        self.smallest(vec![end], &|search, probes| search.lack_of_trail(trail, probes))
    }

    /// For the value that `definition` gives at the spot `set`, and that the spot `used` starts with.
    pub fn for_pair(&mut self, definition: u32, set: usize, used: usize) -> Option<Vec<usize>> {
        self.visits = 0;
        if self.lack_of_pair(definition, None, used, &[]).is_none() {
            return Some(vec![used]);
        }
        let first = if set == used { vec![used] } else { vec![set, used] };
        self.smallest(first, &|search, probes| {
            search.lack_of_pair(definition, Some(set), used, probes)
        })
    }

    fn smallest(
        &mut self,
        mut probes: Vec<usize>,
        lack: &dyn Fn(&mut Self, &[usize]) -> Lack,
    ) -> Option<Vec<usize>> {
        self.visits = 0;
        let is_found =
            (probes.len()..=DEBUG_REGISTERS).any(|most| self.extend(&mut probes, most, lack));
        is_found.then_some(probes)
    }

    fn extend(
        &mut self,
        probes: &mut Vec<usize>,
        most: usize,
        lack: &dyn Fn(&mut Self, &[usize]) -> Lack,
    ) -> bool {
        let Some(candidates) = lack(self, probes) else { return true };
        if probes.len() == most {
            return false;
        }
        for (index, &spot) in candidates.iter().enumerate() {
            if probes.contains(&spot) || candidates[..index].contains(&spot) {
                continue;
            }
            probes.push(spot);
            if self.visits < MOST_VISITS && self.extend(probes, most, lack) {
                return true;
            }
            probes.pop();
        }
        false
    }

    fn lack_of_trail(&mut self, trail: &Trail, probes: &[usize]) -> Lack {
        let (route, way, mut last_hit) = (self.route, &trail.points, None);
        self.visits += way.len();
        for (index, &point) in way.iter().enumerate() {
            let is_probed = route.is_probed(point, probes);
            if index >= trail.start {
                let own = &route.points[point];
                let joining = if index == trail.start { &trail.barred } else { &own.previous };
                let others = joining.iter().filter(|&&it| index == 0 || it != way[index - 1]);
                let mut rivals = Vec::from_iter(others.map(|&it| (it, point)));
                let mut is_entered = index > trail.start && own.is_source;
                let twins =
                    own.spot.filter(|_| is_probed).map_or(&[][..], |it| &route.spots[it].points);
                for &twin in twins.iter().filter(|&&twin| twin != point) {
                    rivals.extend(route.points[twin].previous.iter().map(|&it| (it, twin)));
                    is_entered |= route.points[twin].is_source;
                }
                let hit = last_hit.map(|at: usize| (way[at], way[at + 1], at >= trail.start));
                let origin = if is_entered {
                    Some(Origin::Outside)
                } else {
                    self.origin(rivals, hit, probes)
                };
                if let Some(origin) = origin {
                    return Some(self.candidates(&way[..index], last_hit, origin));
                }
            }
            last_hit = if is_probed { Some(index) } else { last_hit };
        }
        None
    }

    /// Where a call can come from that goes over one of the `moves` without a further hit. `hit` is
    /// the trail's move from its last probe, and whether that spot's other points are ruled out.
    fn origin(
        &mut self,
        mut moves: Vec<(usize, usize)>,
        hit: Option<(usize, usize, bool)>,
        probes: &[usize],
    ) -> Option<Origin> {
        let Some((hit, onward, is_sure)) = hit else {
            return (!moves.is_empty()).then_some(Origin::Hit);
        };
        let points = &self.route.points;
        let mut seen = FixedBitSet::with_capacity(points.len());
        while let Some((from, to)) = moves.pop() {
            self.visits += 1;
            if let Some(spot) = points[from].spot.filter(|it| probes.contains(it)) {
                let looks_alike = !self.route.spots[spot].decides || to == onward;
                let is_there = from == hit || !is_sure && points[hit].spot == Some(spot);
                if is_there && looks_alike {
                    return Some(Origin::Hit);
                }
            } else if points[from].is_source {
                return Some(Origin::Outside);
            } else if !seen.put(from) {
                moves.extend(points[from].previous.iter().map(|&it| (it, from)));
            }
        }
        None
    }

    /// `way` is the trail up to the join.
    fn candidates(&self, way: &[usize], last_hit: Option<usize>, origin: Origin) -> Vec<usize> {
        let spots = |from: usize| way[from..].iter().filter_map(|&it| self.route.points[it].spot);
        let since = spots(last_hit.map_or(0, |it| it + 1));
        let tests = since.clone().filter(|&it| self.route.spots[it].decides);
        let nearest = tests.clone().rev().take(NEAREST).chain(since.rev().take(NEAREST));
        let guards = spots(0).take(1).chain(self.entry).filter(|_| origin == Origin::Outside);
        guards.chain(nearest).chain(tests.take(1)).collect()
    }

    /// Goes back from the use, in search of a way on which the variable has another value.
    fn lack_of_pair(
        &mut self,
        definition: u32,
        set: Option<usize>,
        used: usize,
        probes: &[usize],
    ) -> Lack {
        let (graph, points) = (self.graph, &self.route.points);
        let variable = graph.sites[definition as usize].variable;
        let last_definition = |point: usize| {
            let steps = &graph.edges[points[point].edge].steps[points[point].steps.clone()];
            steps.iter().rev().find_map(|&step| match step {
                Step::Define(site) if graph.sites[site as usize].variable == variable => Some(site),
                _ => None,
            })
        };
        let (mut seen, mut is_reached) = (FixedBitSet::with_capacity(2 * points.len()), false);
        // Each with the point nearest to the use that gives another value.
        let mut pending =
            Vec::from_iter(self.route.spots[used].points.iter().map(|&it| (it, None)));
        while let Some((point, other)) = pending.pop() {
            let spot_of = |other: Option<usize>| points[other?].spot;
            if points[point].is_source {
                return Some(self.entry.into_iter().chain(spot_of(other)).collect());
            }
            for &before in &points[point].previous {
                self.visits += 1;
                let (site, spot) = (last_definition(before), points[before].spot);
                if other.is_none() && site == Some(definition) {
                    is_reached |= set.is_none() || spot == set;
                    continue;
                }
                let other = other.or(site.map(|_| before));
                if other.is_some() && (set.is_none() || spot == set) {
                    return Some(Vec::from_iter(spot_of(other)));
                }
                if !self.route.is_probed(before, probes)
                    && !seen.put(2 * before + usize::from(other.is_some()))
                {
                    pending.push((before, other));
                }
            }
        }
        (!is_reached).then(Vec::new)
    }
}
