//! Writes the recording in the background: checkpoints, finished periods, and the last state.

use std::path::PathBuf;
use std::sync::Arc;
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender, TryRecvError};

use super::Outputs;
use crate::recording::{Error, Recording};
use crate::text::notice::Notice;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Checkpoint,
    Asked,
    PeriodOver,
}

/// What came of one call of `Saver::save`.
struct Outcome {
    reason: Reason,
    /// Earlier periods may have been written even if this write failed.
    files: Vec<PathBuf>,
    deleted: Vec<PathBuf>,
    /// Of failures that leave the recording whole.
    notices: Vec<Notice>,
    failure: Option<Error>,
    /// The periods that would be lost if this write were the last.
    unsaved: Option<Error>,
    /// Some of those are lost whatever happens.
    has_dropped_periods: bool,
}

pub struct Saver {
    jobs: Sender<(Arc<Recording>, Reason)>,
    outcomes: Receiver<Outcome>,
    outstanding: usize,
    pub files: Vec<PathBuf>,
    /// The outcome of the last write that was asked for, and how many there have been.
    pub asked: Option<(u32, Result<PathBuf, String>)>,
    /// What is missing from the disk if nothing more is written. Saving again may clear it.
    pub error: Option<Error>,
}

impl Saver {
    pub fn start(mut outputs: Outputs) -> io::Result<Self> {
        Self::start_with(move |recording, reason, waiting| {
            let mut notices = Vec::new();
            let failure = match reason {
                Reason::PeriodOver => outputs.finish_period(recording, waiting, &mut notices).err(),
                Reason::Checkpoint | Reason::Asked => outputs.recording.write(recording).err(),
            };
            Outcome {
                reason,
                files: outputs.recording.take_files(),
                deleted: outputs.prune(&mut notices),
                notices,
                failure,
                unsaved: outputs.recording.unsaved_periods(),
                has_dropped_periods: outputs.recording.has_dropped_periods(),
            }
        })
    }

    /// The last argument of `write` is how many more writes are waiting.
    fn start_with(
        mut write: impl FnMut(&Arc<Recording>, Reason, usize) -> Outcome + Send + 'static,
    ) -> io::Result<Self> {
        let (jobs, queue) = crossbeam_channel::unbounded::<(Arc<Recording>, Reason)>();
        let (results, outcomes) = crossbeam_channel::unbounded();
        thread::Builder::new().name("saver".into()).spawn(move || {
            for (recording, reason) in &queue {
                _ = results.send(write(&recording, reason, queue.len()));
            }
        })?;
        Ok(Self { jobs, outcomes, outstanding: 0, files: Vec::new(), asked: None, error: None })
    }

    pub fn is_busy(&self) -> bool {
        self.outstanding > 0
    }

    pub fn save(&mut self, recording: Arc<Recording>, reason: Reason) {
        // This fails only after a panic, which `receive` reports.
        _ = self.jobs.send((recording, reason));
        self.outstanding += 1;
    }

    /// Takes in the writes that are over, or with `wait` all of them. Returns news of failures.
    pub fn receive(&mut self, wait: bool) -> Vec<Notice> {
        let mut notices = Vec::new();
        while self.is_busy() {
            let next = if wait {
                self.outcomes.recv().map_err(TryRecvError::from)
            } else {
                self.outcomes.try_recv()
            };
            match next {
                Ok(outcome) => notices.extend(self.take_in(outcome)),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => {
                    self.outstanding = 0;
                    self.error = Some(Error::SaverPanicked);
                    let problem = "nothing more can be saved, because of a bug in sampcov";
                    notices.push(Notice::new(problem, "record again, and please report the panic"));
                }
            }
        }
        notices
    }

    fn take_in(&mut self, outcome: Outcome) -> Vec<Notice> {
        let Outcome { reason, files, deleted, mut notices, failure, unsaved, has_dropped_periods } =
            outcome;
        self.outstanding -= 1;
        self.files.extend(files);
        self.files.dedup();
        self.files.retain(|file| !deleted.contains(file));
        let problem = failure.as_ref().map(Error::to_string);
        if reason == Reason::Asked {
            let number = self.asked.as_ref().map_or(1, |(number, _)| number + 1);
            let path = self.files.last().cloned().unwrap_or_default();
            self.asked = Some((number, problem.clone().map_or(Ok(path), Err)));
        }
        self.error = unsaved.or(failure);
        let prospect = if has_dropped_periods {
            "no more periods fit in memory, so new ones are lost until this is mended"
        } else {
            "sampcov goes on and tries again; the last good file stays, and periods wait in memory"
        };
        notices.extend(problem.map(|problem| Notice::new(problem, prospect)));
        notices
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::recording::Output;
    use crate::recording::fixture::Fixture;

    #[test]
    fn a_panic_of_the_thread_is_an_error() {
        let mut saver = Saver::start_with(|_, _, _| panic!("on purpose")).unwrap();
        for _ in 0..2 {
            saver.save(Arc::new(Fixture::demo().build()), Reason::Checkpoint);
            assert!(saver.receive(true).len() == 1 && !saver.is_busy());
            assert!(matches!(saver.error.take(), Some(Error::SaverPanicked)));
        }
    }

    #[test]
    fn a_period_that_waits_counts_as_lost_until_it_is_written() {
        let scratch = tempfile::tempdir().unwrap();
        let disk = scratch.path().join("disk");
        fs::create_dir(&disk).unwrap();
        let output = Output::reserve(Some(&disk.join("day")), "demo").unwrap();
        let (mut saver, recording) =
            (Saver::start(output.into()).unwrap(), Arc::new(Fixture::demo().build()));
        fs::remove_dir(&disk).unwrap();
        saver.save(recording.clone(), Reason::PeriodOver);
        assert_eq!(saver.receive(true).len(), 1);
        assert!(matches!(saver.error, Some(Error::Lost { .. })));

        fs::create_dir(&disk).unwrap();
        saver.save(recording, Reason::Checkpoint);
        assert!(saver.receive(true).is_empty() && saver.error.is_none());
        assert_eq!(saver.files, [disk.join("day"), disk.join("day.2")]);
    }
}
