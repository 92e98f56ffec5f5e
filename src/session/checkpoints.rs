//! When the recording is written: at intervals, on request, and as each period of a rotation ends.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::Outputs;
use super::saver::{Reason, Saver};
use crate::os::clock::{self, SECOND};
use crate::push::{Pusher, Tally};
use crate::recording::{Module, Recording};
use crate::text::notice::Notice;

/// The time between checkpoints. A crash loses that much, and the time to write one.
const INTERVAL: u64 = 7 * SECOND;
/// The longest that a finished period waits for the names of its last addresses.
const NAMING_TIME: u64 = SECOND;

pub struct Checkpoints {
    pub saver: Saver,
    pusher: Option<Arc<Pusher>>,
    /// What was last said of pushing.
    push_notice: Option<Notice>,
    rotation: Option<u64>,
    saved_at: u64,
    has_news: bool,
    /// A period that has ended and is not written yet.
    finished_period: Option<Recording>,
}

pub enum Due {
    Checkpoint,
    EndOfPeriod,
    /// The finished period has waited for long enough.
    WritingPeriod,
}

impl Checkpoints {
    pub fn start(outputs: Outputs, rotation: Option<Duration>) -> io::Result<Self> {
        let pusher = outputs.pusher.clone();
        let (saver, rotation) = (Saver::start(outputs)?, rotation.map(clock::nanos));
        Ok(Self {
            saver,
            pusher,
            push_notice: None,
            rotation,
            saved_at: clock::now(),
            has_news: true,
            finished_period: None,
        })
    }

    /// What was said of pushing at the last call, and what is true now.
    pub fn push_notices(&mut self) -> (Option<Notice>, Option<Notice>) {
        let tally = self.pusher.as_ref().map(|pusher| pusher.tally());
        let notice = tally.filter(Tally::has_trouble).map(|tally| tally.notice());
        (std::mem::replace(&mut self.push_notice, notice.clone()), notice)
    }

    /// There is something new to save.
    pub fn note_change(&mut self) {
        self.has_news = true;
    }

    /// `is_naming` says that some addresses are still being looked up.
    pub fn due(&self, now: u64, period_start: u64, is_naming: bool) -> Option<Due> {
        let age = now.saturating_sub(period_start);
        let is_period_over = self.rotation.is_some_and(|length| age >= length);
        if self.finished_period.is_some() {
            return (!is_naming || is_period_over || age > NAMING_TIME)
                .then_some(Due::WritingPeriod);
        } else if is_period_over {
            return Some(Due::EndOfPeriod);
        }
        let is_needed = self.has_news || self.saver.error.is_some();
        let is_due = is_needed && now >= self.saved_at + INTERVAL && !self.saver.is_busy();
        is_due.then_some(Due::Checkpoint)
    }

    pub fn hold_period(&mut self, period: Recording) {
        self.finished_period = Some(period);
    }

    /// Writes the finished period, if any, with the names that the modules have by now.
    pub fn write_period(&mut self, modules: &[Module]) {
        let Some(mut period) = self.finished_period.take() else { return };
        for (old, new) in period.modules.iter_mut().zip(modules) {
            (old.places, old.has_lines) = (new.places.clone(), new.has_lines);
        }
        self.saver.save(Arc::new(period), Reason::PeriodOver);
        self.saved_at = clock::now();
    }

    pub fn write(&mut self, recording: Arc<Recording>, reason: Reason) {
        self.write_period(&recording.modules);
        self.saver.save(recording, reason);
        (self.saved_at, self.has_news) = (clock::now(), false);
    }
}
