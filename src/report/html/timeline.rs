//! The chart of CPU use over time: in all, and in the functions that matter most.

use serde::Serialize;

use super::short_name;
use crate::analysis::profile::Activity;
use crate::report::Report;

/// With fewer bins there is nothing to choose from.
const FEWEST_BINS: usize = 4;

#[derive(Serialize)]
pub struct Chart<'a> {
    /// In seconds. `step` is the length of a bin.
    from: f64,
    to: f64,
    step: f64,
    /// Microseconds in each bin, here and in `top`.
    cpu: Vec<u64>,
    top: Vec<(Named<'a>, Vec<u64>)>,
    /// Its first bin, the one after its last, and the function that rose most.
    spike: Option<(usize, usize, Named<'a>)>,
}

#[derive(Serialize)]
struct Named<'a> {
    name: &'a str,
    short: Option<String>,
    path: Option<String>,
    line: Option<u32>,
}

/// `None` if the page has no timeline.
pub fn activity(report: &Report) -> Option<Activity> {
    Activity::new(report.recording, report.profile, Activity::MOST_BINS)
        .filter(|activity| activity.bins.len() >= FEWEST_BINS && report.profile.total().samples > 0)
}

pub fn chart<'a>(report: &Report<'a>, activity: &Activity) -> Chart<'a> {
    let series = |function| activity.series(function).iter().map(|nanos| nanos / 1000).collect();
    let named = |function: u32| {
        let spot = &report.profile.functions()[function as usize];
        let (file, line) = report.source(spot).unzip();
        let path = file.or_else(|| report.module_path(spot).map(String::from));
        Named { name: &spot.name, short: short_name(&spot.name), path, line }
    };
    Chart {
        from: activity.period.from.as_secs_f64(),
        to: activity.period.to.as_secs_f64(),
        step: activity.step.as_secs_f64(),
        cpu: series(None),
        top: activity.top.iter().map(|&it| (named(it), series(Some(it)))).collect(),
        spike: activity.spike.as_ref().map(|it| (it.bins.start, it.bins.end, named(it.function))),
    }
}
