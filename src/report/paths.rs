//! Source paths as a report writes them: where the files are now, and relative if so wished.

use std::path::{Path, PathBuf};

use crate::os::path_text;
use crate::source::Sources;

pub struct Paths<'a> {
    pub sources: &'a Sources,
    /// The directory that paths are relative to, without symbolic links if it exists.
    pub root: Option<PathBuf>,
}

impl<'a> Paths<'a> {
    pub fn new(sources: &'a Sources, root: Option<&Path>) -> Self {
        Self { sources, root: root.map(real) }
    }

    /// A file outside the root keeps its whole path.
    pub fn show(&self, path: &str) -> String {
        let path = self.sources.resolve(path);
        let inside = |path: &Path| Some(path.strip_prefix(self.root.as_ref()?).ok()?.to_owned());
        // A compiler records its directory as the shell spelled it, symbolic links and all.
        let relative =
            inside(&path).or_else(|| self.root.as_ref().and_then(|_| inside(&real(&path))));
        path_text::encode(relative.unwrap_or(path).as_os_str().as_encoded_bytes())
    }
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
