//! Connects the stages of a live recording: capture, intake, loader, probes and traps.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crossbeam_channel::Receiver;

use super::aim::Aim;
use super::chores::Chores;
use super::counters::{Counters, Rates};
use super::history::History;
use super::probing::Probing;
use super::start::{self, Start};
use super::{Error, Focus, Live, Settings};
use crate::budget::Settling;
use crate::capture::{Capture, Cause, Event, Target, perf};
use crate::intake::{CodeChange, Intake, Recorder};
use crate::loader::{Loaded, Loader};
use crate::os::clock::{self, MILLISECOND};
use crate::os::process::Task;
use crate::probe::scheduler::Observer;
use crate::recording::{Backend, Module, ModuleIndex, Recording, Run, Watch};
use crate::scope::Scope;
use crate::text::notice::Notice;
use crate::trap::{Exact, Report};
use crate::walks::Goals;

pub struct Stages {
    capture: Capture,
    intake: Intake,
    loader: Loader,
    probing: Probing,
    exact: Option<Exact>,
    command_start: Start,
    history: History,
    aim: Aim,
    /// `None` if the user has chosen the frequency.
    settling: Option<Settling>,
    rates: Rates,
    /// The counters when the present period began.
    period_began: Counters,
    chores: Chores,
}

impl Stages {
    pub fn start(mut target: Target, settings: &Settings) -> Result<Self, Error> {
        let scope = Scope::new(&settings.scope)?.with_sources(settings.sources.clone());
        let loader = Loader::start(scope.clone(), settings.debug.clone())?;
        let (pid, launched) = (target.pid(), matches!(target, Target::Launch(_)));
        let history = History::start(scope.clone())?;
        let (name, id) = (target.name(), fastrand::u128(..));
        let per_test = settings.per_test.then_some(id);
        let exact =
            settings.exact.then(|| Exact::start(&mut target, settings.criteria.clone(), per_test));
        let exact = exact.transpose().map_err(Error::Exact)?;
        let mut capture = Capture::start(
            target,
            &settings.capture,
            settings.limits(),
            start::longest_wait(settings),
        )?;
        let start = capture.started();
        let run = Run {
            id,
            started: SystemTime::now(),
            pid,
            name,
            launched,
            backend: capture.backend(),
            clock: settings.capture.clock,
            frequency: settings.capture.frequency,
            ..Run::default()
        };
        let recording =
            Recording { runs: vec![run], scope: settings.scope.clone(), ..Recording::default() };
        let samples_walks = settings.criteria.asked.is_any() && !(settings.exact && launched);
        let goals = samples_walks.then(|| Goals::new(settings.criteria.clone()));
        let mut stages = Self {
            probing: Probing::new(capture.budget(), settings, goals),
            intake: Intake::new(Recorder::new(recording, start)),
            command_start: Start::new(pid, capture.take_hold()),
            aim: Aim { scope, focus: None },
            settling: (!settings.fixed_frequency).then(Settling::default),
            rates: Rates::starting_at(start),
            period_began: Counters::default(),
            chores: Chores::starting_at(start),
            capture,
            exact,
            loader,
            history,
        };
        settings.watches.iter().for_each(|place| stages.watch(place.clone()));
        Ok(stages)
    }

    /// Where the arguments of `take_events` and `take_loaded` come from.
    pub fn inputs(&self) -> (Receiver<Vec<Event>>, Receiver<(ModuleIndex, Loaded)>) {
        (self.capture.events().clone(), self.loader.results().clone())
    }

    /// Where the argument of `take_trap_reports` comes from.
    pub fn trap_reports(&self) -> Receiver<Vec<Report>> {
        self.exact.as_ref().map_or_else(crossbeam_channel::never, |exact| exact.reports().clone())
    }

    pub fn loader(&self) -> &Loader {
        &self.loader
    }

    pub fn modules(&self) -> &[Module] {
        self.intake.recorder().modules()
    }

    pub fn period_start(&self) -> u64 {
        self.intake.recorder().start()
    }

    pub fn is_launched(&self) -> bool {
        self.capture.is_launched()
    }

    pub fn take_events(&mut self, batch: Vec<Event>) {
        let before = self.module_counts();
        let mut has_new_threads_or_code = false;
        for event in &batch {
            if self.command_start.has_caused(event) {
                continue;
            }
            let change = self.probing.take(event, &mut self.intake);
            has_new_threads_or_code |=
                change != CodeChange::None || matches!(event, Event::Forked { .. });
            self.settle_profile(event);
            if let Some(exact) = &mut self.exact {
                exact.follow(event, self.intake.spaces());
            }
        }
        self.add_modules(before);
        if has_new_threads_or_code && self.probing.is_watching() {
            self.probing.choose_threads(&mut self.intake);
        }
        if batch.iter().any(|event| !matches!(event, Event::Confirmed { .. })) {
            self.history.note_change();
        }
    }

    pub fn take_trap_reports(&mut self, batch: Vec<Report>) {
        let before = self.module_counts();
        let Some(exact) = &mut self.exact else { return };
        for report in batch {
            if let Report::Proved { pid, tid, module, fact } = report {
                self.probing.trapped(Task { pid, tid }, module, fact, &mut self.intake);
            }
            match report {
                Report::Asked { question, pid, mapping } => {
                    let module = self.intake.identify(pid, &mapping);
                    exact.ask(question, pid, mapping, module);
                }
                other => exact.take(other, self.intake.recorder_mut().modules_mut()),
            }
        }
        self.add_modules(before);
        self.history.note_change();
    }

    /// How many modules there are, and how many of them are programs.
    fn module_counts(&self) -> (usize, usize) {
        (self.modules().len(), self.modules().iter().filter(|module| module.is_program).count())
    }

    /// Tells the other stages of what has changed since `module_counts` was `before`.
    fn add_modules(&mut self, before: (usize, usize)) {
        for index in before.0..self.modules().len() {
            self.loader.add(self.intake.spaces().module(ModuleIndex(index as u32)));
        }
        if self.module_counts() != before || self.exact.as_ref().is_some_and(Exact::has_news) {
            self.aim(false);
        }
    }

    /// Slows the timer as the profile settles, and starts over with a new workload.
    fn settle_profile(&mut self, event: &Event) {
        if let (Event::Sample(sample), Some(settling)) = (event, &mut self.settling)
            && let (Cause::Running { .. }, Some(address)) = (sample.cause, sample.registers.ip())
            && settling.observe(address.0)
        {
            self.intake.planner().start_over();
        }
    }

    pub fn take_loaded(&mut self, module: ModuleIndex, loaded: Loaded) {
        self.loader.receive(module, self.intake.recorder_mut().module_mut(module), &loaded);
        self.history.note_change();
        match loaded {
            Loaded::Debug(debug) => self.intake.add_debug(module, debug),
            Loaded::Table(table, _) => {
                for (index, watch) in self.intake.recorder().run().watches.iter().enumerate() {
                    self.loader.find_place(
                        module,
                        table.clone(),
                        index,
                        watch.place.clone(),
                        self.intake.spaces(),
                    );
                }
                self.aim(false);
            }
            Loaded::Place { watch, found } => {
                self.probing.add_spots(watch, module, found, &mut self.intake);
                self.aim(false);
            }
            Loaded::Units(listings) => {
                let table = self.modules()[module.index()].table.clone();
                if let Some((goals, table)) = self.probing.goals().zip(table) {
                    goals.add(module, table, listings);
                }
            }
            Loaded::Names(_) | Loaded::Lines(_) => {}
        }
    }

    /// Moves the probes that are due, and returns when the next are.
    pub fn move_probes(&mut self, now: u64) -> u64 {
        if self.probing.next_due() <= now {
            self.probing.step(&mut self.intake);
        }
        if self.command_start.is_pending() {
            self.start_command_if_ready();
            return now + MILLISECOND;
        }
        self.probing.next_due()
    }

    /// Lets a held command go on once its code is analysed and its probes are in place. Only
    /// watches are worth waiting for a large module.
    fn start_command_if_ready(&mut self) {
        let is_analysed = !self.loader.is_analysing()
            || !self.intake.has_watches() && self.loader.has_only_long_jobs();
        if self.command_start.is_mapped(self.intake.spaces()) && is_analysed {
            self.probing.choose_threads(&mut self.intake);
            self.probing.step(&mut self.intake);
            self.command_start.release();
        }
    }

    pub fn set_focus(&mut self, focus: Option<Focus>) {
        self.aim.focus = focus;
        self.probing.goals().into_iter().for_each(|goals| goals.set_focus(focus));
        self.aim(false);
    }

    pub fn watch(&mut self, place: String) {
        let (watch, spaces) = (self.intake.recorder().run().watches.len(), self.intake.spaces());
        for (module, index) in self.intake.recorder().modules().iter().zip((0..).map(ModuleIndex)) {
            if let Some(table) = &module.table {
                self.loader.find_place(index, table.clone(), watch, place.clone(), spaces);
            }
        }
        self.intake.recorder_mut().run_mut().watches.push(Watch {
            place,
            addresses: 0,
            hit: None,
            watched: Vec::new(),
            problem: None,
        });
    }

    fn aim(&mut self, afresh: bool) {
        let Self { aim, intake, loader, probing, exact, .. } = self;
        aim.point(intake, loader, probing, exact.as_mut(), afresh);
    }

    /// Does the recurring jobs that are due. Returns whether the recording has something new.
    pub fn do_housekeeping(&mut self, now: u64) -> bool {
        let has_new_facts = self.intake.release_facts(self.chores.begin_round(now));
        if self.chores.may_retract(now) && self.intake.take_retraction() {
            self.chores.retracted(now);
            self.aim(true);
        }
        if self.chores.take_naming(now) {
            self.name_addresses();
        }
        if self.chores.take_release(now) {
            self.intake.release_unused(|module| self.loader.release(module));
        }
        if let Some(settling) = &self.settling {
            let frequency = self.intake.recorder().run().frequency / settling.divisor();
            self.probing.set_timer_period(self.capture.set_frequency(frequency));
        }
        let modules = self.intake.recorder().modules();
        let has_new_walks = self.probing.goals().is_some_and(|goals| goals.infer_when_due(modules));
        self.probing.choose_threads(&mut self.intake);
        if self.rates.is_due(now) {
            let counters = self.counters();
            self.rates.update(now, counters);
            let unplaced = (counters - self.period_began).unplaced;
            self.intake.recorder_mut().note_unplaced(now, unplaced);
            self.note_kernel_is_sampled(unplaced);
        }

        self.history.receive(self.intake.recorder_mut().run_mut());
        if has_new_facts {
            self.history.note_change();
        }
        if self.history.is_due() && !self.loader.is_analysing() {
            self.update();
            self.history.count(self.intake.recorder().recording());
        }
        // An idle watch has news too: how long it has been watched.
        has_new_facts || has_new_walks || self.probing.is_watching()
    }

    /// Without this, unplaced time would be blamed on a lack of privileges until the first sample
    /// in the kernel.
    fn note_kernel_is_sampled(&mut self, unplaced: Duration) {
        let is_sampled = self.capture.backend() == Backend::Perf && perf::samples_kernel();
        if is_sampled && !unplaced.is_zero() && !self.modules().is_empty() {
            let before = self.module_counts();
            self.intake.add_kernel();
            self.add_modules(before);
        }
    }

    fn name_addresses(&mut self) {
        let addresses = self.intake.recorder_mut().take_unnamed();
        self.loader.locate(addresses, self.intake.spaces());
    }

    /// Whether each module in scope has its table, and each watch has been looked up.
    pub fn knows_all_code(&self) -> bool {
        !self.modules().is_empty() && !self.loader.is_analysing()
    }

    /// Fails if the scope, or one of the first `watches`, matches no code or cannot work.
    pub fn check(&mut self, watches: usize) -> Result<(), Error> {
        self.aim.scope.check(self.modules())?;
        self.update();
        let can_watch = self.capture.backend() == Backend::Perf || self.exact.is_some();
        let is_useless = |watch: &&Watch| watch.addresses == 0 || !can_watch;
        match self.intake.recorder().run().watches.iter().take(watches).find(is_useless) {
            Some(Watch { place, problem, .. }) => Err(Error::Watch {
                place: place.clone(),
                problem: problem.clone().unwrap_or_default(),
            }),
            None => Ok(()),
        }
    }

    pub fn add_notices(&mut self, notices: impl IntoIterator<Item = Notice>) {
        self.intake.recorder_mut().run_mut().health.notices.extend(notices);
    }

    pub fn replace_notice(&mut self, outdated: Option<Notice>, current: Option<Notice>) {
        if let Some(outdated) = outdated {
            self.intake.recorder_mut().run_mut().health.notices.remove(&outdated);
        }
        self.add_notices(current);
    }

    pub fn note_target_exit(&mut self) {
        self.intake.recorder_mut().run_mut().target_exited = true;
    }

    pub fn note_unfinished_analysis(&mut self) {
        let notice = |module: ModuleIndex| {
            let name = self.modules()[module.index()].name();
            let problem = format!(
                "{name} was still being analysed at the end, so its coverage is not counted yet"
            );
            Notice::new(problem, "`sampcov report` counts it, while that build is in place")
        };
        let notices = Vec::from_iter(self.loader.analysing().map(notice));
        self.add_notices(notices);
    }

    /// Lets the target go, and takes in all that was sampled until then.
    pub fn detach(&mut self) {
        let now = clock::now();
        self.command_start.release();
        self.probing.detach(&mut self.intake);
        self.capture.stop();
        while let Ok(batch) = self.capture.events().recv() {
            self.take_events(batch);
        }

        self.intake.record_early_samples(true);
        self.intake.release_last_facts(now);
        self.intake.recorder_mut().stop(now);
        if let Some(last_reports) = self.exact.as_mut().map(Exact::release) {
            self.take_trap_reports(last_reports);
        }
        let notices = self.exact.as_ref().map(|exact| exact.final_notices(self.modules()));
        self.add_notices(notices.into_iter().flatten());
        self.probing.goals().into_iter().for_each(Goals::hurry);
        self.name_addresses();
        self.loader.hurry();
    }

    pub fn snapshot(&mut self) -> Arc<Recording> {
        self.update();
        Arc::new(self.intake.recorder().recording().clone())
    }

    /// Starts a new period, and returns the one that has ended.
    pub fn rotate(&mut self) -> Recording {
        self.intake.record_early_samples(true);
        self.name_addresses();
        self.update();
        self.period_began = self.counters();
        self.intake.recorder_mut().rotate(clock::now())
    }

    pub fn live(&self) -> Live {
        Live {
            recent: self.intake.recorder().recent(clock::now()),
            loading: self.loader.activities(self.modules()),
            focus: self.aim.focus,
            samples_per_second: self.rates.samples_per_second,
            probes_per_second: self.rates.probes_per_second,
            cost: self.rates.cost,
            ..Live::default()
        }
    }

    fn counters(&self) -> Counters {
        Counters::gather(&self.capture, &self.intake, self.probing.totals())
    }

    /// Brings into the recording what the other stages have counted and noticed.
    fn update(&mut self) {
        self.intake.store_trials();
        let mut notices = self.capture.status().notices;
        notices.extend(self.intake.spaces().notices().into_iter().chain(self.loader.notices()));
        notices.extend(self.probing.notices().cloned());
        if let Some(exact) = &mut self.exact {
            notices.extend(exact.store(self.intake.recorder_mut().modules_mut()));
        }
        self.add_notices(notices);
        if let Some(goals) = self.probing.goals() {
            let recorder = self.intake.recorder_mut();
            let (outdated, current) = goals.store(recorder.modules_mut());
            let notices = &mut recorder.run_mut().health.notices;
            notices.retain(|notice| !outdated.contains(notice));
            notices.extend(current);
        }
        if self.knows_all_code() {
            self.probing.explain_watches(&mut self.intake);
        }

        let in_period = self.counters() - self.period_began;
        let recorder = self.intake.recorder_mut();
        recorder.update(clock::now());
        recorder.note_unplaced(clock::now(), in_period.unplaced);
        in_period.store(&mut recorder.run_mut().health);
        recorder.run_mut().health.probed = self.probing.totals().probed;
    }
}
