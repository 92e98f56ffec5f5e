//! Bounds the files of a rotation. It knows only the files that this run wrote, and deletes no other.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A bound on the periods that stay on disk. The newest stays whatever the bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Count(usize),
    /// Since a period was last written.
    Age(Duration),
    Bytes(u64),
}

#[derive(Debug, Default)]
pub struct Retention {
    bounds: Vec<Keep>,
    /// Oldest first. It stays empty if there are no bounds.
    periods: VecDeque<Period>,
}

#[derive(Debug)]
struct Period {
    number: u64,
    written: Instant,
    files: Vec<(PathBuf, Stamp)>,
}

/// Tells the file that was written from one that has been changed or put in its place since.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    inode: (u64, u64),
    modified: (i64, i64),
    bytes: u64,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file)?;
        let (inode, modified) = ((file.dev(), file.ino()), (file.mtime(), file.mtime_nsec()));
        Some(Self { inode, modified, bytes: file.len() })
    }
}

impl Period {
    fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, stamp)| stamp.bytes).sum()
    }
}

impl Retention {
    pub fn new(bounds: Vec<Keep>) -> Self {
        Self { bounds, periods: VecDeque::new() }
    }

    /// Notes that a file of the period with this number has just been written, or written again.
    pub fn add(&mut self, number: u64, path: &Path) {
        let Some(stamp) = Stamp::of(path).filter(|_| !self.bounds.is_empty()) else { return };
        let at = self.periods.partition_point(|period| period.number < number);
        if self.periods.get(at).is_none_or(|period| period.number != number) {
            self.periods.insert(at, Period { number, written: Instant::now(), files: Vec::new() });
        }
        let period = &mut self.periods[at];
        period.written = Instant::now();
        period.files.retain(|(known, _)| known != path);
        period.files.push((path.into(), stamp));
    }

    /// Whether the period `old` will stay once the period `new` has this many bytes, and exports
    /// as large as those of `old`.
    pub fn will_keep(&self, old: u64, new: u64, bytes: u64) -> bool {
        if self.bounds.is_empty() {
            return true;
        }
        let Some(oldest) = self.periods.iter().find(|period| period.number == old) else {
            return false;
        };
        let since = self.periods.iter().filter(|period| (old..new).contains(&period.number));
        let exports: u64 = oldest.files.iter().skip(1).map(|(_, stamp)| stamp.bytes).sum();
        let bytes = bytes + exports + since.clone().map(Period::bytes).sum::<u64>();
        self.allows(since.count() + 1, oldest.written.elapsed(), bytes)
    }

    fn allows(&self, count: usize, age: Duration, bytes: u64) -> bool {
        self.bounds.iter().all(|bound| match *bound {
            Keep::Count(most) => count <= most,
            Keep::Age(most) => age <= most,
            Keep::Bytes(most) => bytes <= most,
        })
    }

    /// Deletes the oldest periods until the rest are within the bounds, and lists their files in
    /// `deleted`. A file that cannot be deleted is reported once, and left.
    pub fn prune(&mut self, deleted: &mut Vec<PathBuf>) -> io::Result<()> {
        let mut bytes: u64 = self.periods.iter().map(Period::bytes).sum();
        let mut outcome = Ok(());
        while self.periods.len() > 1
            && !self.allows(self.periods.len(), self.periods[0].written.elapsed(), bytes)
            && let Some(oldest) = self.periods.pop_front()
        {
            bytes -= oldest.bytes();
            for (path, stamp) in oldest.files {
                match delete(&path, stamp) {
                    Err(error) if error.kind() != ErrorKind::NotFound => outcome = Err(error),
                    _ => deleted.push(path),
                }
            }
        }
        outcome
    }
}

fn delete(path: &Path, written: Stamp) -> io::Result<()> {
    if Stamp::of(path) == Some(written) { fs::remove_file(path) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes four periods of 10 bytes, calls `meddle`, prunes, and lists what is left.
    fn left(bounds: &[Keep], meddle: impl FnOnce(&Path, &mut Retention)) -> String {
        let directory = tempfile::tempdir().unwrap();
        let mut retention = Retention::new(bounds.into());
        for (name, number) in ["a", "b", "c", "d"].into_iter().zip(1..) {
            fs::write(directory.path().join(name), [0; 10]).unwrap();
            retention.add(number, &directory.path().join(name));
        }
        meddle(directory.path(), &mut retention);
        retention.prune(&mut Vec::new()).unwrap();
        let names = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().file_name());
        let mut names = Vec::from_iter(names.map(|name| name.into_string().unwrap()));
        names.sort();
        names.concat()
    }

    #[test]
    fn each_bound_deletes_the_oldest_and_never_the_newest() {
        assert_eq!(left(&[], |_, _| ()), "abcd");
        assert_eq!(left(&[Keep::Count(3)], |_, _| ()), "bcd");
        assert_eq!(left(&[Keep::Count(3), Keep::Bytes(29)], |_, _| ()), "cd");
        assert_eq!(left(&[Keep::Bytes(1)], |_, _| ()), "d");
        let age = |_: &Path, retention: &mut Retention| {
            retention.periods.range_mut(1..).for_each(|it| it.written += Duration::from_secs(3600));
        };
        assert_eq!(left(&[Keep::Age(Duration::ZERO)], age), "bcd");
    }

    #[test]
    fn a_file_that_someone_else_wrote_stays() {
        let meddle = |directory: &Path, _: &mut Retention| {
            fs::write(directory.join("0"), "a stranger").unwrap();
            fs::write(directory.join("a"), "changed in place").unwrap();
            fs::write(directory.join("new"), [0; 10]).unwrap();
            fs::rename(directory.join("new"), directory.join("b")).unwrap();
        };
        assert_eq!(left(&[Keep::Count(1)], meddle), "0abd");
    }
}
