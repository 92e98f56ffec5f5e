//! What the tracer has learned from sampcov: which module each mapped file is, and its traps.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::protocol::{Identity, Planting};
use crate::arch::address::FileOffset;
use crate::os::process::{Mapping, is_open_for_writing};
use crate::recording::ModuleIndex;
use crate::trap::progress::BusyJumps;
use crate::trap::{Question, Report};

#[derive(Default)]
pub struct Catalog {
    pub busy_jumps: BusyJumps,
    questions: FxHashMap<Key, Question>,
    answers: FxHashMap<Question, Option<Identity>>,
    plantings: FxHashMap<ModuleIndex, Rc<Planting>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    device: u64,
    inode: u64,
    offset: FileOffset,
    version: Version,
}

/// Tells a file from an earlier one with the same inode, as a rebuilt program often has.
#[derive(PartialEq, Eq, Hash)]
enum Version {
    ChangedAt(i64, i64),
    /// The file has no name any more, so what is learned holds for one process only.
    InProcess(i32),
}

pub enum Lookup {
    Unanswered,
    LeftAlone,
    Planted(Identity, Rc<Planting>),
}

impl Catalog {
    /// Adds a question to `reports` if the file is new. `tid` is a live thread of the process.
    pub fn look_up(
        &mut self,
        pid: i32,
        tid: i32,
        mapping: &Mapping,
        reports: &mut Vec<Report>,
    ) -> Lookup {
        let key = Key {
            device: mapping.device,
            inode: mapping.inode,
            offset: mapping.offset,
            version: version(pid, tid, mapping),
        };
        let question = Question(self.questions.len() as u32);
        let question = self.questions.entry(key).or_insert_with(|| {
            reports.push(Report::Asked { question, pid, mapping: mapping.clone() });
            question
        });
        let Some(&answer) = self.answers.get(question) else { return Lookup::Unanswered };
        let planted = answer.and_then(|it| Some((it, self.plantings.get(&it.module)?.clone())));
        match planted {
            Some((identity, planting)) if !is_open_for_writing(tid, mapping) => {
                Lookup::Planted(identity, planting)
            }
            _ => Lookup::LeftAlone,
        }
    }

    pub fn add(&mut self, module: ModuleIndex, planting: Planting) {
        self.plantings.insert(module, Rc::new(planting));
    }

    pub fn answer(&mut self, question: Question, identity: Option<Identity>) {
        self.answers.insert(question, identity);
    }
}

fn version(pid: i32, tid: i32, mapping: &Mapping) -> Version {
    let mut path = std::ffi::OsString::from(format!("/proc/{tid}/root"));
    path.push(&mapping.path);
    match fs::metadata(path) {
        Ok(file) => Version::ChangedAt(file.ctime(), file.ctime_nsec()),
        Err(_) => Version::InProcess(pid),
    }
}
