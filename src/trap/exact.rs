//! A session's traps: decides which modules get them, and puts what they find into the recording.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use crossbeam_channel::Receiver;

use super::ledger::Ledger;
use super::per_test::PerTest;
use super::tracer::{self, Tracer};
use super::uprobe::{self, Uprobes};
use super::walks::Tracing;
use super::{Abilities, Gap, Plan, Question, Report};
use crate::arch::address::ElfAddress;
use crate::capture::{Event, Target};
use crate::os::process::{self, Mapping};
use crate::recording::{Module, ModuleIndex};
use crate::scope::{Applied, Scope, Systems};
use crate::space::Spaces;
use crate::text::notice::Notice;
use crate::walks::{Criteria, WalkLedger};

/// How long the end of a recording waits for a thread that hangs in the kernel to be let go.
const TRACER_PATIENCE: Duration = Duration::from_secs(5);

pub struct Exact {
    provider: Provider,
    reports: Receiver<Vec<Report>>,
    ledger: Ledger,
    walks: WalkLedger,
    per_test: Option<PerTest>,
    root: i32,
    started: SystemTime,
    /// Modules that a process has mapped, and whose traps have yet to be decided.
    undecided: BTreeSet<ModuleIndex>,
    decided: BTreeSet<ModuleIndex>,
    /// Those that the first process has mapped.
    in_root: BTreeSet<ModuleIndex>,
    has_news: bool,
    is_released: bool,
}

enum Provider {
    Tracer { tracer: Tracer, questions: Vec<(Question, Mapping, ModuleIndex)> },
    Uprobes(Uprobes),
}

impl Exact {
    /// A command gets the tracer, and any other process uprobes. Given the id of the run, it also
    /// records what each test runs.
    pub fn start(
        target: &mut Target,
        criteria: Criteria,
        per_test: Option<u128>,
    ) -> Result<Self, Notice> {
        let (provider, reports) = match target {
            Target::Launch(launch) => {
                let tracer = Tracer::start(
                    launch.pid(),
                    tracer::Options { per_process: per_test.is_some() },
                )?;
                launch.is_traced = true;
                let reports = tracer.reports().clone();
                (Provider::Tracer { tracer, questions: Vec::new() }, reports)
            }
            _ => {
                Uprobes::start().map(|(uprobes, reports)| (Provider::Uprobes(uprobes), reports))?
            }
        };
        Ok(Self {
            provider,
            reports,
            ledger: Ledger::default(),
            walks: WalkLedger::new(criteria),
            per_test: per_test.map(PerTest::new),
            root: target.pid(),
            started: SystemTime::now(),
            undecided: BTreeSet::new(),
            decided: BTreeSet::new(),
            in_root: BTreeSet::new(),
            has_news: false,
            is_released: false,
        })
    }

    /// Pass each report to `ask` or `take`. It disconnects once no trap is left.
    pub fn reports(&self) -> &Receiver<Vec<Report>> {
        &self.reports
    }

    /// Takes a `Report::Asked`, with the module that its mapping holds.
    pub fn ask(
        &mut self,
        question: Question,
        pid: i32,
        mapping: Mapping,
        module: Option<ModuleIndex>,
    ) {
        let Provider::Tracer { tracer, questions } = &mut self.provider else { return };
        let Some(module) = module else { return tracer.answer(question, &mapping, None) };
        questions.push((question, mapping, module));
        self.note_mapped(pid, module);
        self.has_news = true;
    }

    pub fn take(&mut self, report: Report, modules: &mut [Module]) {
        self.is_released |= matches!(report, Report::Released);
        if let Some(per_test) = &mut self.per_test {
            per_test.take(&report, modules);
        }
        match report {
            Report::Walked { pid, module, function, finding } => {
                let test = self.per_test.as_ref().and_then(|it| it.test_of(pid));
                self.walks.add(module, function, finding, test)
            }
            Report::CutShort { module, function, is_busy } => {
                self.walks.cut_short(module, function, is_busy)
            }
            other => self.ledger.take(other, modules),
        }
    }

    /// Whether `decide` has something new to do.
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    /// Uprobes learn of processes from the capture. Call this once `spaces` has applied the event.
    pub fn follow(&mut self, event: &Event, spaces: &Spaces) {
        let Provider::Uprobes(uprobes) = &self.provider else { return };
        match *event {
            Event::Mapped { pid, ref mapping } if mapping.inode != 0 => {
                if let Some((module, start)) = spaces.resolve(pid, mapping.range.start) {
                    uprobes.mapped(pid, module, mapping, start);
                    self.note_mapped(pid, module);
                }
            }
            Event::Forked { parent, child } if parent.pid != child.pid => {
                uprobes.forked(parent.pid, child.pid)
            }
            Event::Executed { pid } => uprobes.executed(pid),
            Event::Exited(task) if !process::is_alive(task.pid) => uprobes.exited(task.pid),
            _ => {}
        }
    }

    fn note_mapped(&mut self, pid: i32, module: ModuleIndex) {
        self.in_root.extend((pid == self.root).then_some(module));
        self.has_news |= !self.decided.contains(&module) && self.undecided.insert(module);
    }

    /// Arms the modules in scope whose tables have come. Call it whenever a module or a table is
    /// added. It takes from `applied` the modules whose tables would only hold up the others.
    /// `watched` gives a module's watched addresses, or `None` while they are being looked up.
    pub fn decide(
        &mut self,
        scope: &Scope,
        applied: &mut [Applied],
        watched: &dyn Fn(ModuleIndex) -> Option<Vec<ElfAddress>>,
        spaces: &Spaces,
        modules: &[Module],
    ) {
        self.has_news = false;
        let systems = Systems::of(modules);
        for (applied, index) in applied.iter_mut().zip((0..).map(ModuleIndex)) {
            applied.wanted = applied.wanted
                && self.is_worth_waiting_for(index, &modules[index.index()], &systems, scope);
        }
        for index in self.undecided.clone() {
            let (module, Applied { wanted, selection, .. }) =
                (&modules[index.index()], &applied[index.index()]);
            let watched = watched(index);
            if *wanted && (module.table.is_none() || watched.is_none()) {
                continue;
            }
            let watched = watched.unwrap_or_default();
            let loaded = spaces.module(index);
            let code = |address| loaded.binary.bytes_at(address);
            let abilities = match self.provider {
                // A detour changes a jump, which a trap that stays must find as the file has it.
                Provider::Tracer { .. } => {
                    Abilities { detours: !self.walks.is_wanted(), ..tracer::ABILITIES }
                }
                Provider::Uprobes(_) => uprobe::ABILITIES,
            };
            let chosen = module.table.as_deref().zip(selection.as_ref()).filter(|_| *wanted);
            let plan = chosen.map(|(table, selection)| {
                Plan::new(table, &code, &selection.functions, &watched, abilities)
            });
            let (sites, armed) = plan.map(|plan| (plan.sites, plan.armed)).unzip();
            let since = match &mut self.provider {
                Provider::Tracer { tracer, .. } => {
                    let mut sites = sites.unwrap_or_default();
                    let tracing = chosen.map(|(_, selection)| {
                        Tracing::plan(
                            &mut self.walks,
                            (index, module),
                            loaded,
                            selection,
                            &watched,
                            &mut sites,
                        )
                    });
                    tracer.plant(
                        index,
                        &loaded.binary,
                        loaded.is_program,
                        sites,
                        tracing.unwrap_or_default(),
                    );
                    Some(self.started)
                }
                Provider::Uprobes(uprobes) => {
                    uprobes.plant(index, &loaded.binary, sites.unwrap_or_default());
                    None
                }
            };
            if let Some(armed) = armed {
                self.ledger.add(index, armed, since);
            }
            self.undecided.remove(&index);
            self.decided.insert(index);
        }
    }

    /// Lets the processes go on that waited for a module which has been decided.
    pub fn answer(&mut self, spaces: &Spaces) {
        if let Provider::Tracer { tracer, questions } = &mut self.provider {
            for (question, mapping, module) in
                questions.extract_if(.., |it| self.decided.contains(&it.2))
            {
                tracer.answer(question, &mapping, Some((module, &spaces.module(module).binary)));
            }
        }
    }

    /// By default, system programs are in scope for as long as no other code has been seen. Of
    /// those only the target itself gets traps, so that a build or a script is not held up.
    fn is_worth_waiting_for(
        &self,
        index: ModuleIndex,
        module: &Module,
        systems: &Systems,
        scope: &Scope,
    ) -> bool {
        let is_fallback = scope.choice().modules.is_empty() && systems.owns(module);
        !is_fallback || self.in_root.contains(&index) && !systems.is_tool(module)
    }

    /// Brings the recording's modules up to date, and returns what has gone wrong so far.
    pub fn store(&mut self, modules: &mut [Module]) -> Vec<Notice> {
        self.ledger.store(modules);
        self.walks.store(modules);
        self.ledger.lasting_notices(modules)
    }

    /// Removes every trap, and returns the last reports for `take`.
    pub fn release(&mut self) -> Vec<Report> {
        let patience = match &mut self.provider {
            Provider::Tracer { tracer, .. } => {
                tracer.release();
                TRACER_PATIENCE
            }
            Provider::Uprobes(uprobes) => {
                uprobes.release();
                Duration::MAX
            }
        };
        let mut reports = Vec::new();
        while !self.is_released
            && let Ok(batch) = self.reports.recv_timeout(patience)
        {
            self.is_released = batch.iter().any(|report| matches!(report, Report::Released));
            reports.extend(batch.into_iter().filter(|it| !matches!(it, Report::Asked { .. })));
        }
        if !self.is_released {
            reports.push(Report::Gap { module: None, cause: Gap::TracerLost });
        }
        reports
    }

    /// What only the end shows.
    pub fn final_notices(&self, modules: &[Module]) -> Vec<Notice> {
        let mut notices = self.ledger.final_notices(modules);
        notices.extend(self.walks.notices());
        if self.ledger.is_empty() {
            notices.push(Notice::new(
                "--exact planted no traps, as no code in scope was loaded in time",
                "name a system program or library with --module; after an attach, record for longer",
            ));
        }
        notices
    }
}
