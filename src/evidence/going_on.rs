//! Tells from outside whether threads have gone on, once they are no longer sampled.

use std::thread;
use std::time::Duration;

use crate::os::clock::{MILLISECOND, now};
use crate::os::process::{self, Schedule, Stat, Task};

/// The longest wait for a thread to get a CPU.
const PATIENCE: u64 = 20 * MILLISECOND;
const PAUSE: Duration = Duration::from_micros(500);
/// A fault would have struck within this much CPU time, as claims reach only to the next call or loop.
const FAR_ENOUGH: u64 = MILLISECOND;
const FAULTS: [i32; 4] = [libc::SIGILL, libc::SIGBUS, libc::SIGFPE, libc::SIGSEGV];

/// Those of the threads that run on for a moment, with no sign of a fault.
pub fn threads_that_go_on(tasks: Vec<Task>) -> Vec<Task> {
    let is_runnable = |&task: &Task| Stat::read(task).is_some_and(|stat| stat.is_runnable());
    let ran = |task| Some(Schedule::read(task)?.ran);
    let runnable = tasks.into_iter().filter(is_runnable);
    let mut waiting = Vec::from_iter(runnable.filter_map(|task| Some((task, ran(task)?))));
    let (deadline, mut gone_on) = (now() + PATIENCE, Vec::new());
    while !waiting.is_empty() && now() < deadline {
        thread::sleep(PAUSE);
        let has_run = |&mut (task, before): &mut (Task, u64)| ran(task) > Some(before + FAR_ENOUGH);
        gone_on.extend(waiting.extract_if(.., has_run).map(|(task, _)| task));
        waiting.retain(|(task, _)| is_runnable(task));
    }
    gone_on.retain(|&task| {
        Stat::read(task).is_some_and(|it| !it.is_killed()) && !may_handle_fault(task)
    });
    gone_on
}

/// A signal is blocked while its handler runs.
fn may_handle_fault(task: Task) -> bool {
    let signals = |field| u64::from_str_radix(&process::status_field(task.tid, field)?, 16).ok();
    let Some((blocked, caught)) = signals("SigBlk").zip(signals("SigCgt")) else { return true };
    FAULTS.iter().any(|fault| (blocked & caught) >> (fault - 1) & 1 == 1)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::sync::{Arc, mpsc};

    use nix::sys::signal::{SigSet, Signal};

    use super::*;

    #[test]
    fn a_busy_thread_goes_on_unless_it_may_be_handling_a_fault() {
        let (is_over, (sender, started)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
        // Rust's runtime has a handler for SIGSEGV.
        let [plain, handling] = [SigSet::empty(), Signal::SIGSEGV.into()].map(|blocked| {
            let (is_over, sender) = (is_over.clone(), sender.clone());
            thread::spawn(move || {
                blocked.thread_block().unwrap();
                sender.send(nix::unistd::gettid().as_raw()).unwrap();
                while !is_over.load(Relaxed) {}
            });
            Task { pid: process::own_pid(), tid: started.recv().unwrap() }
        });
        let found =
            (0..1000).map(|_| threads_that_go_on(vec![plain, handling])).find(|it| !it.is_empty());
        let verdicts = [plain, handling].map(may_handle_fault);
        is_over.store(true, Relaxed);
        assert_eq!((found, verdicts), (Some(vec![plain]), [false, true]));
    }
}
