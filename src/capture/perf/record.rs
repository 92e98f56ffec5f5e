//! Asks the kernel for samples, and reads the records that it writes.

use std::sync::OnceLock;

use perf_event::data::{self, SampleRegsAbi};
use perf_event::events::Software;
use perf_event::{Builder, Clock, SampleFlag};

use super::sys::bindings::PERF_CONTEXT_MAX;
use crate::arch::address::{FileOffset, RuntimeAddress};
use crate::arch::{self, Registers};
use crate::capture::{Cause, Sample};
use crate::os::process::{self, Mapping, Task};

/// Makes an event's samples hold what `parse_sample` needs. `stack_bytes` is a multiple of 8.
pub fn sample_builder(builder: &mut Builder, stack_bytes: u32) {
    builder
        .sample(SampleFlag::TID | SampleFlag::TIME | SampleFlag::REGS_USER | SampleFlag::STACK_USER)
        .sample_regs_user(Registers::PERF_MASK)
        .sample_stack_user(stack_bytes)
        .clockid(Clock::new(libc::CLOCK_MONOTONIC));
}

/// `None` for any other record, and for a sample of 32-bit code.
pub fn parse_sample(record: &perf_event::Record, cause: Cause) -> Option<Sample> {
    match record.parse_record().ok()? {
        data::Record::Sample(sample) => convert(&sample, cause),
        _ => None,
    }
}

fn convert(sample: &data::Sample, cause: Cause) -> Option<Sample> {
    // The chain also has markers, which are the highest values.
    let frames =
        sample.callchain().unwrap_or_default().iter().filter(|&&frame| frame < PERF_CONTEXT_MAX);
    let kernel = Vec::from_iter(frames.map(|&frame| RuntimeAddress(frame)));
    let (registers, stack) =
        match sample.regs_user().filter(|user| user.abi == SampleRegsAbi::ABI_64) {
            Some(user) => {
                let registers = Registers::from_perf(&user.regs);
                (registers, arch::used_stack(registers.sp()?, sample.stack_user()?).to_vec())
            }
            None if kernel.is_empty() => return None,
            None => Default::default(),
        };
    let (task, time) = (task(sample.pid()?, sample.tid()?), sample.time()?);
    Some(Sample { task, time, cause, registers, stack, kernel })
}

fn task(pid: u32, tid: u32) -> Task {
    Task { pid: pid as i32, tid: tid as i32 }
}

static SAMPLES_KERNEL: OnceLock<bool> = OnceLock::new();

/// Whether the time that threads spend in the kernel is sampled, as it is wherever that is allowed.
pub fn samples_kernel() -> bool {
    *SAMPLES_KERNEL
        .get_or_init(|| Builder::new(Software::TASK_CLOCK).include_kernel().build().is_ok())
}

/// Call it before the first timer is opened.
pub fn leave_kernel_out() {
    SAMPLES_KERNEL.get_or_init(|| false);
}

/// The layout that all events which share the timers' rings must have.
pub(super) fn ring_builder(builder: &mut Builder, stack_bytes: u32) {
    sample_builder(builder, stack_bytes);
    builder.sample(SampleFlag::ID | SampleFlag::STREAM_ID | SampleFlag::PERIOD).sample_id_all(true);
    if samples_kernel() {
        builder.include_kernel().sample(SampleFlag::CALLCHAIN).exclude_callchain_user(true);
    }
}

/// A timer's sample, before it is known how much time it stands for.
pub(super) struct Tick {
    pub sample: Sample,
    /// The id of the event that sampcov opened.
    pub id: u64,
    /// Set if the sample came from an inherited copy of that event, whose period is fixed.
    pub inherited_period: Option<u64>,
}

pub(super) enum Record {
    Tick(Box<Tick>),
    Mapped { pid: i32, mapping: Mapping },
    Forked { parent: Task, child: Task },
    Named { task: Task, name: String, executed: bool },
    Exited(Task),
    Lost(u64),
    Throttled,
}

/// A record of `ring_builder`'s layout, and its time.
pub(super) fn parse(raw: &perf_event::Record) -> Option<(u64, Record)> {
    let record = match raw.parse_record().ok()? {
        data::Record::Sample(fields) => {
            let sample = convert(&fields, Cause::Running { nanos: 0 })?;
            let inherited_period = fields.period().filter(|_| fields.stream_id() != fields.id());
            let tick = Tick { sample, id: fields.id()?, inherited_period };
            return Some((tick.sample.time, Record::Tick(Box::new(tick))));
        }
        data::Record::Mmap2(map) => Record::Mapped {
            pid: map.pid as i32,
            mapping: Mapping {
                range: RuntimeAddress(map.addr)..RuntimeAddress(map.addr) + map.len,
                offset: FileOffset(map.pgoff),
                path: process::mapping_path(&map.filename),
                device: nix::sys::stat::makedev(map.maj()?.into(), map.min()?.into()),
                inode: map.ino()?,
            },
        },
        data::Record::Fork(fork) => {
            Record::Forked { parent: task(fork.ppid, fork.ptid), child: task(fork.pid, fork.tid) }
        }
        data::Record::Comm(comm) => Record::Named {
            task: task(comm.pid, comm.tid),
            name: String::from_utf8_lossy(&comm.comm).into_owned(),
            executed: u32::from(raw.misc()) & super::sys::bindings::PERF_RECORD_MISC_COMM_EXEC != 0,
        },
        data::Record::Exit(exit) => Record::Exited(task(exit.pid, exit.tid)),
        data::Record::Lost(lost) => Record::Lost(lost.lost),
        data::Record::Throttle(_) => Record::Throttled,
        _ => return None,
    };
    // These records end with their time, id and stream id, which the parser does not pass on.
    let time = *raw.to_contiguous().last_chunk::<24>()?.first_chunk()?;
    Some((u64::from_ne_bytes(time), record))
}
