//! Measures what a timer costs on this machine, in a few milliseconds.

use std::collections::BTreeSet;
use std::{io, thread};

use nix::unistd::gettid;
use perf_event::{Builder, Counter};

use super::timer::Tuning;
use crate::arch;
use crate::budget::{COLD_CACHES, COLD_CACHES_OF_SAMPLE, TimerCosts};
use crate::os::clock::{self, MICROSECOND, MILLISECOND, SECOND, now};
use crate::os::process::{self, Task};
use crate::os::stopwatch;

const SAMPLES: usize = 8;
const SHORTEST_PERIOD: u64 = 200 * MICROSECOND;
/// A sample's cost is looked for in this many turns of a loop, from the one before it on.
const TURNS_AROUND: usize = 4;
/// A period is at least this many turns long, so that most turns are undisturbed.
const TURNS_IN_PERIOD: f64 = 16.0;
const STACK_BYTES: u32 = 8 << 10;
/// A timer that gives no sample in this much CPU time never will.
const PATIENCE: u64 = 300 * MILLISECOND;

/// Fails with `ErrorKind::TimedOut` if timers open but do not fire.
pub(super) fn measure(cpus: &BTreeSet<usize>) -> io::Result<TimerCosts> {
    stopwatch::on_one_cpu(|partner| {
        let turn = stopwatch::repeat(4, arch::run_wide_code);
        let period = SHORTEST_PERIOD.max((TURNS_IN_PERIOD * turn) as u64);
        let (plain_switch, plain_fork) = (partner.round_trip(), fork());
        let (slow_switch, timed_fork) =
            with_timer(SECOND, cpus, || (partner.round_trip(), fork()))?;
        // For a while before each tick, even a fast timer is not the next to expire.
        let dearest = || (0..3).map(|_| partner.round_trip()).fold(0.0, f64::max);
        let fast_switch = with_timer(period.min(MILLISECOND), cpus, dearest)?;
        let extra = |with: f64, without: f64| COLD_CACHES * (with - without).max(0.0);
        Ok(TimerCosts {
            sample: COLD_CACHES_OF_SAMPLE * sample(period)?,
            switch: extra(slow_switch, plain_switch),
            // That time is spent in the hardware or the hypervisor, where caches play no part.
            reprogram: (fast_switch - slow_switch).max(0.0),
            // The scheduler's tick is the usual rival, and is half of its period away on average.
            next_to_expire: MILLISECOND.max(clock::kernel_tick() / 2) as f64,
            fork: extra(timed_fork, plain_fork),
        })
    })
}

fn own_timer(period: u64) -> Builder<'static> {
    let task = Task { pid: process::own_pid(), tid: gettid().as_raw() };
    let mut builder = Tuning::plain(period, STACK_BYTES).builder(task);
    builder.sample_period(period).enabled(true);
    builder
}

/// Measures something under a timer like a target's.
fn with_timer<T>(
    period: u64,
    cpus: &BTreeSet<usize>,
    measure: impl FnOnce() -> T,
) -> io::Result<T> {
    let open = |&cpu: &usize| own_timer(period).one_cpu(cpu).build();
    let _events: Vec<Counter> = cpus.iter().map(open).collect::<io::Result<_>>()?;
    Ok(measure())
}

fn fork() -> f64 {
    let start = || thread::Builder::new().stack_size(64 << 10).spawn(|| ());
    stopwatch::repeat(12, || _ = start().map(thread::JoinHandle::join))
}

/// Runs the same code again and again, and takes how much longer the turns around a sample are.
fn sample(period: u64) -> io::Result<f64> {
    let mut builder = own_timer(period);
    let bytes = 4 * STACK_BYTES as usize;
    let mut ring = builder.inherit(false).wakeup_watermark(bytes).build()?.sampled(bytes)?;
    let (mut turns, mut sampled, mut before) = (Vec::new(), Vec::new(), now());
    let mut deadline = before + PATIENCE;
    while sampled.len() < SAMPLES || sampled[SAMPLES - 1] + TURNS_AROUND > turns.len() {
        arch::run_wide_code();
        let has_sample = std::iter::from_fn(|| ring.next_record().map(drop)).count() > 0;
        sampled.extend(has_sample.then_some(turns.len().saturating_sub(1)));
        let time = now();
        turns.push(time - std::mem::replace(&mut before, time));
        if time > deadline {
            // On a busy machine, the thread may have had little of the time that has passed.
            if clock::thread_cpu_time() > PATIENCE {
                break;
            }
            deadline += PATIENCE;
        }
    }
    let around = |&first: &usize| Some(turns.get(first..first + TURNS_AROUND)?.iter().sum());
    let disturbed = Vec::from_iter(sampled.iter().filter_map(around));
    if disturbed.is_empty() {
        return Err(io::ErrorKind::TimedOut.into());
    }
    let undisturbed = TURNS_AROUND as f64 * stopwatch::typical(turns);
    Ok((stopwatch::typical(disturbed) - undisturbed).max(MICROSECOND as f64))
}
