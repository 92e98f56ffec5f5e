//! Where a live recording is kept: one file, or one for each period of a rotation.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Error, Recording};
use crate::os::destination::{self, Destination};

/// A recording shows what a program is made of and does, so only its owner may read it.
const MODE: u32 = 0o600;

#[derive(Debug)]
pub struct Output {
    /// The first file's name. Later ones have a number before the extension.
    first: PathBuf,
    number: u32,
    /// The file that writes replace. `None` until a name that no other file has is taken.
    own: Option<Destination>,
}

impl Output {
    /// Checks that `path` can be written, and leaves it as it is. Without a path, the file is a new
    /// one in the current directory, named after the target and the time.
    pub fn reserve(path: Option<&Path>, name: &str) -> Result<Self, Error> {
        let first = path.map_or_else(|| default_name(name), Path::to_path_buf);
        let checked = match path {
            Some(path) => Destination::check(path).map(Some),
            None => destination::draft(&first, MODE, |_| Ok(())).map(|_| None),
        };
        match checked {
            Ok(Some(Destination::Stream(path))) if !is_sink(&path) => Err(Error::NotAFile { path }),
            Ok(own) => Ok(Self { first, number: 1, own }),
            Err(source) => Err(Error::Write { path: first, source }),
        }
    }

    /// Replaces this period's file all at once. After an error, its last good contents remain.
    pub fn write(&mut self, recording: &Recording) -> Result<PathBuf, Error> {
        let bytes = recording.encode().ok_or_else(|| Error::TooLarge { path: self.path() })?;
        let written = match &self.own {
            Some(own) => own.write(MODE, |file| file.write_all(&bytes)),
            None => self.write_new(&bytes),
        };
        written.map_err(|source| Error::Write { path: self.path(), source })?;
        Ok(self.path())
    }

    /// Leaves the present file as it is. The next write goes to a new one.
    pub fn next_period(&mut self) {
        if self.own.take_if(|own| matches!(own, Destination::File(_))).is_some() {
            self.number += 1;
        }
    }

    fn write_new(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut draft = destination::draft(&self.first, MODE, |file| file.write_all(bytes))?;
        while let Err(failure) = draft.persist_noclobber(self.path()) {
            if failure.error.kind() != ErrorKind::AlreadyExists {
                return Err(failure.error);
            }
            draft = failure.file;
            self.number += 1;
        }
        self.own = Some(Destination::File(self.path()));
        Ok(())
    }

    fn path(&self) -> PathBuf {
        if self.number == 1 {
            return self.first.clone();
        }
        let mut name = self.first.file_stem().unwrap_or_default().to_owned();
        name.push(format!(".{}", self.number));
        self.first
            .with_file_name(name)
            .with_added_extension(self.first.extension().unwrap_or_default())
    }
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
        assert_eq!(output.write(&recording).unwrap(), path("day.sampcov"));
        output.next_period();
        assert_eq!(output.write(&recording).unwrap(), path("day.3.sampcov"));
        assert_eq!(output.write(&recording).unwrap(), path("day.3.sampcov"));
        assert_eq!(fs::read_to_string(path("day.2.sampcov")).unwrap(), "kept");
    }

    #[test]
    fn any_target_gives_a_plain_file_name() {
        let name = default_name("../-rf x\n");
        assert!(name.to_str().unwrap().starts_with("rf-x-2"), "{name:?}");
    }
}
