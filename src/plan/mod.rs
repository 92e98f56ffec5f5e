//! Where to probe next, and what the probes so far say of the code not seen. No system calls.

mod odds;

pub use odds::{Odds, Unseen};
