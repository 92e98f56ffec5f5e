//! What the probes so far say of the code that is not seen. The planner ranks goals by the same model.

mod chances;
pub mod features;
pub mod frontier;
pub mod model;
pub mod spread;

pub use chances::{RunChances, Unseen};
