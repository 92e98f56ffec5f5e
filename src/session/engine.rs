//! The session's thread: it owns the recording, and waits for events, results and commands.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crossbeam_channel::{Receiver, Sender, never, select};

use super::history::History;
use super::intake::Intake;
use super::keeping::Keeping;
use super::library::Library;
use super::prober::Prober;
use super::rate::{Rate, Usage};
use super::recorder::Recorder;
use super::round::Work;
use super::saver::Reason;
use super::watches::Watches;
use super::{Command, Error, Finished, Focus, Settings, Snapshot};
use crate::capture::{self, Capture, MILLISECOND, SECOND, Target};
use crate::os::process;
use crate::probe::Warden;
use crate::probe::planner::Planner;
use crate::recording::{Backend, Health, Output, Recording, Run};
use crate::scope::Scope;
use crate::space::Spaces;

/// The time between rounds of housekeeping: while all is new, and later.
const FIRST_TICK: u64 = 20 * MILLISECOND;
const TICK: u64 = 100 * MILLISECOND;
/// The longest that new addresses wait to be named together.
const NAMING: u64 = 500 * MILLISECOND;
/// By then the mappings that exist at the attach have all been reported.
const CENSUS: u64 = 300 * MILLISECOND;
/// The least time between restarts of the planner over facts that came to nothing.
const RETRACTION: u64 = 10 * SECOND;

pub struct Engine {
    pub(super) settings: Settings,
    pub(super) scope: Scope,
    pub(super) capture: Capture,
    pub(super) rate: Rate,
    pub(super) spaces: Spaces,
    pub(super) intake: Intake,
    pub(super) library: Library,
    pub(super) planner: Planner,
    pub(super) prober: Prober,
    pub(super) warden: Option<Warden>,
    pub(super) work: Work,
    pub(super) may_probe: bool,
    pub(super) watches: Watches,
    pub(super) focus: Option<Focus>,
    pub(super) history: History,
    pub(super) keeping: Keeping,
    /// There is something new to save.
    pub(super) changed: bool,
    /// The scope and the watches are known to match some code, or may match some later.
    pub(super) checked: bool,
    pub(super) launched: bool,
    started: u64,
    ticked: u64,
    named: u64,
    retracted: u64,
}

impl Engine {
    pub fn new(target: Target, settings: Settings, output: Output) -> Result<Self, Error> {
        let scope = Scope::new(&settings.scope)?;
        let (library, history) = (
            Library::start(scope.clone(), settings.debug.clone())?,
            History::start(scope.clone())?,
        );
        let keeping = Keeping::start(output)?;
        let (pid, launched) = (target.pid(), matches!(target, Target::Launch(_)));
        let frequency =
            Rate::new(&settings, settings.capture.backend.unwrap_or(Backend::Perf)).frequency;
        let started = capture::now();
        let capture = Capture::start(target, &capture::Settings { frequency, ..settings.capture })?;
        let (backend, rate) = (capture.backend(), Rate::new(&settings, capture.backend()));
        let run = Run {
            id: fastrand::u128(..),
            started: SystemTime::now(),
            duration: Duration::ZERO,
            pid,
            name: process::name(pid),
            launched,
            target_exited: false,
            backend,
            clock: settings.capture.clock,
            frequency: rate.frequency,
            threads: Vec::new(),
            samples: Default::default(),
            health: Health { notices: rate.notice().into_iter().collect(), ..Health::default() },
            history: Vec::new(),
            discoveries: Vec::new(),
            watches: Vec::new(),
        };
        let recording =
            Recording { runs: vec![run], scope: settings.scope.clone(), ..Recording::default() };
        let may_probe = backend == Backend::Perf;
        let obstacle = (!may_probe).then(|| {
            "the ptrace back end has no probes; `sampcov doctor` says how to get perf".to_owned()
        });
        let discovers = settings.probes && rate.probe_share(1.0) > 1e-4;
        Ok(Self {
            prober: Prober::new(discovers, obstacle),
            // Without a warden there is less evidence, and nothing worse.
            warden: (may_probe && discovers).then(Warden::start).and_then(Result::ok),
            intake: Intake::new(Recorder::new(recording, started)),
            spaces: Spaces::default(),
            planner: Planner::default(),
            watches: Watches::default(),
            work: Work::default(),
            focus: None,
            changed: true,
            checked: launched,
            launched,
            ticked: started,
            named: started,
            retracted: started,
            settings,
            scope,
            capture,
            rate,
            library,
            may_probe,
            history,
            keeping,
            started,
        })
    }

    pub fn run(
        mut self,
        commands: &Receiver<Command>,
        publish: &Sender<Snapshot>,
    ) -> Result<Finished, Error> {
        self.settings.watches.clone().into_iter().for_each(|place| self.watch(place));
        let sampled = self.sample(commands, publish);
        self.detach();
        let finished = sampled.map(|()| self.finish());
        let recording = finished.as_ref().map_or_else(
            |_| Arc::new(self.intake.recorder.recording.clone()),
            |finished| finished.recording.clone(),
        );
        _ = publish.send(Snapshot { recording, live: self.live(true) });
        // Freeing the debug info of a large program would only delay the results.
        _ = std::thread::Builder::new().spawn(move || drop(self));
        finished
    }

    /// Runs until the recording is to end.
    fn sample(
        &mut self,
        commands: &Receiver<Command>,
        publish: &Sender<Snapshot>,
    ) -> Result<(), Error> {
        let end = self
            .settings
            .duration
            .map_or(u64::MAX, |duration| self.started.saturating_add(nanos(duration)));
        let (events, done, mut commands) =
            (self.capture.events().clone(), self.library.done.clone(), commands.clone());
        loop {
            let now = capture::now();
            let tick = self.ticked + ((now - self.started) / 10).clamp(FIRST_TICK, TICK);
            let probes = self.prober.next_due().unwrap_or(u64::MAX);
            if now >= end {
                return Ok(());
            } else if now >= tick {
                self.tick(now)?;
            }
            if now >= probes {
                self.move_probes(now);
            }
            let due = tick.min(end).min(self.prober.next_due().unwrap_or(u64::MAX));
            select! {
                recv(events) -> batch => match batch {
                    Ok(batch) => self.take_events(batch),
                    Err(_) => {
                        self.intake.recorder.run().target_exited = true;
                        return Ok(());
                    }
                },
                recv(done) -> result => result.into_iter().for_each(|(module, done)| self.take_result(module, done)),
                recv(commands) -> command => match command {
                    Ok(Command::Stop) => return Ok(()),
                    Ok(command) => self.obey(command, publish),
                    Err(_) => commands = never(),
                },
                default(Duration::from_nanos(due.saturating_sub(capture::now()))) => {}
            }
        }
    }

    fn obey(&mut self, command: Command, publish: &Sender<Snapshot>) {
        match command {
            Command::Snapshot => {
                _ = publish.send(Snapshot { recording: self.snapshot(), live: self.live(false) })
            }
            Command::Focus(focus) => {
                self.focus = focus;
                self.aim(false);
            }
            Command::Watch(place) => self.watch(place),
            Command::Save => self.save(Reason::Asked),
            Command::Stop => {}
        }
    }

    fn tick(&mut self, now: u64) -> Result<(), Error> {
        let reported = self.capture.reported();
        if self.capture.events().is_empty() {
            self.intake.evidence.advance(reported);
        }
        self.confirm_watch_hits();
        self.intake.ask_after_threads(self.ticked, &self.spaces);
        self.changed |= self.intake.evidence.release(&mut self.intake.recorder.recording.modules);
        self.ticked = now;
        if now > self.retracted + RETRACTION && std::mem::take(&mut self.intake.evidence.retracted)
        {
            self.retracted = now;
            self.aim(true);
        }
        if now - self.named >= ((now - self.started) / 20).min(NAMING) {
            self.name_addresses();
        }
        let Recorder { samples, sampled, .. } = self.intake.recorder;
        self.rate.update(Usage { samples, sampled, probing: self.work.cost_when_busy });
        self.capture.set_frequency(self.rate.frequency);
        self.post_probes(now);
        let is_settled =
            !self.intake.recorder.recording.modules.is_empty() && !self.library.is_studying();
        if !self.checked && is_settled && now - self.started > CENSUS {
            self.check()?;
            self.checked = true;
        }
        self.keep(now);
        Ok(())
    }

    pub(super) fn name_addresses(&mut self) {
        self.named = capture::now();
        self.library.locate(self.intake.recorder.take_unnamed());
    }

    /// Whether the scope and each watch from the command line match any code.
    pub(super) fn check(&mut self) -> Result<(), Error> {
        self.scope.check(&self.intake.recorder.recording.modules)?;
        self.explain_watches();
        let mut given = self.intake.recorder.run().watches.iter().take(self.settings.watches.len());
        given.find(|watch| watch.addresses == 0 || self.capture.backend() != Backend::Perf).map_or(
            Ok(()),
            |watch| {
                Err(Error::Watch {
                    place: watch.place.clone(),
                    problem: watch.problem.clone().unwrap_or_default(),
                })
            },
        )
    }

    pub(super) fn explain_watches(&mut self) {
        let Recording { modules, runs, .. } = &mut self.intake.recorder.recording;
        if !self.library.is_studying() && !modules.is_empty() {
            self.watches.explain(
                &mut runs[0].watches,
                modules,
                self.prober.obstacles.to_watches.as_deref(),
            );
        }
    }

    /// Lets the target go, and takes in all that was sampled until then.
    fn detach(&mut self) {
        let now = capture::now();
        self.note_watched(now);
        self.with_prober(|prober, round| prober.leave(round, |_| true));
        (self.may_probe, self.warden) = (false, None);
        self.capture.stop();
        while let Ok(batch) = self.capture.events().recv() {
            self.take_events(batch);
        }
        self.intake.ask_after_threads(now, &self.spaces);
        self.intake.evidence.advance(u64::MAX);
        self.confirm_watch_hits();
        self.intake.evidence.release(&mut self.intake.recorder.recording.modules);
        self.intake.recorder.stop(now);
    }
}

pub(super) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
