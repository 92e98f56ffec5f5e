//! Measures what breakpoints cost on this machine, in a few milliseconds.

use std::io;
use std::num::NonZeroU64;

use nix::unistd::gettid;

use super::SMALL_RING_BYTES;
use super::group::BreakpointGroup;
use crate::arch::address::RuntimeAddress;
use crate::arch::{CACHE_LINE, DEBUG_REGISTERS, PAGE_SIZE, TightLoop};
use crate::budget::{COLD_CACHES, ProbeCosts, TimerCosts};
use crate::os::process::{self, Task};
use crate::os::stopwatch;
use crate::probe::Request;

const REPEATS: usize = 5;
const LOOP_ROUNDS: NonZeroU64 = NonZeroU64::new(100_000).unwrap();
/// A loop that takes less than this much longer beside a breakpoint is just noisy.
const NOISE: f64 = 0.15;
/// One that is stepped through takes at least this much longer.
const STEPPING: f64 = 1.0;
/// Other loops than the one that is timed were seen to suffer this many times as much.
const WORST_LOOP: f64 = 2.0;
/// Each change to a running thread's events interrupts it. A timer's sample is an interrupt too,
/// with this many times the work.
const SAMPLE_TO_INTERRUPT: f64 = 4.0;

/// Fails with `ErrorKind::TimedOut` if breakpoints open but do not fire.
pub fn measure_costs(timer: &TimerCosts) -> io::Result<ProbeCosts> {
    stopwatch::on_one_cpu(|partner| {
        let time_loop = || stopwatch::repeat(REPEATS, || TightLoop::run(LOOP_ROUNDS));
        let (plain_switch, plain_loop) = (partner.round_trip(), time_loop());
        let task = Task { pid: process::own_pid(), tid: gettid().as_raw() };
        let mut group = BreakpointGroup::open(task, SMALL_RING_BYTES)?;
        let (hit, last_hit) = time_hits(&mut group)?;

        // Other tools may hold some registers, and then the rest are timed.
        let beside = (0..DEBUG_REGISTERS as u64).map(|byte| request(TightLoop::beside() + byte, 1));
        let requests = Vec::from_iter(beside);
        group.arm(&requests);
        let (switch, slowing) =
            (partner.round_trip() - plain_switch, time_loop() / plain_loop - 1.0);
        let restart =
            stopwatch::repeat(REPEATS, || _ = group.disarm().map(|_| group.arm(&requests)));

        // An emulator steps through all the code in the page of a breakpoint.
        let slows_page = slowing > STEPPING && {
            group.disarm()?;
            group.arm(&[request(TightLoop::in_page(), 1)]);
            time_loop() / plain_loop - 1.0 > slowing / 2.0
        };

        let interrupt = timer.sample / SAMPLE_TO_INTERRUPT;
        Ok(ProbeCosts {
            round: COLD_CACHES * restart + 2.0 * interrupt,
            placement: interrupt,
            hit: COLD_CACHES * hit,
            disarm: COLD_CACHES * (last_hit - hit).max(0.0),
            switch: COLD_CACHES * switch.max(0.0),
            beside: if slowing > NOISE { WORST_LOOP * slowing } else { 0.0 },
            reach: if slows_page { PAGE_SIZE } else { CACHE_LINE },
        })
    })
}

fn request(address: RuntimeAddress, passes: u32) -> Request {
    Request { address, passes, stack_bytes: 1 << 10 }
}

/// The time of a breakpoint's hit, and of its last one.
fn time_hits(group: &mut BreakpointGroup) -> io::Result<(f64, f64)> {
    let (mut firsts, mut lasts, mut hits) = (Vec::new(), Vec::new(), 0);
    for _ in 0..REPEATS {
        group.arm(&[request(TightLoop::start(), 2)]).error.map_or(Ok(()), Err)?;
        firsts.push(stopwatch::time(|| TightLoop::run(NonZeroU64::MIN)));
        lasts.push(stopwatch::time(|| TightLoop::run(NonZeroU64::MIN)));
        group.disarm()?;
        hits += group.hits().len();
    }
    if hits == 0 {
        return Err(io::ErrorKind::TimedOut.into());
    }
    Ok((stopwatch::typical(firsts), stopwatch::typical(lasts)))
}
