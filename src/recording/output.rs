//! Where a live recording is kept: one file, or one for each period of a rotation.

use std::collections::VecDeque;
use std::fmt;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::retention::{Keep, Retention};
use super::{Error, Recording};
use crate::os::destination::{self, Destination};
use crate::text::figures::counted;

/// A recording shows what a program is made of and does, so only its owner may read it.
const MODE: u32 = 0o600;
/// The most memory that finished periods may take while they cannot be written.
const BACKLOG_BYTES: usize = 256 << 20;

#[derive(Debug)]
pub struct Output {
    /// The first file's name. Later ones have a number before the extension.
    first: PathBuf,
    number: u32,
    /// The file that writes replace. `None` until a name that no other file has is taken.
    own: Option<Destination>,
    /// Finished periods that are not on disk yet, oldest first. They take the next file names.
    backlog: VecDeque<Period>,
    backlog_limit: usize,
    /// The periods that did not fit the backlog.
    dropped: Option<LostPeriods>,
    /// Why the latest write of a finished period failed.
    last_failure: String,
    files: Vec<PathBuf>,
    retention: Retention,
    /// How many periods have finished, which is also the index of the present one.
    finished: u64,
    /// The latest finished period that has its tables, and how many those are.
    with_tables: Option<(u64, usize)>,
}

#[derive(Debug)]
struct Period {
    index: u64,
    started: SystemTime,
    duration: Duration,
    bytes: Vec<u8>,
}

/// Finished periods that will never be on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LostPeriods {
    count: u32,
    duration: Duration,
    from: SystemTime,
    until: SystemTime,
}

impl LostPeriods {
    fn and(earlier: Option<Self>, period: &Period) -> Self {
        let (from, until) = (period.started, period.started + period.duration);
        let earlier = earlier.unwrap_or(Self { count: 0, duration: Duration::ZERO, from, until });
        Self {
            count: earlier.count + 1,
            duration: earlier.duration + period.duration,
            from: earlier.from.min(from),
            until: earlier.until.max(until),
        }
    }
}

impl fmt::Display for LostPeriods {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, until] = [self.from, self.until].map(humantime::format_rfc3339_seconds);
        let (periods, seconds) = (counted(self.count, "period"), self.duration.as_secs_f64());
        write!(f, "{periods} ({seconds:.0} s between {from} and {until})")
    }
}

impl Output {
    /// Checks that `path` can be written, and leaves it as it is. Without a path, the file is a new
    /// one in the current directory, named after the target and the time.
    pub fn reserve(path: Option<&Path>, name: &str) -> Result<Self, Error> {
        let first = path.map_or_else(|| default_name(name), Path::to_path_buf);
        let checked = match path {
            Some(path) => Destination::check(path).map(Some),
            None => destination::check_room_beside(&first).map(|()| None),
        };
        match checked {
            Ok(Some(Destination::Stream(path))) if !is_sink(&path) => Err(Error::NotAFile { path }),
            Ok(own) => Ok(Self {
                first,
                number: 1,
                own,
                backlog: VecDeque::new(),
                backlog_limit: BACKLOG_BYTES,
                dropped: None,
                last_failure: String::new(),
                files: Vec::new(),
                retention: Retention::default(),
                finished: 0,
                with_tables: None,
            }),
            Err(source) => Err(Error::Write { path: first, source }),
        }
    }

    /// Sets the bounds that `prune` keeps to.
    pub fn keeping(self, bounds: Vec<Keep>) -> Self {
        Self { retention: Retention::new(bounds), ..self }
    }

    /// Replaces this period's file all at once. After an error, its last good contents remain.
    pub fn write(&mut self, recording: &Recording) -> Result<PathBuf, Error> {
        self.write_backlog()?;
        self.write_bytes(self.finished, &self.encode(recording)?)
    }

    /// Writes a period for the last time, so that the next write goes to a new file. If that
    /// fails, the period is kept for the next write, unless the backlog is full.
    pub fn finish_period(&mut self, recording: &Recording) -> Result<(), Error> {
        let run = recording.runs.last();
        let started = run.map_or_else(SystemTime::now, |run| run.started);
        let mut period = Period {
            index: self.finished,
            started,
            duration: run.map_or(Duration::ZERO, |run| run.duration),
            bytes: Vec::new(),
        };
        self.finished += 1;
        period.bytes = self.encode_finished(period.index, recording).inspect_err(|error| {
            self.last_failure = error.to_string();
            self.dropped = Some(LostPeriods::and(self.dropped, &period));
        })?;
        self.backlog.push_back(period);
        let written = self.write_backlog();
        let bytes: usize = self.backlog.iter().map(|period| period.bytes.len()).sum();
        if let Some(newest) = self.backlog.pop_back_if(|_| bytes > self.backlog_limit) {
            self.dropped = Some(LostPeriods::and(self.dropped, &newest));
            self.with_tables = None;
        }
        written
    }

    /// Names the finished periods that are lost unless a later write succeeds, or even then.
    pub fn unsaved_periods(&self) -> Option<Error> {
        let add = |earlier, period| Some(LostPeriods::and(earlier, period));
        let periods = self.backlog.iter().fold(self.dropped, add)?;
        Some(Error::Lost { periods, cause: self.last_failure.clone() })
    }

    pub fn has_dropped_periods(&self) -> bool {
        self.dropped.is_some()
    }

    /// The files that have been written since the last call, in order.
    pub fn take_files(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.files)
    }

    /// The number in the name of the last finished period's file.
    pub fn last_number(&self) -> u32 {
        self.number.saturating_sub(1)
    }

    /// Has this file kept and deleted with the last finished period.
    pub fn add_export(&mut self, path: &Path) {
        self.retention.add(self.finished.saturating_sub(1), path);
    }

    /// Deletes the periods that are past the bounds, and lists their files in `deleted`.
    pub fn prune(&mut self, deleted: &mut Vec<PathBuf>) -> io::Result<()> {
        self.retention.prune(deleted)
    }

    /// A quiet period goes without its tables, as long as a file that stays has them all.
    fn encode_finished(&mut self, index: u64, recording: &Recording) -> Result<Vec<u8>, Error> {
        let tables = recording.modules.iter().filter(|module| module.table.is_some()).count();
        if let Some((holder, held)) = self.with_tables
            && held == tables
            && recording.is_quiet()
        {
            let bytes = self.encode(&recording.without_tables())?;
            if self.retention.will_keep(holder, index, bytes.len() as u64) {
                return Ok(bytes);
            }
        }
        let bytes = self.encode(recording)?;
        self.with_tables = Some((index, tables));
        Ok(bytes)
    }

    fn encode(&self, recording: &Recording) -> Result<Vec<u8>, Error> {
        recording.encode().ok_or_else(|| Error::TooLarge { path: self.path() })
    }

    fn write_backlog(&mut self) -> Result<(), Error> {
        while let Some(period) = self.backlog.pop_front() {
            if let Err(error) = self.write_bytes(period.index, &period.bytes) {
                self.backlog.push_front(period);
                self.last_failure = error.to_string();
                return Err(error);
            }
            if self.own.take_if(|own| matches!(own, Destination::File(_))).is_some() {
                self.number += 1;
            }
        }
        Ok(())
    }

    fn write_bytes(&mut self, period: u64, bytes: &[u8]) -> Result<PathBuf, Error> {
        let written = match &self.own {
            Some(own) => own.write(MODE, |file| file.write_all(bytes)),
            None => self.write_new(bytes),
        };
        written.map_err(|source| Error::Write { path: self.path(), source })?;
        if let Some(Destination::File(path)) = &self.own {
            self.retention.add(period, path);
        }
        self.files.push(self.path());
        Ok(self.path())
    }

    fn write_new(&mut self, bytes: &[u8]) -> io::Result<()> {
        let draft = destination::draft(&self.first, MODE, |file| file.write_all(bytes))?;
        destination::persist_as_new(draft, &mut self.number, |it| file_name(&self.first, it))?;
        self.own = Some(Destination::File(self.path()));
        Ok(())
    }

    fn path(&self) -> PathBuf {
        file_name(&self.first, self.number)
    }
}

fn file_name(first: &Path, number: u32) -> PathBuf {
    if number == 1 { first.into() } else { destination::numbered(first, number) }
}

/// Such as `nginx-20270102-093000.sampcov`, in UTC.
fn default_name(target: &str) -> PathBuf {
    let plain = |c: char| if c.is_alphanumeric() { c } else { '-' };
    let name: String = target.chars().take(40).map(plain).collect();
    let name = Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("recording");
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    format!("{name}-{}.sampcov", now.replace(['-', ':', 'Z'], "").replace('T', "-")).into()
}

/// Whether it is a device like `/dev/null`, which does not mind being written again and again.
fn is_sink(path: &Path) -> bool {
    let open = || File::options().append(true).custom_flags(libc::O_NOCTTY).open(path);
    path.metadata().is_ok_and(|metadata| metadata.file_type().is_char_device())
        && open().is_ok_and(|device| !device.is_terminal())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;
    use crate::recording::fixture::Fixture;

    #[test]
    fn nothing_changes_before_the_first_write() {
        let directory = tempfile::tempdir().unwrap();
        let old = directory.path().join("old.sampcov");
        fs::write(&old, "kept").unwrap();
        Output::reserve(Some(&old), "demo").unwrap();
        Output::reserve(Some(&directory.path().join("new.sampcov")), "demo").unwrap();
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(old).unwrap(), "kept");
    }

    #[test]
    fn a_place_that_cannot_hold_a_recording_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let reserve = |name| Output::reserve(Some(&directory.path().join(name)), "demo");
        nix::unistd::mkfifo(&directory.path().join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        assert!(matches!(reserve("pipe"), Err(Error::NotAFile { .. })));
        for name in ["missing/a.sampcov", "missing/", "."] {
            assert!(matches!(reserve(name), Err(Error::Write { .. })), "{name}");
        }
    }

    #[test]
    fn a_link_stays_a_link_and_its_file_is_private() {
        let directory = tempfile::tempdir().unwrap();
        let link = directory.path().join("latest");
        symlink("real.sampcov", &link).unwrap();
        Output::reserve(Some(&link), "demo").unwrap().write(&Fixture::demo().build()).unwrap();
        assert!(link.is_symlink());
        assert_eq!(link.metadata().unwrap().permissions().mode() & 0o777, MODE);
        Recording::open(&directory.path().join("real.sampcov")).unwrap();
    }

    #[test]
    fn a_period_never_takes_the_name_of_another_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name| directory.path().join(name);
        fs::write(path("day.2.sampcov"), "kept").unwrap();
        let recording = Fixture::demo().build();
        let mut output = Output::reserve(Some(&path("day.sampcov")), "demo").unwrap();
        output.finish_period(&recording).unwrap();
        assert_eq!(output.take_files(), [path("day.sampcov")]);
        assert_eq!(output.write(&recording).unwrap(), path("day.3.sampcov"));
        assert_eq!(output.write(&recording).unwrap(), path("day.3.sampcov"));
        assert_eq!(fs::read_to_string(path("day.2.sampcov")).unwrap(), "kept");
    }

    #[test]
    fn periods_wait_for_the_disk_up_to_a_limit_and_the_rest_are_named() {
        let scratch = tempfile::tempdir().unwrap();
        let disk = scratch.path().join("disk");
        let period = |minute: u64| {
            let mut recording = Fixture::demo().build();
            recording.runs[0].started = SystemTime::UNIX_EPOCH + Duration::from_secs(60 * minute);
            recording.runs[0].duration = Duration::from_secs(60);
            recording
        };
        fs::create_dir(&disk).unwrap();
        let mut output = Output::reserve(Some(&disk.join("day")), "demo").unwrap();
        output.backlog_limit = period(0).encode().unwrap().len() * 5 / 2;
        fs::remove_dir(&disk).unwrap();
        for minute in 0..4 {
            assert!(output.finish_period(&period(minute)).is_err());
            assert_eq!(output.has_dropped_periods(), minute >= 2);
        }

        fs::create_dir(&disk).unwrap();
        output.write(&period(4)).unwrap();
        let files = output.take_files();
        assert_eq!(files, ["day", "day.2", "day.3"].map(|name| disk.join(name)));
        for (file, minute) in files.iter().zip([0, 1, 4]) {
            assert_eq!(
                Recording::open(file).unwrap().runs[0].started,
                period(minute).runs[0].started
            );
        }
        let loss = output.unsaved_periods().unwrap().to_string();
        let expected =
            "2 periods (120 s between 1970-01-01T00:02:00Z and 1970-01-01T00:04:00Z) lost";
        assert!(loss.starts_with(expected), "{loss}");
    }

    #[test]
    fn quiet_periods_are_small_and_those_that_are_kept_have_all_coverage() {
        let directory = tempfile::tempdir().unwrap();
        let mut recording = Fixture::demo().build();
        recording.runs[0].duration = Duration::from_secs(86_400);
        let output = Output::reserve(Some(&directory.path().join("day")), "demo").unwrap();
        let mut output = output.keeping(vec![Keep::Count(3)]);
        let mut with_tables = Vec::new();
        for _ in 0..7 {
            output.finish_period(&recording).unwrap();
            output.prune(&mut Vec::new()).unwrap();
            let newest = Recording::open(&output.take_files()[0]).unwrap();
            assert_eq!(newest.runs[0].samples, recording.runs[0].samples);
            assert_eq!(newest.modules[0].facts, recording.modules[0].facts);
            with_tables.push(newest.modules[0].table.is_some());

            let kept = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path());
            let kept = Vec::from_iter(kept.map(|path| Recording::open(&path).unwrap()));
            assert_eq!(kept.len(), with_tables.len().min(3));
            assert!(Recording::merge(kept).modules[0].table.is_some());
        }
        assert_eq!(with_tables, [true, false, false, true, false, false, true]);
    }

    #[test]
    fn any_target_gives_a_plain_file_name() {
        let name = default_name("../-rf x\n");
        assert!(name.to_str().unwrap().starts_with("rf-x-2"), "{name:?}");
    }
}
