//! Changes bytes in a process's private copy of its code, through `/proc/PID/mem`.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::arch::PAGE_SIZE;
use crate::arch::address::RuntimeAddress;

/// The most bytes that one write covers.
const CHUNK: u64 = 1 << 20;

/// Does not follow an `exec`: reads and writes then fail.
pub struct Memory(File);

/// One byte that is to change.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub address: RuntimeAddress,
    pub from: u8,
    pub to: u8,
}

impl Memory {
    /// Any live thread of the process will do.
    pub fn open(tid: i32) -> io::Result<Self> {
        File::options().read(true).write(true).open(format!("/proc/{tid}/mem")).map(Self)
    }

    pub fn read<const N: usize>(&self, address: RuntimeAddress) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact_at(&mut bytes, address.0).map(|()| bytes)
    }

    pub fn read_many(&self, address: RuntimeAddress, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.0.read_exact_at(&mut bytes, address.0).map(|()| bytes)
    }

    pub fn word(&self, address: RuntimeAddress) -> Option<u64> {
        self.read(address).ok().map(u64::from_ne_bytes)
    }

    pub fn write(&self, address: RuntimeAddress, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, address.0)
    }

    /// Makes the changes, many pages at a time, and copies no page that has none. A byte that holds
    /// neither of its two values is left alone. Returns whether there was no such byte.
    pub fn change(&self, mut changes: Vec<Change>) -> io::Result<bool> {
        changes.sort_by_key(|change| change.address);
        let is_near = |before: &Change, after: &Change| {
            let (before, after) = (before.address.0, after.address.0);
            after / PAGE_SIZE <= before / PAGE_SIZE + 1 && after / CHUNK == before / CHUNK
        };
        let (mut bytes, mut is_expected) = (Vec::new(), true);
        for run in changes.chunk_by(is_near) {
            let start = run[0].address;
            bytes.resize((run[run.len() - 1].address - start) as usize + 1, 0);
            self.0.read_exact_at(&mut bytes, start.0)?;
            let mut is_changed = false;
            for change in run {
                let byte = &mut bytes[(change.address - start) as usize];
                is_expected &= *byte == change.from || *byte == change.to;
                if *byte == change.from && change.from != change.to {
                    (*byte, is_changed) = (change.to, true);
                }
            }
            if is_changed {
                self.write(start, &bytes)?;
            }
        }
        Ok(is_expected)
    }
}
