//! A live recording. One thread owns it, takes commands and publishes snapshots.

mod protocol;

pub use protocol::{Command, Focus, Link, Live, Snapshot};
