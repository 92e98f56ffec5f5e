//! A background thread that does one kind of job, in order.

use std::io;
use std::thread::{self, JoinHandle};

use crossbeam_channel::Sender;

/// The thread ends when this is dropped and its jobs are done.
pub struct Worker<Job> {
    jobs: Sender<Job>,
    thread: JoinHandle<()>,
}

impl<Job: Send + 'static> Worker<Job> {
    pub fn start(name: &str, work: impl FnMut(Job) + Send + 'static) -> io::Result<Self> {
        let (jobs, queue) = crossbeam_channel::unbounded();
        let thread = thread::Builder::new()
            .name(name.into())
            .spawn(move || queue.into_iter().for_each(work))?;
        Ok(Self { jobs, thread })
    }

    /// False after a panic, which leaves its jobs undone for good.
    pub fn is_alive(&self) -> bool {
        !self.thread.is_finished()
    }

    /// Does nothing if the thread has died.
    pub fn send(&self, job: Job) {
        _ = self.jobs.send(job);
    }
}
