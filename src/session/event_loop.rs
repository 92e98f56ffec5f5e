//! The session's thread. It waits for samples, the loader's results and commands, and hands each
//! to the stage that deals with it.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, never, select};

use super::checkpoints::{Checkpoints, Due};
use super::saver::Reason;
use super::stages::Stages;
use super::{Command, Error, Finished, Settings, Snapshot};
use crate::capture::Event;
use crate::os::clock::{self, MILLISECOND};
use crate::recording::Recording;

/// The pause after each housekeeping: while all is new, later, and once the target has long been idle.
const FIRST_PAUSE: u64 = 20 * MILLISECOND;
const PAUSE: u64 = 100 * MILLISECOND;
const IDLE_PAUSE: u64 = 500 * MILLISECOND;
/// By then the mappings that exist at the attach have all been reported.
const FIRST_MAPPINGS: u64 = 300 * MILLISECOND;

pub struct EventLoop {
    stages: Stages,
    checkpoints: Checkpoints,
    settings: Settings,
    started: u64,
    /// When the recording last changed.
    changed: u64,
    /// The scope and the watches are known to match some code, or may match some later.
    is_checked: bool,
}

impl EventLoop {
    pub fn new(stages: Stages, checkpoints: Checkpoints, settings: Settings) -> Self {
        let (started, is_checked) = (stages.period_start(), stages.is_launched());
        Self { stages, checkpoints, settings, started, changed: started, is_checked }
    }

    pub fn run(
        mut self,
        commands: &Receiver<Command>,
        publish: &Sender<Snapshot>,
    ) -> Result<Finished, Error> {
        let sampled = self.sample(commands, publish);
        self.stages.detach();
        let finished = sampled.map(|()| self.finish());
        let recording = match &finished {
            Ok(finished) => finished.recording.clone(),
            Err(_) => self.stages.snapshot(),
        };
        _ = publish.send(self.snapshot(recording, true));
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
        let duration = self.settings.duration.map_or(u64::MAX, clock::nanos);
        let (end, mut kept_house) = (self.started.saturating_add(duration), self.started);
        let (events, results) = self.stages.inputs();
        let (mut commands, mut trap_reports) = (commands.clone(), self.stages.trap_reports());
        loop {
            let now = clock::now();
            if now >= end {
                return Ok(());
            } else if now >= kept_house + self.pause(kept_house) {
                self.do_housekeeping(now)?;
                kept_house = now;
            }
            let next_housekeeping = kept_house + self.pause(kept_house);
            let probes_due = self.stages.move_probes(now);
            select! {
                recv(events) -> batch => match batch {
                    Ok(batch) => self.take_events(batch),
                    Err(_) => {
                        self.stages.note_target_exit();
                        return Ok(());
                    }
                },
                recv(results) -> result => if let Ok((module, loaded)) = result {
                    self.stages.take_loaded(module, loaded);
                    self.note_change();
                },
                recv(trap_reports) -> batch => match batch {
                    Ok(batch) => {
                        self.stages.take_trap_reports(batch);
                        self.note_change();
                    }
                    Err(_) => trap_reports = never(),
                },
                recv(commands) -> command => match command {
                    Ok(Command::Stop) => return Ok(()),
                    Ok(command) => self.obey(command, publish),
                    Err(_) => commands = never(),
                },
                default(clock::until(probes_due.min(next_housekeeping).min(end))) => {}
            }
        }
    }

    /// The pause after the housekeeping at this time. A period must end on time.
    fn pause(&self, time: u64) -> u64 {
        let idle =
            if self.settings.rotate.is_some() { 0 } else { time.saturating_sub(self.changed) };
        let longest = (idle / 4).clamp(PAUSE, IDLE_PAUSE);
        ((time - self.started) / 10).clamp(FIRST_PAUSE, longest)
    }

    fn note_change(&mut self) {
        self.changed = clock::now();
        self.checkpoints.note_change();
    }

    fn take_events(&mut self, batch: Vec<Event>) {
        if batch.iter().any(|event| !matches!(event, Event::Confirmed { .. })) {
            self.note_change();
        }
        self.stages.take_events(batch);
    }

    fn obey(&mut self, command: Command, publish: &Sender<Snapshot>) {
        match command {
            Command::Snapshot => {
                let recording = self.stages.snapshot();
                _ = publish.send(self.snapshot(recording, false));
            }
            Command::Focus(focus) => self.stages.set_focus(focus),
            Command::Watch(place) => self.stages.watch(place),
            Command::Save => self.checkpoints.write(self.stages.snapshot(), Reason::Asked),
            Command::Stop => {}
        }
    }

    fn do_housekeeping(&mut self, now: u64) -> Result<(), Error> {
        if self.stages.do_housekeeping(now) {
            self.note_change();
        }
        self.stages.add_notices(self.checkpoints.saver.receive(false));
        let (outdated, current) = self.checkpoints.push_notices();
        self.stages.replace_notice(outdated, current);
        if !self.is_checked && now > self.started + FIRST_MAPPINGS && self.stages.knows_all_code() {
            self.stages.check(self.settings.watches.len())?;
            self.is_checked = true;
        }
        let is_naming = self.stages.loader().is_locating();
        match self.checkpoints.due(now, self.stages.period_start(), is_naming) {
            Some(Due::Checkpoint) => {
                self.checkpoints.write(self.stages.snapshot(), Reason::Checkpoint)
            }
            Some(Due::EndOfPeriod) => self.checkpoints.hold_period(self.stages.rotate()),
            Some(Due::WritingPeriod) => self.checkpoints.write_period(self.stages.modules()),
            None => {}
        }
        Ok(())
    }

    /// Writes the recording, lets the loader finish, and writes it for the last time.
    fn finish(&mut self) -> Finished {
        let waits_for_all = self.settings.needs_all_coverage;
        let is_done = |stages: &Stages| {
            stages.loader().has_only_long_jobs()
                && !(waits_for_all && stages.loader().is_analysing())
        };
        let (results, mut save_at) = (self.stages.inputs().1, clock::now() + PAUSE);
        while !is_done(&self.stages) {
            if let Ok((module, loaded)) = results.recv_timeout(Duration::from_nanos(PAUSE)) {
                self.stages.take_loaded(module, loaded);
            }
            if clock::now() > save_at {
                self.checkpoints.write(self.stages.snapshot(), Reason::Checkpoint);
                save_at = u64::MAX;
            }
        }
        let needs_check = self.stages.is_launched() || !self.is_checked;
        let can_check = needs_check && !self.stages.loader().is_analysing();
        let mismatch = can_check.then(|| self.stages.check(self.settings.watches.len()).err());
        self.stages.note_unfinished_analysis();

        let recording = self.stages.snapshot();
        self.checkpoints.write(recording.clone(), Reason::Checkpoint);
        let saver = &mut self.checkpoints.saver;
        saver.receive(true);
        let save_error = saver.error.take().map(Error::from).or(mismatch.flatten());
        Finished { recording, files: std::mem::take(&mut saver.files), save_error }
    }

    fn snapshot(&self, recording: Arc<Recording>, ended: bool) -> Snapshot {
        let saved = self.checkpoints.saver.asked.clone();
        Snapshot { recording, live: super::Live { saved, ended, ..self.stages.live() } }
    }
}
