//! The names that a JIT compiler lists for its code in `/tmp/perf-PID.map`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use procfs::process::Process;
use rangemap::RangeMap;

use crate::arch::address::RuntimeAddress;
use crate::os::regular;
use crate::text::notice::Notice;

const LARGEST_FILE: u64 = 256 << 20;
/// How often to look for the file, and for new names of addresses that already have one.
const REFRESH: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct JitNames {
    names: RangeMap<RuntimeAddress, Arc<str>>,
    file: Option<File>,
    /// The bytes taken so far, which end with a whole line.
    taken: u64,
    refreshed: Option<Instant>,
}

impl JitNames {
    pub fn name(
        &mut self,
        pid: i32,
        address: RuntimeAddress,
        notices: &mut BTreeSet<Notice>,
    ) -> Option<Arc<str>> {
        let due = self.refreshed.is_none_or(|time| time.elapsed() >= REFRESH);
        if due {
            self.refreshed = Some(Instant::now());
            self.file = self.file.take().or_else(|| open(pid));
        }
        if (due || !self.names.contains_key(&address)) && self.read_on() > Some(LARGEST_FILE) {
            notices.insert(Notice::new(
                format!(
                    "JIT names past the first {} MiB of a map are left out",
                    LARGEST_FILE >> 20
                ),
                "restart the target, so that it writes a new /tmp/perf-PID.map",
            ));
        }
        self.names.get(&address).cloned()
    }

    /// Takes the lines that were added, and returns the file's size.
    fn read_on(&mut self) -> Option<u64> {
        let mut file = self.file.as_ref()?;
        let size = file.metadata().ok()?.len();
        if size < self.taken {
            self.names.clear();
            self.taken = 0;
        }
        let unread = size.min(LARGEST_FILE).saturating_sub(self.taken);
        if unread > 0 {
            file.seek(std::io::SeekFrom::Start(self.taken)).ok()?;
            let mut reader = BufReader::new(file.take(unread));
            let mut line = Vec::new();
            while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
                self.taken += line.len() as u64;
                if let Some((range, name)) = parse(&String::from_utf8_lossy(&line)) {
                    self.names.insert(range, name.into());
                }
                line.clear();
            }
        }
        Some(size)
    }
}

/// Anyone can write to `/tmp`, and files stay there when a pid is reused. So the file must be the
/// process's own or root's, and written since the process started.
fn open(pid: i32) -> Option<File> {
    let process = Process::new(pid).ok()?;
    let status = process.status().ok()?;
    let own_pid = status.nspid.and_then(|pids| pids.last().copied()).unwrap_or(pid);
    let path = format!("/proc/{pid}/root/tmp/perf-{own_pid}.map");
    let (file, metadata) = regular::open(Path::new(&path)).ok()?;
    let since_boot = process.stat().ok()?.starttime / procfs::ticks_per_second();
    let started = procfs::boot_time_secs().ok()? + since_boot;
    let fresh = metadata.mtime().saturating_add(1) >= started as i64;
    (fresh && [0, status.euid].contains(&metadata.uid())).then_some(file)
}

/// A line is `START SIZE NAME`, with the numbers in hex.
fn parse(line: &str) -> Option<(Range<RuntimeAddress>, &str)> {
    let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.trim().split_once(' ')?;
    let (size, name) = rest.trim_start().split_once(' ')?;
    let start = RuntimeAddress(hex(start)?);
    let range = start..start + hex(size)?;
    (!range.is_empty()).then_some((range, name.trim_start()))
}
