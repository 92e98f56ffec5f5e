//! What the probes so far say of the code that is not seen. The planner ranks goals by the same model.

pub mod features;
pub mod frontier;
pub mod model;
mod odds;
pub mod spread;

pub use odds::{Odds, Unseen};
