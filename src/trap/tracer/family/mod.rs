//! The traced processes: follows their threads, forks and programs, and decides at each stop how
//! the thread goes on.

mod life;
mod signals;
mod traps;

use std::ffi::c_int;

use libc::SIGTRAP;
use rustc_hash::{FxHashMap, FxHashSet};

use super::catalog::Catalog;
use super::hit::Visit;
use super::process::{Findings, Process};
use super::protocol::{Options, Order};
use super::sigtrap;
use super::tracee::{Stop, Tracee};
use crate::trap::memory::Memory;
use crate::trap::{Gap, Report};

const STOP_SIGNALS: [c_int; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

#[derive(Default)]
pub struct Family {
    /// What sampcov has yet to be told.
    pub reports: Vec<Report>,
    options: Options,
    /// The command's own process.
    root: i32,
    catalog: Catalog,
    findings: Findings,
    processes: FxHashMap<i32, Process>,
    /// The process of each of `Process::threads`.
    owners: FxHashMap<Tracee, i32>,
    /// Processes whose exit has yet to be reported.
    living: FxHashSet<i32>,
    /// Forked processes that have not had their first stop.
    newborn: FxHashSet<Tracee>,
    /// New threads and processes that stopped before their parent told of them.
    early: FxHashMap<Tracee, Stop>,
    held: FxHashMap<Tracee, Held>,
    is_releasing: bool,
}

/// A thread that is kept stopped.
#[derive(Clone, Copy)]
struct Held {
    /// Until this process has been let go, or else until its own mappings have their traps.
    until_released: Option<i32>,
    signal: c_int,
}

impl Family {
    pub fn new(command: Tracee, options: Options) -> Self {
        let mut family = Self { options, root: command.0, ..Self::default() };
        family.add(Process::new(command.0, family.findings.clone()));
        family
    }

    pub fn is_released(&self) -> bool {
        self.is_releasing && self.processes.is_empty() && self.early.is_empty()
    }

    /// Whether a thread is waiting for sampcov's answer.
    pub fn awaits_answer(&self) -> bool {
        self.held.values().any(|held| held.until_released.is_none())
    }

    pub fn obey(&mut self, order: Order) {
        match order {
            Order::Plant(module, planting) => self.catalog.add(module, *planting),
            Order::Answer(question, identity) => self.catalog.answer(question, identity),
            Order::Release if self.is_releasing => {}
            Order::Release => {
                self.is_releasing = true;
                if !self.processes.is_empty() && !self.processes.contains_key(&self.root) {
                    self.reports.push(Report::Outlived(self.processes.len()));
                }
                self.processes.values_mut().for_each(|process| process.leave(&mut self.reports));
            }
        }
    }

    /// Resumes the held threads that have nothing more to wait for.
    pub fn wake(&mut self) {
        for (tracee, held) in std::mem::take(&mut self.held) {
            match held.until_released {
                Some(pid) if self.processes.contains_key(&pid) => {
                    _ = self.held.insert(tracee, held)
                }
                Some(_) => self.resume(tracee, held.signal),
                None => self.scan_and_resume(tracee, held.signal),
            }
        }
    }

    /// Resumes the threads that wait for an answer, unless job control is about to stop them too.
    pub fn go_on_without_answers(&mut self) {
        let is_stopping = |tracee| {
            let pending = sigtrap::listed(tracee, "ShdPnd");
            STOP_SIGNALS.iter().any(|&signal| pending.contains(signal))
        };
        let waiting = |&tracee: &Tracee, held: &mut Held| {
            held.until_released.is_none() && !is_stopping(tracee)
        };
        for (tracee, held) in Vec::from_iter(self.held.extract_if(waiting)) {
            self.reports.push(Report::Gap { module: None, cause: Gap::Stopped });
            self.resume(tracee, held.signal);
        }
    }

    /// Reports what the copies of traced functions have noted in all processes.
    pub fn read_notes(&mut self) {
        self.processes.values().for_each(|process| process.read_notes(&mut self.reports));
    }

    /// Takes in each new process whose parent was killed before it could tell of it.
    pub fn adopt_orphans(&mut self) {
        let is_orphan = |tracee: &Tracee, _: &mut Stop| {
            let field =
                |name| crate::os::process::status_field(tracee.0, name)?.parse::<i32>().ok();
            field("Tgid") == Some(tracee.0)
                && field("PPid").is_some_and(|parent| !self.processes.contains_key(&parent))
        };
        for (tracee, stop) in Vec::from_iter(self.early.extract_if(is_orphan)) {
            let mut process = Process::new(tracee.0, self.findings.clone());
            process.memory = Memory::open(tracee.0).ok();
            process.scan(tracee, &mut self.catalog, &mut self.reports);
            if self.is_releasing {
                process.leave(&mut self.reports);
            }
            self.add(process);
            self.take(tracee, stop);
        }
    }

    pub fn take(&mut self, tracee: Tracee, stop: Stop) {
        match stop {
            Stop::Gone(status) => {
                // It is still known only if it had no stop at its exit.
                let process = self.owners.get(&tracee).and_then(|pid| self.processes.get(pid));
                if let Some(process) = process.filter(|process| process.threads.len() == 1) {
                    process.report_unread_notes(&mut self.reports);
                }
                self.forget(tracee);
                if self.living.remove(&tracee.0) {
                    self.reports.push(Report::Exited { pid: tracee.0, status });
                }
            }
            Stop::Exiting => {
                self.visit(tracee, |visit| {
                    visit.note_position();
                    if visit.process.threads.len() == 1 {
                        visit.process.read_notes(visit.reports);
                    }
                });
                self.forget(tracee);
                tracee.resume(0);
            }
            Stop::Executed => self.executed(tracee),
            _ if !self.owners.contains_key(&tracee) => _ = self.early.insert(tracee, stop),
            Stop::Cloned | Stop::Forked => self.started_another(tracee, stop == Stop::Cloned),
            Stop::Paused | Stop::Suspended => self.paused(tracee, stop == Stop::Suspended),
            Stop::SystemCall => {
                self.visit(tracee, |visit| visit.follow_sigaction());
                self.resume(tracee, 0);
            }
            Stop::Signal(SIGTRAP) => _ = self.trapped(tracee),
            Stop::Signal(signal) => self.signalled(tracee, signal),
        }
    }

    /// The thread was stopped at a place that is not of the tracer's choosing. Returns false if
    /// it is left in a copy of a function.
    fn interrupted(&mut self, tracee: Tracee) -> bool {
        let is_out = self.visit(tracee, |visit| {
            visit.note_position();
            visit.registers.restart_wait();
            visit.finish_forwarding();
            visit.show_original()
        });
        is_out != Some(false)
    }

    /// `None` if the thread has been killed.
    fn visit<T>(&mut self, tracee: Tracee, work: impl FnOnce(&mut Visit) -> T) -> Option<T> {
        let process = self.processes.get_mut(self.owners.get(&tracee)?)?;
        let registers = tracee.registers().ok()?;
        let mut visit = Visit { process, tracee, registers, reports: &mut self.reports };
        let result = work(&mut visit);
        visit.registers.write_over(registers, tracee.pid()).ok().map(|()| result)
    }

    fn scan_and_resume(&mut self, tracee: Tracee, signal: c_int) {
        let Some(process) = self.owners.get(&tracee).and_then(|pid| self.processes.get_mut(pid))
        else {
            return;
        };
        if process.scan(tracee, &mut self.catalog, &mut self.reports) {
            self.resume(tracee, signal);
        } else {
            self.held.insert(tracee, Held { until_released: None, signal });
        }
    }

    fn resume(&mut self, tracee: Tracee, signal: c_int) {
        let Some(process) = self.process(tracee) else { return tracee.resume(signal) };
        // Any other stop uses up a request to pause.
        if process.is_leaving || process.may_ignore_again() {
            tracee.interrupt();
        }
        process.resume(tracee, signal);
    }

    fn add(&mut self, process: Process) {
        self.owners.insert(Tracee(process.pid), process.pid);
        self.living.insert(process.pid);
        self.processes.insert(process.pid, process);
    }

    fn forget(&mut self, tracee: Tracee) {
        self.early.remove(&tracee);
        self.newborn.remove(&tracee);
        self.held.remove(&tracee);
        let Some(process) = self.process(tracee) else { return };
        process.threads.remove(&tracee);
        process.in_sigaction.remove(&tracee);
        if process.threads.is_empty() {
            process.finish_leaving();
            let pid = process.pid;
            self.processes.remove(&pid);
            if self.held.values().any(|held| held.until_released == Some(pid)) {
                self.wake();
            }
        }
        self.owners.remove(&tracee);
    }

    fn process(&mut self, tracee: Tracee) -> Option<&mut Process> {
        self.processes.get_mut(self.owners.get(&tracee)?)
    }
}
