//! Where to probe next. No system calls.

mod candidate;
mod goals;
mod map;
mod pace;

pub use candidate::{Outcome, Speed};
pub use goals::{Asker, Planner, Probe, Witness};
pub use pace::{Pace, RoundCost, TIMER_SAMPLE_NANOS};
