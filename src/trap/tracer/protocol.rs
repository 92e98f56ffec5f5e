//! What sampcov tells its tracer. The answers are `Report`s.

use serde::{Deserialize, Serialize};

use super::hooks::Hook;
use crate::arch::address::ElfAddress;
use crate::recording::ModuleIndex;
use crate::trap::walks::Tracing;
use crate::trap::{Question, Site};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Arms every trap anew for each program that is started, so that each reports all that it
    /// runs. Otherwise a trap that one process has hit is left out of the others.
    pub per_process: bool,
}

/// All that is planted in one module.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Planting {
    /// In order of address.
    pub sites: Vec<Site>,
    pub hooks: Vec<Hook>,
    pub tracing: Tracing,
}

/// Which code a mapping holds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub module: ModuleIndex,
    /// The address of the mapping's first byte.
    pub start: ElfAddress,
}

/// From sampcov to the tracer.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    /// Comes before the first answer that names the module.
    Plant(ModuleIndex, Box<Planting>),
    /// `None` leaves the mapping alone.
    Answer(Question, Option<Identity>),
    /// Put all code back, let every process go, and exit.
    Release,
}
