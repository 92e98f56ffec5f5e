//! One ring for each CPU, shared by the timers of all threads, and read in order of time.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;
use std::{io, thread};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, getrlimit};

use perf_event::events::Software;
use perf_event::{Builder, Counter, Sampler};

use super::record::{self, Record};
use super::sys;
use crate::capture::MAX_STACK_BYTES;
use crate::os::clock::{MILLISECOND, now};
use crate::os::process::{self, access};
use crate::text::notice::Notice;

/// A ring should hold the samples of this long, in case sampcov has to wait for a CPU.
pub(super) const HEADROOM: u64 = 30 * MILLISECOND;
const CAP_IPC_LOCK: u32 = 14;
const SMALLEST: u64 = 32 << 10;
/// Holds a few of the largest samples.
const SMALLEST_FOR_STACKS: u64 = 256 << 10;
const LARGEST: u64 = 32 << 20;
const LARGEST_TOTAL: u64 = 128 << 20;
/// Locked memory that is left for the rings of probes.
const PROBE_BYTES: u64 = 16 * (132 << 10);
/// No record but a sample is larger.
const LARGEST_NOTE: usize = 4352;

pub(super) struct Rings {
    rings: Vec<Ring>,
    /// The size of each, except perhaps those of CPUs that came later.
    pub bytes: u64,
    /// What has left the rings and is not passed on yet.
    unread: Reading,
    /// How many descriptors can be opened without a stall.
    reserved: usize,
}

struct Ring {
    cpu: usize,
    bytes: u64,
    /// An idle event on sampcov itself, so that the ring outlives any thread.
    sampler: Sampler,
}

#[derive(Default)]
pub(super) struct Reading {
    pub records: Vec<(u64, Record)>,
    /// From this time on, a ring was too full even for news of threads and mappings.
    pub full_from: Option<u64>,
}

impl Rings {
    /// Takes smaller rings if locked memory is short.
    pub fn open(cpus: &BTreeSet<usize>, period: u64) -> Result<Self, Notice> {
        let wanted = (HEADROOM / period).max(32) * u64::from(MAX_STACK_BYTES);
        let share =
            (lockable_bytes(cpus.len()).min(LARGEST_TOTAL) / cpus.len() as u64).max(512 << 10);
        let mut bytes = (2 * wanted).next_power_of_two().min(1 << share.ilog2()).min(LARGEST);
        loop {
            let owners: io::Result<Vec<_>> = cpus.iter().map(|&cpu| owner(cpu, bytes)).collect();
            let owners = owners.map_err(|error| access::perf_refusal(&error))?;
            let rings = owners.into_iter().map(|owner| owner.sampled(bytes as usize));
            match cpus
                .iter()
                .zip(rings)
                .map(|(&cpu, ring)| Ok(Ring { cpu, bytes, sampler: ring? }))
                .collect()
            {
                Ok(rings) => {
                    return Ok(Self { rings, bytes, unread: Reading::default(), reserved: 32 });
                }
                Err::<_, io::Error>(_) if bytes > SMALLEST => bytes /= 2,
                Err(_) => return Err(short_of_memory("there is no room for perf's rings")),
            }
        }
    }

    /// Adds a ring for each of these CPUs that has none. Returns whether there was any.
    pub fn extend(&mut self, cpus: &BTreeSet<usize>) -> Result<bool, Notice> {
        let before = self.count();
        for &cpu in cpus {
            if self.rings.iter().all(|ring| ring.cpu != cpu) {
                let open = |bytes| {
                    Some(Ring {
                        cpu,
                        bytes,
                        sampler: owner(cpu, bytes).ok()?.sampled(bytes as usize).ok()?,
                    })
                };
                let ring = open(self.bytes).or_else(|| open(self.bytes.min(SMALLEST_FOR_STACKS)));
                self.rings.push(
                    ring.ok_or_else(|| short_of_memory(&format!("CPU {cpu} is not sampled")))?,
                );
            }
        }
        Ok(self.count() > before)
    }

    pub fn count(&self) -> usize {
        self.rings.len()
    }

    /// Opens an event on each CPU, writing to that CPU's ring.
    pub fn open_event(
        &self,
        mut build: impl FnMut(usize) -> io::Result<Counter>,
    ) -> io::Result<Vec<Counter>> {
        let open = |ring: &Ring| {
            let event = build(ring.cpu)?;
            redirect(&event, &ring.sampler).map(|()| event)
        };
        self.rings.iter().map(open).collect()
    }

    /// Each becomes readable when its ring is a third full.
    pub fn files(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        // SAFETY: the descriptor stays open for as long as `self` is borrowed.
        self.rings.iter().map(|ring| unsafe { BorrowedFd::borrow_raw(ring.sampler.as_raw_fd()) })
    }

    /// All records up to now. Whatever caused one of them was written before it, so is here too.
    pub fn read(&mut self) -> Reading {
        let horizon = self.drain();
        let Reading { mut records, full_from } = std::mem::take(&mut self.unread);
        records.sort_by_key(|&(time, _)| time);
        self.unread.records =
            records.split_off(records.partition_point(|&(time, _)| time <= horizon));
        Reading { records, full_from }
    }

    /// Keeps the rings from overflowing during a job that may be long.
    pub fn drain_during<T>(&mut self, job: impl FnOnce() -> T) -> T {
        let (working, done) = crossbeam_channel::bounded::<()>(0);
        thread::scope(|scope| {
            // Without the thread, samples may be lost, and that is counted.
            let _ = thread::Builder::new().spawn_scoped(scope, || {
                while done.recv_timeout(Duration::from_millis(2)).is_err_and(|e| e.is_timeout()) {
                    self.drain();
                }
            });
            let _working = working;
            job()
        })
    }

    /// Makes room for this many timers at once. Each growth of a process's table of descriptors
    /// stalls it for some tens of milliseconds.
    pub fn reserve_descriptors(&mut self, timers: usize) {
        let wanted = timers * self.count();
        if wanted > self.reserved {
            self.reserved = wanted.next_power_of_two();
            let highest = FcntlArg::F_DUPFD_CLOEXEC((wanted + 128) as i32);
            if let Ok(copy) = self.drain_during(|| fcntl(io::stderr(), highest)) {
                let _ = nix::unistd::close(copy);
            }
        }
    }

    /// Moves all that was written until the returned time, and perhaps more, to `unread`.
    fn drain(&mut self) -> u64 {
        let horizon = now();
        let Reading { records, full_from } = &mut self.unread;
        for ring in &mut self.rings {
            let (mut filled, mut latest) = (0, 0);
            while latest <= horizon
                && let Some(raw) = ring.sampler.next_record()
            {
                filled += size_of::<sys::bindings::perf_event_header>() + raw.len();
                if let Some((time, record)) = record::parse(&raw) {
                    records.push((time, record));
                    latest = time;
                }
                if filled + LARGEST_NOTE > ring.bytes as usize {
                    *full_from = Some(latest.min(full_from.unwrap_or(u64::MAX)));
                }
            }
        }
        horizon
    }
}

/// Makes an event write its samples to another's ring.
pub fn redirect(event: &Counter, ring: &Sampler) -> io::Result<()> {
    // SAFETY: both descriptors are open perf events, and no pointer is passed.
    nix::Error::result(unsafe { sys::ioctls::SET_OUTPUT(event.as_raw_fd(), ring.as_raw_fd()) })?;
    Ok(())
}

fn owner(cpu: usize, ring_bytes: u64) -> io::Result<Counter> {
    let mut builder = Builder::new(Software::DUMMY);
    record::ring_builder(&mut builder, MAX_STACK_BYTES);
    builder.observe_pid(process::own_pid()).one_cpu(cpu);
    builder.wakeup_watermark(ring_bytes as usize / 3).build()
}

pub(super) fn short_of_memory(consequence: &str) -> Notice {
    Notice::new(
        format!("locked memory is short, so {consequence}"),
        "raise `ulimit -l` (in Docker: `--ulimit memlock=-1`), or end other profilers",
    )
}

/// The kernel gives each user an allowance for each CPU, and charges the rest to `ulimit -l`.
fn lockable_bytes(cpus: usize) -> u64 {
    if access::has_capability(CAP_IPC_LOCK) {
        return u64::MAX;
    }
    let allowance = (access::sysctl("perf_event_mlock_kb").unwrap_or(0) as u64) << 10;
    let limit = getrlimit(Resource::RLIMIT_MEMLOCK).map_or(0, |(soft, _)| soft);
    limit.saturating_add(allowance * cpus as u64).saturating_sub(PROBE_BYTES)
}
