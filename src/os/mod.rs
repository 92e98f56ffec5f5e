//! What sampcov asks of Linux apart from sampling: processes, clocks and files.

pub mod clock;
pub mod cpus;
pub mod destination;
pub(crate) mod http;
pub mod memory;
pub mod path_text;
pub mod process;
pub(crate) mod regular;
pub mod stopwatch;
pub mod watchdog;
pub mod worker;
