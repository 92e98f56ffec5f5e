//! The engine of sampcov. `docs/architecture.md` follows one sample through these modules.

pub mod analysis;
pub mod arch;
pub mod binary;
pub mod budget;
pub mod capture;
pub mod cfg;
pub mod coverage;
pub mod doctor;
pub mod evidence;
pub mod intake;
pub mod loader;
pub mod mutate;
pub mod os;
pub mod probe;
pub mod push;
pub mod recording;
pub mod report;
pub mod scope;
pub mod session;
pub mod source;
pub mod space;
pub mod text;
pub mod trap;
pub mod unwind;
pub mod walks;
pub mod watch;
