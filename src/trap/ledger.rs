//! Keeps account of what is still armed, and tells the user where and why that falls short.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use nix::errno::Errno;

use super::{Gap, Report};
use crate::recording::{Armed, Module, ModuleIndex};
use crate::text::figures::counted;
use crate::text::notice::Notice;

const FROM_THE_START: &str = "start the program with `sampcov run --exact`";

#[derive(Default)]
pub struct Ledger {
    modules: BTreeMap<ModuleIndex, Entry>,
    /// For one module, or for all.
    gaps: BTreeSet<(Option<ModuleIndex>, Gap)>,
    unwatched_outcomes: u64,
    fewest_hits: Option<u32>,
    brief_processes: u64,
    outliving_processes: u64,
}

struct Entry {
    armed: Arc<Armed>,
    /// `None` while some process lacks the traps.
    since: Option<SystemTime>,
    /// `since` has moved on, so code may have run unseen during the recording.
    was_rearmed: bool,
}

impl Ledger {
    pub fn add(&mut self, module: ModuleIndex, armed: Armed, since: Option<SystemTime>) {
        self.modules.insert(module, Entry { armed: Arc::new(armed), since, was_rearmed: false });
    }

    pub fn is_empty(&self) -> bool {
        self.modules.is_empty()
    }

    /// Facts go straight into their module.
    pub fn take(&mut self, report: Report, modules: &mut [Module]) {
        match report {
            Report::Proved { module, fact, .. } => {
                Arc::make_mut(&mut modules[module.index()].traps.facts).insert(fact);
            }
            Report::GaveUp { module, jump, missing, hits } => {
                let table = modules[module.index()].table.as_deref();
                let (Some(entry), Some(table)) = (self.modules.get_mut(&module), table) else {
                    return;
                };
                let edges =
                    missing.iter().filter_map(|&to| table.outcome(table.block_at(jump)?, to));
                for edge in edges {
                    self.unwatched_outcomes += u64::from(entry.armed.edges[edge.index()]);
                    Arc::make_mut(&mut entry.armed).edges.remove(edge.index());
                }
                self.fewest_hits = Some(self.fewest_hits.map_or(hits, |fewest| fewest.min(hits)));
            }
            Report::Armed { module, since } => {
                self.modules.entry(module).and_modify(|entry| {
                    entry.was_rearmed |= entry.since.is_some();
                    entry.since = since;
                });
            }
            Report::Gap { module, cause } => _ = self.gaps.insert((module, cause)),
            Report::TooBrief => self.brief_processes += 1,
            Report::Outlived(count) => self.outliving_processes = count as u64,
            _ => {}
        }
    }

    /// Brings each module's record of what is armed up to date.
    pub fn store(&mut self, modules: &mut [Module]) {
        for (&index, entry) in &mut self.modules {
            let has_gap = self.gaps.iter().any(|(module, _)| module.is_none_or(|it| it == index));
            modules[index.index()].traps.armed = entry.since.filter(|_| !has_gap).map(|since| {
                if entry.armed.since != since {
                    Arc::make_mut(&mut entry.armed).since = since;
                }
                entry.armed.clone()
            });
        }
    }

    /// These hold from the moment that they are first given.
    pub fn lasting_notices(&self, modules: &[Module]) -> Vec<Notice> {
        let explain = |&(module, cause): &(Option<ModuleIndex>, Gap)| {
            let code = module.map_or("the program", |module| modules[module.index()].name());
            let (cause, remedy) = explanation(cause);
            Notice::new(
                format!(
                    "code of {code} may have run without traps, so none is shown as not run: {cause}"
                ),
                remedy,
            )
        };
        let rearmed = self.modules.iter().filter(|(_, entry)| entry.was_rearmed).map(|(index, _)| {
            let problem = format!(
                "{} had to be armed again, as after a fork, so code that ran only before that may \
                 be shown as not run",
                modules[index.index()].name()
            );
            Notice::new(problem, FROM_THE_START)
        });
        self.gaps.iter().map(explain).chain(rearmed).collect()
    }

    /// These have counts, which are known only at the end.
    pub fn final_notices(&self, modules: &[Module]) -> Vec<Notice> {
        let jumps = self.fewest_hits.map(|hits| {
            let outcomes = counted(self.unwatched_outcomes, "branch outcome");
            Notice::new(
                format!(
                    "{outcomes} may have been taken unseen: each was watched for only the first \
                     {hits} or more passes of its jump. Lines and blocks are not affected"
                ),
                "narrow the scope with --function, --include or --patch, which raises that limit",
            )
        });
        let brief = (self.brief_processes > 0).then(|| {
            let processes = counted(self.brief_processes, "short-lived fork");
            Notice::new(
                format!("traps missed {processes}, as a new process takes a moment to arm"),
                FROM_THE_START,
            )
        });
        let unarmed =
            self.modules.iter().filter(|(_, entry)| entry.since.is_none()).map(|(index, _)| {
                let name = modules[index.index()].name();
                Notice::new(
                    format!(
                        "{name} was still being armed at the end, so none of it is shown as not run"
                    ),
                    "record for longer",
                )
            });
        let outliving = (self.outliving_processes > 0).then(|| {
            let problem = format!(
                "the command left {} running, and code that runs only after the command's end \
                 is shown as not run",
                counted(self.outliving_processes, "descendant")
            );
            Notice::new(
                problem,
                "have the command wait for its children, as with `wait` in a shell",
            )
        });
        jumps.into_iter().chain(outliving).chain(brief).chain(unarmed).collect()
    }
}

fn explanation(gap: Gap) -> (String, &'static str) {
    let (cause, remedy) = match gap {
        Gap::Stopped => ("sampcov was stopped while a program was starting", "record again"),
        Gap::OtherTracer => (
            "a process was let go early, for LeakSanitizer or another tracer",
            "set ASAN_OPTIONS=detect_leaks=0, and leave out tests that use a debugger",
        ),
        Gap::Unwritable => (
            "the memory of a process could not be written, or differed from its file",
            "run sampcov as root with CAP_SYS_PTRACE, on a kernel that allows writes to /proc/PID/mem",
        ),
        Gap::Unread => (
            "under --criteria, a process ended or called exec unannounced, so up to 25 ms of what it ran are lost",
            "call exec through the C library",
        ),
        Gap::Refused(errno) => {
            let cause =
                format!("the kernel planted no uprobes ({})", Errno::from_raw(errno).desc());
            return (cause, FROM_THE_START);
        }
        Gap::NoWatchdog => {
            ("sampcov's `probe-watchdog` process was ended", "leave that process alone")
        }
        Gap::TracerLost => {
            ("sampcov's `trap-tracer` process was ended or held up", "leave that process alone")
        }
    };
    (cause.into(), remedy)
}
