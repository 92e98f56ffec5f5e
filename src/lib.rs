//! The engine of sampcov. `docs/architecture.md` follows one sample through these modules.

pub mod address;
pub mod analysis;
pub mod arch;
pub mod binary;
pub mod capture;
pub mod destination;
pub mod doctor;
pub mod figures;
#[doc(hidden)]
pub mod fixture;
pub mod inference;
pub mod notice;
mod packing;
pub mod plan;
pub mod probe;
pub mod process;
pub mod recording;
mod regular;
pub mod report;
pub mod scope;
pub mod session;
pub mod source;
pub mod space;
pub mod table;
pub mod text;
pub mod unwind;
