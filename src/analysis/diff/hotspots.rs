//! Functions whose share of the time moved by more than sampling can explain.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{FALSE_ALARM, Pair, Side};
use crate::analysis::Analysis;
use crate::analysis::profile::Grouping;
use crate::text::file_name;

/// A smaller move is of no interest, however sure.
const LEAST_MOVE: f64 = 0.005;

#[derive(Debug, Serialize)]
pub struct Moved {
    pub function: String,
    /// The name of its source file or, if it has none, of its module.
    pub file: String,
    /// Of the time in the function itself, from 0 to 1.
    pub share: Pair<f64>,
    /// The largest move that sampling could explain.
    pub noise: f64,
}

pub(super) fn moved(sides: Pair<Side>) -> Vec<Moved> {
    let samples = sides.map(|side| side.analysis.profile.total().samples as f64);
    let mut shares = BTreeMap::<_, Pair<f64>>::new();
    own_shares(sides.old.analysis).for_each(|(key, own)| shares.entry(key).or_default().old += own);
    own_shares(sides.new.analysis).for_each(|(key, own)| shares.entry(key).or_default().new += own);
    let count = shares.len();
    let distance = |share: Pair<f64>| (share.new - share.old).abs();
    let judge = |((function, file), share): ((&str, &str), Pair<f64>)| {
        let noise = noise(share, samples, count);
        // Without samples on one side, the noise is infinite or no number, and nothing exceeds it.
        (distance(share) > noise && distance(share) >= LEAST_MOVE).then(|| Moved {
            function: function.into(),
            file: file.into(),
            share,
            noise,
        })
    };
    let mut moved: Vec<Moved> = shares.into_iter().filter_map(judge).collect();
    moved.sort_by(|a, b| distance(b.share).total_cmp(&distance(a.share)));
    moved
}

fn own_shares(analysis: &Analysis) -> impl Iterator<Item = ((&str, &str), f64)> {
    let Analysis { recording, profile, .. } = analysis;
    let hot = profile.hotspots(Grouping::Function).iter().filter(|hotspot| hotspot.own.nanos > 0);
    hot.map(|hotspot| {
        let spot = &hotspot.spot;
        let file = spot.source.as_ref().map(|(path, _)| file_name(path));
        let file = file.or(spot.module.map(|module| recording[module].name()));
        ((&*spot.name, file.unwrap_or_default()), profile.share(hotspot.own))
    })
}

/// The largest move of a share that sampling could explain, when `count` shares are compared.
pub(super) fn noise(share: Pair<f64>, samples: Pair<f64>, count: usize) -> f64 {
    // Each share is one more chance of a false alarm. This bounds the normal tail for all.
    let deviations = (2.0 * (count as f64 / FALSE_ALARM).ln()).sqrt();
    let mean = (share.old * samples.old + share.new * samples.new) / (samples.old + samples.new);
    deviations * (mean * (1.0 - mean) * (1.0 / samples.old + 1.0 / samples.new)).sqrt()
}
