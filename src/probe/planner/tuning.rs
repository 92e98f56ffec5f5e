//! The planner's tuned numbers. Unless a comment says otherwise, each was chosen for the best block
//! recall in replays of Lua, SQLite and a Rust service (`benches/replay`).

// How much of the budget to spend.

/// The whole budget is spent while a new block or branch outcome costs a busy thread less than
/// this many nanoseconds.
pub const DISCOVERY_PRICE_NANOS: f64 = 120_000.0;
/// Discoveries are remembered for about this many nanoseconds of cost.
pub const DISCOVERY_MEMORY_NANOS: f64 = 4e6;
/// Whatever is found, the whole budget is spent for this many seconds of a workload, since rare
/// code turns up only by going round the goals again and again.
pub const FULL_RATE_SECONDS: f64 = 9.0;
/// A longer gap between rounds is idle time, and no part of those seconds.
pub const LONGEST_GAP_SECONDS: f64 = 0.1;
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
/// How many goals of other threads to pass over before taking one, for each thread at work. This
/// bounds the time to take one.
pub const SKIPS_PER_THREAD: usize = 6;
/// The part of a miss that is no evidence, being on the wrong thread, still lowers the goal's rank,
/// but this many times less. Otherwise the goals of a dormant thread would block the queue.
pub const FOREIGN_MISS_DIVISOR: u32 = 8;

// Which threads are alike. These were set on the server shapes of `benches/accuracy`.

/// A thread counts as working in scope from this many samples or hits on.
pub const LEAST_SIGHTINGS: u32 = 3;
/// A thread is like another if it was seen in the functions of this share of that one's sightings.
pub const LEAST_OVERLAP: f32 = 0.35;
/// That share is taken over about this many sightings.
pub const OVERLAP_MEMORY: u32 = 32;
/// A thread counts as unexplored while a round on it finds this many blocks. A busy thread that is
/// nearly explored finds a tenth of that.
pub const UNEXPLORED_YIELD: f32 = 0.5;
/// The past of that yield fades by this factor with each round.
pub const ROUND_FADE: f32 = 0.99;
/// Threads that are busy for less of the time than this count as quiet.
pub const QUIET_DUTY: f32 = 0.1;
