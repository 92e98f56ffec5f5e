//! Values that a view works out from a picture, on another thread, so that keys never wait.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use nix::time::ClockId;

use super::Event;

/// Sums the CPU time that the dashboard's threads use.
#[derive(Clone, Default)]
pub struct Meter(Arc<AtomicU64>);

impl Meter {
    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let used = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from);
        let before = used();
        let result = work();
        self.0.fetch_add(used().saturating_sub(before).as_nanos() as u64, Ordering::Relaxed);
        result
    }

    /// The time used since the last call.
    pub fn take(&self) -> Duration {
        Duration::from_nanos(self.0.swap(0, Ordering::Relaxed))
    }
}

pub struct Jobs {
    events: Sender<Event>,
    meter: Meter,
    patience: Duration,
    deadline: Cell<Instant>,
}

impl Jobs {
    /// A frame waits up to `patience` for its jobs, so quick ones cause no flicker.
    pub fn new(events: Sender<Event>, patience: Duration) -> Self {
        Self { events, meter: Meter::default(), patience, deadline: Cell::new(Instant::now()) }
    }

    pub fn meter(&self) -> Meter {
        self.meter.clone()
    }

    pub fn begin_frame(&self) {
        self.deadline.set(Instant::now() + self.patience);
    }

    fn start<V: Send + 'static>(&self, work: impl FnOnce() -> V + Send + 'static) -> Receiver<V> {
        let (sender, result) = crossbeam_channel::bounded(1);
        let (events, meter, deadline) = (self.events.clone(), self.meter(), self.deadline.get());
        thread::spawn(move || {
            _ = sender.send(meter.time(work));
            if Instant::now() >= deadline {
                _ = events.send(Event::Redraw);
            }
        });
        result
    }
}

/// A value that depends on a subject, such as the selected row, and on a version of the data.
pub struct Derived<S, V> {
    done: Option<((S, u64), Arc<V>)>,
    running: Option<((S, u64), Receiver<V>)>,
    /// `done` is of the subject that was last asked for.
    fits: bool,
}

impl<S, V> Default for Derived<S, V> {
    fn default() -> Self {
        Self { done: None, running: None, fits: false }
    }
}

impl<S: PartialEq, V: Send + 'static> Derived<S, V> {
    /// The newest value for this subject, which may be of an older version while `work` is under
    /// way. One job runs at a time, so subjects that pass by quickly are skipped.
    pub fn get(
        &mut self,
        jobs: &Jobs,
        subject: S,
        version: u64,
        work: impl FnOnce() -> V + Send + 'static,
    ) -> Option<Arc<V>> {
        let wanted = (subject, version);
        self.collect(Instant::now());
        self.fits = self.done.as_ref().is_some_and(|(made, _)| made.0 == wanted.0);
        if self.running.is_none() && self.done.as_ref().is_none_or(|(made, _)| *made != wanted) {
            self.running = Some((wanted, jobs.start(work)));
            self.fits |= self.collect(jobs.deadline.get());
        }
        self.last().cloned()
    }

    /// What `get` last returned, and so what the user sees.
    pub fn last(&self) -> Option<&Arc<V>> {
        self.done.as_ref().filter(|_| self.fits).map(|(_, value)| value)
    }

    fn collect(&mut self, deadline: Instant) -> bool {
        let value = self.running.as_ref().and_then(|(_, job)| job.recv_deadline(deadline).ok());
        let done = value.and_then(|value| Some((self.running.take()?.0, Arc::new(value))));
        done.map(|done| self.done = Some(done)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_work_holds_up_no_frame_and_is_never_shown_for_another_subject() {
        let (sender, events) = crossbeam_channel::unbounded();
        let jobs = Jobs::new(sender, Duration::ZERO);
        let (release, gate) = crossbeam_channel::unbounded();
        let mut derived = Derived::default();
        let mut get = |subject, version| {
            let gate: Receiver<u32> = gate.clone();
            derived.get(&jobs, subject, version, move || gate.recv().unwrap_or(0)).map(|v| *v)
        };
        assert_eq!(get('a', 1), None);
        release.send(7).unwrap();
        assert!(matches!(events.recv(), Ok(Event::Redraw)));
        assert_eq!([get('a', 1), get('a', 2), get('b', 2)], [Some(7), Some(7), None]);
    }
}
