//! Each run's samples by slice of time.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Importance, Malformed, Section, require};
use crate::recording::timeline::{FIRST_STEP, MOST_SLICES};
use crate::recording::{Run, SampleKey, Slice, StackId, ThreadId, Timeline, Weight};

/// No slice is longer than this, so the end of the last fits any sum of times.
const LONGEST_STEP: Duration = Duration::from_secs(1 << 21);

/// One column for each field, since like values pack best. Times are in microseconds.
#[derive(Default, Serialize, Deserialize)]
pub struct Slices {
    step: Duration,
    /// For each slice, the number of its entries and its unplaced time.
    slices: Vec<(u32, u64)>,
    /// Within a slice, each as the distance from the one before.
    stacks: Vec<u32>,
    /// Each with whether it was waiting.
    threads: Vec<(u32, bool)>,
    samples: Vec<u64>,
    times: Vec<u64>,
}

impl Section for Slices {
    type Owner = Run;
    const NAME: &str = "timeline";
    const IMPORTANCE: Importance = Importance::Optional;

    fn is_needed(run: &Run) -> bool {
        !run.timeline.is_empty()
    }

    fn save(run: &Run) -> Self {
        let mut stored = Self { step: run.timeline.step, ..Self::default() };
        for slice in &run.timeline.slices {
            stored.slices.push((slice.samples.len() as u32, slice.unplaced.as_micros() as u64));
            let mut previous = 0;
            for (key, weight) in &slice.samples {
                stored.stacks.push(key.stack.0 - previous);
                previous = key.stack.0;
                stored.threads.push((key.thread.0, key.waiting));
                stored.samples.push(weight.samples);
                stored.times.push(weight.nanos.div_ceil(1000));
            }
        }
        stored
    }

    fn load(self, run: &mut Run) -> Result<(), Malformed> {
        let Self { step, slices, stacks, threads, samples, times } = self;
        let is_bounded = (FIRST_STEP..=LONGEST_STEP).contains(&step) && slices.len() <= MOST_SLICES;
        require(is_bounded, "a timeline has impossible slices")?;
        let count: usize = slices.iter().map(|&(length, _)| length as usize).sum();
        let lengths = [stacks.len(), threads.len(), samples.len(), times.len()];
        require(lengths == [count; 4], "a timeline's columns differ in length")?;

        let mut entries = stacks.into_iter().zip(threads).zip(samples.into_iter().zip(times));
        run.timeline = Timeline { step, slices: Vec::new() };
        for (length, unplaced) in slices {
            let mut slice = Slice { unplaced: Duration::from_micros(unplaced), ..Slice::default() };
            let mut stack = 0u32;
            for ((distance, (thread, waiting)), (samples, micros)) in
                entries.by_ref().take(length as usize)
            {
                stack = stack.saturating_add(distance);
                let key = SampleKey { stack: StackId(stack), thread: ThreadId(thread), waiting };
                slice.samples.push((key, Weight { samples, nanos: micros.saturating_mul(1000) }));
            }
            run.timeline.slices.push(Arc::new(slice));
        }
        Ok(())
    }
}
