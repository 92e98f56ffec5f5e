//! Turns samples into facts, and holds each back until its thread is known to have gone on.
//!
//! A sample comes before its instruction, which may yet fault. And a probe's hit does not come in
//! order with the news of mappings, so it may lie in other code than it seems to.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::arch::{self, Lookahead};
use crate::capture::{Cause, Sample};
use crate::os::process::Task;
use crate::recording::{Fact, Module, ModuleIndex};
use crate::space::Spaces;
use crate::unwind::{Kind, Step};

/// The first timer sample after another sample can come at once; the second is a period later.
const SIGNS: u8 = 2;
/// A thread that never gives a sign cannot hold more samples than this.
const MOST_HELD: usize = 4096;

pub type Facts = Vec<(ModuleIndex, Fact)>;

#[derive(Default)]
pub struct Evidence {
    lookahead: Lookahead,
    held: FxHashMap<Task, Vec<Held>>,
    /// All changes of mappings before this time have been seen.
    horizon: u64,
    /// Facts were dropped that the planner has taken for true.
    pub retracted: bool,
}

struct Held {
    facts: Facts,
    time: u64,
    /// How many more timer samples of the thread it waits for.
    signs: u8,
    in_handler: bool,
}

impl Evidence {
    /// What the sample shows that the modules do not hold yet.
    pub fn facts(
        &mut self,
        sample: &Sample,
        steps: &[Step],
        spaces: &Spaces,
        modules: &[Module],
    ) -> Facts {
        let mut facts = Facts::new();
        let mut after_signal = false;
        for step in steps.iter().take_while(|step| step.proven) {
            // Code that a signal stopped may never go on, nor then the function that was just called.
            let doubtful = std::mem::replace(&mut after_signal, step.kind == Kind::Interrupted);
            facts.extend(step.code.filter(|_| !doubtful).and_then(|(module, address)| {
                match step.kind {
                    Kind::Sampled => Some((module, Fact::Passed(address))),
                    Kind::Returning => Some((module, Fact::Called { return_address: address })),
                    Kind::Interrupted => None,
                }
            }));
        }
        let with_table = |address: RuntimeAddress| -> Option<(ModuleIndex, ElfAddress)> {
            spaces
                .resolve_at(sample.task.pid, address, sample.time)
                .filter(|(module, _)| modules[module.index()].table.is_some())
        };
        let code = |address| {
            with_table(address)
                .map_or(&[][..], |(module, at)| spaces.module(module).binary.bytes_at(at))
        };
        for transfer in self.lookahead.follow(&sample.registers, &sample.stack, code) {
            facts.extend(match (with_table(transfer.from), with_table(transfer.to)) {
                (Some((module, from)), Some((other, to))) if module == other => {
                    Some((module, Fact::Jumped { from, to }))
                }
                (_, to) => to.map(|(module, to)| (module, Fact::Passed(to))),
            });
        }
        facts.retain(|(module, fact)| !modules[module.index()].facts.contains(fact));
        // Writing over a library changes the code of the processes that have it mapped.
        facts.retain(|&(module, _)| spaces.module(module).binary.is_intact());
        facts
    }

    /// Takes a sample as a sign of what became of its thread, and holds its own facts.
    pub fn hold(&mut self, sample: &Sample, steps: &[Step], spaces: &Spaces, facts: Facts) {
        let rests =
            matches!(sample.cause, Cause::Waiting { .. }) && is_in_system_call(steps, spaces);
        let earlier = self.held.get_mut(&sample.task);
        let earlier =
            earlier.into_iter().flatten().filter(|held| held.time <= sample.time && held.signs > 0);
        // A coroutine's outermost frame has no call before it either.
        let in_handler = steps.iter().rev().skip(1).any(|step| step.kind == Kind::Interrupted);
        for held in earlier {
            if in_handler && !held.in_handler && !held.facts.is_empty() {
                // The signal may be a fault of the very code that was about to run.
                (held.facts, self.retracted) = (Facts::new(), true);
            }
            held.signs -= if rests {
                held.signs
            } else {
                u8::from(matches!(sample.cause, Cause::Running { .. }))
            };
        }
        if !facts.is_empty() {
            let held = self.held.entry(sample.task).or_default();
            let has_room = held.len() < MOST_HELD;
            self.retracted |= !has_room;
            held.extend(has_room.then_some(Held {
                facts,
                time: sample.time,
                in_handler,
                signs: if rests { 0 } else { SIGNS },
            }));
        }
    }

    /// A module's facts that are not proven yet.
    pub fn held(&self, module: ModuleIndex) -> impl Iterator<Item = &Fact> {
        let facts = self.held.values().flatten().flat_map(|held| &held.facts);
        facts.filter(move |(owner, _)| *owner == module).map(|(_, fact)| fact)
    }

    /// The threads that have given no sign since before `time`.
    pub fn silent(&self, time: u64) -> impl Iterator<Item = Task> {
        let waits = move |held: &Held| held.signs > 0 && held.time < time;
        self.held.iter().filter(move |(_, held)| held.iter().any(waits)).map(|(&task, _)| task)
    }

    /// Settles what the thread did before `time`, on other grounds than a sample.
    pub fn settle(&mut self, task: Task, time: u64, went_on: bool) {
        for held in self
            .held
            .get_mut(&task)
            .into_iter()
            .flatten()
            .filter(|held| held.time < time && held.signs > 0)
        {
            held.signs = 0;
            if !went_on {
                (held.facts, self.retracted) = (Facts::new(), true);
            }
        }
    }

    pub fn horizon(&self) -> u64 {
        self.horizon
    }

    pub fn advance(&mut self, horizon: u64) {
        self.horizon = self.horizon.max(horizon);
    }

    /// The process has put other code where some was, at some time after the horizon.
    pub fn remapped(&mut self, pid: i32) {
        for (_, held) in self.held.iter_mut().filter(|(task, _)| task.pid == pid) {
            self.retracted |= held.extract_if(.., |held| held.time > self.horizon).count() > 0;
        }
    }

    /// Moves the facts that are now proven into their modules. Returns whether there were any.
    pub fn release(&mut self, modules: &mut [Module]) -> bool {
        let mut any = false;
        self.held.retain(|_, held| {
            for (module, fact) in held
                .extract_if(.., |held| held.signs == 0 && held.time <= self.horizon)
                .flat_map(|held| held.facts)
            {
                any |= Arc::make_mut(&mut modules[module.index()].facts).insert(fact);
            }
            !held.is_empty()
        });
        any
    }
}

fn is_in_system_call(steps: &[Step], spaces: &Spaces) -> bool {
    let instruction = |(module, at): (ModuleIndex, ElfAddress)| {
        spaces.module(module).binary.copy(at..at + arch::SYSCALL_INSTRUCTION.len() as u64)
    };
    steps
        .first()
        .and_then(|step| instruction(step.code?))
        .is_some_and(|bytes| bytes == arch::SYSCALL_INSTRUCTION)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::fixture::Fixture;

    /// Whether a sample's fact stands after two more samples with frames of these kinds.
    fn stands_after(kinds: &[Kind]) -> bool {
        let (mut evidence, spaces) = (Evidence::default(), Spaces::default());
        let sample = |time| Sample {
            task: Task::main(1),
            time,
            cause: Cause::Running { nanos: 1 },
            registers: Default::default(),
            stack: Vec::new(),
        };
        let step = |&kind| Step { address: RuntimeAddress(0), code: None, kind, proven: true };
        evidence.hold(
            &sample(0),
            &[],
            &spaces,
            vec![(ModuleIndex(0), Fact::Passed(ElfAddress(1)))],
        );
        let mut modules = Fixture::new("/app").build().modules;
        evidence.advance(u64::MAX);
        for time in [1, 2] {
            assert!(!evidence.release(&mut modules), "it is too early to tell");
            let steps = Vec::from_iter(kinds.iter().map(step));
            evidence.hold(&sample(time), &steps, &spaces, Vec::new());
        }
        evidence.release(&mut modules)
    }

    #[test]
    fn a_signal_handler_voids_the_sample_before_it_and_a_coroutine_does_not() {
        use Kind::{Interrupted, Returning, Sampled};
        assert!(stands_after(&[Sampled, Returning]));
        assert!(stands_after(&[Sampled, Returning, Interrupted]));
        assert!(!stands_after(&[Sampled, Interrupted, Interrupted, Returning]));
    }
}
