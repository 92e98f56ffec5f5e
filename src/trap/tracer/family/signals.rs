//! A thread is about to get a signal other than SIGTRAP.
//!
//! A handler may unwind the stack, as to cancel the thread, and can do that only from the program's
//! own code. So a thread in the middle of what a copy adds to a function is stepped out of it first.

use std::ffi::c_int;

use super::Family;
use crate::trap::tracer::tracee::{Signals, Tracee};

/// They must not be blocked during a step, or the kernel would remove their handlers.
const FROM_INSTRUCTIONS: [c_int; 5] =
    [libc::SIGTRAP, libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];
/// Enough for a jump table of hundreds of cases.
const MOST_STEPS: usize = 1000;

impl Family {
    pub(super) fn signalled(&mut self, tracee: Tracee, signal: c_int) {
        let can_wait = !FROM_INSTRUCTIONS.contains(&signal) && signal != libc::SIGSTOP;
        let signal = match self.interrupted(tracee) {
            false if can_wait => self.step_out(tracee, signal),
            _ => Some(signal),
        };
        signal.inspect(|&signal| self.resume(tracee, signal));
    }

    /// Returns the signal to deliver, or `None` if the thread has another stop for `wait` to find.
    fn step_out(&mut self, tracee: Tracee, signal: c_int) -> Option<c_int> {
        let (info, blocked) = (tracee.signal_info().ok()?, tracee.blocked().ok()?);
        let allowed = FROM_INSTRUCTIONS.into_iter().fold(Signals(0), Signals::with);
        tracee.block(Signals(!allowed.0)).ok()?;
        let mut stop = libc::SIGTRAP;
        for _ in 0..MOST_STEPS {
            stop = tracee.step().ok()?;
            // A request to pause is made again when the thread is resumed.
            if stop >> 8 == libc::PTRACE_EVENT_STOP && stop & 0xff == libc::SIGTRAP {
                continue;
            }
            let is_out = stop != libc::SIGTRAP
                || self.visit(tracee, |visit| {
                    // Step by step, it would never catch up with the other threads.
                    visit.take_entry();
                    visit.finish_forwarding();
                    visit.show_original()
                })?;
            if is_out {
                break;
            }
        }
        tracee.block(blocked).ok()?;
        if stop != libc::SIGTRAP {
            // A fault, a stop or the end has come first.
            tracee.send(self.process(tracee)?.pid, signal);
            return None;
        }
        tracee.set_signal_info(&info).ok().map(|()| signal)
    }
}
