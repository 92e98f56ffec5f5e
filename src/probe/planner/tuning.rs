//! The planner's tuned numbers. Unless a comment says otherwise, each was chosen for the best block
//! recall in replays of Lua, SQLite and a Rust service (`benches/replay`).

// How much of the budget to spend.

/// The whole budget is spent while a new block or branch outcome costs a busy thread less than
/// this many nanoseconds.
pub const DISCOVERY_PRICE_NANOS: f64 = 50_000.0;
/// Discoveries are remembered for about this many nanoseconds of cost.
pub const DISCOVERY_MEMORY_NANOS: f64 = 4e6;
/// Whatever is found, the whole budget is spent for this many seconds of a workload, since rare
/// code turns up only by going round the goals again and again.
pub const FULL_RATE_SECONDS: f64 = 9.0;
/// The least share of the budget that is spent: too little to measure as a slowdown.
pub const LEAST_RATE: f64 = 0.015;
/// A thread's loss is weighed by the share of the time for which it is busy, but at least by this.
pub const LEAST_LOSS_WEIGHT: f64 = 0.075;
/// New code in scope counts as this many discoveries, so that probing starts at the full rate.
pub const HEAD_START: f64 = 100.0;
/// With fewer goals than this, each thread watches all of them.
pub const FEW_GOALS: usize = 64;

// How to rank goals.

/// What a branch outcome is worth, in blocks.
pub const OUTCOME_WORTH: f32 = 0.6;
/// How many blocks past a goal count toward its gain. This bounds the time to rank one.
pub const GAIN_BLOCKS: usize = 24;
/// The length of a round, and the time between runs of new code, until they have been measured.
pub const FIRST_ROUND_MICROS: f32 = 2000.0;
pub const FIRST_PERIOD_MICROS: f32 = 200.0;
/// The first stage of the search lasts for about this many trials, and each later one is longer by
/// this factor.
pub const STAGE_TRIALS: f32 = 300.0;
pub const STAGE_GROWTH: f32 = 1.4;

// How to hand them out.

/// The most passes that one probe waits for at a jump.
pub const MOST_PASSES: u32 = 8;
/// A round of quick goals is over in about this many microseconds.
pub const QUICK_MICROS: u32 = 1500;
/// How many goals of other threads to pass over before taking one. This bounds the time to take one.
pub const SKIP_LIMIT: usize = 24;
/// A miss on a thread that has not shown the goal's code counts this many times less. A guess.
pub const FOREIGN_MISS_DIVISOR: u32 = 8;
