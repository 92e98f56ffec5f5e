//! What makes a recording's results poorer, each with its remedy, and why there may be few.

mod exact;
mod remedies;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use self::exact::is_exact;
use crate::recording::{Backend, Clock, KERNEL, Recording, Run};
use crate::scope::{Systems, has_only_toolchain_lines, is_installed_library};
use crate::text::figures::{counted, percent, seconds};
use crate::text::notice::{FOR_FEWER_SAMPLES, Notice};

/// Below this many samples, shares say little.
const FEW_SAMPLES: u64 = 100;
/// A target that uses less of one CPU than this is idle.
const IDLE: f64 = 0.05;
/// Smaller shares of cut stacks and of unplaced or unnamed time are counted, but call for no remedy.
const MANY_CUT: f64 = 0.01;
const MANY_DROPPED: f64 = 0.01;
/// With this share of unplaced time, the hottest function may well be missing from the list.
const MISLEADING: f64 = 0.25;
const MUCH_UNPLACED: f64 = 0.1;
const MUCH_UNKNOWN: f64 = 0.05;
/// The most modules that one finding names.
const NAMED: usize = 6;

/// The figures of all of a recording's runs, added up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Vitals {
    pub duration: Duration,
    pub samples: u64,
    pub lost_samples: u64,
    pub dropped_evidence: u64,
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
            dropped_evidence: count(|run| run.health.dropped_evidence),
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
    let mut found = without_lines(recording, false);
    found.extend(reported(recording));
    found.extend(lost(&vitals));
    found.extend(dropped(&vitals).filter(|_| !is_exact(recording)));
    found.extend(unknown(recording));
    found.extend(cut(recording, &vitals));
    found.extend(unplaced(recording, &vitals));
    found.extend(without_lines(recording, true));
    found
}

/// What the runs reported, each notice once.
pub fn reported(recording: &Recording) -> BTreeSet<Notice> {
    let is_exact = is_exact(recording);
    let notices = recording.runs.iter().flat_map(|run| {
        run.health.notices.iter().map(move |notice| match is_exact {
            true => exact::reword(notice, run),
            false => notice.clone(),
        })
    });
    notices.collect()
}

/// A command that is traced for `--exact` is sampled only where perf can do that.
pub fn has_profile(recording: &Recording, vitals: &Vitals) -> bool {
    let is_unsampled = |run: &Run| run.launched && run.backend == Backend::Ptrace;
    vitals.samples > 0 || !is_exact(recording) || !recording.runs.iter().all(is_unsampled)
}

/// How to read a recording that holds little, or that is of a command's whole run.
pub fn caveats(recording: &Recording) -> Vec<String> {
    let vitals = Vitals::new(recording);
    let (samples, duration) = (counted(vitals.samples, "sample"), seconds(vitals.duration));
    let has_traps = recording.modules.iter().any(|module| !module.traps.facts.is_empty());
    if !has_profile(recording, &vitals) {
        return Vec::new();
    }
    let few = vitals.samples < FEW_SAMPLES;
    let mut caveats = Vec::new();
    let is_short_run = few && recording.runs.iter().all(|run| run.launched && run.target_exited);
    if is_short_run && !has_traps {
        caveats.push(format!(
            "The command was too short to sample: it gave {samples} in {} of CPU time. \
             `sampcov run --exact` finds all the code that it runs.",
            seconds(vitals.cpu),
        ));
    }
    // A command is held for a moment at its start, which is no idleness of its own.
    let least_idle = Duration::from_millis(if is_short_run { 1000 } else { 250 });
    if vitals.load() < IDLE && vitals.duration > least_idle {
        caveats.push(format!(
            "The target was {}idle: it used {} of CPU time in {duration}, and only running code \
             can be seen. Record it under load or for longer{}.",
            if vitals.cpu.is_zero() { "" } else { "mostly " },
            seconds(vitals.cpu),
            if is_by_wall(recording) { "" } else { "; --clock wall shows where it waits" },
        ));
    } else if few && has_traps {
        caveats.push(format!(
            "With {samples} in {duration}, the profile is rough. Coverage does not depend on it."
        ));
    } else if few && !is_short_run && recording.runs.iter().all(|run| run.target_exited) {
        caveats.push(format!(
            "The target exited after {duration} and {samples}, so there is little to show. \
             Give it more work, or raise --frequency."
        ));
    } else if few && !is_short_run {
        caveats.push(format!("With {samples} in {duration}, shares are rough. Record for longer."));
    }
    let unplaced = ratio(vitals.unplaced.as_secs_f64(), vitals.cpu.as_secs_f64());
    if unplaced >= MISLEADING && !few {
        caveats.push(format!(
            "{} of CPU time has no stack, so the order of the hotspots may mislead. To mend that, {}.",
            percent(unplaced),
            for_unplaced_time(recording)
        ));
    }
    if !has_traps && recording.runs.iter().any(|run| run.launched) {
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

fn dropped(vitals: &Vitals) -> Option<Notice> {
    let problem = format!(
        "{} in or under a library prove nothing, since it could have been replaced unseen",
        counted(vitals.dropped_evidence, "sample")
    );
    let remedy = "mend whatever the other findings say keeps a thread from being sampled all the \
                  time, or record for longer";
    let is_many = vitals.dropped_evidence as f64 > MANY_DROPPED * vitals.samples.max(1000) as f64;
    is_many.then(|| Notice::new(problem, remedy))
}

fn is_by_wall(recording: &Recording) -> bool {
    recording.runs.iter().all(|run| run.clock == Clock::Wall)
}

fn cut(recording: &Recording, vitals: &Vitals) -> Option<Notice> {
    let share = ratio(vitals.truncated_stacks as f64, vitals.samples as f64);
    let problem = format!(
        "{} of stacks end before the thread's entry, so the total shares of callers are too low",
        percent(share.min(1.0))
    );
    (share >= MANY_CUT).then(|| Notice::new(problem, remedies::for_cut_stacks(recording)))
}

fn unknown(recording: &Recording) -> Option<Notice> {
    let (mut unknown, mut all) = (0.0, 0.0);
    for (key, weight) in recording.runs.iter().flat_map(|run| &run.samples) {
        let innermost = recording.stacks.walk(key.stack).next();
        if innermost.is_some_and(|frame| remedies::is_unknown(recording.stacks.frame(frame))) {
            unknown += weight.nanos as f64;
        }
        all += weight.nanos as f64;
    }
    let share = Some(ratio(unknown, all)).filter(|&share| share >= MUCH_UNKNOWN)?;
    let (cause, remedy) = remedies::for_unknown_code(recording);
    let problem =
        format!("{} of the time is in code without a name, likely {cause}", percent(share));
    Some(Notice::new(problem, remedy))
}

fn has_kernel(recording: &Recording) -> bool {
    recording.modules.iter().any(|module| module.path == KERNEL)
}

/// Whether the budget kept some thread's timer far below the full rate.
fn is_thinned(recording: &Recording) -> bool {
    let mut notices = recording.runs.iter().flat_map(|run| &run.health.notices);
    notices.any(|notice| notice.remedy == FOR_FEWER_SAMPLES)
}

fn for_unplaced_time(recording: &Recording) -> &'static str {
    if is_exact(recording) {
        exact::FOR_A_PROFILE
    } else if is_thinned(recording) && has_kernel(recording) {
        "raise --budget"
    } else if is_thinned(recording) {
        "raise --budget, and let sampcov sample the kernel: give it CAP_PERFMON, or run \
         `sysctl kernel.perf_event_paranoid=1`"
    } else if has_kernel(recording) {
        "raise --budget and --frequency, which catches briefer threads"
    } else if recording.runs.iter().all(|run| run.backend == Backend::Ptrace) {
        "use the perf back end with CAP_PERFMON, which samples the kernel too"
    } else {
        "let sampcov sample the kernel: give it CAP_PERFMON, or run `sysctl kernel.perf_event_paranoid=1`"
    }
}

fn unplaced(recording: &Recording, vitals: &Vitals) -> Option<Notice> {
    let share = ratio(vitals.unplaced.as_secs_f64(), vitals.cpu.as_secs_f64());
    let place = match (has_kernel(recording), is_thinned(recording)) {
        _ if is_exact(recording) => exact::UNPLACED,
        (true, true) => "threads too brief to sample, or too costly to sample within the budget",
        (true, false) => "threads too brief or too many to sample",
        (false, true) => "the kernel, or in threads too brief or too costly to sample",
        (false, false) => "the kernel, or in threads too brief to sample",
    };
    let problem = format!("{} of CPU time was in {place}", percent(share));
    let remedy = for_unplaced_time(recording);
    // With less CPU time than this, chance alone can leave it all without a sample.
    let is_telling = vitals.samples > 0 || vitals.cpu > Duration::from_millis(20);
    (share >= MUCH_UNPLACED && is_telling).then(|| Notice::new(problem, remedy))
}

/// The modules without line tables, one finding for each remedy: installed libraries, or
/// the others.
fn without_lines(recording: &Recording, system_libraries: bool) -> Vec<Notice> {
    let systems = Systems::of(&recording.modules);
    let mut by_remedy = BTreeMap::<&str, BTreeSet<&str>>::new();
    for module in &recording.modules {
        let is_system = systems.owns(module);
        let is_library = is_system && !module.is_program || is_installed_library(module);
        let lacks_lines = module.has_lines == Some(false)
            || !is_library && module.table.as_deref().is_some_and(has_only_toolchain_lines);
        if lacks_lines && !module.path.starts_with('[') && is_library == system_libraries {
            let remedy = remedies::for_missing_lines(module, is_system);
            by_remedy.entry(remedy).or_default().insert(module.name());
        }
    }
    let notice = |(remedy, names): (&str, BTreeSet<&str>)| {
        let more = match names.len() {
            ..=NAMED => String::new(),
            count => format!(" and {} more", count - NAMED),
        };
        let names = Vec::from_iter(names.into_iter().take(NAMED)).join(", ");
        Notice::new(format!("no debug info for {names}{more}, so no source lines there"), remedy)
    };
    by_remedy.into_iter().map(notice).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::address::ElfAddress;
    use crate::recording::fixture::Code::Do;
    use crate::recording::fixture::Fixture;
    use crate::recording::{Frame, ModuleIndex, SampleKey, ThreadId, Weight};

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

    /// A recording whose one stack is `[stack cut]`, then `frames`, innermost last.
    fn cut_in(mut recording: Recording, frames: &[Frame]) -> Recording {
        let mut stack = None;
        for frame in [&Frame::Named("[stack cut]".into())].into_iter().chain(frames) {
            let frame = recording.stacks.add_frame(frame.clone());
            stack = Some(recording.stacks.add(stack, frame));
        }
        let key = SampleKey { stack: stack.unwrap(), thread: ThreadId(0), waiting: false };
        let run = &mut recording.runs[0];
        run.samples = [(key, Weight { samples: 100, nanos: 100 })].into_iter().collect();
        run.health.truncated_stacks = 100;
        recording
    }

    fn remedy(recording: &Recording, problem: &str) -> String {
        findings(recording).into_iter().find(|it| it.problem.contains(problem)).unwrap().remedy
    }

    #[test]
    fn the_remedy_fits_the_code_in_which_stacks_end() {
        let code = [Frame::Code { module: ModuleIndex(0), address: ElfAddress(0x1000) }];
        let program = |path, name| Fixture::new(path).function(name, "", &[Do(0)]).build();
        let c = cut_in(program("/srv/app", "main"), &code);
        assert!(remedy(&c, "stacks").contains("-fasynchronous-unwind-tables"));
        let deep = cut_in(program("/srv/app", "main"), &vec![code[0].clone(); 300]);
        assert!(
            remedy(&deep, "stacks").contains("deeper") && !remedy(&deep, "stacks").contains("-f")
        );
        let go = cut_in(program("/srv/app", "runtime.goexit"), &code);
        assert!(!remedy(&go, "stacks").contains(" -f"));
        assert!(remedy(&go, "debug info").contains("-ldflags"));
        let packaged = cut_in(program("/usr/sbin/nginx", "main"), &code);
        assert!(remedy(&packaged, "debug info").starts_with("install"));
    }

    #[test]
    fn unnamed_code_gets_the_flag_of_its_runtime_unless_that_is_on() {
        let [unknown, named] = ["[unknown]", "JS:*main"].map(|name| Frame::Named(name.into()));
        for (module, flag) in [
            ("/usr/bin/node", "--perf-basic-prof"),
            ("/usr/lib/jvm/lib/server/libjvm.so", "Compiler.perfmap"),
            ("/usr/bin/python3.13", "-X perf"),
        ] {
            let recording = || Fixture::new("/srv/app").library(module).build();
            let without = cut_in(recording(), std::slice::from_ref(&unknown));
            assert!(remedy(&without, "without a name").contains(flag), "{module}");
            let with = cut_in(recording(), &[named.clone(), unknown.clone()]);
            assert_eq!(remedy(&with, "without a name").contains(flag), module.contains("jvm"));
        }
    }

    #[test]
    fn the_lines_of_a_toolchain_are_not_the_programs_debug_info() {
        let server = Fixture::new("/opt/db/bin/server").function("main", "", &[Do(0)]);
        let server = server.function("__popcountdi2", "/gcc/libgcc/libgcc2.c", &[Do(7)]);
        let server = server.library("/opt/db/lib/libssl.so.3").build();
        assert!(remedy(&server, "no debug info for server,").starts_with("build with -g"));
        assert!(remedy(&server, "no debug info for libssl.so.3,").starts_with("get"));
    }

    #[test]
    fn no_remedy_is_advised_that_is_in_effect() {
        let unplaced = |fixture: Fixture| {
            let mut recording = fixture.build();
            recording.runs[0].health.unplaced = Duration::from_secs(1);
            assert!(caveats(&recording)[0].contains("may mislead"));
            remedy(&recording, "of CPU time was in")
        };
        assert!(unplaced(Fixture::demo()).contains("CAP_PERFMON"));
        assert!(unplaced(Fixture::demo().library(KERNEL)).starts_with("raise --budget"));

        let mut idle = Fixture::new("/srv/quiet").build();
        assert!(caveats(&idle)[0].contains("--clock wall"));
        idle.runs[0].clock = Clock::Wall;
        assert!(!caveats(&idle)[0].contains("--clock wall"));
    }

    #[test]
    fn time_that_the_budget_left_unsampled_is_blamed_on_the_budget() {
        for (fixture, lacks_kernel) in
            [(Fixture::demo(), true), (Fixture::demo().library(KERNEL), false)]
        {
            let mut recording = fixture.build();
            let health = &mut recording.runs[0].health;
            health.unplaced = Duration::from_secs(1);
            health.notices.insert(Notice::new("timers run part of the time", FOR_FEWER_SAMPLES));
            let remedy = remedy(&recording, "too costly to sample");
            assert!(remedy.starts_with("raise --budget") && !remedy.contains("--frequency"));
            assert_eq!(remedy.contains("CAP_PERFMON"), lacks_kernel);
        }
    }

    #[test]
    fn caveats_say_why_there_is_little() {
        assert!(caveats(&Fixture::demo().build()).is_empty());
        let mut recording = Fixture::new("/srv/quiet").build();
        assert!(caveats(&recording)[0].starts_with("The target was idle"));
        let run = &mut recording.runs[0];
        (run.duration, run.target_exited) = (Duration::from_millis(3), true);
        assert!(caveats(&recording)[0].starts_with("The target exited after 3 ms"));
        recording.runs[0].launched = true;
        let [short, bound] = &caveats(&recording)[..] else { panic!("there should be two") };
        assert!(short.contains("too short to sample") && short.contains("--exact"), "{short}");
        assert!(bound.contains("lower bound"));
    }
}
