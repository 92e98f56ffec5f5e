//! The commands that make recordings: `attach` and `run`.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use sampcov::analysis::Analysis;
use sampcov::binary::DebugSearch;
use sampcov::capture::{self, Launch, Target};
use sampcov::os::process::{self, Targets};
use sampcov::push::{Labels, Pusher};
use sampcov::recording::walks::Asked;
use sampcov::recording::{Backend, Clock, Output};
use sampcov::report::{self, Format};
use sampcov::scope::Scope;
use sampcov::session::{Command, Finished, Outputs, Session, Settings};
use sampcov::text::figures::counted;
use sampcov::walks::Criteria;

use super::args::{self, Attach, Record, Run};
use super::error::last_of;
use super::exports::Exports;
use super::saved::require_hits;
use super::signals::{self, Forwarder};
use super::{Error, console, progress};
use crate::tui;

/// Just off 1,000, so as not to keep step with a program's own timers.
const DEFAULT_FREQUENCY: u32 = 999;
/// Under `--exact` samples serve only the profile, and these take about 0.5% of a thread.
const EXACT_FREQUENCY: u32 = 199;

/// What is shown while the recording is made.
#[derive(Clone, Copy, PartialEq)]
enum Show {
    Dashboard,
    Progress,
    /// Only what cannot wait, as the terminal is the command's.
    News,
}

/// A recording under way, and what is to be made of it.
struct Job {
    session: Session,
    scope: Scope,
    exports: Exports,
    pusher: Option<Arc<Pusher>>,
    fail_unhit: bool,
}

pub fn attach(args: Attach) -> Result<(), Error> {
    process::access::check_proc().map_err(process::Error::NotPermitted)?;
    let targets = Targets::find(&args.targets, args.cgroup.as_deref(), args.follow)?;
    if args.record.exact && targets.is_group() {
        return Err(Error::ExactGroup);
    }
    let name = targets.name();
    let processes = match targets.pids() {
        [] => "waiting for its first process".into(),
        [pid] => format!("pid {pid}"),
        pids => format!("{} processes", pids.len()),
    };
    let plan = Plan::check(args.record, &name)?;
    let quit = signals::quit_flag()?;
    let job = plan.start(Target::Attach(targets))?;
    let to_stdout = !job.exports.uses_stdout();
    if args.no_tui || !console::has_screen() {
        console::say(format_args!("recording {name} ({processes}); Ctrl-C ends it"));
        signals::control(job.session.link().commands, &quit)?;
        job.complete(Show::Progress, quit, to_stdout)
    } else {
        job.complete(Show::Dashboard, quit, to_stdout)
    }
}

pub fn run(mut args: Run) -> Result<ExitCode, Error> {
    if args.tui && !console::has_screen() {
        return Err(Error::NoTerminal);
    }
    let name = Path::new(&args.command[0]).file_name().unwrap_or_default().to_string_lossy();
    args.record.exact |= args.per_test;
    let mut plan = Plan::check(args.record, &name)?;
    plan.settings.per_test = args.per_test;
    // The tracer follows every call.
    plan.settings.capture.runs_copies =
        plan.settings.exact && plan.settings.criteria.asked.is_any();
    plan.settings.ordered_probes &= !plan.settings.exact;
    let launch = Launch::prepare(&args.command)?;
    let (child, pid) = (launch.child(), launch.pid());
    let forwarder = Forwarder::start(pid)?;
    if !args.tui {
        forwarder.follow_job_control();
    }
    let job = plan.start(Target::Launch(launch))?;
    let show = if args.tui { Show::Dashboard } else { Show::News };
    let recorded = job.complete(show, Arc::default(), false);
    let recorded = recorded.inspect_err(|error| console::say(error));
    forwarder.follow_job_control();
    if process::is_alive(pid) {
        console::say(format_args!("waiting for {name} (pid {pid}), which is no longer recorded"));
    }
    let status = child.wait().map_err(Error::Wait)?;
    drop(forwarder);
    Ok(match recorded {
        Err(error) if status.success() => error.status(true).into(),
        _ => signals::exit_as(status),
    })
}

/// All that can be checked before the target is touched.
struct Plan {
    settings: Settings,
    outputs: Outputs,
    scope: Scope,
    exports: Exports,
    fail_unhit: bool,
}

impl Plan {
    fn check(args: Record, name: &str) -> Result<Self, Error> {
        let Record { sampling, output, paths, .. } = args;
        let choice = args.scope.choice()?;
        let scope = Scope::new(&choice)?;
        let needs_all_coverage = !args.export.is_empty();
        let exports = Exports::check(args.export, output.as_deref(), &paths)?;
        let sources = exports.options.sources.clone();
        let scope = scope.with_sources(sources.clone());
        let recording = Output::reserve(output.as_deref(), name)?.keeping(args.keep);
        let start_pusher = |url: String| {
            Pusher::start(&url, Labels::new(args.label, name)?, exports.options.clone())
        };
        let pusher = args.push.map(start_pusher).transpose()?.map(Arc::new);
        if pusher.is_some() && args.rotate.is_none() {
            console::say("the profile is pushed at the end; with --rotate 15s it goes as it grows");
        }
        let outputs = Outputs { recording, exports: exports.for_periods(&scope), pusher };
        let backend = match sampling.backend {
            args::Backend::Auto => None,
            args::Backend::Perf => Some(Backend::Perf),
            args::Backend::Ptrace => Some(Backend::Ptrace),
        };
        let clock = match sampling.clock {
            args::Clock::Cpu => Clock::Cpu,
            args::Clock::Wall => Clock::Wall,
        };
        let debug = DebugSearch::from_env(paths.search.debug_dir);
        if args.exact {
            // The kernel's part of the profile would mostly show the traps.
            capture::perf::leave_kernel_out();
        }
        let usual = if args.exact { EXACT_FREQUENCY } else { DEFAULT_FREQUENCY };
        let frequency = sampling.frequency.unwrap_or(usual);
        let settings = Settings {
            capture: capture::Settings { backend, clock, frequency, runs_copies: false },
            fixed_frequency: sampling.frequency.is_some(),
            duration: args.duration,
            // Traps leave nothing for probes to find.
            probes: !sampling.no_probes && !args.exact,
            exact: args.exact,
            criteria: Criteria {
                asked: asked(&args.criteria),
                sources: sources.clone(),
                debug: debug.clone(),
            },
            ordered_probes: !sampling.no_probes && !args.criteria.is_empty(),
            per_test: false,
            budget: sampling.budget,
            watches: args.watch,
            rotate: args.rotate,
            scope: choice,
            sources,
            needs_all_coverage,
            debug,
        };
        Ok(Self { settings, outputs, scope, exports, fail_unhit: args.fail_unhit })
    }

    fn start(self, target: Target) -> Result<Job, Error> {
        let Self { settings, outputs, scope, exports, fail_unhit } = self;
        let pusher = outputs.pusher.clone();
        Ok(Job {
            session: Session::start(target, settings, outputs)?,
            scope,
            exports,
            pusher,
            fail_unhit,
        })
    }
}

fn asked(list: &[args::Criteria]) -> Asked {
    let has = |group| list.contains(&group) || list.contains(&args::Criteria::All);
    Asked {
        conditions: has(args::Criteria::Conditions),
        loops: has(args::Criteria::Loops),
        paths: has(args::Criteria::Paths),
        dataflow: has(args::Criteria::Dataflow),
    }
}

impl Job {
    /// Shows the recording until it ends, and then writes all that can be written.
    fn complete(self, show: Show, quit: Arc<AtomicBool>, to_stdout: bool) -> Result<(), Error> {
        let Self { session, scope, exports, pusher, fail_unhit } = self;
        let link = session.link();
        let shown = if show == Show::Dashboard {
            let sources = exports.options.sources.clone();
            tui::run(tui::Input::Live(link.clone()), scope.clone(), sources, quit)
        } else {
            progress::follow(&link, show == Show::Progress);
            Ok(())
        };
        // This fails only if it has stopped already.
        _ = link.commands.send(Command::Stop);
        let Finished { recording, files, save_error } =
            progress::during("finishing the recording", || session.finish())?;
        pusher.iter().for_each(|pusher| pusher.push(&recording));
        let analysis = progress::during("analysing", || Analysis::new(recording, &scope));
        let exported = exports.write(&analysis);
        let summary =
            |out: &mut dyn Write| report::write(Format::Text, &analysis, &exports.options, out);
        let summarised = if to_stdout {
            console::to_stdout(summary)
        } else {
            console::to_stderr(summary);
            Ok(())
        };
        for file in files.iter().filter(|file| file.is_file()) {
            console::say(format_args!("saved the recording in {}", file.display()));
        }
        let hits = if fail_unhit { require_hits(&analysis.recording) } else { Ok(()) };
        // Freeing a large analysis piece by piece would only delay the exit.
        std::mem::forget(analysis);
        let saved = save_error.map_or(Ok(()), |error| Err(error.into()));
        let pushed = pusher.map_or(Ok(()), |pusher| finish_pushing(&pusher));
        last_of([hits, shown.map_err(Error::Dashboard), exported, summarised, pushed, saved])
    }
}

fn finish_pushing(pusher: &Pusher) -> Result<(), Error> {
    let sent = progress::during("pushing", || pusher.finish())?;
    console::say(format_args!("pushed {}", counted(sent, "profile")));
    Ok(())
}
