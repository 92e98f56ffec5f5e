//! A thread has got SIGTRAP: from a trap, from a hook, or of its own.

use std::ffi::c_int;

use libc::SIGTRAP;

use super::{Family, Held};
use crate::trap::tracer::hit::Sequel;
use crate::trap::tracer::sigtrap;
use crate::trap::tracer::tracee::Tracee;
use crate::trap::{Gap, Report};

impl Family {
    pub(super) fn trapped(&mut self, tracee: Tracee) -> Option<()> {
        let origin = tracee.signal_info().ok()?.si_code;
        let is_fault = origin == libc::SI_KERNEL;
        // A trap takes on the origin of a SIGTRAP that was blocked and pending, and removes its handler.
        let may_be_trap = is_fault || !sigtrap::has_handler(tracee);
        let mut sequel = self.visit(tracee, |visit| visit.take_trap(may_be_trap))?;
        if sequel.is_none() && is_fault {
            // A fork can copy a library whose traps were planted after the parent's last stop.
            let process = self.processes.get_mut(self.owners.get(&tracee)?)?;
            process.scan(tracee, &mut self.catalog, &mut self.reports);
            sequel = self.visit(tracee, |visit| visit.take_trap(is_fault))?;
        }
        if sequel.is_some() {
            sigtrap::block_again(tracee).ok()?;
        }
        let mut signal = 0;
        if sequel.is_none() || !is_fault {
            self.interrupted(tracee);
            let process = self.process(tracee)?;
            process.repair_action(tracee);
            signal = if process.action.deliver(origin > 0) { SIGTRAP } else { 0 };
        }
        match sequel.unwrap_or(Sequel::Nothing) {
            Sequel::Nothing => self.resume(tracee, signal),
            Sequel::Scan => self.scan_and_resume(tracee, signal),
            Sequel::CheckLog => {
                self.resume(tracee, signal);
                let process = self.processes.get(self.owners.get(&tracee)?)?;
                for load in &process.loads {
                    load.check_entries(process.memory.as_ref()?, process.pid, &mut self.reports);
                }
            }
            Sequel::LeakCheck => {
                let process = self.processes.get_mut(self.owners.get(&tracee)?)?;
                process.report_gaps(Gap::OtherTracer, &mut self.reports);
                process.leave(&mut self.reports);
                self.resume(tracee, signal);
            }
            Sequel::HandOver(other) => self.hand_over(tracee, other.unwrap_or(tracee), signal),
        }
        Some(())
    }

    /// Lets go of the process of `other`, before `tracee` gets to make its ptrace request.
    fn hand_over(&mut self, tracee: Tracee, other: Tracee, signal: c_int) {
        let process = self.owners.get(&other).and_then(|pid| self.processes.get_mut(pid));
        let Some(process) = process else { return self.resume(tracee, signal) };
        process.leave(&mut self.reports);
        let (pid, is_own) = (process.pid, process.threads.contains(&tracee));
        self.reports.push(Report::Gap { module: None, cause: Gap::OtherTracer });
        if is_own {
            self.resume(tracee, signal);
        } else {
            self.held.insert(tracee, Held { until_released: Some(pid), signal });
        }
    }
}
