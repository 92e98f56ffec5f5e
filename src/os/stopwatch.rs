//! Times operations on threads of sampcov's own, to learn what they would take from a target.

use std::io::{self, Read, Write};
use std::thread;

use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use super::clock::{now, process_cpu_time};
use super::process::own_pid;

/// The lower quartile of some measurements. Whatever disturbs one makes it longer.
pub fn typical(mut times: Vec<u64>) -> f64 {
    times.sort_unstable();
    times.get(times.len() / 4).map_or(0.0, |&time| time as f64)
}

/// The nanoseconds that an operation takes. On a busy machine another process can get the CPU at
/// every context switch, so this is never more than the CPU time that sampcov used meanwhile.
pub fn time(operation: impl FnOnce()) -> u64 {
    let pid = own_pid();
    let (used_before, start) = (process_cpu_time(pid), now());
    operation();
    let elapsed = now() - start;
    let used = process_cpu_time(pid).zip(used_before).map(|(after, before)| after - before);
    used.map_or(elapsed, |used| used.min(elapsed))
}

/// The typical nanoseconds that an operation takes.
pub fn repeat(times: usize, mut operation: impl FnMut()) -> f64 {
    typical((0..times).map(|_| time(&mut operation)).collect())
}

/// A thread on the same CPU, which hands the CPU straight back.
pub struct Partner {
    ask: io::PipeWriter,
    answer: io::PipeReader,
}

impl Partner {
    /// The typical nanoseconds for leaving the CPU and getting it back.
    pub fn round_trip(&mut self) -> f64 {
        // A failure would only make the time wrong, and the partner outlives `self`.
        repeat(24, || _ = self.ask.write(&[0]).and_then(|_| self.answer.read(&mut [0])))
    }
}

/// Does some measuring on a new thread that stays on one CPU.
pub fn on_one_cpu<T: Send>(
    measure: impl FnOnce(&mut Partner) -> io::Result<T> + Send,
) -> io::Result<T> {
    let with_partner = || {
        let mut cpu = CpuSet::new();
        // Where a filter refuses this, context switches are timed across CPUs.
        _ = cpu.set(sched_getcpu()?).and_then(|()| sched_setaffinity(Pid::from_raw(0), &cpu));
        super::clock::wake_promptly();
        let ((mut asked, ask), (answer, mut answered)) = (io::pipe()?, io::pipe()?);
        thread::Builder::new().stack_size(64 << 10).spawn(move || {
            while asked.read_exact(&mut [0]).and_then(|()| answered.write(&[0])).is_ok() {}
        })?;
        measure(&mut Partner { ask, answer })
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().name("calibration".into()).stack_size(256 << 10);
        let measured = thread.spawn_scoped(scope, with_partner)?.join();
        measured.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
