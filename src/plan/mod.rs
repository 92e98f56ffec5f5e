//! Where to probe next, and what the probes so far say of the code not seen. No system calls.

mod frontier;
mod kind;
mod model;
mod odds;
mod pace;
mod planner;
mod scout;
mod spread;

pub use scout::Scout;

pub use odds::{Odds, Unseen};
pub use pace::{Pace, RoundCost, TIMER_SAMPLE_NANOS};
pub use planner::{Outcome, Planner, Probe, Witness, knob};
