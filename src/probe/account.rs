//! What one thread's probes have been given of its allowance, and what they have spent.

use crate::budget::{Budget, ProbeCosts, Usage};
use crate::os::clock::{MICROSECOND, MILLISECOND};
use crate::os::process::Schedule;

/// The most nanoseconds of unused allowance that a thread saves up.
const MOST_CREDIT: f64 = 200.0 * MICROSECOND as f64;
/// The kernel's account of a running thread lags by up to this long.
const LAG: f64 = 4.0 * MILLISECOND as f64;

/// What probes cost, and the budget that pays for them.
#[derive(Clone, Copy, Debug)]
pub struct ProbeBudget {
    pub budget: Budget,
    pub costs: ProbeCosts,
    /// The part of what the timer leaves that goes to these probes.
    pub part: f64,
    /// Whether they may draw on `Budget::reserve` too.
    pub has_reserve: bool,
}

impl ProbeBudget {
    /// For probes that have all that the timer leaves.
    pub fn new(budget: Budget, costs: ProbeCosts) -> Self {
        Self { budget, costs, part: 1.0, has_reserve: false }
    }

    fn income(&self, usage: &Usage) -> f64 {
        let reserve = if self.has_reserve { self.budget.reserve(usage) } else { 0.0 };
        self.part * self.budget.left_for_probes(usage) + reserve
    }
}

/// Amounts are in nanoseconds, and rates are shares of the elapsed time.
pub struct Account {
    /// The time and the kernel's account at the last update.
    read: (u64, Schedule),
    usage: Usage,
    income: f64,
    credit: f64,
}

impl Account {
    pub fn open(now: u64, schedule: Schedule, budget: &ProbeBudget) -> Self {
        let usage = Usage { elapsed: LAG, ran: LAG, ..Usage::default() };
        let income = budget.income(&usage);
        Self { read: (now, schedule), usage, income, credit: 0.0 }
    }

    /// Credits the time since the last update, and returns what the thread did in it.
    pub fn update(&mut self, now: u64, schedule: Schedule, budget: &ProbeBudget) -> Usage {
        let stretch = Usage::between(self.read, (now, schedule));
        self.read = (now, schedule);
        self.usage.extend(stretch);
        self.income = budget.income(&self.usage);
        self.credit = (self.credit + self.income * stretch.elapsed).min(MOST_CREDIT);
        stretch
    }

    pub fn pay(&mut self, cost: f64) {
        self.credit -= cost;
    }

    pub fn last_update(&self) -> (u64, Schedule) {
        self.read
    }

    pub fn income(&self) -> f64 {
        self.income
    }

    /// The share of recent time for which the thread was on a CPU.
    pub fn duty(&self) -> f64 {
        self.usage.duty()
    }

    /// What armed probes take in a stretch without being hit: from each context switch, and from
    /// the code beside them, where the thread has been spending `heat` of its time.
    pub fn standing_cost(&self, stretch: &Usage, heat: f64, costs: &ProbeCosts) -> f64 {
        let slowing = heat * costs.beside;
        stretch.switches * costs.switch + stretch.elapsed * self.duty() * slowing / (1.0 + slowing)
    }

    /// The same as a rate, at the thread's recent usage.
    pub fn standing_rate(&self, heat: f64, costs: &ProbeCosts) -> f64 {
        self.standing_cost(&self.usage, heat, costs) / self.usage.elapsed
    }

    /// How long it will take to pay off the debt, if any.
    pub fn time_to_repay(&self) -> u64 {
        if self.credit >= 0.0 { 0 } else { (-self.credit / self.income).ceil() as u64 }
    }

    /// How long spending at this rate can go on before the debt reaches `limit`.
    pub fn time_to_owe(&self, limit: f64, rate: f64) -> u64 {
        match rate - self.income {
            _ if self.credit + limit <= 0.0 => 0,
            drain if drain > 0.0 => ((self.credit + limit) / drain) as u64,
            _ => u64::MAX,
        }
    }
}
