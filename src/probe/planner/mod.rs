//! Where to probe next. No system calls.

mod candidate;
mod focus;
mod goals;
mod map;
#[cfg(test)]
pub(super) mod tests;

pub use candidate::{Outcome, QUICK_MICROS, Speed};
pub use focus::Focus;
pub use goals::{Asker, Planner, Probe, Witness};
