//! A place to write a result, checked before the work starts and untouched until it is done.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, eaccess};
use tempfile::NamedTempFile;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// A regular file, by its real path. It is replaced all at once, or not at all.
    File(PathBuf),
    /// A device, a pipe or an open descriptor. It is written to, and never replaced.
    Stream(PathBuf),
}

impl Destination {
    pub fn check(path: &Path) -> io::Result<Self> {
        let metadata = match fs::metadata(path) {
            Ok(metadata) => Some(metadata),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let names_directory = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if names_directory || metadata.as_ref().is_some_and(fs::Metadata::is_dir) {
            return Err(ErrorKind::IsADirectory.into());
        }
        if let Some(metadata) = metadata {
            eaccess(path, AccessFlags::W_OK)?;
            let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
            if !metadata.is_file() || descriptors.iter().any(|prefix| path.starts_with(prefix)) {
                return Ok(Self::Stream(path.into()));
            }
        }
        let path = resolve(path)?;
        check_room_beside(&path)?;
        Ok(Self::File(path))
    }

    /// Whether writing here would change what `path` names.
    pub fn is(&self, path: &Path) -> bool {
        let identity = |path| {
            let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
            Some((metadata.dev(), metadata.ino()))
        };
        match self {
            Self::File(own) => resolve(path).is_ok_and(|path| path == *own),
            Self::Stream(own) => identity(path).is_some_and(|other| identity(own) == Some(other)),
        }
    }

    /// A new file gets `mode`, less the umask.
    pub fn write(
        &self,
        mode: u32,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Self::File(path) => Ok(draft(path, mode, fill)?.persist(path).map(drop)?),
            Self::Stream(path) => buffered(&File::options().append(true).open(path)?, fill),
        }
    }
}

/// Fails unless a file with some contents can be made in the directory of `path`.
pub(crate) fn check_room_beside(path: &Path) -> io::Result<()> {
    // A full disk still takes an empty file, and may keep a tiny one in its inode.
    const BLOCK: [u8; 4096] = [1; 4096];
    draft(path, 0o600, |_| Ok(()))?.as_file().write_all(&BLOCK)
}

/// A complete file beside `path`, which vanishes unless it is persisted.
pub(crate) fn draft(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    // Errors from `tempfile_in` would name the draft, which means nothing to the user.
    let create = |draft: &Path| File::options().write(true).create_new(true).mode(mode).open(draft);
    let file = tempfile::Builder::new().prefix(".sampcov-").make_in(directory(path), create)?;
    buffered(file.as_file(), fill)?;
    Ok(file)
}

/// Such as `day.2.sampcov` for `day.sampcov`, and `cpu.2.pb.gz` for `cpu.pb.gz`.
pub(crate) fn numbered(path: &Path, number: u32) -> PathBuf {
    let extension = path.extension().unwrap_or_default();
    if extension == "gz" {
        return numbered(&path.with_extension(""), number).with_added_extension(extension);
    }
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{number}"));
    path.with_file_name(name).with_added_extension(extension)
}

/// Gives a draft the first name that no file has, counting up from `number`.
pub(crate) fn persist_as_new(
    mut draft: NamedTempFile,
    number: &mut u32,
    name: impl Fn(u32) -> PathBuf,
) -> io::Result<()> {
    while let Err(failure) = draft.persist_noclobber(name(*number)) {
        if failure.error.kind() != ErrorKind::AlreadyExists {
            return Err(failure.error);
        }
        draft = failure.file;
        *number += 1;
    }
    Ok(())
}

fn buffered(file: &File, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::new(file);
    fill(&mut writer)?;
    writer.flush()?;
    // A disk may say only now that it is full.
    if file.metadata()?.len() > 0 { file.sync_data() } else { Ok(()) }
}

/// Like `canonicalize`, but the file that the last link leads to need not exist.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let follow = |path: &PathBuf| Some(directory(path).join(fs::read_link(path).ok()?));
    let path = std::iter::successors(Some(path.into()), follow).take(MOST_LINKS).last();
    let path = path.unwrap_or_default();
    let name = path.file_name().ok_or(ErrorKind::InvalidFilename)?;
    Ok(directory(&path).canonicalize()?.join(name))
}

fn directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
