//! Probes: waiting at chosen instructions for a thread to pass.
//!
//! The `planner` says where a probe is worth most, the `scheduler` says when each thread can afford
//! to have its probes moved, and a `Provider` puts them there. Only `breakpoints`, the provider
//! that uses the hardware, makes system calls.

pub mod account;
pub mod breakpoints;
pub mod heat;
pub mod obstacles;
pub mod planner;
pub mod scheduler;
#[doc(hidden)]
pub mod simulated;

use std::io;
use std::time::Duration;

use crate::arch::address::RuntimeAddress;
use crate::capture::Sample;
use crate::os::process::{Schedule, Task};

/// "Tell me of the next passes over this address."
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub address: RuntimeAddress,
    /// The probe is disarmed after this many hits.
    pub passes: u32,
    /// How much of the stack each hit should bring.
    pub stack_bytes: u32,
}

/// What came of `Provider::arm`.
#[derive(Debug, Default)]
pub struct Armed {
    /// The first this many requests are armed.
    pub count: usize,
    /// How many of those were not in place already.
    pub placed: u32,
    /// Why the next request is not armed.
    pub error: Option<io::Error>,
}

/// A way to put probes on threads, and all that the scheduler learns of those threads.
pub trait Provider {
    fn now(&self) -> u64;

    /// The kernel's account of the thread's time. `None` once it is gone.
    fn schedule(&self, task: Task) -> Option<Schedule>;

    /// Gives a thread these probes in place of the ones that `disarm` has switched off.
    fn arm(&mut self, task: Task, requests: &[Request]) -> Armed;

    /// Switches a thread's probes off, and returns its CPU time since they were armed.
    fn disarm(&mut self, task: Task) -> Duration;

    /// The hits since the last call, oldest first. This does not disturb the thread.
    fn hits(&mut self, task: Task) -> Vec<Sample>;

    /// Takes everything off the thread, and forgets the hits that have not been read.
    fn leave(&mut self, task: Task);
}
