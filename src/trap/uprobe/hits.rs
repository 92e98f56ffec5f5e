//! The thread that reads the hits, lifts their traps and reports them.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use aya::maps::{MapData, RingBuf};
use nix::poll::{PollFd, PollFlags, poll};

use super::program::{REMINDER, Record};
use super::state::{LINK_SITES, Shared, State};
use crate::arch;
use crate::os::watchdog::{self, Trips};
use crate::recording::TrapFact;
use crate::trap::progress::{MOST_HITS, Verdict};
use crate::trap::{Gap, Report, SiteKind};

/// The longest that a report waits to be sent.
const TICK_MILLISECONDS: u8 = 50;

pub fn run(shared: &Shared, mut ring: RingBuf<MapData>) {
    let (mut trips, mut ticked) = (Trips::default(), Instant::now());
    trips.happened();
    loop {
        // A signal only brings the next round forward.
        _ = poll(&mut [PollFd::new(ring.as_fd(), PollFlags::POLLIN)], TICK_MILLISECONDS);
        let is_last = shared.lock().is_released;
        while let Some(record) = ring.next().map(|bytes| Record::parse(&bytes)) {
            if take(&mut shared.lock(), &record) == Some(Trap::NeedsNewLink) {
                shared.notify();
            }
        }
        if is_last || ticked.elapsed() >= Duration::from_millis(TICK_MILLISECONDS.into()) {
            ticked = Instant::now();
            let mut state = shared.lock();
            note_losses(&mut state);
            if trips.happened() {
                state.start_over();
                shared.notify();
            }
            if !state.is_releasing && watchdog::check().is_err() {
                state.reports.push(Report::Gap { module: None, cause: Gap::NoWatchdog });
                state.is_releasing = true;
                shared.notify();
            }
            state.reports.extend(is_last.then_some(Report::Released));
            shared.send_reports(&mut state);
        }
        if is_last {
            return;
        }
    }
}

#[derive(PartialEq, Eq)]
enum Trap {
    Handled,
    /// It is hot, and only the kernel may remove it.
    NeedsNewLink,
}

fn take(state: &mut State, record: &Record) -> Option<Trap> {
    let State { modules, targets, cookies, reports, .. } = state;
    let &(pid, module) = cookies.get(&record.cookie.target)?;
    let (planted, index) = (modules.get_mut(&module)?, record.cookie.site as usize);
    let (site, progress) = (planted.sites.get(index)?, &mut planted.progress);
    if progress.is_finished(index) {
        let target = targets.get_mut(&record.cookie.target)?;
        target.lift(site);
        let is_hot = record.earlier_hits >= REMINDER as u64 && target.linked.contains(index);
        let is_liftable = target.is_permanent
            && record.registers.ip() == Some(target.address(site))
            && target.has_trap(site) == Some(false);
        let is_new = is_hot && !is_liftable && target.outdated.insert(index / LINK_SITES);
        return Some(if is_new { Trap::NeedsNewLink } else { Trap::Handled });
    }
    let (mut fact, mut verdict) = (site.fact(), Verdict::Complete);
    if let SiteKind::Jump { code, targets: wanted } = &site.kind {
        let memory = targets.get(&record.cookie.target).and_then(|target| target.memory.as_ref());
        let load = |slot| memory?.word(slot);
        let landing = arch::jump_target(code, &record.registers, load).zip(record.registers.ip());
        let to = landing.map(|(landing, ip)| site.address + (landing - ip));
        verdict = to.map_or(Verdict::Stays, |to| progress.jumped(index, wanted, to));
        fact = to.map_or(fact, |to| TrapFact::Branched { from: site.address, to });
        if verdict == Verdict::Stays
            && (to.is_none() || record.earlier_hits + 1 >= MOST_HITS.into())
        {
            verdict = progress.give_up(index, wanted);
        }
    }
    if verdict != Verdict::Stays {
        progress.finish(index);
        targets
            .values()
            .filter(|target| target.module == module)
            .for_each(|target| target.lift(site));
    }
    if progress.is_news(fact) {
        // The ids differ if sampcov has a pid namespace of its own.
        let tid = if record.task.pid == pid { record.task.tid } else { 0 };
        reports.push(Report::Proved { pid, tid, module, fact });
    }
    if let Verdict::GivenUp { missing, hits } = verdict {
        reports.push(Report::GaveUp { module, jump: site.address, missing, hits });
    }
    Some(Trap::Handled)
}

/// Code that ran while the ring was full went unseen, so "not run" holds only from now on.
fn note_losses(state: &mut State) {
    let mut with_losses = Vec::new();
    for (&module, planted) in &mut state.modules {
        let lost = planted.program.lost();
        with_losses.extend((std::mem::replace(&mut planted.lost, lost) != lost).then_some(module));
    }
    with_losses.into_iter().for_each(|module| state.announce(module));
}
