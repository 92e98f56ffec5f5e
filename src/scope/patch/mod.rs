//! The scope of a patch: reading it, finding its files in a build, and checking that they agree.

mod placement;
mod read;
mod review;
mod series;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(super) use placement::Placement;
pub use read::{Error, read};
pub use review::Review;

/// Files in languages that compile to machine code. A patched file of another kind counts only if
/// the build has lines in it.
const SOURCE_EXTENSIONS: &[&str] = &[
    "adb", "asm", "c", "c++", "cc", "cp", "cpp", "cppm", "cr", "cu", "cxx", "d", "f", "f03", "f08",
    "f90", "f95", "go", "h", "h++", "hh", "hpp", "hs", "hxx", "inl", "ipp", "ixx", "m", "ml", "mm",
    "nim", "pas", "rs", "s", "swift", "tcc", "tpp", "zig",
];

#[derive(Debug, Default)]
pub struct Patch {
    /// For each file, the lines that are added or changed, in order. A path that ends in a slash
    /// is a submodule, whose changes the patch does not show.
    pub changed: Vec<(String, Vec<u32>)>,
    /// For each of those files, the number and fingerprint of each line that the patch shows.
    pub fingerprints: BTreeMap<String, Vec<(u32, u32)>>,
}

/// Stands for a line's text without white space, which checkouts and mailers alter.
fn fingerprint(line: &str) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    line.split_whitespace().for_each(|word| hasher.update(word.as_bytes()));
    hasher.finalize()
}

fn is_source(path: &str) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    SOURCE_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))
}
