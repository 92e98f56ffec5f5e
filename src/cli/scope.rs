//! From the scope options to a scope.

use std::fs::File;
use std::io;
use std::path::Path;

use sampcov::recording::{Choice, Recording};
use sampcov::scope::{Patterns, patch};
use sampcov::text::clean;

use super::Error;
use super::args::{ScopeArgs, TestArgs};

impl ScopeArgs {
    pub fn choice(self) -> Result<Choice, Error> {
        let Self { module: modules, include, exclude, function: functions, patch } = self;
        let patch = patch.as_deref().map(read_patch).transpose()?;
        let (patch, fingerprints) = patch.map(|it| (it.changed, it.fingerprints)).unzip();
        let fingerprints = fingerprints.unwrap_or_default();
        Ok(Choice { modules, include, exclude, functions, patch, fingerprints })
    }
}

impl TestArgs {
    /// Narrows those of the recordings that have tests. Some test must match.
    pub fn narrow(&self, recordings: &mut [&mut Recording]) -> Result<(), Error> {
        if self.globs.is_empty() {
            return Ok(());
        }
        let patterns = Patterns::tests(&self.globs)?;
        let names = Vec::from_iter(recordings.iter().flat_map(|recording| recording.test_names()));
        let example = names.first().ok_or(Error::NoTests)?;
        if !names.iter().any(|name| patterns.matches(name)) {
            return Err(Error::NoSuchTest { example: clean(example).into() });
        }
        for recording in recordings.iter_mut().filter(|it| !it.test_names().is_empty()) {
            recording.keep_tests(|name| patterns.matches(name));
        }
        Ok(())
    }
}

/// Any option replaces the remembered scope. Its modules stay unless others are named, as the
/// recording holds the code of no others. `--exclude` alone narrows a remembered patch, since that
/// is how a gate is told to pass over a file.
pub fn replace(remembered: &Choice, mut given: Choice) -> Choice {
    if given == Choice::default() {
        return remembered.clone();
    }
    let only_excludes = given == Choice { exclude: given.exclude.clone(), ..Choice::default() };
    if only_excludes && remembered.patch.is_some() {
        given.exclude.extend_from_slice(&remembered.exclude);
        return Choice { exclude: given.exclude, ..remembered.clone() };
    }
    if given.modules.is_empty() {
        given.modules.clone_from(&remembered.modules);
    }
    given
}

fn read_patch(path: &Path) -> Result<patch::Patch, Error> {
    let (name, read) = if path == "-" {
        ("standard input".into(), patch::read(io::stdin().lock()))
    } else {
        (path.display().to_string(), File::open(path).map_err(Into::into).and_then(patch::read))
    };
    read.map_err(|source| Error::Patch { name, source })
}
