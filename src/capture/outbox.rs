//! The way from a back end to the session. It never blocks, and holds a bounded number of bytes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;

use super::{Cause, Event, Shared};
use crate::text::notice::Notice;

/// Samples are dropped while the session has this much left to read.
const QUEUE_BYTES: usize = 48 << 20;

pub(super) struct Outbox {
    sender: Sender<Vec<Event>>,
    shared: Arc<Shared>,
    /// The size of each batch that may still be in the channel, oldest first, and their sum.
    batches: VecDeque<usize>,
    queued: usize,
    /// The CPU time that the samples sent so far stand for, in nanoseconds.
    placed: u64,
}

impl Outbox {
    pub fn new(sender: Sender<Vec<Event>>, shared: Arc<Shared>) -> Self {
        Self { sender, shared, batches: VecDeque::new(), queued: 0, placed: 0 }
    }

    /// Only samples are ever dropped: without the other events, later ones would be misread.
    pub fn send(&mut self, mut events: Vec<Event>) {
        let read = self.batches.len().saturating_sub(self.sender.len());
        self.queued -= self.batches.drain(..read).sum::<usize>();
        let (count, before) = (events.len(), self.queued);
        events.retain(|event| {
            let Event::Sample(sample) = event else { return true };
            if self.queued >= QUEUE_BYTES {
                return false;
            }
            self.queued += size_of::<Event>() + sample.stack.len();
            if let Cause::Running { nanos } = sample.cause {
                self.placed += nanos;
            }
            true
        });
        self.lose((count - events.len()) as u64);
        if !events.is_empty() {
            self.batches.push_back(self.queued - before);
            // The receiver outlives the back end's thread.
            let _ = self.sender.send(events);
        }
    }

    pub fn lose(&self, samples: u64) {
        self.shared.status().lost_samples += samples;
    }

    /// Reports the target's whole CPU time so far, in nanoseconds.
    pub fn account(&self, used: u64) {
        let mut status = self.shared.status();
        status.unplaced = Duration::from_nanos(used.saturating_sub(self.placed));
        status.used = Duration::from_nanos(used.max(self.placed));
    }

    /// Reports the nanoseconds that sampling has taken from the target so far.
    pub fn report_cost(&self, cost: u64) {
        self.shared.status().cost = Duration::from_nanos(cost);
    }

    pub fn notice(&self, notice: Notice) {
        self.shared.status().notices.insert(notice);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capture::Sample;
    use crate::os::process::Task;

    #[test]
    fn a_full_queue_drops_and_counts_samples_only() {
        let (sender, receiver) = crossbeam_channel::unbounded();
        let shared = Arc::new(Shared::new(999).unwrap());
        let mut outbox = Outbox::new(sender, Arc::clone(&shared));
        let task = Task::main(1);
        let batch = || {
            let (cause, stack) = (Cause::Running { nanos: 10 }, vec![0; QUEUE_BYTES]);
            let sample = Sample {
                task,
                time: 0,
                cause,
                registers: Default::default(),
                stack,
                kernel: Vec::new(),
            };
            vec![Event::Sample(sample), Event::Exited(task)]
        };
        outbox.send(batch());
        outbox.send(batch());
        assert_eq!(receiver.try_iter().map(|batch| batch.len()).collect::<Vec<_>>(), [2, 1]);
        outbox.send(batch());
        assert_eq!(receiver.recv().unwrap().len(), 2);
        outbox.account(30);
        let status = shared.status();
        assert_eq!((status.lost_samples, status.unplaced), (1, Duration::from_nanos(10)));
    }
}
