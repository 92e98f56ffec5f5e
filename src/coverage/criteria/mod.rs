//! Condition, loop, path and data-flow coverage. `docs/criteria.md` defines the units.
//!
//! Every unit is a walk through one call of a function. `listing` reads each function's graph from
//! unoptimised code, `checker` turns all the hits of a call into findings, `ordered` does so with
//! those of a few probes, and `units` says which units the findings cover. Only `listing` reads a file.

mod checker;
mod known;
pub mod listing;
pub mod ordered;
mod rank;
mod shape;
mod states;
pub mod units;
mod walk;

pub use checker::{Call, Checker, Hit};
pub use shape::{MOST_PATHS, Shape};
use walk::Walk;
