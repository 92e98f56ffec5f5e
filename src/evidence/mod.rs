//! From samples and hits to facts about which code ran, each held back until it is sure.
//!
//! `claims` reads what a sample seems to show. Two doubts remain: the sample comes before its
//! instruction, which may yet fault; and the process may have had other code at that address than
//! sampcov believes. `pending` holds a claim until its thread is known to have gone on, and until
//! `trust` vouches for the mappings of that moment.

mod claims;
mod going_on;
mod pending;
#[cfg(test)]
mod tests;
mod trust;

pub use claims::{Claim, ClaimReader, sighting};
pub use going_on::threads_that_go_on;
pub use pending::{Pending, Progress, Sighting};
pub use trust::Trust;
