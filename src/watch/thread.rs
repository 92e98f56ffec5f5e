//! The watches' probes on one thread. They stay in place, unless the thread cannot afford that.

use std::io;

use super::Spot;
use crate::arch::address::RuntimeAddress;
use crate::capture::MAX_STACK_BYTES;
use crate::os::clock::{MILLISECOND, SECOND};
use crate::os::process::Task;
use crate::probe::account::{Account, ProbeBudget};
use crate::probe::heat::Heat;
use crate::probe::{Provider, Request};

/// A gap may miss the one run that is awaited, so a thread runs up this many nanoseconds of debt
/// before it rests.
const MOST_DEBT: f64 = MILLISECOND as f64;
/// The time between looks at the account of a thread that is sampled, and of one that is not.
const BUSY_PAUSE: u64 = 20 * MILLISECOND;
const IDLE_PAUSE: u64 = SECOND;

/// A spot, and where the thread's process has it.
pub(super) type PlacedSpot = (Spot, RuntimeAddress);

pub(super) struct WatchProbes {
    task: Task,
    pub armed: Vec<PlacedSpot>,
    pub armed_at: u64,
    /// Each watch of which all spots are armed, and since when.
    pub watching: Vec<(usize, u64)>,
    account: Account,
    heat: Heat,
    /// Its probes are off until its debt is paid.
    pub is_resting: bool,
    pub due: u64,
}

impl WatchProbes {
    pub fn new(task: Task, provider: &dyn Provider, budget: &ProbeBudget) -> Option<Self> {
        let account = Account::open(provider.now(), provider.schedule(task)?, budget);
        let ((armed, watching), heat) = (Default::default(), Heat::new(&budget.costs));
        Some(Self { task, armed, armed_at: 0, watching, account, heat, is_resting: false, due: 0 })
    }

    pub fn sampled(&mut self, address: RuntimeAddress) {
        self.heat.sampled(address);
        self.due = self.due.min(self.account.last_update().0 + BUSY_PAUSE);
    }

    /// Pays for the armed probes, and decides whether the thread rests. Returns the cost.
    pub fn pay(&mut self, provider: &dyn Provider, budget: &ProbeBudget) -> f64 {
        let now = provider.now();
        let schedule = provider.schedule(self.task).unwrap_or(self.account.last_update().1);
        let stretch = self.account.update(now, schedule, budget);
        let heat = self.heat.beside(self.armed.iter().map(|&(_, address)| address));
        let cost = match self.armed.is_empty() {
            true => 0.0,
            false => self.account.standing_cost(&stretch, heat, &budget.costs),
        };
        self.account.pay(cost);

        let rate = self.account.standing_rate(heat, &budget.costs);
        let (until_rest, until_paid) =
            (self.account.time_to_owe(MOST_DEBT, rate), self.account.time_to_repay());
        // A thread that has gone to sleep earns nothing, but its probes cost nothing either.
        let (has_run, was_resting) = (stretch.ran > 0.0, self.is_resting);
        self.is_resting = has_run && if self.is_resting { until_paid > 0 } else { until_rest == 0 };
        let pause = match self.is_resting {
            true => until_paid.min(BUSY_PAUSE * 5),
            false if was_resting => MILLISECOND,
            false if has_run => until_rest,
            false => IDLE_PAUSE,
        };
        self.due = now + pause.clamp(MILLISECOND, IDLE_PAUSE);
        cost
    }

    /// Arms a probe on each of these spots, and removes the others, which must be disarmed and
    /// their hits read. `all` are the spots of every watch, in order of watch.
    pub fn arm(
        &mut self,
        spots: Vec<PlacedSpot>,
        all: &[PlacedSpot],
        provider: &mut dyn Provider,
    ) -> io::Result<()> {
        let request = |&(_, address): &PlacedSpot| Request {
            address,
            passes: 1,
            stack_bytes: MAX_STACK_BYTES,
        };
        let requests = Vec::from_iter(spots.iter().map(request));
        let armed =
            if spots.is_empty() { Default::default() } else { provider.arm(self.task, &requests) };
        (self.armed, self.armed_at) = (spots, provider.now());
        self.armed.truncate(armed.count);
        if self.armed.is_empty() {
            provider.leave(self.task);
        }
        let watches = all.chunk_by(|a, b| a.0.watch == b.0.watch);
        let whole = watches.filter(|spots| spots.iter().all(|spot| self.armed.contains(spot)));
        self.watching = whole.map(|spots| (spots[0].0.watch, self.armed_at)).collect();
        armed.error.map_or(Ok(()), Err)
    }
}
