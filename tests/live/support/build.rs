//! Builds the programs in `targets/`, once for each content and set of flags.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::turn;

const TARGETS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/targets");

/// An optimised build with debug info and without frame pointers, unless flags say otherwise.
#[derive(Hash)]
pub struct Build {
    source: PathBuf,
    compiler: String,
    flags: Vec<String>,
}

pub struct Program {
    pub path: PathBuf,
    pub source: PathBuf,
}

impl Build {
    /// `source` is a file in `targets/`, or an absolute path. Its extension picks the compiler.
    pub fn new(source: impl AsRef<Path>) -> Self {
        let source = Path::new(TARGETS).join(source);
        let (compiler, flags): (_, &[_]) = match source.extension().and_then(|end| end.to_str()) {
            Some("rs") => ("rustc", &["-O", "-g", "--edition=2024"]),
            Some("cpp") => ("g++", &["-O2", "-g", "-fomit-frame-pointer", "-pthread"]),
            _ => ("gcc", &["-O2", "-g", "-fomit-frame-pointer", "-pthread"]),
        };
        Self { source, compiler: compiler.into(), flags: Vec::new() }.flags(flags)
    }

    pub fn compiler(self, compiler: &str) -> Self {
        Self { compiler: compiler.into(), ..self }
    }

    /// These come after the default flags, and so override them.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    /// The program's file is named for the source. Tests share it, so change only a copy.
    pub fn finish(self) -> Program {
        let _turn = turn::shared();
        let mut hasher = DefaultHasher::new();
        let header = Path::new(TARGETS).join("target.h");
        (&self, [&self.source, &header].map(|path| fs::read(path).unwrap())).hash(&mut hasher);
        // sampcov distrusts a source that is newer than its binary.
        fs::metadata(&self.source).unwrap().mtime().hash(&mut hasher);
        let directory = format!("{}/targets/{:016x}", env!("CARGO_TARGET_TMPDIR"), hasher.finish());
        let directory = PathBuf::from(directory);
        fs::create_dir_all(&directory).unwrap();
        let path = directory.join(self.source.file_stem().unwrap());

        let lock = File::create(directory.join("lock")).unwrap();
        lock.lock().unwrap();
        let done = directory.join("done");
        if !done.exists() {
            let mut command = Command::new(&self.compiler);
            command.arg(&self.source).args(&self.flags).arg("-o").arg(&path);
            let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
            let messages = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "{command:?} failed:\n{messages}");
            File::create(done).unwrap();
        }
        Program { path, source: self.source }
    }
}

impl Program {
    /// The numbers of the lines whose comment has `@marker`. There must be some.
    pub fn lines(&self, marker: &str) -> Vec<u32> {
        let (text, word) = (fs::read_to_string(&self.source).unwrap(), format!("@{marker}"));
        let marked = text.lines().zip(1..).filter(|(line, _)| line.split(' ').any(|w| w == word));
        let lines: Vec<_> = marked.map(|(_, number)| number).collect();
        assert!(!lines.is_empty(), "no line of {} has {word}", self.source.display());
        lines
    }

    /// The first line with the marker.
    pub fn line(&self, marker: &str) -> u32 {
        self.lines(marker)[0]
    }
}
