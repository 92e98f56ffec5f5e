//! Everywhere that a live recording goes: its file, the exports of each period, and a server.

use std::path::PathBuf;
use std::sync::Arc;

use super::PeriodExports;
use crate::push::Pusher;
use crate::recording::{Error, Output, Recording};
use crate::text::notice::Notice;

/// With more writes than this waiting, exports are left out, so that periods cannot pile up.
const MOST_WAITING: usize = 8;

pub struct Outputs {
    pub recording: Output,
    pub exports: Option<PeriodExports>,
    /// Gets each finished period. The last period is for the caller to push and to export.
    pub pusher: Option<Arc<Pusher>>,
}

impl Outputs {
    /// `waiting` is how many more writes are queued. Only a failure to write the recording itself
    /// is an error; the others go to `notices`.
    pub(super) fn finish_period(
        &mut self,
        period: &Arc<Recording>,
        waiting: usize,
        notices: &mut Vec<Notice>,
    ) -> Result<(), Error> {
        let written = self.recording.finish_period(period);
        self.pusher.iter().for_each(|pusher| pusher.push(period));
        match &mut self.exports {
            Some(_) if waiting > MOST_WAITING => notices.push(Notice::new(
                "some periods lack their exports, which take longer to write than a period lasts",
                "lengthen --rotate; `sampcov report` makes them from the recordings",
            )),
            Some(exports) => {
                for export in exports.write(period, self.recording.last_number()) {
                    match export {
                        Ok(path) => self.recording.add_export(&path),
                        Err(notice) => notices.push(notice),
                    }
                }
            }
            None => {}
        }
        written
    }

    /// Applies `--keep`, and returns the files that are gone.
    pub(super) fn prune(&mut self, notices: &mut Vec<Notice>) -> Vec<PathBuf> {
        let mut deleted = Vec::new();
        if let Err(error) = self.recording.prune(&mut deleted) {
            let problem = format!("--keep could not delete some old files: {error}");
            notices.push(Notice::new(problem, "delete them, and make their directory writable"));
        }
        deleted
    }
}

impl From<Output> for Outputs {
    fn from(recording: Output) -> Self {
        Self { recording, exports: None, pusher: None }
    }
}
