//! Condition, loop, path and data-flow coverage. `docs/criteria.md` defines the units.
//!
//! Every unit is a walk through one call of a function. `listing` reads each function's graph from
//! unoptimised code, `checker` turns the ordered hits of a call into findings, and `units` says
//! which units those findings cover. Only `listing` reads a file.

mod checker;
pub mod listing;
mod rank;
mod shape;
pub mod units;

pub use checker::{Checker, Hit, Walk};
pub use shape::{MOST_PATHS, Shape};
