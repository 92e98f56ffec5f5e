//! Holds requests until a thread has delivered them, and counts those that never will be.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use crate::text::figures::counted;
use crate::text::notice::Notice;

/// Past either bound, the oldest request that waits is dropped. At a period of 15 s that is an
/// hour's worth, and by default the server takes nothing older.
const MOST_REQUESTS: usize = 240;
const MOST_BYTES: usize = 16 << 20;
/// The pause after a failure doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Failure {
    pub cause: Notice,
    /// The least time before another try. `None` if that would fail too.
    pub retry_after: Option<Duration>,
}

/// What has become of the profiles so far.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub sent: u64,
    pub dropped: u64,
    /// The latest try failed.
    is_failing: bool,
    last_failure: Option<Notice>,
}

impl Tally {
    pub fn has_trouble(&self) -> bool {
        self.is_failing || self.dropped > 0
    }

    /// Describes the trouble.
    pub fn notice(&self) -> Notice {
        let too_slow = || Notice::new("the server did not answer in time", "check the server");
        let Notice { problem, remedy } = self.last_failure.clone().unwrap_or_else(too_slow);
        let loss = match self.dropped {
            0 => "profiles wait to be pushed".into(),
            count => format!("--push dropped {}", counted(count, "profile")),
        };
        Notice::new(format!("{loss}: {problem}"), remedy)
    }
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Vec<u8>>,
    /// The thread has taken a request, and is sending it or will try it again.
    has_request: bool,
    /// No more requests will come, and someone waits for the last ones.
    is_closing: bool,
    is_closed: bool,
    tally: Tally,
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

impl Queue {
    pub fn start(
        send: impl FnMut(&[u8]) -> Result<(), Failure> + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let queue = Arc::new(Self::default());
        let theirs = queue.clone();
        thread::Builder::new().name("push".into()).spawn(move || theirs.serve(send))?;
        Ok(queue)
    }

    /// Never waits for the server.
    pub fn add(&self, request: Vec<u8>) {
        let mut state = self.state();
        state.waiting.push_back(request);
        while state.waiting.len() > MOST_REQUESTS
            || state.waiting.iter().map(Vec::len).sum::<usize>() > MOST_BYTES
        {
            state.waiting.pop_front();
            state.tally.dropped += 1;
        }
        self.changed.notify_all();
    }

    pub fn tally(&self) -> Tally {
        self.state().tally.clone()
    }

    /// Waits this long at most for the queue to empty, and counts the rest as dropped.
    pub fn close(&self, patience: Duration) -> Tally {
        let undelivered = |state: &State| state.waiting.len() as u64 + u64::from(state.has_request);
        self.state().is_closing = true;
        self.changed.notify_all();
        let mut state = self.wait_while(patience, |state| undelivered(state) > 0);
        state.is_closed = true;
        self.changed.notify_all();
        Tally { dropped: state.tally.dropped + undelivered(&state), ..state.tally.clone() }
    }

    fn serve(&self, mut send: impl FnMut(&[u8]) -> Result<(), Failure>) {
        while let Some(request) = self.take() {
            let mut failures = 0;
            while let Some(least) = self.note(send(&request)) {
                let was_closing = self.state().is_closing;
                let pause = back_off(failures).max(least.min(LONGEST_PAUSE));
                // The end of the recording cuts a long pause short, and starts the pauses over.
                let state =
                    self.wait_while(pause, |it| it.is_closing == was_closing && !it.is_closed);
                if state.is_closed {
                    return;
                }
                failures = if state.is_closing == was_closing { failures + 1 } else { 0 };
            }
        }
    }

    fn take(&self) -> Option<Vec<u8>> {
        let mut state = self.wait_while(Duration::MAX, |it| it.waiting.is_empty() && !it.is_closed);
        state.has_request = true;
        state.waiting.pop_front().filter(|_| !state.is_closed)
    }

    /// Counts the outcome of a try. Returns the least pause, if there is to be another.
    fn note(&self, outcome: Result<(), Failure>) -> Option<Duration> {
        let mut state = self.state();
        let retry_after = outcome.as_ref().err().and_then(|failure| failure.retry_after);
        state.has_request = retry_after.is_some();
        state.tally.is_failing = outcome.is_err();
        match outcome {
            Ok(()) => state.tally.sent += 1,
            Err(failure) => {
                state.tally.dropped += u64::from(retry_after.is_none());
                state.tally.last_failure = Some(failure.cause);
            }
        }
        self.changed.notify_all();
        retry_after
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while(
        &self,
        most: Duration,
        condition: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_timeout_while(self.state(), most, condition);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Partly random, so that a fleet does not come back to its server all at once.
fn back_off(failures: u32) -> Duration {
    let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_PAUSE);
    pause.mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    fn failure(retry_after: Option<Duration>) -> Result<(), Failure> {
        Err(Failure { cause: Notice::new("down", "mend it"), retry_after })
    }

    #[test]
    fn a_passing_failure_is_tried_again_and_a_refusal_is_counted() {
        let (tried, tries) = crossbeam_channel::unbounded();
        let mut answers =
            [failure(Some(Duration::ZERO)), Ok(()), failure(None), Ok(())].into_iter();
        let queue = Queue::start(move |request| {
            tried.send(request[0]).unwrap();
            answers.next().unwrap()
        });
        let queue = queue.unwrap();
        (1..=3).for_each(|number| queue.add(vec![number]));
        let tally = queue.close(PATIENCE);
        assert_eq!(Vec::from_iter(tries.try_iter()), [1, 1, 2, 3]);
        assert_eq!((tally.sent, tally.dropped), (2, 1));
        assert_eq!(tally.notice().problem, "--push dropped 1 profile: down");
    }

    #[test]
    fn a_server_that_hangs_costs_the_oldest_requests_and_no_time() {
        let (tried, tries) = crossbeam_channel::unbounded();
        let (_release, released) = crossbeam_channel::unbounded::<()>();
        let queue = Queue::start(move |_| {
            tried.send(()).unwrap();
            released.recv().or(Ok(()))
        });
        let queue = queue.unwrap();
        queue.add(vec![0]);
        tries.recv().unwrap();
        (1..=MOST_REQUESTS + 5).for_each(|number| queue.add(vec![number as u8]));
        assert_eq!(queue.state().waiting[0], [6]);
        assert_eq!(queue.tally().dropped, 5);

        queue.add(vec![0; MOST_BYTES]);
        assert_eq!(queue.state().waiting.len(), 1);
        let tally = queue.close(Duration::ZERO);
        assert_eq!((tally.sent, tally.dropped), (0, MOST_REQUESTS as u64 + 7));
    }

    #[test]
    fn pauses_grow_up_to_a_limit() {
        assert!(back_off(0) <= FIRST_PAUSE && back_off(3) >= 4 * FIRST_PAUSE);
        assert!((LONGEST_PAUSE / 2..=LONGEST_PAUSE).contains(&back_off(u32::MAX)));
    }
}
