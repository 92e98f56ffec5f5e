//! Traps, for `--exact`: an instruction planted in a process's private copy of its code, which
//! shows the first time that a place runs. `docs/exact.md` describes them.
//!
//! `plan` chooses the places. `tracer` plants them through ptrace in a command that sampcov starts,
//! and `uprobe` through the kernel in a process that it attaches to. A session needs only `Exact`.

mod copies;
mod exact;
mod ledger;
mod memory;
mod per_test;
mod plan;
mod progress;
mod report;
pub mod tracer;
pub mod uprobe;
mod walks;

pub use exact::Exact;
pub use memory::{Change, Memory};
pub use plan::{Abilities, Detour, Edit, Plan, Site, SiteKind};
pub use report::{Gap, Question, Report};
