//! What sampcov asks of Linux apart from sampling: processes, clocks and files.

pub mod clock;
pub mod destination;
pub mod path_text;
pub mod process;
pub(crate) mod regular;
pub mod watchdog;
