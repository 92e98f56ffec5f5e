//! Sends each period's profile to Grafana Pyroscope, through the `Push` call of its Connect API.
//!
//! A profile becomes one or more requests (`request`). They wait in a bounded queue (`queue`), from
//! which a thread of their own takes them to the server (`server`), so nothing waits for it.

mod credentials;
mod labels;
mod parts;
mod queue;
mod request;
mod server;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use labels::{Label, Labels};
use queue::Queue;
pub use queue::Tally;
use server::Server;

use crate::analysis::Analysis;
use crate::recording::Recording;
use crate::report::{Options, pprof};
use crate::scope::Scope;

/// How long the end of a recording waits for the last profiles to be delivered.
const LAST_WAIT: Duration = Duration::from_secs(10);

/// None of these repeats a URL or a credential, since they end up in logs.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("--push needs the address of a server, such as http://pyroscope:4040, with no query")]
    Url,
    #[error(
        "--push takes no credentials in its URL, where every user of this machine can read them; \
         set SAMPCOV_PUSH_USERNAME and SAMPCOV_PUSH_PASSWORD"
    )]
    CredentialsInUrl,
    #[error("{0} and {1} are both set; unset one")]
    Conflict(String, String),
    #[error("SAMPCOV_PUSH_USERNAME and SAMPCOV_PUSH_PASSWORD go together; set both or neither")]
    HalfLogin,
    #[error("cannot read {path}, which {variable} names: {source}")]
    Read { variable: String, path: PathBuf, source: io::Error },
    #[error("{0} must give one line of text, of at most 16 KiB")]
    NotALine(String),
    #[error("--label {0} is given twice; a label has one value")]
    RepeatedLabel(String),
    #[error("Pyroscope takes at most {} labels besides its own; give fewer", labels::MOST)]
    TooManyLabels,
    #[error("cannot start a thread: {0}; raise the limit on processes (`ulimit -u`)")]
    Thread(io::Error),
    #[error("{}", .0.notice())]
    Undelivered(Tally),
}

pub struct Pusher {
    queue: Arc<Queue>,
    labels: Labels,
    options: Options,
}

impl Pusher {
    /// Checks the URL and the credentials, without asking the server, which may be down just now.
    pub fn start(url: &str, labels: Labels, options: Options) -> Result<Self, Error> {
        let server = Server::new(url)?;
        let queue = Queue::start(move |request| server.send(request)).map_err(Error::Thread)?;
        Ok(Self { queue, labels, options })
    }

    /// Queues the period's profile, unless it is empty.
    pub fn push(&self, period: &Recording) {
        let analysis = Analysis::new(Arc::new(period.without_tables()), &Scope::default());
        let profile = pprof::profile(&analysis, &self.options);
        let Some(run) = period.runs.last() else { return };
        for part in parts::split(&profile, parts::SERVER_LIMITS) {
            self.queue.add(request::encode(&part, run.clock, &self.labels));
        }
    }

    pub fn tally(&self) -> Tally {
        self.queue.tally()
    }

    /// Waits a little for what is queued. Returns how many profiles were sent, if all were.
    pub fn finish(&self) -> Result<u64, Error> {
        let tally = self.queue.close(LAST_WAIT);
        if tally.dropped == 0 { Ok(tally.sent) } else { Err(Error::Undelivered(tally)) }
    }
}
