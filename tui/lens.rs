//! The profile as the user has narrowed it: to one thread, and to a period or the last few seconds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;
use sampcov::analysis::Profile;
use sampcov::analysis::profile::{
    Filter, Focus, Grouping, Hotspot, Moment, Period, RunThread, Spot,
};
use sampcov::recording::Thread;

use super::picture::{Picture, profile};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Narrowing {
    /// Chosen in the dashboard. `--thread` sets `focus.tid` instead, which may be of several runs.
    pub thread: Option<RunThread>,
    /// Never set along with a period.
    pub recent: bool,
    pub focus: Focus,
}

impl Narrowing {
    pub fn set_thread(&mut self, thread: Option<RunThread>) {
        (self.thread, self.focus.tid) = (thread, None);
    }

    pub fn set_period(&mut self, period: Option<Period>) {
        (self.focus.period, self.recent) = (period, false);
    }

    pub fn has_thread(self) -> bool {
        self.thread.is_some() || self.focus.tid.is_some()
    }

    pub fn chooses(self, id: RunThread, thread: &Thread) -> bool {
        self.thread == Some(id) || self.focus.tid == Some(thread.tid)
    }

    /// Keeps the period true to a live recording, whose slices widen as it grows, and whose time
    /// starts anew when it is rotated.
    pub fn follow(&mut self, old: &Picture, new: &Picture) {
        self.recent &= new.sampling().is_some();
        let period = self.focus.period.filter(|_| old.started() == new.started());
        self.focus.period = period.and_then(|Period { from, to }| {
            let [from, to] = [from, to].map(|time| Some(Moment::AfterStart(time)));
            Period::between(&new.recording, from, to).ok()
        });
    }
}

pub struct Lens {
    pub profile: Arc<Profile>,
    /// Some samples may be left out.
    pub narrowed: bool,
    /// Small shares are rougher than their samples suggest.
    pub thinned: bool,
    /// No two lenses have the same.
    pub version: u64,
}

impl Lens {
    pub fn new(
        picture: &Picture,
        narrowing @ Narrowing { thread, recent, focus }: Narrowing,
    ) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let samples = picture.sampling().filter(|_| recent).map(|live| &live.recent);
        let is_chosen = samples.is_some() || narrowing.has_thread() || focus.period.is_some();
        let profile = match is_chosen || focus.show_idle && picture.profile.hidden_threads() > 0 {
            true => profile(&picture.recording, Filter { samples, thread, focus }),
            false => picture.profile.clone(),
        };
        Self {
            narrowed: is_chosen || profile.hidden_threads() > 0,
            thinned: profile.is_thinned(&picture.recording),
            version: MADE.fetch_add(1, Ordering::Relaxed),
            profile,
        }
    }

    pub fn why_empty(&self, picture: &Picture) -> &'static str {
        if self.narrowed { "No samples pass the filter." } else { picture.why_no_time() }
    }

    /// The index of the hotspot that is, or has become, this spot.
    pub fn find(&self, grouping: Grouping, spot: &Spot) -> Option<usize> {
        let hotspots = || self.profile.hotspots(grouping).iter();
        let exact = hotspots().position(|hotspot| hotspot.spot == *spot);
        exact.or_else(|| hotspots().position(|hotspot| has_become(spot, &hotspot.spot)))
    }

    /// A hotspot's lines, each with its hottest address; without lines, its addresses. Those to
    /// blame come first: by their own time, unless the hotspot mostly waits for its callees.
    pub fn parts(&self, grouping: Grouping, index: usize) -> Vec<Hotspot> {
        let whole = &self.profile.hotspots(grouping)[index];
        let by_own = whole.own.nanos >= whole.total.nanos / 4;
        let [mut lines, mut addresses] = [Grouping::Line, Grouping::Address].map(|parts| {
            let mut parts = self.profile.inside(grouping, index, parts);
            if !by_own {
                parts.sort_by_key(|part| std::cmp::Reverse(part.total.nanos));
            }
            parts
        });
        if lines.iter().all(|line| line.spot.source.is_none()) {
            addresses.retain(|part| part.spot.address.is_some());
            return addresses;
        }
        let hottest = addresses.iter().rev().map(|part| (&part.spot.source, part.spot.address));
        let hottest: FxHashMap<_, _> = hottest.collect();
        for Hotspot { spot, .. } in &mut lines {
            spot.address = hottest.get(&spot.source).copied().flatten();
        }
        lines
    }
}

/// Whether two spots are the same, though debug info may have given the later one a source.
pub fn has_become(old: &Spot, new: &Spot) -> bool {
    (old.module, old.address) == (new.module, new.address)
        && (old.source.is_none() || old.source == new.source)
        && old.name == new.name
}
