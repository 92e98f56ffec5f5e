//! CPU use over time, by function, and the stretch in which it stands out most.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::period::{self, Period};
use super::{Profile, RunThread, UNPLACED};
use crate::recording::Recording;

/// How many functions are named as the top ones, and searched for a spike.
const TOP_FUNCTIONS: usize = 8;
/// A bin is in a spike if it is over its series' median times this factor, plus this share of the
/// busiest bin. Both keep sampling noise out.
const SPIKE_FACTOR: f64 = 1.5;
const SPIKE_MARGIN: f64 = 0.1;
/// A spike has at least this many nanoseconds more than usual.
const LEAST_SPIKE: u64 = 100_000_000;

#[derive(Debug)]
pub struct Activity {
    pub period: Period,
    /// The length of each bin but the last, which may be shorter.
    pub step: Duration,
    pub bins: Vec<Bin>,
    /// Those that matter most at some time. Here and below, indexes into `Profile::functions`.
    pub top: Vec<u32>,
    pub spike: Option<Spike>,
}

#[derive(Clone, Debug, Default)]
pub struct Bin {
    /// Nanoseconds of CPU time, in all and in each function itself.
    pub cpu: u64,
    pub functions: FxHashMap<u32, u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spike {
    pub bins: Range<usize>,
    /// The one that rose most over its usual level.
    pub function: u32,
}

impl Activity {
    /// A run has no more slices than this, so each gets a bin and a short spike is not flattened.
    pub const MOST_BINS: usize = 600;

    /// Of the samples in `profile`, which `recording` gave. `None` if their times are not known.
    pub fn new(recording: &Recording, profile: &Profile, most_bins: usize) -> Option<Self> {
        let whole = profile.focus.period.unwrap_or_else(|| Period::whole(recording));
        let length = whole.to.saturating_sub(whole.from);
        if !period::has_timeline(recording) || length.is_zero() {
            return None;
        }
        let slice = recording.runs.iter().map(|run| run.timeline.step()).max()?;
        let slices = length.as_nanos().div_ceil(slice.as_nanos());
        let step = slice * u32::try_from(slices.div_ceil(most_bins.max(1) as u128)).ok()?;
        let mut bins = vec![Bin::default(); length.as_nanos().div_ceil(step.as_nanos()) as usize];

        let filter = profile.filter();
        let passes = filter.thread_test(recording);
        let unplaced = profile.functions().iter().rposition(|spot| &*spot.name == UNPLACED);
        for (run, start, slice) in period::slices(recording).filter(|it| whole.holds(it.1)) {
            let bin = &mut bins[((start - whole.from).as_nanos() / step.as_nanos()) as usize];
            for &(key, weight) in &slice.samples {
                let frame = recording.stacks.walk(key.stack).next();
                let site = frame.and_then(|it| profile.sites.chains.get(it.0 as usize).last());
                let Some(site) = site.filter(|_| passes(RunThread { run, thread: key.thread }))
                else {
                    continue;
                };
                if !key.waiting {
                    bin.add(site.function, weight.nanos);
                }
            }
            if let Some(function) = unplaced.filter(|_| !filter.chooses_thread()) {
                bin.add(function as u32, slice.unplaced.as_nanos() as u64);
            }
        }
        let mut activity = Self { period: whole, step, top: top(&bins), bins, spike: None };
        activity.spike = activity.find_spike();
        Some(activity)
    }

    pub fn period_of(&self, bins: Range<usize>) -> Period {
        let time = |bin: usize| (self.period.from + self.step * bin as u32).min(self.period.to);
        Period { from: time(bins.start), to: time(bins.end) }
    }

    /// The bins that a period touches, or else the nearest one.
    pub fn bins_of(&self, period: Period) -> Range<usize> {
        let offset = |time: Duration| time.saturating_sub(self.period.from).as_nanos();
        let step = self.step.as_nanos();
        let start = ((offset(period.from) / step) as usize).min(self.bins.len() - 1);
        start..(offset(period.to).div_ceil(step) as usize).clamp(start + 1, self.bins.len())
    }

    /// For each bin, the nanoseconds of one function or else of all.
    pub fn series(&self, function: Option<u32>) -> Vec<u64> {
        let own = |bin: &Bin, function| bin.functions.get(&function).copied().unwrap_or(0);
        self.bins.iter().map(|bin| function.map_or(bin.cpu, |it| own(bin, it))).collect()
    }

    /// The functions of these bins with their own nanoseconds, most first.
    pub fn hottest(&self, bins: Range<usize>) -> Vec<(u32, u64)> {
        let mut sums = FxHashMap::<u32, u64>::default();
        for (&function, &nanos) in self.bins[bins].iter().flat_map(|bin| &bin.functions) {
            *sums.entry(function).or_default() += nanos;
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_unstable_by_key(|&(function, nanos)| (Reverse(nanos), function));
        sums
    }

    /// Single functions are searched too, as a busy thread can change its work but not its load.
    fn find_spike(&self) -> Option<Spike> {
        let margin = SPIKE_MARGIN * self.bins.iter().map(|bin| bin.cpu).max()? as f64;
        let mut best = (0, 0..0);
        for function in self.top.iter().copied().map(Some).chain([None]) {
            let series = self.series(function);
            let usual = median(&series);
            let is_high = |nanos: u64| nanos as f64 > SPIKE_FACTOR * usual as f64 + margin;
            let mut end = 0;
            for stretch in series.chunk_by(|&a, &b| is_high(a) == is_high(b)) {
                end += stretch.len();
                let excess = stretch.iter().map(|nanos| nanos.saturating_sub(usual)).sum();
                if is_high(stretch[0]) && excess > best.0 {
                    best = (excess, end - stretch.len()..end);
                }
            }
        }
        let (excess, bins) = best;
        let rise = |&(function, nanos): &(u32, u64)| {
            nanos.saturating_sub(median(&self.series(Some(function))) * bins.len() as u64)
        };
        let (function, _) = self.hottest(bins.clone()).into_iter().max_by_key(rise)?;
        (excess >= LEAST_SPIKE).then_some(Spike { bins, function })
    }
}

impl Bin {
    fn add(&mut self, function: u32, nanos: u64) {
        if nanos > 0 {
            self.cpu += nanos;
            *self.functions.entry(function).or_default() += nanos;
        }
    }
}

/// Ranks by the sum of squares, so that a short burst counts for more than the same time spread out.
fn top(bins: &[Bin]) -> Vec<u32> {
    let mut scores = FxHashMap::<u32, u128>::default();
    for (&function, &nanos) in bins.iter().flat_map(|bin| &bin.functions) {
        *scores.entry(function).or_default() += u128::from(nanos).pow(2);
    }
    let mut ranked = Vec::from_iter(scores);
    ranked.sort_unstable_by_key(|&(function, score)| (Reverse(score), function));
    ranked.into_iter().take(TOP_FUNCTIONS).map(|(function, _)| function).collect()
}

fn median(series: &[u64]) -> u64 {
    *series.to_vec().select_nth_unstable(series.len() / 2).1
}
