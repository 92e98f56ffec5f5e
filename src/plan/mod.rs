//! Where to probe next, and what the probes so far say of the code not seen. No system calls.

mod candidate;
mod frontier;
mod kind;
mod map;
mod model;
mod odds;
mod pace;
mod planner;
mod spread;

pub use candidate::{Outcome, Speed};
pub use odds::{Odds, Unseen};
pub use pace::{Pace, RoundCost, TIMER_SAMPLE_NANOS};
pub use planner::{Asker, Planner, Probe, Witness};
