//! The engine's part in taking in what the capture and the background readers report.

use super::engine::Engine;
use super::library::Done;
use crate::capture::{self, Cause, Event};
use crate::recording::{ModuleIndex, Recording};

impl Engine {
    pub(super) fn take_events(&mut self, batch: Vec<Event>) {
        let (mut remapped, mut new_modules, mut forked) = (false, false, false);
        for event in batch {
            match &event {
                Event::Sample(sample) => {
                    let is_echo = matches!(sample.cause, Cause::Running { .. })
                        && self.prober.sampled(sample);
                    self.intake.sample(sample, !is_echo, &mut self.spaces, &mut self.planner);
                }
                Event::Mapped { pid, mapping }
                    if self.spaces.has_module_in(*pid, &mapping.range) =>
                {
                    self.lose_code(*pid)
                }
                Event::Executed { pid } => self.executed(*pid),
                Event::Forked { .. } => forked = true,
                Event::Exited(task) => self.exited(*task),
                _ => {}
            }
            let recorder = &mut self.intake.recorder;
            recorder.apply(&event);
            if let Some(index) = self.spaces.apply(&event) {
                recorder.recording.modules.push(self.library.add(index, self.spaces.module(index)));
                new_modules = true;
            }
            remapped |= matches!(event, Event::Mapped { .. });
        }
        self.changed = true;
        self.prober.stale |= remapped;
        for (module, index) in
            self.intake.recorder.recording.modules.iter_mut().zip(0..).filter(|_| remapped)
        {
            let is_program = self.spaces.module(ModuleIndex(index)).is_program;
            new_modules |= std::mem::replace(&mut module.is_program, is_program) != is_program;
        }
        if new_modules {
            self.aim(false);
        } else if forked && !self.watches.all().is_empty() {
            self.post_probes(capture::now());
        }
    }

    pub(super) fn take_result(&mut self, index: ModuleIndex, done: Done) {
        let Recording { modules, runs, .. } = &mut self.intake.recorder.recording;
        self.library.receive(&mut modules[index.index()], &done);
        self.changed = true;
        match done {
            Done::Debug(debug) => self.intake.unwinder.add_debug(index, debug),
            Done::Table(table, _) => {
                for (number, watch) in runs[0].watches.iter().enumerate() {
                    self.library.find_place(index, table.clone(), number, watch.place.clone());
                }
                self.aim(false);
            }
            Done::Place { watch, found } => {
                self.watches.found(watch, index, &found, &mut runs[0].watches);
                self.post_probes(capture::now());
            }
            Done::Names(_) | Done::Lines(_) => {}
        }
    }
}
