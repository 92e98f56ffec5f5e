//! One ring for each CPU, shared by the timers of all threads, and read in order of time.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;
use std::{fs, io, thread};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::{SysconfVar, sysconf};
use perf_event::events::Software;
use perf_event::{Builder, Counter, Sampler};

use super::record::{self, Record};
use super::sys;
use crate::capture::{MAX_STACK_BYTES, MILLISECOND, now};
use crate::os::process::{self, access};
use crate::text::notice::Notice;

/// A ring should hold the samples of this long, in case sampcov has to wait for a CPU.
pub(super) const HEADROOM: u64 = 30 * MILLISECOND;
const CAP_IPC_LOCK: u32 = 14;
const SMALLEST: u64 = 32 << 10;
const LARGEST: u64 = 32 << 20;
const LARGEST_TOTAL: u64 = 128 << 20;
/// Locked memory that is left for the rings of probes.
const PROBE_BYTES: u64 = 16 * (132 << 10);
/// No record but a sample is larger.
const LARGEST_NOTE: usize = 4352;

pub(super) struct Rings {
    /// Each belongs to an idle event on sampcov itself, so that it outlives any thread.
    rings: Vec<(usize, Sampler)>,
    /// The size of each.
    pub bytes: u64,
    /// What has left the rings and is not passed on yet.
    unread: Reading,
    /// How many descriptors can be opened without a stall.
    reserved: usize,
}

#[derive(Default)]
pub(super) struct Reading {
    pub records: Vec<(u64, Record)>,
    /// From this time on, a ring was too full even for news of threads and mappings.
    pub blind_from: Option<u64>,
}

impl Rings {
    /// Takes smaller rings if locked memory is short.
    pub fn open(period: u64) -> Result<Self, Notice> {
        let cpus = online_cpus();
        let wanted = (HEADROOM / period).max(32) * u64::from(MAX_STACK_BYTES);
        let share =
            (lockable_bytes(cpus.len()).min(LARGEST_TOTAL) / cpus.len() as u64).max(512 << 10);
        let mut bytes = (2 * wanted).next_power_of_two().min(1 << share.ilog2()).min(LARGEST);
        loop {
            let owners: io::Result<Vec<_>> = cpus.iter().map(|&cpu| owner(cpu, bytes)).collect();
            let owners = owners.map_err(|error| access::perf_refusal(&error))?;
            let rings = owners.into_iter().map(|owner| owner.sampled(bytes as usize));
            match cpus.iter().zip(rings).map(|(&cpu, ring)| Ok((cpu, ring?))).collect() {
                Ok(rings) => {
                    return Ok(Self { rings, bytes, unread: Reading::default(), reserved: 32 });
                }
                Err::<_, io::Error>(_) if bytes > SMALLEST => bytes /= 2,
                Err(_) => return Err(short_of_memory("there is no room for perf's rings")),
            }
        }
    }

    pub fn count(&self) -> usize {
        self.rings.len()
    }

    /// Opens an event on each CPU, writing to that CPU's ring.
    pub fn open_event(
        &self,
        mut build: impl FnMut(usize) -> io::Result<Counter>,
    ) -> io::Result<Vec<Counter>> {
        let open = |(cpu, ring): &(usize, Sampler)| {
            let event = build(*cpu)?;
            redirect(&event, ring).map(|()| event)
        };
        self.rings.iter().map(open).collect()
    }

    /// Each becomes readable when its ring is a third full.
    pub fn files(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        // SAFETY: the descriptor stays open for as long as `self` is borrowed.
        self.rings.iter().map(|(_, ring)| unsafe { BorrowedFd::borrow_raw(ring.as_raw_fd()) })
    }

    /// All records up to now. Whatever caused one of them was written before it, so is here too.
    pub fn read(&mut self) -> Reading {
        let horizon = self.drain();
        let Reading { mut records, blind_from } = std::mem::take(&mut self.unread);
        records.sort_by_key(|&(time, _)| time);
        self.unread.records =
            records.split_off(records.partition_point(|&(time, _)| time <= horizon));
        Reading { records, blind_from }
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
        let Reading { records, blind_from } = &mut self.unread;
        for (_, ring) in &mut self.rings {
            let (mut filled, mut latest) = (0, 0);
            while latest <= horizon
                && let Some(raw) = ring.next_record()
            {
                filled += size_of::<sys::bindings::perf_event_header>() + raw.len();
                if let Some((time, record)) = record::parse(&raw) {
                    records.push((time, record));
                    latest = time;
                }
                if filled + LARGEST_NOTE > self.bytes as usize {
                    *blind_from = Some(latest.min(blind_from.unwrap_or(u64::MAX)));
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

/// The target may run on any of them, whatever sampcov's own affinity is.
pub(super) fn online_cpus() -> Vec<usize> {
    let list = fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    parse_cpus(&list).unwrap_or_else(|| {
        let count = sysconf(SysconfVar::_NPROCESSORS_CONF).ok().flatten().unwrap_or(1);
        (0..count.max(1) as usize).collect()
    })
}

fn parse_cpus(list: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_numbers_may_have_gaps() {
        assert_eq!(parse_cpus("0-2,5,8-9\n"), Some(vec![0, 1, 2, 5, 8, 9]));
        assert_eq!(parse_cpus(""), None);
    }
}
