//! When a run's samples were taken, in slices of time that widen as the run grows long.

use std::sync::Arc;
use std::time::Duration;

use super::{SampleKey, StackId, Weight};

pub(super) const FIRST_STEP: Duration = Duration::from_millis(250);
/// Past this many slices, each two become one. So they last a second or less for ten minutes.
pub(super) const MOST_SLICES: usize = 600;
/// Past this many entries, of 32 bytes each, in all slices or in one, rare stacks are thinned out.
const MOST_ENTRIES: usize = 64_000;
const MOST_ENTRIES_IN_SLICE: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timeline {
    /// The length of each slice. The first starts with the run.
    pub(super) step: Duration,
    /// Snapshots share the slices that no longer change.
    pub(super) slices: Vec<Arc<Slice>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Slice {
    /// In order of key, each key once.
    pub samples: Vec<(SampleKey, Weight)>,
    /// CPU time that no sample stands for.
    pub unplaced: Duration,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { step: FIRST_STEP, slices: Vec::new() }
    }
}

impl Timeline {
    pub fn step(&self) -> Duration {
        self.step
    }

    pub fn is_empty(&self) -> bool {
        self.slices.is_empty()
    }

    /// Each slice with its start.
    pub fn slices(&self) -> impl Iterator<Item = (Duration, &Slice)> {
        self.slices.iter().zip(0..).map(|(slice, index)| (self.step * index, &**slice))
    }

    pub fn add(&mut self, elapsed: Duration, key: SampleKey, weight: Weight) {
        let slice = self.slice_at(elapsed);
        slice.add(key, weight);
        if slice.samples.len() > MOST_ENTRIES_IN_SLICE {
            slice.thin(MOST_ENTRIES_IN_SLICE / 2);
        }
    }

    /// Spreads time evenly over the stretch in which it was used.
    pub fn add_unplaced(&mut self, mut from: Duration, to: Duration, mut time: Duration) {
        while from < to && !time.is_zero() {
            let index = self.reach(from);
            let end = to.min(self.step * (index as u32 + 1));
            let part = time.mul_f64((end - from).div_duration_f64(to - from)).min(time);
            Arc::make_mut(&mut self.slices[index]).unplaced += part;
            (from, time) = (end, time - part);
        }
    }

    /// Leaves only some samples. Whose a slice's unplaced time is, is not known, so they keep the
    /// part of it that they have of the slice's sampled time.
    pub(super) fn retain(&mut self, is_wanted: impl Fn(&SampleKey) -> bool) {
        for slice in self.slices.iter_mut().map(Arc::make_mut) {
            let sampled = |slice: &Slice| slice.samples.iter().map(|it| it.1.nanos as f64).sum();
            let before: f64 = sampled(slice);
            slice.samples.retain(|(key, _)| is_wanted(key));
            slice.unplaced = slice.unplaced.mul_f64(sampled(slice) / before.max(1.0));
        }
    }

    /// Gives each stack another id.
    pub(super) fn renumber(&mut self, new_id: impl Fn(StackId) -> StackId) {
        for slice in self.slices.iter_mut().map(Arc::make_mut) {
            slice.samples.iter_mut().for_each(|(key, _)| key.stack = new_id(key.stack));
            slice.samples.sort_unstable();
        }
    }

    fn slice_at(&mut self, elapsed: Duration) -> &mut Slice {
        let index = self.reach(elapsed);
        Arc::make_mut(&mut self.slices[index])
    }

    /// Grows to hold that moment, within the limits, and returns the index of its slice.
    fn reach(&mut self, elapsed: Duration) -> usize {
        while elapsed >= self.step * MOST_SLICES as u32 {
            self.join_pairs();
        }
        let index = (elapsed.as_nanos() / self.step.as_nanos()) as usize;
        if index >= self.slices.len() {
            self.limit_entries();
            self.slices.resize_with(index + 1, Arc::default);
        }
        index
    }

    fn join_pairs(&mut self) {
        let mut slices = std::mem::take(&mut self.slices).into_iter();
        while let Some(mut joined) = slices.next() {
            if let Some(second) = slices.next() {
                let first = Arc::make_mut(&mut joined);
                second.samples.iter().for_each(|&(key, weight)| first.add(key, weight));
                first.unplaced += second.unplaced;
                first.samples.shrink_to_fit();
            }
            self.slices.push(joined);
        }
        self.step *= 2;
    }

    fn limit_entries(&mut self) {
        if let Some(last) = self.slices.last_mut().and_then(Arc::get_mut) {
            last.samples.shrink_to_fit();
        }
        if self.slices.iter().map(|slice| slice.samples.len()).sum::<usize>() > MOST_ENTRIES {
            // A quarter of the room is freed, so that this is rare.
            let limit = MOST_ENTRIES * 3 / 4 / self.slices.len();
            for slice in self.slices.iter_mut().filter(|slice| slice.samples.len() > limit) {
                Arc::make_mut(slice).thin(limit);
            }
        }
    }
}

impl Slice {
    fn add(&mut self, key: SampleKey, weight: Weight) {
        match self.samples.binary_search_by_key(&key, |&(key, _)| key) {
            Ok(at) => self.samples[at].1 += weight,
            Err(at) => self.samples.insert(at, (key, weight)),
        }
    }

    /// Keeps at most `limit` entries and all the time, as sampling less often would have.
    fn thin(&mut self, limit: usize) {
        // Waiting is thinned apart, as it can outweigh running a thousand times.
        let (waiting, running): (Vec<_>, Vec<_>) =
            self.samples.iter().partition(|(key, _)| key.waiting);
        let limit = if waiting.is_empty() || running.is_empty() { limit } else { limit / 2 };
        self.samples = [resample(waiting, limit), resample(running, limit)].concat();
        self.samples.sort_unstable();
    }
}

/// Heavy entries stay as they are. Light ones are drawn with a chance in proportion to their time,
/// and share out the time of all light ones, so no stack gains or loses on average.
fn resample(entries: Vec<(SampleKey, Weight)>, limit: usize) -> Vec<(SampleKey, Weight)> {
    if entries.len() <= limit {
        return entries;
    }
    let nanos = |entries: &[(SampleKey, Weight)]| entries.iter().map(|it| it.1.nanos).sum::<u64>();
    let all = nanos(&entries);
    let (mut kept, light): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|(_, weight)| weight.nanos > all / limit as u64);
    let stride = (nanos(&light) / (limit - kept.len()) as u64).max(1);
    // Draws lie a stride apart along the entries' summed time, from a random start.
    let mut position = fastrand::Rng::with_seed(all).u64(..stride);
    for (key, weight) in light {
        position += weight.nanos;
        let draws = position / stride;
        position %= stride;
        kept.extend((draws > 0).then_some((key, Weight { nanos: draws * stride, ..weight })));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::ThreadId;

    const MILLISECOND: Weight = Weight { samples: 1, nanos: 1_000_000 };

    fn key(stack: u32) -> SampleKey {
        SampleKey { stack: StackId(stack), thread: ThreadId(0), waiting: false }
    }

    fn seconds_of(timeline: &Timeline, wanted: impl Fn(Duration, u32) -> bool) -> f64 {
        let entries = timeline.slices().flat_map(|(start, slice)| {
            slice.samples.iter().map(move |(key, weight)| (start, key.stack.0, weight.nanos))
        });
        entries.filter(|it| wanted(it.0, it.1)).map(|it| it.2 as f64 / 1e9).sum()
    }

    #[test]
    fn slices_last_a_second_for_ten_minutes_and_then_widen() {
        let mut timeline = Timeline::default();
        for second in 0..86_400 {
            timeline.add(Duration::from_secs(second), key(0), MILLISECOND);
            assert!(timeline.slices.len() <= MOST_SLICES);
            assert_eq!(timeline.step <= Duration::from_secs(1), second < 600);
        }
        assert!((seconds_of(&timeline, |_, _| true) - 86.4).abs() < 1e-6);
    }

    #[test]
    fn countless_stacks_stay_within_bounds_and_keep_their_time_and_a_spike() {
        let (mut timeline, mut random) = (Timeline::default(), fastrand::Rng::with_seed(1));
        for tick in 0..200_000 {
            let elapsed = Duration::from_micros(tick * 100);
            let is_spike = elapsed.as_secs() == 7 && tick % 2 == 0;
            let stack = if is_spike { 0 } else { random.u32(1..100_000) };
            timeline.add(elapsed, key(stack), MILLISECOND);
        }
        let entries: usize = timeline.slices.iter().map(|slice| slice.samples.len()).sum();
        assert!(entries <= MOST_ENTRIES + MOST_ENTRIES_IN_SLICE, "{entries}");
        assert!((seconds_of(&timeline, |_, _| true) - 200.0).abs() < 0.01);
        assert!((seconds_of(&timeline, |at, id| at.as_secs() == 7 && id == 0) - 5.0).abs() < 1e-6);
        assert!((seconds_of(&timeline, |_, stack| stack % 4 == 1) - 48.75).abs() < 2.0);
    }

    #[test]
    fn unplaced_time_is_spread_over_its_stretch() {
        let mut timeline = Timeline::default();
        let [from, to, time] = [375, 1000, 50].map(Duration::from_millis);
        timeline.add_unplaced(from, to, time);
        let parts = Vec::from_iter(timeline.slices().map(|(_, it)| it.unplaced.as_micros()));
        assert_eq!(parts, [0, 10_000, 20_000, 20_000]);
    }
}
