//! The watchdog's part for uprobes, which cannot be disabled: it closes their links.
//!
//! A link can come into being while sampcov is already stopped, too late to be marked. So the
//! watchdog looks at every descriptor, and puts something harmless in the place of each link.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use super::running;

/// From now on, each trip closes all BPF links.
pub fn guard_links() {
    running().inspect(|watchdog| watchdog.shared.has_links.store(true, SeqCst));
}

/// A BPF link, or what the watchdog has put in its place. Dropping it can take a second.
pub struct Link(OwnedFd);

impl Link {
    pub fn new(link: OwnedFd) -> Self {
        Self(link)
    }
}

impl Drop for Link {
    /// Keeps the number from being used again while a trip may still take it for a link's.
    fn drop(&mut self) {
        replace(self.0.as_raw_fd());
        let is_tripping = || running().is_some_and(|it| it.shared.trips.load(SeqCst) % 2 == 1);
        while is_tripping() && super::check().is_ok() {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

/// The newest link goes first, since it is the likeliest to have a trap that is being hit.
pub(super) fn close_all() {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let is_link = |entry: &fs::DirEntry| {
        fs::read_link(entry.path()).is_ok_and(|file| {
            ["anon_inode:bpf_link", "anon_inode:bpf-link"]
                .iter()
                .any(|name| file.as_os_str() == *name)
        })
    };
    let numbers =
        entries.filter(is_link).filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Vec::from_iter(numbers).into_iter().rev().for_each(replace);
}

fn replace(link: RawFd) {
    if let Ok(harmless) = File::open("/") {
        // SAFETY: the number stays open, so whoever owns it still does.
        unsafe { libc::dup3(harmless.as_raw_fd(), link, libc::O_CLOEXEC) };
    }
}
