//! What a sample or a hit seems to show of the code that ran.

use rustc_hash::FxHashMap;

use super::{Progress, Sighting};
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::arch::{self, Lookahead};
use crate::capture::{Cause, Sample};
use crate::recording::{Fact, Module, ModuleIndex};
use crate::space::Spaces;
use crate::unwind::{Kind, Step};

/// A fact that is not sure yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub module: ModuleIndex,
    pub fact: Fact,
    /// It is in a library, or was found by way of one.
    pub rests_on_library: bool,
}

#[derive(Default)]
pub struct ClaimReader {
    lookahead: Lookahead,
}

impl ClaimReader {
    /// What the sample shows that the modules do not hold yet.
    pub fn read(
        &mut self,
        sample: &Sample,
        steps: &[Step],
        spaces: &Spaces,
        modules: &[Module],
    ) -> Vec<Claim> {
        let mut claims;
        if sample.kernel.is_empty() {
            claims = of_stack(steps, 0, modules);
            claims.extend(self.of_registers(sample, spaces, modules));
        } else {
            claims = of_kernel_sample(steps, KernelEntry::of(sample, steps, spaces), modules);
        }
        claims.retain(|claim| !modules[claim.module.index()].facts.contains(&claim.fact));
        // Writing over a library changes the code of the processes that have it mapped.
        let mut intact = FxHashMap::default();
        claims.retain(|&Claim { module, .. }| {
            *intact.entry(module).or_insert_with(|| spaces.module(module).binary.is_intact())
        });
        claims
    }

    /// The next jumps, for as long as the registers decide them.
    fn of_registers(&mut self, sample: &Sample, spaces: &Spaces, modules: &[Module]) -> Vec<Claim> {
        let with_table = |address: RuntimeAddress| {
            let code = spaces.resolve_at(sample.task.pid, address, sample.time);
            code.filter(|(module, _)| modules[module.index()].table.is_some())
        };
        let code = |address| {
            with_table(address)
                .map_or(&[][..], |(module, at)| spaces.module(module).binary.bytes_at(at))
        };
        let (mut claims, mut rests_on_library) = (Vec::new(), false);
        for transfer in self.lookahead.follow(&sample.registers, &sample.stack, code) {
            let (from, to) = (with_table(transfer.from), with_table(transfer.to));
            rests_on_library |= !is_in_program(from, modules) || !is_in_program(to, modules);
            let Some((module, to)) = to else { continue };
            let fact = match from {
                Some((same, from)) if same == module => Fact::Jumped { from, to },
                _ => Fact::Passed(to),
            };
            claims.push(Claim { module, fact, rests_on_library });
        }
        claims
    }
}

/// Why a thread is in the kernel.
#[derive(Clone, Copy)]
enum KernelEntry {
    Interrupt,
    /// It may never return to the next instruction.
    SystemCall,
    /// The code may never go on, nor then the function that was just called.
    Fault,
}

impl KernelEntry {
    fn of(sample: &Sample, steps: &[Step], spaces: &Spaces) -> Self {
        if sample.registers.may_be_at_fault() {
            Self::Fault
        } else if follows_system_call(steps, spaces) {
            Self::SystemCall
        } else {
            Self::Interrupt
        }
    }
}

/// The frames that are sure to go on. Those beyond a signal are not: while its handler returns,
/// the registers that it restores are incomplete.
fn of_kernel_sample(steps: &[Step], entry: KernelEntry, modules: &[Module]) -> Vec<Claim> {
    let doubtful = match entry {
        KernelEntry::Interrupt => 0,
        KernelEntry::SystemCall => 1,
        KernelEntry::Fault => 2,
    };
    let before_signal = steps.split(|step| step.kind == Kind::Interrupted).next();
    of_stack(before_signal.unwrap_or_default(), doubtful, modules)
}

/// The sampled instruction and the calls that led to it, without the innermost `doubtful` frames.
fn of_stack(steps: &[Step], doubtful: usize, modules: &[Module]) -> Vec<Claim> {
    let (mut claims, mut rests_on_library, mut after_signal) = (Vec::new(), false, false);
    for (depth, step) in steps.iter().take_while(|step| step.proven).enumerate() {
        rests_on_library |= !is_in_program(step.code, modules);
        // Code that a signal stopped may never go on, nor then the function that was just called.
        let is_doubtful = std::mem::replace(&mut after_signal, step.kind == Kind::Interrupted)
            || depth < doubtful;
        let Some((module, address)) = step.code.filter(|_| !is_doubtful) else { continue };
        let fact = match step.kind {
            Kind::Sampled => Fact::Passed(address),
            Kind::Returning => Fact::Called { return_address: address },
            Kind::Interrupted => continue,
        };
        claims.push(Claim { module, fact, rests_on_library });
    }
    claims
}

fn is_in_program(code: Option<(ModuleIndex, ElfAddress)>, modules: &[Module]) -> bool {
    code.is_some_and(|(module, _)| modules[module.index()].is_program)
}

/// What a sample tells of its thread's fate since the samples before it.
pub fn sighting(sample: &Sample, steps: &[Step], spaces: &Spaces) -> Sighting {
    let progress = match sample.cause {
        Cause::Running { .. } if sample.kernel.is_empty() => Progress::Ticked,
        Cause::Waiting { .. } if is_in_system_call(steps, spaces) => Progress::InSystemCall,
        Cause::Running { .. } | Cause::Waiting { .. } | Cause::Probe => Progress::Unknown,
    };
    // The outermost frame is skipped: that of a coroutine counts as `Interrupted` without any signal.
    let in_handler = steps.iter().rev().skip(1).any(|step| step.kind == Kind::Interrupted);
    Sighting { task: sample.task, time: sample.time, progress, in_handler }
}

/// A blocked thread is shown at its system call, and one that runs in the kernel just after it.
fn is_in_system_call(steps: &[Step], spaces: &Spaces) -> bool {
    has_system_call(steps, 0, spaces)
}

fn follows_system_call(steps: &[Step], spaces: &Spaces) -> bool {
    has_system_call(steps, arch::SYSCALL_INSTRUCTION.len() as u64, spaces)
}

fn has_system_call(steps: &[Step], bytes_back: u64, spaces: &Spaces) -> bool {
    let Some((module, at)) = steps.first().and_then(|step| step.code) else { return false };
    let at = ElfAddress(at.0.saturating_sub(bytes_back));
    let instruction =
        spaces.module(module).binary.copy(at..at + arch::SYSCALL_INSTRUCTION.len() as u64);
    instruction.is_some_and(|bytes| bytes == arch::SYSCALL_INSTRUCTION)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::fixture::Fixture;

    #[test]
    fn a_sample_in_the_kernel_proves_only_the_frames_that_are_sure_to_go_on() {
        use Kind::{Interrupted, Returning, Sampled};
        let step = |(kind, at)| {
            let code = Some((ModuleIndex(0), ElfAddress(at)));
            Step { address: RuntimeAddress(at), code, kind, proven: true }
        };
        let kinds = [Sampled, Returning, Returning, Interrupted, Returning, Returning];
        let steps = Vec::from_iter(kinds.into_iter().zip(0..).map(step));
        let modules = Fixture::demo().build().modules;
        let facts = |entry| {
            let claims = of_kernel_sample(&steps, entry, &modules);
            Vec::from_iter(claims.iter().map(|claim| claim.fact))
        };
        let called = |at| Fact::Called { return_address: ElfAddress(at) };
        assert_eq!(
            facts(KernelEntry::Interrupt),
            [Fact::Passed(ElfAddress(0)), called(1), called(2)]
        );
        assert_eq!(facts(KernelEntry::SystemCall), [called(1), called(2)]);
        assert_eq!(facts(KernelEntry::Fault), [called(2)]);
    }
}
