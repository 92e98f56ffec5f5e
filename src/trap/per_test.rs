//! Files what each process runs under its test: the last program that it or its parent started.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Report;
use crate::recording::Module;

pub struct PerTest {
    run: u128,
    processes: FxHashMap<i32, Process>,
}

#[derive(Default)]
struct Process {
    /// A name gets into the recording only once its process runs code in scope.
    test: Arc<str>,
    /// The tests that it started by `exec`, and that end with it.
    started: Vec<Arc<str>>,
}

impl PerTest {
    pub fn new(run: u128) -> Self {
        Self { run, processes: FxHashMap::default() }
    }

    pub fn test_of(&self, pid: i32) -> Option<&Arc<str>> {
        self.processes.get(&pid).map(|process| &process.test)
    }

    pub fn take(&mut self, report: &Report, modules: &mut [Module]) {
        match *report {
            Report::Executed { pid, ref command } => {
                let words = Vec::from_iter(command.iter().map(|word| word.as_bytes()));
                let process = self.processes.entry(pid).or_default();
                process.test = String::from_utf8_lossy(&words.join(&b' ')).into();
                process.started.push(process.test.clone());
            }
            Report::Forked { parent, child } => {
                if let Some(test) = self.processes.get(&parent).map(|parent| parent.test.clone()) {
                    self.processes.insert(child, Process { test, started: Vec::new() });
                }
            }
            Report::Proved { pid, module, fact, .. } => {
                let Some(process) = self.processes.get(&pid) else { return };
                let tests = &mut modules[module.index()].traps.tests;
                let test = tests.entry(process.test.clone()).or_default();
                test.processes.insert((self.run, pid));
                Arc::make_mut(&mut test.facts).insert(fact);
            }
            Report::Exited { pid, status } => {
                let status = ExitStatus::from_raw(status);
                let status = status.code().or(status.signal().map(|signal| 128 + signal));
                for name in self.processes.remove(&pid).unwrap_or_default().started {
                    for test in modules.iter_mut().filter_map(|it| it.traps.tests.get_mut(&name)) {
                        test.status = test.status.max(status.map(|status| status as u8));
                    }
                }
            }
            _ => {}
        }
    }
}
