//! Follows a process's mappings by reading them again and again, since ptrace reports no change.

use crate::arch::address::RuntimeAddress;
use crate::capture::{Event, Sample};
use crate::os::clock::{MILLISECOND, RecurringJob};
use crate::os::process::{self, Mapping};

/// A process's code, and the samples that wait for proof that it has not changed under them.
pub(super) struct Code {
    pid: i32,
    /// `Stat::image` when the mappings were read.
    image: Option<(u64, u64)>,
    mappings: Vec<Mapping>,
    held: Vec<Sample>,
    /// The process has unmapped code before, so its mappings are read for every sample.
    restless: bool,
    check: RecurringJob,
}

impl Code {
    pub fn new(pid: i32) -> Self {
        let check = RecurringJob::new(15 * MILLISECOND, 0.01);
        Self { pid, image: None, mappings: Vec::new(), held: Vec::new(), restless: false, check }
    }

    /// Notes an `exec`, if the image is not the one that the held samples were taken in.
    pub fn set_image(&mut self, image: (u64, u64), events: &mut Vec<Event>) {
        if self.image.replace(image).is_some_and(|old| old != image) {
            events.extend(self.held.drain(..).map(Event::Sample));
            events.push(Event::Executed { pid: self.pid });
            self.mappings.clear();
        }
    }

    /// Whether a sample at this address needs the mappings read before its thread goes on.
    pub fn is_unsure_of(&self, ip: RuntimeAddress) -> bool {
        let after = self.mappings.partition_point(|mapping| mapping.range.end <= ip);
        self.restless
            || !self.mappings.get(after).is_some_and(|mapping| mapping.range.contains(&ip))
    }

    pub fn hold(&mut self, sample: Sample) {
        self.held.push(sample);
    }

    /// Passes on the held samples if it is time to check them. Returns how many were lost.
    pub fn flush(&mut self, force: bool, events: &mut Vec<Event>) -> u64 {
        if self.held.is_empty() {
            return 0;
        }
        if force {
            self.check.make_due();
        }
        let pid = self.pid;
        let mappings = self.check.run_if_due(|| process::mappings(pid));
        mappings.map_or(0, |mappings| self.replace(mappings, events))
    }

    /// Announces new mappings, and passes on the held samples. Returns how many were lost.
    pub fn replace(&mut self, mappings: Vec<Mapping>, events: &mut Vec<Event>) -> u64 {
        let lacks = |list: &[Mapping], mapping: &Mapping| {
            let found = list.binary_search_by_key(&mapping.range.start, |other| other.range.start);
            !found.is_ok_and(|at| is_same(&list[at], mapping))
        };
        let mut lost = 0;
        // A process that has exited has no mappings, and its last ones stand.
        if !mappings.is_empty() {
            let vanished = |old: &Mapping| old.inode != 0 && lacks(&mappings, old);
            if self.mappings.iter().any(vanished) {
                // Nothing tells whether these came before or after the change.
                lost = self.held.drain(..).count() as u64;
                self.restless = true;
            }
            let new = mappings.iter().filter(|new| lacks(&self.mappings, new));
            events.extend(new.map(|new| Event::Mapped { pid: self.pid, mapping: new.clone() }));
            self.mappings = mappings;
        }
        events.extend(self.held.drain(..).map(Event::Sample));
        lost
    }
}

/// A path changes when its file is renamed or deleted, and the code does not.
fn is_same(a: &Mapping, b: &Mapping) -> bool {
    (&a.range, a.offset, a.device, a.inode) == (&b.range, b.offset, b.device, b.inode)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::address::FileOffset;
    use crate::capture::Cause;
    use crate::os::process::Task;

    fn library(start: u64, inode: u64) -> Mapping {
        let range = RuntimeAddress(start)..RuntimeAddress(start + 0x1000);
        Mapping { range, offset: FileOffset(0), path: "/lib.so".into(), device: 1, inode }
    }

    fn sample() -> Sample {
        let (cause, registers) = (Cause::Running { nanos: 1 }, Default::default());
        Sample {
            task: Task::main(1),
            time: 0,
            cause,
            registers,
            stack: Vec::new(),
            kernel: Vec::new(),
        }
    }

    #[test]
    fn samples_follow_new_code_and_are_lost_with_replaced_code() {
        let (mut code, mut events) = (Code::new(1), Vec::new());
        code.hold(sample());
        assert_eq!(code.replace(vec![library(0x1000, 1)], &mut events), 0);
        assert!(matches!(events[..], [Event::Mapped { .. }, Event::Sample(_)]));
        assert!(!code.is_unsure_of(RuntimeAddress(0x1800)));
        assert!(code.is_unsure_of(RuntimeAddress(0x2000)));

        code.hold(sample());
        assert_eq!(code.replace(vec![library(0x1000, 2)], &mut events), 1);
        assert!(matches!(events[2..], [Event::Mapped { .. }]));
        assert!(code.is_unsure_of(RuntimeAddress(0x1800)));
    }
}
