//! What makes a recording's results poorer, each with its remedy, and why there may be few.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::recording::{Clock, Module, Recording, Run};
use crate::scope::is_system_module;
use crate::text::figures::{counted, percent, seconds};
use crate::text::notice::Notice;

/// Below this many samples, shares say little.
const FEW_SAMPLES: u64 = 100;
/// A target that uses less of one CPU than this is idle.
const IDLE: f64 = 0.05;
/// Smaller shares of cut stacks and of unplaced time are counted, but call for no remedy.
const MANY_CUT: f64 = 0.01;
const MUCH_UNPLACED: f64 = 0.1;
/// The most modules that one finding names.
const NAMED: usize = 6;

/// The figures of all of a recording's runs, added up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Vitals {
    pub duration: Duration,
    pub samples: u64,
    pub lost_samples: u64,
    pub truncated_stacks: u64,
    /// The CPU time that samples stand for, and the unplaced time.
    pub cpu: Duration,
    pub unplaced: Duration,
    pub probes: u64,
    pub probe_hits: u64,
    pub cost: Duration,
}

impl Vitals {
    pub fn new(recording: &Recording) -> Self {
        let runs = || recording.runs.iter();
        let count = |of: fn(&Run) -> u64| runs().map(of).fold(0, u64::saturating_add);
        let time = |of: fn(&Run) -> Duration| {
            runs().map(of).fold(Duration::ZERO, Duration::saturating_add)
        };
        let (mut samples, mut nanos) = (0u64, 0u64);
        for (key, weight) in runs().flat_map(|run| &run.samples) {
            samples = samples.saturating_add(weight.samples);
            nanos = nanos.saturating_add(if key.waiting { 0 } else { weight.nanos });
        }
        let unplaced = time(|run| run.health.unplaced);
        Self {
            duration: time(|run| run.duration),
            samples,
            lost_samples: count(|run| run.health.lost_samples),
            truncated_stacks: count(|run| run.health.truncated_stacks),
            cpu: unplaced.saturating_add(Duration::from_nanos(nanos)),
            unplaced,
            probes: count(|run| run.health.probes),
            probe_hits: count(|run| run.health.probe_hits),
            cost: time(|run| run.health.cost),
        }
    }

    /// How many CPUs the target kept busy on average.
    pub fn load(&self) -> f64 {
        ratio(self.cpu.as_secs_f64(), self.duration.as_secs_f64())
    }

    /// The estimated share of the target's CPU time that sampcov took.
    pub fn cost_share(&self) -> f64 {
        ratio(self.cost.as_secs_f64(), self.cpu.as_secs_f64())
    }
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// All that is amiss: what the runs reported, and what their figures and modules show.
pub fn findings(recording: &Recording) -> Vec<Notice> {
    let vitals = Vitals::new(recording);
    let reported: BTreeSet<_> = recording.runs.iter().flat_map(|run| &run.health.notices).collect();
    let mut found: Vec<_> = without_lines(recording, false).into_iter().collect();
    found.extend(reported.into_iter().cloned());
    found.extend([lost(&vitals), cut(&vitals), unplaced(&vitals)].into_iter().flatten());
    found.extend(without_lines(recording, true));
    found
}

/// How to read a recording that holds little, or that is of a command's whole run.
pub fn caveats(recording: &Recording) -> Vec<String> {
    let vitals = Vitals::new(recording);
    let (samples, duration) = (counted(vitals.samples, "sample"), seconds(vitals.duration));
    let few = vitals.samples < FEW_SAMPLES;
    let mut caveats = Vec::new();
    if vitals.load() < IDLE && vitals.duration > Duration::from_millis(250) {
        let by_wall = recording.runs.iter().all(|run| run.clock == Clock::Wall);
        caveats.push(format!(
            "The target was {}idle: it used {} of CPU time in {duration}, and only running code \
             can be seen. Record it under load or for longer{}.",
            if vitals.cpu.is_zero() { "" } else { "mostly " },
            seconds(vitals.cpu),
            if by_wall { "" } else { "; --clock wall shows where it waits" },
        ));
    } else if few && recording.runs.iter().all(|run| run.target_exited) {
        caveats.push(format!(
            "The target exited after {duration} and {samples}, so there is little to show. \
             Give it more work, or raise --frequency."
        ));
    } else if few {
        caveats.push(format!("With {samples} in {duration}, shares are rough. Record for longer."));
    }
    if recording.runs.iter().any(|run| run.launched) {
        let bound = "Coverage is a lower bound: code that runs only once, as most code in a short \
                     run does, mostly escapes a sampler and is missing from the estimate too.";
        caveats.push(bound.into());
    }
    caveats
}

fn lost(vitals: &Vitals) -> Option<Notice> {
    let lost = vitals.lost_samples;
    let share = percent(ratio(lost as f64, lost as f64 + vitals.samples as f64));
    let problem = format!("lost {} ({share}) for lack of buffer space", counted(lost, "sample"));
    let remedy = "lower --frequency, leave sampcov a free CPU, or raise `ulimit -l`";
    (lost > 0).then(|| Notice::new(problem, remedy))
}

fn cut(vitals: &Vitals) -> Option<Notice> {
    let share = ratio(vitals.truncated_stacks as f64, vitals.samples as f64);
    let problem = format!(
        "{} of stacks end before the thread's entry, so the total shares of callers are too low",
        percent(share.min(1.0))
    );
    let remedy = "build with -fasynchronous-unwind-tables or -fno-omit-frame-pointer; a stack \
                  deeper than the 64 KiB that the kernel copies may be cut even so";
    (share >= MANY_CUT).then(|| Notice::new(problem, remedy))
}

fn unplaced(vitals: &Vitals) -> Option<Notice> {
    let share = ratio(vitals.unplaced.as_secs_f64(), vitals.cpu.as_secs_f64());
    let problem = format!(
        "{} of CPU time was in the kernel, or in threads too brief to sample",
        percent(share)
    );
    let remedy = "--clock wall shows the system calls that threads are in; a higher --frequency \
                  catches briefer threads";
    (share >= MUCH_UNPLACED && vitals.samples > 0).then(|| Notice::new(problem, remedy))
}

/// The system's libraries without line tables, or the other modules without them.
fn without_lines(recording: &Recording, system: bool) -> Option<Notice> {
    let is_system = |module: &Module| !module.is_program && is_system_module(&module.path);
    let modules = (recording.modules.iter())
        .filter(|module| module.has_lines == Some(false) && !module.path.starts_with('['))
        .filter(|module| is_system(module) == system);
    let names = Vec::from_iter(modules.map(Module::name).collect::<BTreeSet<_>>());
    let more = match names.len() {
        0 => return None,
        1..=NAMED => String::new(),
        count => format!(" and {} more", count - NAMED),
    };
    let names = names[..names.len().min(NAMED)].join(", ");
    let problem = format!("no debug info for {names}{more}, so no source lines there");
    let remedy = if system {
        "install the debug package (such as libc6-dbg), or set DEBUGINFOD_URLS"
    } else {
        "build with -g (Rust: debug = true in the Cargo profile) and do not strip; for separate \
         debug info, install its package, pass --debug-dir DIR or set DEBUGINFOD_URLS"
    };
    Some(Notice::new(problem, remedy))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::fixture::Fixture;

    #[test]
    fn each_loss_gets_a_finding_of_its_own() {
        let mut recording = Fixture::demo().build();
        let problems = |recording: &Recording| {
            Vec::from_iter(findings(recording).into_iter().map(|notice| notice.problem))
        };
        assert_eq!(problems(&recording), ["no debug info for libc.so.6, so no source lines there"]);
        let run = &mut recording.runs[0];
        (run.health.lost_samples, run.health.truncated_stacks) = (250, 100);
        run.health.unplaced = Duration::from_secs(1);
        let starts = ["lost 250 samples (20.0%)", "10.0% of stacks", "50.0% of CPU", "no"];
        let problems = problems(&recording);
        assert_eq!(problems.len(), starts.len());
        for (problem, start) in problems.iter().zip(starts) {
            assert!(problem.starts_with(start), "{problem}");
        }
    }

    #[test]
    fn caveats_say_why_there_is_little() {
        assert!(caveats(&Fixture::demo().build()).is_empty());
        let mut recording = Fixture::new("/srv/quiet").build();
        assert!(caveats(&recording)[0].starts_with("The target was idle"));
        let run = &mut recording.runs[0];
        (run.duration, run.target_exited, run.launched) = (Duration::from_millis(3), true, true);
        let [exited, bound] = &caveats(&recording)[..] else { panic!("there should be two") };
        assert!(exited.starts_with("The target exited after 3 ms"), "{exited}");
        assert!(bound.contains("lower bound"));
    }
}
