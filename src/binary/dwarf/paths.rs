//! One spelling for each source file, however units and compilers name it.

use std::path::PathBuf;

use gimli::{LineProgramHeader, Reader as _};

use super::{Reader, UnitRef};

/// The path of a file in a unit's line table.
pub fn file_path(unit: UnitRef, header: &LineProgramHeader<Reader>, index: u64) -> Option<String> {
    // Before DWARF 5, file 0 means no file.
    let file = header.file(index).filter(|_| index > 0 || header.version() >= 5)?;
    let mut path = PathBuf::new();
    let mut push = |part: &Reader| part.to_string_lossy().map(|part| path.push(&*part)).ok();
    if let Some(directory) = &unit.comp_dir {
        push(directory)?;
    }
    // Directory 0 is the unit's own, which is in the path already.
    if let Some(directory) = file.directory(header).filter(|_| file.directory_index() != 0) {
        push(&unit.attr_string(directory).ok()?)?;
    }
    push(&unit.attr_string(file.path_name()).ok()?)?;
    Some(normalise(path.to_str()?))
}

/// Resolves `.` and `..` by the text alone, since the sources may be on another machine.
pub fn normalise(path: &str) -> String {
    let mut parts = Vec::new();
    let is_absolute = path.starts_with('/');
    for part in without_repeated_directory(path).split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            ".." if is_absolute => {}
            _ => parts.push(part),
        }
    }
    format!("{}{}", if is_absolute { "/" } else { "" }, parts.join("/"))
}

/// `-ffile-prefix-map=/build=.` turns the unit's directory into `./lib`, and an absolute path within
/// it into `./lib/a.c`, which then looks relative to that directory.
fn without_repeated_directory(path: &str) -> &str {
    let repeat = path.find("/./").filter(|_| path.starts_with("./"));
    let parts = repeat.map(|index| path.split_at(index + 1));
    parts.filter(|(directory, rest)| rest.starts_with(directory)).map_or(path, |(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use super::normalise;

    #[test]
    fn spellings_of_one_file_agree() {
        for (path, normal) in [
            ("/src/./lib//a.c", "/src/lib/a.c"),
            ("/src/build/../lib/a.c", "/src/lib/a.c"),
            ("/../a.c", "/a.c"),
            ("./malloc/../sysdeps/a.h", "sysdeps/a.h"),
            ("./../../a.c", "../../a.c"),
            ("./lib/./lib/a.c", "lib/a.c"),
            ("./lib/./inc/a.h", "lib/inc/a.h"),
            ("./lib/lib/a.c", "lib/lib/a.c"),
        ] {
            assert_eq!(normalise(path), normal);
        }
    }
}
