//! Reads format 1: one part with all the evidence, and then one with each module's graph.
//!
//! Most of its values became sections of format 2 byte for byte, so those frozen types serve here
//! too, and load themselves in the same way.

use serde::Deserialize;

use super::packing::{self, Malformed, require};
use super::tables::Tables;
use super::v2::section::{Entry, Loading, Section};
use super::v2::trials::{self, Awaited, Condition, Origin, Shape};
use super::v2::{self, Graph, modules, runs, target, timeline};
use super::validate::MOST_MODULES;
use crate::recording::Recording;

/// The only one that a sampcov of this format ran on.
const ARCHITECTURE: &str = "x86_64";

#[derive(Deserialize)]
struct Evidence {
    runs: Vec<(runs::Run, RunEvidence)>,
    scope: target::Scope,
    modules: Vec<(modules::Module, ModuleEvidence)>,
    stacks: target::Stacks,
}

#[derive(Deserialize)]
struct RunEvidence {
    samples: runs::Samples,
    health: runs::Health,
    history: timeline::History,
    discoveries: timeline::Discoveries,
    watches: timeline::Watches,
}

#[derive(Deserialize)]
struct ModuleEvidence {
    inlined: modules::NamedInlines,
    places: modules::Places,
    facts: modules::Facts,
    trials: Vec<Trial>,
}

#[derive(Deserialize)]
struct Trial {
    /// Twice the block's index, plus one if the outcomes of its jump were awaited.
    key: u32,
    hits: u16,
    waited_micros: u32,
    period_micros: u32,
    /// The origin, condition, shape and stage, four bits each, from the lowest.
    features: u16,
}

pub fn read(mut bytes: &[u8], known: &Tables) -> Result<Recording, Malformed> {
    let mut loading = Loading::default();
    let evidence: Evidence = packing::unpack(packing::take_part(&mut bytes)?, &mut loading.room)?;
    let mut recording = evidence.into_recording()?;
    let mut tables = Vec::new();
    while !bytes.is_empty() {
        require(tables.len() < MOST_MODULES, "it has too many parts")?;
        let content = packing::take_part(&mut bytes)?;
        let mut sections = Vec::new();
        if !content.is_empty() {
            Entry { name: Graph::NAME, importance: Graph::IMPORTANCE, content }
                .write(&mut sections);
        }
        tables.push(sections);
    }
    v2::add_tables(&mut recording, &tables, known, &mut loading)?;
    Ok(recording)
}

impl Evidence {
    fn into_recording(self) -> Result<Recording, Malformed> {
        let mut recording = Recording::default();
        self.scope.load(&mut recording)?;
        self.stacks.load(&mut recording)?;

        let (list, evidence): (_, Vec<_>) = self.runs.into_iter().unzip();
        runs::Runs(list).load(&mut recording)?;
        for (run, evidence) in recording.runs.iter_mut().zip(evidence) {
            evidence.samples.load(run)?;
            evidence.health.load(run)?;
            evidence.history.load(run)?;
            evidence.discoveries.load(run)?;
            evidence.watches.load(run)?;
        }

        let (list, evidence): (_, Vec<_>) = self.modules.into_iter().unzip();
        modules::Modules(list).load(&mut recording)?;
        for (module, evidence) in recording.modules.iter_mut().zip(evidence) {
            modules::Architecture(ARCHITECTURE.into()).load(module)?;
            evidence.inlined.load(module)?;
            evidence.places.load(module)?;
            evidence.facts.load(module)?;
            let trials: Option<_> = evidence.trials.iter().map(Trial::migrate).collect();
            let trials = trials.ok_or(Malformed::Invalid("a trial has unknown features"))?;
            trials::Trials(trials).load(module)?;
        }
        Ok(recording)
    }
}

impl Trial {
    fn migrate(&self) -> Option<trials::Trial> {
        const ORIGINS: [Origin; 13] = {
            use Origin::*;
            [
                Return, Case, Either, Fall, Taken, Mentioned, Pad, Pointer, Label, Near, Far,
                Outcome, Callee,
            ]
        };
        const CONDITIONS: [Condition; 6] = {
            use Condition::*;
            [None, Zero, NonZero, Equal, Unequal, Order]
        };
        const SHAPES: [Shape; 6] = {
            use Shape::*;
            [Plain, Doomed, Cold, Rejoins, CallsUnseen, CallsCovered]
        };
        let [origin, condition, shape, stage] =
            [0, 4, 8, 12].map(|shift| usize::from(self.features >> shift & 15));
        Some(trials::Trial {
            awaited: if self.key.is_multiple_of(2) { Awaited::Block } else { Awaited::Outcomes },
            block: self.key / 2,
            hits: self.hits,
            waited_micros: self.waited_micros,
            period_micros: self.period_micros,
            origin: *ORIGINS.get(origin)?,
            condition: *CONDITIONS.get(condition)?,
            shape: *SHAPES.get(shape)?,
            stage: stage as u8,
        })
    }
}
