//! How often probes may move on one thread without taking more than its budget.

use super::candidate::{QUICK_MICROS, Speed};

/// What a timer sample takes from a real program in a virtual machine, about half of it through
/// caches and predictors that the interrupt leaves cold.
pub const TIMER_SAMPLE_NANOS: f64 = 25_000.0;

/// Stopping and starting a group of probes on a running thread, and replacing one of them.
const ROUND_NANOS: f64 = 35_000.0;
const MOVE_NANOS: f64 = 3_500.0;
/// A hit, and the kernel's disarming of a probe after its last one.
const HIT_NANOS: f64 = 11_000.0;
const SPENT_NANOS: f64 = 10_000.0;
/// Loading and clearing the debug registers, each time that the thread gets a CPU.
const SWITCH_NANOS: f64 = 2_000.0;
/// A thread is restless if that alone takes this share of its time.
const RESTLESS: f64 = 0.015;

/// Moving the probes of a sleeping thread takes nothing from it, but is still work for sampcov.
const LEAST_DUTY: f64 = 0.15;
/// The most unused budget that a thread saves up.
const CREDIT_NANOS: f64 = 200_000.0;

/// A mostly idle thread gives few timer samples, and a probe waits long there for rare code. So it
/// gets a scout: a timer with this period, whose samples count as evidence but not as time.
const SCOUT_NANOS: u64 = 22_000;
const SCOUT_DUTY: f64 = 0.12;
/// About how long it takes to notice that a thread has become busy.
const DUTY_NANOS: f64 = 20e6;

/// What happened in one round of probes on one thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundCost {
    pub moves: u32,
    pub hits: u32,
    /// Probes that used up all their hits.
    pub spent: u32,
    pub switches: u64,
    /// The share of the round for which the thread wanted a CPU.
    pub duty: f64,
}

impl RoundCost {
    /// An estimate of the time taken from the thread.
    pub fn nanos(&self) -> f64 {
        let moving =
            if self.moves == 0 { 0.0 } else { ROUND_NANOS + MOVE_NANOS * f64::from(self.moves) };
        moving * self.duty
            + SWITCH_NANOS * self.switches as f64
            + HIT_NANOS * f64::from(self.hits)
            + SPENT_NANOS * f64::from(self.spent)
    }

    /// The same, but never so little that rounds become free.
    pub fn charge(&self) -> f64 {
        Self { moves: self.moves.max(1), duty: self.duty.max(LEAST_DUTY), ..*self }.nanos()
    }

    /// The charge, weighed by how much the thread needs its time.
    pub fn burden(&self) -> f64 {
        Self { switches: 0, ..*self }.charge() * self.duty.max(LEAST_DUTY / 2.0)
    }
}

/// One thread's account, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    credit: f64,
    /// The share of recent time for which the thread wanted a CPU.
    duty: f64,
    /// How often it has been given one, for each nanosecond.
    switching: f64,
    /// The round is of quick goals, and ends before it is paid for.
    hurried: bool,
}

impl Pace {
    /// `nanos` of the thread's time have passed, of which probes may take `share`.
    pub fn earn(&mut self, nanos: f64, share: f64) {
        self.credit = (self.credit + nanos * share).min(CREDIT_NANOS);
    }

    /// Of the last `wall` nanoseconds, the thread wanted a CPU for `busy`, and got one so often.
    pub fn observe(&mut self, wall: f64, busy: f64, switches: u64) {
        let weight = (wall / DUTY_NANOS).min(1.0);
        self.duty += ((busy / wall).min(1.0) - self.duty) * weight;
        self.switching += (switches as f64 / wall - self.switching) * weight;
    }

    pub fn duty(&self) -> f64 {
        self.duty
    }

    /// What a round costs whatever its probes do. A scout costs also for samples that are lost.
    pub fn standing(&self, ran: f64, scouted: bool, switches: u64) -> RoundCost {
        let hits = if scouted { ran / SCOUT_NANOS as f64 } else { 0.0 };
        RoundCost { hits: hits as u32, switches, duty: self.duty, ..RoundCost::default() }
    }

    /// Whether armed probes cost so much that they must be off while the account is in debt.
    pub fn is_restless(&self) -> bool {
        self.switching * SWITCH_NANOS > RESTLESS
    }

    /// The period of the scout for the next round, if the thread is quiet and can pay for one.
    pub fn scout(&self, share: f64) -> Option<u64> {
        (self.duty < SCOUT_DUTY && self.wait(share) < DUTY_NANOS).then_some(SCOUT_NANOS)
    }

    /// Rounds do not wait for the little that switches cost a calm thread, since waiting adds to it.
    pub fn spend(&mut self, cost: &RoundCost) {
        let switches = if self.is_restless() { cost.switches } else { 0 };
        self.credit -= RoundCost { switches, ..*cost }.charge();
    }

    /// The nanoseconds until the next round is paid for.
    pub fn wait(&self, share: f64) -> f64 {
        (-self.credit / share).max(0.0)
    }

    /// Whether the last round ended early, and the next has to pay for both.
    pub fn is_in_debt(&self, share: f64) -> bool {
        self.hurried && self.wait(share) > 0.0
    }

    /// Starts a round with goals of these speeds.
    pub fn start_round(&mut self, share: f64, speeds: impl Iterator<Item = Speed>) {
        let mut speeds = speeds.peekable();
        let is_quick = speeds.peek().is_some() && speeds.all(|speed| speed == Speed::Quick);
        self.hurried = is_quick && !self.is_in_debt(share);
    }

    /// The nanoseconds until a round of this age may end.
    pub fn rest_of_round(&self, share: f64, age: f64) -> f64 {
        let longest =
            if self.hurried { f64::from(QUICK_MICROS) * 1e3 / self.duty } else { f64::MAX };
        self.wait(share).min((longest - age).max(0.0))
    }
}
