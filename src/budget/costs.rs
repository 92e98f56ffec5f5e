//! What each operation takes from a thread on this machine, in nanoseconds.

/// Operations are timed in a tight loop. In a real program they cost this many times as much,
/// since each also finds and leaves caches and branch predictors cold. With this factor, the reported
/// cost matches the slowdown of nginx and PostgreSQL.
pub const COLD_CACHES: f64 = 1.5;
/// The same for a sample, which also copies the stack. SQLite pays 1.9 to 2.3, by machine.
pub const COLD_CACHES_OF_SAMPLE: f64 = 2.1;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TimerCosts {
    pub sample: f64,
    /// Added to each context switch by any timer, however slow.
    pub switch: f64,
    /// Added on top of that if the timer is the next to expire on its CPU, so that the kernel has
    /// to set the hardware's timer.
    pub reprogram: f64,
    /// A timer with up to this period is always the next to expire.
    pub next_to_expire: f64,
    /// Copying the timer to a new thread or process, and removing it at the exit.
    pub fork: f64,
}

impl TimerCosts {
    /// What a timer of this period adds to each context switch.
    pub fn switch_at(&self, period: f64) -> f64 {
        self.switch
            + self.reprogram * self.next_to_expire / period.max(self.next_to_expire).max(1.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProbeCosts {
    /// Stopping a running thread's probes and starting them again.
    pub round: f64,
    /// Replacing one of them meanwhile.
    pub placement: f64,
    pub hit: f64,
    /// Added to a probe's last hit, after which the kernel disarms it.
    pub disarm: f64,
    /// Added to each context switch while probes are armed.
    pub switch: f64,
    /// Some processors slow down the code beside an armed probe. Each nanosecond that such code
    /// would have taken then takes this many more.
    pub beside: f64,
    /// Code is beside a probe if both lie in one aligned stretch of this many bytes.
    pub reach: u64,
}

/// Costs like those of a virtual machine, for tests and replays.
pub const TYPICAL_TIMER: TimerCosts =
    TimerCosts { sample: 20e3, switch: 900.0, reprogram: 5500.0, next_to_expire: 2e6, fork: 6e3 };
pub const TYPICAL_PROBES: ProbeCosts = ProbeCosts {
    round: 25e3,
    placement: 6e3,
    hit: 11e3,
    disarm: 10e3,
    switch: 2e3,
    beside: 0.0,
    reach: crate::arch::CACHE_LINE,
};
