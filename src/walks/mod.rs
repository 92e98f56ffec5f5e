//! Collects the evidence of condition, loop, path and data-flow coverage during a recording.
//!
//! The `ledger` keeps what is found. `run --exact` fills it from traps, in `trap`. Everywhere else,
//! `goals` infers what it can from the proven code and chooses sets of probes for the rest, and
//! `probes` puts those on threads.

mod goals;
mod ledger;
mod probes;
mod thread;

pub use goals::Goals;
pub use ledger::{Criteria, Listings, WalkLedger};
pub use probes::OrderedProbes;
