//! Writes the recording in the background: checkpoints, finished periods, and the last state.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crossbeam_channel::Receiver;

use super::worker::Worker;
use crate::recording::{self, Output, Recording};
use crate::text::notice::Notice;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Checkpoint,
    Asked,
    PeriodOver,
}

pub struct Saver {
    writer: Worker<(Arc<Recording>, Reason)>,
    written: Receiver<(Reason, Result<PathBuf, recording::Error>)>,
    outstanding: usize,
    pub files: Vec<PathBuf>,
    /// The outcome of the last write that was asked for, and how many there have been.
    pub asked: Option<(u32, Result<PathBuf, String>)>,
    /// Set if the last write failed, or any of a finished period did.
    pub error: Option<recording::Error>,
    lost_period: bool,
}

impl Saver {
    pub fn start(mut output: Output) -> io::Result<Self> {
        let (results, written) = crossbeam_channel::unbounded();
        let writer =
            Worker::start("saver", move |(recording, reason): (Arc<Recording>, Reason)| {
                _ = results.send((reason, output.write(&recording)));
                if reason == Reason::PeriodOver {
                    output.next_period();
                }
            })?;
        Ok(Self {
            writer,
            written,
            outstanding: 0,
            files: Vec::new(),
            asked: None,
            error: None,
            lost_period: false,
        })
    }

    pub fn is_busy(&self) -> bool {
        self.outstanding > 0
    }

    pub fn save(&mut self, recording: Arc<Recording>, reason: Reason) {
        self.outstanding += usize::from(self.writer.send((recording, reason)));
    }

    /// Takes in the writes that are over, or with `wait` all of them. Returns news of a failure.
    pub fn receive(&mut self, wait: bool) -> Option<Notice> {
        let mut notice = None;
        while self.is_busy() {
            let next = if wait { self.written.recv().ok() } else { self.written.try_recv().ok() };
            let Some((reason, result)) = next else { break };
            self.outstanding -= 1;
            if reason == Reason::Asked {
                let number = self.asked.as_ref().map_or(1, |(number, _)| number + 1);
                self.asked = Some((number, result.as_ref().cloned().map_err(ToString::to_string)));
            }
            match result {
                Ok(path) => {
                    self.error.take_if(|_| !self.lost_period);
                    self.files.extend((self.files.last() != Some(&path)).then_some(path));
                }
                Err(error) => {
                    notice = Some(Notice::new(
                        error.to_string(),
                        "sampcov goes on and tries again; the last good file stays",
                    ));
                    self.lost_period |= reason == Reason::PeriodOver;
                    self.error = Some(error);
                }
            }
        }
        notice
    }
}
