//! The sentences and tables that the text, Markdown and HTML reports share.

mod gaps;
mod per_test;
mod tables;
mod watch;

use std::collections::BTreeSet;
use std::time::UNIX_EPOCH;

pub use gaps::gaps;
pub use per_test::{tests, tests_by_line};
pub use tables::{Grid, Room, coverage, files, functions, lines, modules, threads};
pub use watch::{describe, stack, watches};

use super::Report;
use crate::analysis::findings::{self, Vitals};
use crate::budget::DEFAULT_SHARE;
use crate::recording::{Backend, Clock, Recording, Run};
use crate::text::clean;
use crate::text::figures::{counted, percent, seconds};

pub const LEGEND: &str = "Covered code is proven to have run. What is not seen may have run too.";

/// The last second that RFC 3339 can write.
const END_OF_9999: u64 = 253_402_300_799;

/// The name of the target, or those of a merge.
pub fn title(recording: &Recording) -> String {
    let names: BTreeSet<_> = recording.runs.iter().map(|run| clean(&run.name)).collect();
    let first = Vec::from_iter(names.iter().take(3).cloned()).join(", ");
    match &recording.runs[..] {
        // A cgroup or a name may have had no process at the start.
        [run] if run.pid == 0 => first,
        [run] => format!("{first} (pid {})", run.pid),
        runs if names.len() > 3 => format!("{first} and others ({} runs)", runs.len()),
        runs => format!("{first} ({} runs)", runs.len()),
    }
}

/// How long, how much and by what means.
pub fn subtitle(recording: &Recording) -> String {
    let vitals = Vitals::new(recording);
    let mut parts = vec![seconds(vitals.duration)];
    if findings::has_profile(recording, &vitals) {
        parts.push(counted(vitals.samples, "sample"));
        parts.push(format!("{} of a CPU", percent(vitals.load())));
        parts.push(format!("{} back end", backend(recording)));
    }
    let runs = &recording.runs;
    parts.extend(runs.iter().any(|run| run.clock == Clock::Wall).then(|| "wall clock".into()));
    parts.extend(matches!(&runs[..], [run] if run.target_exited).then(|| "target exited".into()));
    parts.join(", ")
}

/// What was lost and what it cost. Zeros are said too.
pub fn health(recording: &Recording) -> String {
    let vitals = Vitals::new(recording);
    if !findings::has_profile(recording, &vitals) {
        return "No samples were taken".into();
    }
    let cost = percent(vitals.cost_share());
    let cost = if findings::is_exact(recording) {
        format!("estimated cost {cost} for samples, not counting the traps")
    } else {
        let (probes, hits) = (counted(vitals.probes, "probe"), counted(vitals.probe_hits, "hit"));
        format!("{probes}, {hits}, estimated cost {cost}{}", cost_at_light_load(&vitals))
    };
    let lost = counted(vitals.lost_samples, "sample");
    format!("{lost} lost, {} cut, {cost}", counted(vitals.truncated_stacks, "stack"))
}

/// A thread that mostly sleeps has a budget for each wake-up, so its cost can look like a breach.
fn cost_at_light_load(vitals: &Vitals) -> String {
    if vitals.cost_share() <= DEFAULT_SHARE || vitals.load() >= 1.0 {
        return String::new();
    }
    let of_elapsed = percent(vitals.cost_share() * vitals.load());
    format!(" of its CPU time, which is {of_elapsed} of the elapsed time")
}

pub fn backend(recording: &Recording) -> &'static str {
    let used = |backend| recording.runs.iter().any(|run| run.backend == backend);
    match (used(Backend::Perf), used(Backend::Ptrace)) {
        (true, true) => "mixed",
        (false, true) => "ptrace",
        (_, false) => "perf",
    }
}

pub fn started(run: &Run) -> Option<String> {
    let valid = run.started.duration_since(UNIX_EPOCH).ok()?.as_secs() <= END_OF_9999;
    valid.then(|| humantime::format_rfc3339_seconds(run.started).to_string())
}

/// What stands in for the coverage tables when no code is in scope.
pub fn no_coverage(report: &Report) -> Option<String> {
    let why = "No code in scope was analysed. `sampcov report` with --module or --include can \
               widen the scope while the binaries are at hand.";
    let why = if report.recording.scope.patch.is_some() { &report.coverage.scope } else { why };
    (report.coverage.totals.blocks.total == 0).then(|| why.into())
}
