//! What the probes so far say of the code that is not seen. The planner ranks goals by the same model.

mod chances;
pub mod features;
pub mod frontier;
pub mod model;
pub mod spread;
#[cfg(test)]
mod tests;
mod unseen;

pub use chances::RunChances;
pub use unseen::{Unseen, is_too_much_unprobed, unprobed_share};
