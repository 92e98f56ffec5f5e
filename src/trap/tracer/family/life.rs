//! A thread or process starts, replaces its program, or is let go.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::Family;
use crate::trap::memory::Memory;
use crate::trap::tracer::process::{Findings, Process};
use crate::trap::tracer::sigtrap;
use crate::trap::tracer::tracee::Tracee;
use crate::trap::{Gap, Report};

impl Family {
    pub(super) fn started_another(&mut self, parent: Tracee, may_be_thread: bool) {
        let process = self.owners.get(&parent).and_then(|pid| self.processes.get_mut(pid));
        let (Ok(child), Some(process)) = (parent.other(), process) else { return };
        let pid = process.pid;
        if may_be_thread && child.is_thread_of(pid) {
            process.threads.insert(child);
            self.owners.insert(child, pid);
        } else {
            process.read_notes(&mut self.reports);
            let forked = process.fork(child, parent.has_shared_memory());
            process.sweep();
            // It may have been adopted, or even have been killed, before this stop was seen.
            if !self.living.contains(&child.0) && child.is_thread_of(child.0) {
                self.add(forked);
                self.newborn.insert(child);
                self.reports.push(Report::Forked { parent: pid, child: child.0 });
            }
        }
        self.resume(parent, 0);
        if let Some(stop) = self.early.remove(&child) {
            self.take(child, stop);
        }
    }

    pub(super) fn executed(&mut self, tracee: Tracee) {
        let pid = tracee.0;
        let findings =
            if self.options.per_process { Findings::default() } else { self.findings.clone() };
        let mut process = Process::new(pid, findings);
        let old = self.processes.remove(&pid).unwrap_or_default();
        if !old.has_announced_exec {
            old.report_unread_notes(&mut self.reports);
        }
        for thread in &old.threads {
            self.owners.remove(thread);
            self.held.remove(thread);
        }
        process.action = old.action.after_exec(tracee);
        process.is_leaving = old.is_leaving || self.is_releasing;
        process.memory = Memory::open(pid).ok();
        if process.memory.is_none() && tracee.registers().is_ok() {
            self.reports.push(Report::Gap { module: None, cause: Gap::Unwritable });
        }
        self.add(process);
        let command = self.options.per_process.then(|| fs::read(format!("/proc/{pid}/cmdline")));
        let command = command.and_then(Result::ok).unwrap_or_default();
        let words = command.split_inclusive(|&byte| byte == 0);
        let words =
            words.map(|word| OsStr::from_bytes(word.strip_suffix(&[0]).unwrap_or(word)).into());
        self.reports.push(Report::Executed { pid, command: words.collect() });
        self.scan_and_resume(tracee, 0);
    }

    pub(super) fn paused(&mut self, tracee: Tracee, is_suspended: bool) {
        let is_newborn = self.newborn.remove(&tracee);
        let Some(process) = self.owners.get(&tracee).and_then(|pid| self.processes.get_mut(pid))
        else {
            return;
        };
        let is_unwritable = is_newborn && !process.open_inherited(tracee);
        if is_unwritable && tracee.registers().is_ok() {
            self.reports.push(Report::Gap { module: None, cause: Gap::Unwritable });
        }
        if is_unwritable || is_newborn && process.is_leaving {
            process.leave(&mut self.reports);
        }
        if process.is_leaving {
            self.detach(tracee);
        } else if process.ignore_again(tracee).unwrap_or(is_suspended) {
            tracee.listen();
        } else {
            process.resume(tracee, 0);
        }
    }

    fn detach(&mut self, tracee: Tracee) {
        // A thread that has just hit a trap pauses before it gets the signal, which would kill it.
        if sigtrap::is_due(tracee) {
            return tracee.resume(0);
        }
        self.interrupted(tracee);
        if let Some(process) = self.process(tracee) {
            process.repair_action(tracee);
            process.ignore_again(tracee);
        }
        if tracee.detach().is_ok() {
            self.living.remove(&tracee.0);
            self.forget(tracee);
        }
    }
}
