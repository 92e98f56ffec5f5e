//! Lets go of the target's files. An open file keeps its disk space after it is deleted, and makes
//! `umount` fail, so a descriptor is kept only where it does neither.

use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::{Duration, Instant};

use super::backing::{Access, Backing, lock};
use crate::os::regular;

/// A file of this size is copied in a few milliseconds.
const SMALL_FILE: u64 = 16 << 20;
/// The largest file that is copied at once, if it is new and cannot be kept open.
const MEDIUM_FILE: u64 = 128 << 20;
/// A file that was written this lately is likely a test program, and soon deleted or rebuilt.
const NEW_FILE_AGE: Duration = Duration::from_secs(600);
/// The largest file that is copied when it turns out to have been deleted.
const LARGEST_COPY: u64 = 1 << 30;
/// Past this total, the copies that have gone unread the longest are dropped.
const COPIES_BUDGET: u64 = 256 << 20;
/// A copy stays at least this long after a read, since more of them are likely to follow.
const LEAST_IDLE_TIME: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_millis(400);

/// A file that is open or copied, and when it was last read.
type Tracked = (Weak<Backing>, Instant);

static TRACKED: Mutex<Vec<Tracked>> = Mutex::new(Vec::new());

/// Decides how the file is read from now on. It must have been given its names.
pub fn release(backing: &Arc<Backing>) {
    let Access::Open(file) = backing.access() else { return };
    let size = backing.opened().len();
    let age = backing.opened().modified().ok().and_then(|time| time.elapsed().ok());
    let is_new = age.is_none_or(|age| age < NEW_FILE_AGE);
    let may_stay_open = is_on_own_mount(&file) && *IS_CHECKER_RUNNING;
    let largest_copy = match (is_new, may_stay_open) {
        (true, false) => MEDIUM_FILE,
        (true, true) | (false, false) => SMALL_FILE,
        (false, true) => 0,
    };
    if size <= largest_copy {
        backing.copy_and_close();
    } else if !may_stay_open {
        return backing.close();
    }
    if *IS_CHECKER_RUNNING {
        lock(&TRACKED).push((Arc::downgrade(backing), Instant::now()));
    }
}

/// Whether the file is on a mount that cannot be unmounted while sampcov runs anyway.
fn is_on_own_mount(file: &File) -> bool {
    static OWN_MOUNTS: LazyLock<Vec<u64>> = LazyLock::new(|| {
        let mount_of = |path| mount_id(regular::handle(Path::new(path)).ok()?);
        ["/", "/proc/self/exe", "."].into_iter().filter_map(mount_of).collect()
    });
    mount_id(file).is_some_and(|mount| OWN_MOUNTS.contains(&mount))
}

fn mount_id(file: impl AsFd) -> Option<u64> {
    let info =
        fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_fd().as_raw_fd())).ok()?;
    info.lines().find_map(|line| line.strip_prefix("mnt_id:"))?.trim().parse().ok()
}

/// The kernel reports neither the deletion nor the unmapping of a file, so a thread looks for them.
static IS_CHECKER_RUNNING: LazyLock<bool> = LazyLock::new(|| {
    let check_forever = || {
        // Signals are for the threads that wait for them.
        _ = nix::sys::signal::SigSet::all().thread_block();
        loop {
            std::thread::sleep(CHECK_INTERVAL);
            let mut files = std::mem::take(&mut *lock(&TRACKED));
            check(&mut files, Instant::now(), COPIES_BUDGET);
            lock(&TRACKED).append(&mut files);
        }
    };
    std::thread::Builder::new().name("release".into()).spawn(check_forever).is_ok()
});

/// Closes the files that only sampcov keeps alive, and drops idle copies beyond the budget.
fn check(files: &mut Vec<Tracked>, now: Instant, budget: u64) {
    files.sort_by_key(|&(_, last_read)| std::cmp::Reverse(last_read));
    let mut copied = 0;
    files.retain_mut(|(backing, last_read)| {
        let Some(backing) = backing.upgrade() else { return false };
        if backing.take_was_read() {
            *last_read = now;
        }
        let size = backing.opened().len();
        match backing.access() {
            Access::Open(file) => {
                let is_deleted = file.metadata().is_ok_and(|file| file.nlink() == 0);
                if is_deleted && !backing.is_named() {
                    if size <= LARGEST_COPY { backing.copy_and_close() } else { backing.close() }
                }
            }
            Access::Copied(_) => {
                copied += size;
                if copied > budget && now.duration_since(*last_read) >= LEAST_IDLE_TIME {
                    backing.close();
                }
            }
            Access::ByName => return false,
        }
        true
    });
}

#[cfg(test)]
mod tests {
    use super::super::backing::Failure;
    use super::*;

    fn named_file(directory: &Path, name: &str) -> Arc<Backing> {
        let path = directory.join(name);
        fs::write(&path, name).unwrap();
        let backing = Backing::new(File::open(&path).unwrap()).unwrap();
        backing.add_names(vec![path]);
        Arc::new(backing)
    }

    #[test]
    fn a_deleted_file_is_closed_and_stays_readable() {
        let directory = tempfile::tempdir().unwrap();
        let (file, now) = (named_file(directory.path(), "test"), Instant::now());
        let mut tracked = vec![(Arc::downgrade(&file), now)];
        check(&mut tracked, now, u64::MAX);
        assert!(matches!(file.access(), Access::Open(_)));

        fs::remove_file(directory.path().join("test")).unwrap();
        check(&mut tracked, now, u64::MAX);
        assert!(matches!(file.access(), Access::Copied(_)));
        assert_eq!(file.read(1, 3).unwrap(), b"est");
        assert!(file.is_intact());
    }

    #[test]
    fn idle_copies_beyond_the_budget_are_dropped() {
        let directory = tempfile::tempdir().unwrap();
        let [idle, busy] = ["idle", "busy"].map(|name| named_file(directory.path(), name));
        let start = Instant::now();
        let mut tracked = Vec::new();
        for file in [&idle, &busy] {
            file.copy_and_close();
            tracked.push((Arc::downgrade(file), start));
        }
        check(&mut tracked, start, 0);
        assert!(matches!(idle.access(), Access::Copied(_)));

        busy.read(0, 1).unwrap();
        check(&mut tracked, start + LEAST_IDLE_TIME, 0);
        assert!(matches!((idle.access(), busy.access()), (Access::ByName, Access::Copied(_))));
        assert_eq!(idle.read(0, 4).unwrap(), b"idle");
    }

    #[test]
    fn a_closed_file_is_never_confused_with_its_successor() {
        let directory = tempfile::tempdir().unwrap();
        let [replaced, overwritten] = ["one", "two"].map(|name| named_file(directory.path(), name));
        replaced.close();
        overwritten.close();
        fs::write(directory.path().join("new"), "new").unwrap();
        fs::rename(directory.path().join("new"), directory.path().join("one")).unwrap();
        fs::write(directory.path().join("two"), "longer").unwrap();
        assert!(replaced.read(0, 3).is_err() && overwritten.read(0, 3).is_err());
        assert_eq!(replaced.failure(), Some(Failure::Gone));
        assert_eq!(overwritten.failure(), Some(Failure::Changed));
    }
}
