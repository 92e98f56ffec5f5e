//! A quiet period is written without the tables of its code, which are nearly all of its size.

use std::sync::Arc;
use std::time::Duration;

use super::{Frame, Module, Recording, Stacks};

/// A period is quiet if the target ran for less than this share of one CPU.
const QUIET_SHARE: f64 = 0.01;

impl Recording {
    /// What traps have shown goes with the tables, so a period with traps is never quiet.
    pub(super) fn is_quiet(&self) -> bool {
        !self.modules.iter().any(|module| module.traps.has_evidence())
            && self.runs.iter().all(|run| {
                let running = run.samples.iter().filter(|(key, _)| !key.waiting);
                let nanos = running.map(|(_, weight)| weight.nanos).sum();
                Duration::from_nanos(nanos) < run.duration.mul_f64(QUIET_SHARE)
            })
    }

    /// The whole profile and all sampled facts. Coverage can be counted again with the tables of another
    /// recording, or with new ones that are built from the binaries.
    pub fn without_tables(&self) -> Self {
        let mut recording = self.clone();
        for (module, index) in recording.modules.iter_mut().zip(0..) {
            strip(module, index, &self.stacks);
        }
        for run in &mut recording.runs {
            run.discoveries.clear();
            // Without its trials, probing vouches for nothing.
            run.health.probed = Duration::ZERO;
        }
        recording
    }
}

/// Keeps nothing that refers to the table, nor the names of addresses that are in no stack.
fn strip(module: &mut Module, index: usize, stacks: &Stacks) {
    let in_stacks = stacks.frames().filter_map(|frame| match *frame {
        Frame::Code { module, address } if module.index() == index => Some(address),
        _ => None,
    });
    *module = Module {
        architecture: module.architecture.clone(),
        is_program: module.is_program,
        modified: module.modified,
        has_lines: module.has_lines,
        places: Arc::new(module.places.only(in_stacks)),
        facts: module.facts.clone(),
        ..Module::new(module.id.clone(), module.path.clone(), module.image.clone())
    };
}
