//! Watches: probes that stay on a place that the user named, on every thread, until it runs.

pub mod place;
mod problems;
#[cfg(test)]
mod tests;
mod thread;
mod traps;

use std::collections::BTreeMap;

use self::place::Found;
use self::problems::Gaps;
use self::thread::{PlacedSpot, WatchProbes};
use crate::arch::DEBUG_REGISTERS;
use crate::arch::address::ElfAddress;
use crate::capture::Sample;
use crate::evidence::Trust;
use crate::os::process::Task;
use crate::probe::account::ProbeBudget;
use crate::probe::scheduler::Observer;
use crate::probe::{Provider, obstacles};
use crate::recording::{Module, ModuleIndex, Watch};
use crate::text::notice::{Notice, TRAP_NOT_HIT};
use crate::unwind::Unwound;

/// Each watched thread takes up to five descriptors and a ring of locked memory.
const MOST_THREADS: usize = 256;

/// What watches need to know of the target, besides what all probes do.
pub trait WatchObserver: Observer {
    fn trust(&self) -> &Trust;
    fn is_program(&self, module: ModuleIndex) -> bool;
    /// Like `locate`, but also where that is not known for sure.
    fn is_mapped(&self, pid: i32, module: ModuleIndex, address: ElfAddress) -> bool;
    /// The stack of the last hit that was passed on.
    fn latest_stack(&self) -> &Unwound;
}

/// One address of a watched place. `watch` is an index into `Run::watches`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Spot {
    watch: usize,
    module: ModuleIndex,
    address: ElfAddress,
}

/// A run of a watched place.
pub struct Hit {
    pub watch: usize,
    pub task: Task,
    pub time: u64,
    pub stack: Unwound,
    is_in_program: bool,
    /// When its probe was armed.
    armed_at: u64,
}

pub struct Watches<P> {
    provider: P,
    /// Those of the places that have not been hit, in order of watch.
    spots: Vec<Spot>,
    /// If there are more spots than registers, the first of those whose turn it is.
    turn: usize,
    threads: BTreeMap<Task, WatchProbes>,
    /// Hits that may yet turn out to lie in other code.
    unconfirmed: Vec<Hit>,
    gaps: Gaps,
    /// The nanoseconds that watches have taken from threads.
    cost: f64,
    /// So many of the first watches were known when the traps of `--exact` were planned.
    with_traps: usize,
}

impl<P> Watches<P> {
    fn end(&mut self, hits: &[Hit]) {
        self.spots.retain(|spot| hits.iter().all(|hit| hit.watch != spot.watch));
    }
}

impl<P: Provider> Watches<P> {
    pub fn new(provider: P, with_traps: usize) -> Self {
        let (spots, threads, unconfirmed, gaps) = Default::default();
        Self { provider, spots, turn: 0, threads, unconfirmed, gaps, cost: 0.0, with_traps }
    }

    /// Adds what one module has of a watched place.
    pub fn add(&mut self, index: usize, watch: &mut Watch, module: ModuleIndex, found: Found) {
        watch.addresses += found.addresses.len() as u32;
        self.gaps.hints.extend(found.hint.map(|hint| (index, hint)));
        if watch.hit.is_none() {
            let spot = |address| Spot { watch: index, module, address };
            self.spots.extend(found.addresses.into_iter().map(spot));
            self.spots.sort_by_key(|spot| spot.watch);
        }
    }

    /// How many of each thread's debug registers the watches need.
    pub fn registers(&self) -> usize {
        self.spots.len().min(DEBUG_REGISTERS)
    }

    pub fn cost(&self) -> f64 {
        self.cost
    }

    /// Each watch that is armed on a thread, and since when it has been without a gap.
    pub fn watching(&self) -> impl Iterator<Item = (usize, Task, u64)> {
        self.threads.iter().flat_map(|(&task, thread)| {
            thread.watching.iter().map(move |&(watch, since)| (watch, task, since))
        })
    }

    /// Watches the first of the `ranked` threads whose process has a spot, and passes the turn on.
    pub fn choose(
        &mut self,
        ranked: &[(Task, u64)],
        observer: &mut dyn WatchObserver,
        budget: &ProbeBudget,
    ) {
        let tasks = ranked.iter().map(|&(task, _)| task);
        let exposed = Vec::from_iter(tasks.filter(|task| self.is_exposed(task.pid, observer)));
        let chosen = &exposed[..exposed.len().min(MOST_THREADS)];
        self.gaps.surplus_threads = exposed.len() - chosen.len();
        self.leave(observer, |task| !chosen.contains(&task));
        if self.spots.len() > DEBUG_REGISTERS {
            self.turn = (self.turn + DEBUG_REGISTERS) % self.spots.len();
        }
        for &task in chosen {
            if !self.threads.contains_key(&task) {
                // The thread may have ended, though the news of that has yet to come.
                let Some(thread) = WatchProbes::new(task, &self.provider, budget) else { continue };
                self.threads.insert(task, thread);
            }
            self.rearm(task, observer);
        }
    }

    /// When `step` should next be called.
    pub fn next_due(&self) -> u64 {
        self.threads.values().map(|thread| thread.due).min().unwrap_or(u64::MAX)
    }

    /// Has each thread that is due pay for its watches, and rest or go on as it can afford.
    pub fn step(&mut self, observer: &mut dyn WatchObserver, budget: &ProbeBudget) {
        let now = self.provider.now();
        let mut changed = Vec::new();
        for (&task, thread) in self.threads.iter_mut().filter(|(_, thread)| thread.due <= now) {
            let was_resting = thread.is_resting;
            self.cost += thread.pay(&self.provider, budget);
            self.gaps.has_rested |= thread.is_resting;
            changed.extend((thread.is_resting != was_resting).then_some(task));
        }
        changed.into_iter().for_each(|task| self.rearm(task, observer));
    }

    pub fn sampled(&mut self, sample: &Sample) {
        if let Some((thread, address)) =
            self.threads.get_mut(&sample.task).zip(sample.registers.ip())
        {
            thread.sampled(address);
        }
    }

    /// Takes the watches off these threads, and keeps their hits.
    pub fn leave(&mut self, observer: &mut dyn WatchObserver, which: impl Fn(Task) -> bool) {
        for task in Vec::from_iter(self.threads.keys().copied().filter(|&task| which(task))) {
            self.provider.disarm(task);
            self.read_hits(task, observer);
            self.provider.leave(task);
            self.threads.remove(&task);
        }
    }

    pub fn thread_exited(&mut self, task: Task, observer: &mut dyn WatchObserver) {
        let was_missed = !self.threads.contains_key(&task) && self.is_exposed(task.pid, observer);
        self.gaps.missed_threads += usize::from(was_missed);
        self.leave(observer, |other| other == task);
    }

    /// The process has called `exec`, which removes the probes that it finds. So the hits of those
    /// that are older than it are true, and are returned.
    pub fn program_replaced(&mut self, pid: i32, observer: &mut dyn WatchObserver) -> Vec<Hit> {
        self.leave(observer, |task| task.pid == pid);
        let trust = observer.trust();
        self.take_hits(trust, |hit| hit.task.pid == pid && trust.precedes_news(hit.armed_at))
    }

    /// The process has other code now where its probes may lie, so their latest hits are void.
    pub fn abandon(&mut self, pid: i32, trust: &Trust) {
        for (task, _) in self.threads.extract_if(.., |task, _| task.pid == pid) {
            self.gaps.has_doubtful_hit |= !self.provider.hits(task).is_empty();
            self.provider.leave(task);
        }
        let void = self
            .unconfirmed
            .extract_if(.., |hit| hit.task.pid == pid && !trust.precedes_news(hit.time));
        self.gaps.has_doubtful_hit |= void.count() > 0;
    }

    /// Ends the watches whose hit is now sure, and returns those hits, oldest first.
    pub fn confirm(&mut self, trust: &Trust) -> Vec<Hit> {
        self.take_hits(trust, |hit| trust.is_confirmed(hit.time))
    }

    /// The watchdog has had the probes off.
    pub fn note_interruption(&mut self) {
        self.gaps.was_interrupted |= !self.threads.is_empty();
    }

    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.gaps.obstacle.iter()
    }

    /// Says of each place what keeps it from being watched. Call it when no lookup is under way.
    pub fn explain(&self, watches: &mut [Watch], modules: &[Module], no_probes: Option<&Notice>) {
        for (index, watch) in watches.iter_mut().enumerate() {
            let is_awaited = watch.hit.is_none() && watch.addresses > 0;
            watch.problem = if is_awaited && self.is_trapped(index, modules) {
                Some(TRAP_NOT_HIT.into())
            } else {
                self.gaps.problem(index, watch, self.spots.len(), modules, no_probes)
            };
        }
    }

    fn take_hits(&mut self, trust: &Trust, is_settled: impl Fn(&Hit) -> bool) -> Vec<Hit> {
        let is_true =
            |hit: &Hit| hit.is_in_program || trust.knows_libraries(hit.task.pid, hit.time);
        let settled = self.unconfirmed.extract_if(.., |hit| is_settled(hit));
        let (mut hits, doubtful): (Vec<Hit>, Vec<Hit>) = settled.partition(is_true);
        self.gaps.has_doubtful_hit |= !doubtful.is_empty();
        hits.sort_by_key(|hit| hit.time);
        self.end(&hits);
        hits
    }

    fn is_exposed(&self, pid: i32, observer: &dyn WatchObserver) -> bool {
        self.spots.iter().any(|spot| observer.is_mapped(pid, spot.module, spot.address))
    }

    /// Gives a thread the probes that it should have now, if it has others or one was hit.
    fn rearm(&mut self, task: Task, observer: &mut dyn WatchObserver) {
        let was_hit = self.read_hits(task, observer);
        let place =
            |spot: &Spot| Some((*spot, observer.locate(task.pid, spot.module, spot.address)?));
        let all: Vec<PlacedSpot> = self.spots.iter().filter_map(place).collect();
        let is_unsure = |spot: &Spot| {
            place(spot).is_none() && observer.is_mapped(task.pid, spot.module, spot.address)
        };
        self.gaps.was_unfollowed |= self.spots.iter().any(is_unsure);

        let thread = &self.threads[&task];
        let first = if self.spots.len() > DEBUG_REGISTERS { self.turn } else { 0 };
        let in_turn = self.spots.iter().cycle().skip(first).take(self.registers());
        let wanted = Vec::from_iter(in_turn.filter(|_| !thread.is_resting).filter_map(place));
        if was_hit || wanted != thread.armed {
            self.provider.disarm(task);
            self.read_hits(task, observer);
            let thread = self.threads.get_mut(&task).expect("it was there a moment ago");
            if let Err(error) = thread.arm(wanted, &all, &mut self.provider) {
                self.gaps.obstacle =
                    obstacles::explain(&error, false).or(self.gaps.obstacle.take());
            }
        }
    }

    /// Returns whether there were any.
    fn read_hits(&mut self, task: Task, observer: &mut dyn WatchObserver) -> bool {
        let hits = self.provider.hits(task);
        for hit in &hits {
            observer.hit(hit, None);
            let &WatchProbes { ref armed, armed_at, .. } = &self.threads[&task];
            for (spot, _) in
                armed.iter().filter(|&&(_, address)| hit.registers.ip() == Some(address))
            {
                let (stack, is_in_program) =
                    (observer.latest_stack().clone(), observer.is_program(spot.module));
                self.unconfirmed.push(Hit {
                    watch: spot.watch,
                    task,
                    time: hit.time,
                    stack,
                    is_in_program,
                    armed_at,
                });
            }
        }
        !hits.is_empty()
    }
}
