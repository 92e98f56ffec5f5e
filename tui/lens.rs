//! The profile as the user has narrowed it: to one thread, to the last few seconds, or both.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;
use sampcov::analysis::Profile;
use sampcov::analysis::profile::{Filter, Focus, Grouping, Hotspot, RunThread, Spot};

use super::picture::Picture;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Narrowing {
    pub thread: Option<RunThread>,
    pub recent: bool,
}

pub struct Lens {
    pub profile: Arc<Profile>,
    pub narrowed: bool,
    /// No two lenses have the same.
    pub version: u64,
}

impl Lens {
    pub fn new(picture: &Picture, Narrowing { thread, recent }: Narrowing) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let samples = picture.sampling().filter(|_| recent).map(|live| &live.recent);
        let narrowed = samples.is_some() || thread.is_some();
        let profile = match narrowed {
            true => {
                Profile::filtered(&picture.recording, Filter { samples, thread, focus: Focus::ALL })
                    .into()
            }
            false => picture.profile.clone(),
        };
        Self { profile, narrowed, version: MADE.fetch_add(1, Ordering::Relaxed) }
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
