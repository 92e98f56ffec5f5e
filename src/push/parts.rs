//! Fits a profile to what the server takes, without losing any of its time.

use indexmap::{IndexMap, IndexSet};
use prost::Message;

use crate::report::pprof::proto::{Function, Label, Line, Location, Mapping, Profile, Sample};

#[derive(Clone, Copy)]
pub struct Limits {
    samples: usize,
    /// Before compression.
    bytes: usize,
}

/// The defaults of `max_profile_stacktrace_samples` and `max_profile_size_bytes`.
pub const SERVER_LIMITS: Limits = Limits { samples: 16_000, bytes: 4 << 20 };

/// The server makes a series of each set of labels on a sample, and limits their number. So those
/// that name threads and processes go, and only this one stays.
const KEPT_LABEL: &str = "state";
/// The server takes profiles of one series and one millisecond for copies of each other.
const NANOS_BETWEEN_PARTS: i64 = 1_000_000;

/// Profiles that add up to this one. There are none if it has no samples.
pub fn split(profile: &Profile, limits: Limits) -> Vec<Profile> {
    let samples = pool_threads(profile);
    let mut waiting = Vec::from_iter(samples.chunks(limits.samples));
    let mut parts = Vec::new();
    while let Some(samples) = waiting.pop() {
        let mut part = extract(profile, samples);
        part.time_nanos += parts.len() as i64 * NANOS_BETWEEN_PARTS;
        if part.encoded_len() > limits.bytes && samples.len() > 1 {
            let (first, second) = samples.split_at(samples.len() / 2);
            waiting.extend([first, second]);
        } else {
            parts.push(part);
        }
    }
    parts
}

fn pool_threads(profile: &Profile) -> Vec<Sample> {
    let mut pooled = IndexMap::new();
    for sample in &profile.samples {
        let is_kept = |label: &&Label| profile.strings[label.key as usize] == KEPT_LABEL;
        let label = sample.labels.iter().find(is_kept);
        let sum = pooled.entry((&sample.locations, label.map(|label| label.text)));
        let sum = sum.or_insert_with(|| Sample {
            locations: sample.locations.clone(),
            values: vec![0; sample.values.len()],
            labels: label.into_iter().copied().collect(),
        });
        for (sum, value) in sum.values.iter_mut().zip(&sample.values) {
            *sum = sum.saturating_add(*value);
        }
    }
    pooled.into_values().collect()
}

/// A profile of these samples, with only the locations, functions and strings that they need.
/// It relies on ids being positions that count from 1.
fn extract(whole: &Profile, samples: &[Sample]) -> Profile {
    let mut strings = IndexSet::from([0]);
    let mut text = |old: i64| strings.insert_full(old).0 as i64;
    let (mut locations, mut functions) = (IndexSet::new(), IndexSet::new());
    let renumber = |ids: &mut IndexSet<u64>, old: u64| ids.insert_full(old).0 as u64 + 1;

    let mut part = Profile {
        sample_types: whole.sample_types.clone(),
        period_type: whole.period_type,
        period: whole.period,
        time_nanos: whole.time_nanos,
        duration_nanos: whole.duration_nanos,
        samples: samples.to_vec(),
        ..Profile::default()
    };
    for value_type in part.sample_types.iter_mut().chain(&mut part.period_type) {
        (value_type.kind, value_type.unit) = (text(value_type.kind), text(value_type.unit));
    }
    for sample in &mut part.samples {
        sample.locations.iter_mut().for_each(|id| *id = renumber(&mut locations, *id));
        for label in &mut sample.labels {
            (label.key, label.text) = (text(label.key), text(label.text));
        }
    }
    for (old, id) in locations.into_iter().zip(1..) {
        let location = &whole.locations[old as usize - 1];
        let lines = location.lines.iter();
        let lines = lines.map(|at| Line { function: renumber(&mut functions, at.function), ..*at });
        part.locations.push(Location { id, lines: lines.collect(), ..*location });
    }
    for (old, id) in functions.into_iter().zip(1..) {
        let function = whole.functions[old as usize - 1];
        let (name, file) = (text(function.name), text(function.file));
        part.functions.push(Function { id, name, file, ..function });
    }
    for mapping in &whole.mappings {
        let (file, build_id) = (text(mapping.file), text(mapping.build_id));
        part.mappings.push(Mapping { file, build_id, ..*mapping });
    }
    part.strings = strings.into_iter().map(|old| whole.strings[old as usize].clone()).collect();
    part
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use super::*;
    use crate::analysis::Analysis;
    use crate::recording::fixture::Fixture;
    use crate::report::{Options, pprof};
    use crate::scope::Scope;

    fn demo() -> Profile {
        let analysis = Analysis::new(Arc::new(Fixture::demo().build()), &Scope::default());
        pprof::profile(&analysis, &Options::default())
    }

    /// By the functions and lines of each stack.
    fn times(profiles: &[Profile]) -> BTreeMap<Vec<(&str, i64)>, i64> {
        let mut times = BTreeMap::new();
        for profile in profiles {
            let name = |id| profile.functions.iter().find(|it| it.id == id).unwrap().name as usize;
            let lines = |id| &profile.locations.iter().find(|it| it.id == id).unwrap().lines;
            for sample in &profile.samples {
                let stack = sample.locations.iter().flat_map(|&id| lines(id));
                let stack = stack.map(|at| (&*profile.strings[name(at.function)], at.line));
                *times.entry(stack.collect()).or_default() += sample.values[1];
            }
        }
        times
    }

    #[test]
    fn parts_keep_to_the_limits_and_add_up() {
        let whole = [demo()];
        let bytes = split(&whole[0], SERVER_LIMITS)[0].encoded_len() - 1;
        for limits in [Limits { samples: 2, ..SERVER_LIMITS }, Limits { bytes, ..SERVER_LIMITS }] {
            let parts = split(&whole[0], limits);
            assert!(parts.len() > 1 && parts.is_sorted_by(|a, b| a.time_nanos < b.time_nanos));
            for part in &parts {
                assert!(part.samples.len() <= limits.samples && part.encoded_len() <= limits.bytes);
                assert!(!part.strings.iter().any(|text| text == "tid"));
            }
            assert_eq!(times(&parts), times(&whole));
        }
    }

    #[test]
    fn an_empty_profile_is_not_sent() {
        assert!(split(&Profile { samples: Vec::new(), ..demo() }, SERVER_LIMITS).is_empty());
    }
}
