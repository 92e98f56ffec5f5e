//! Split DWARF: the binary keeps a skeleton of each unit with its lines, and the unit's functions
//! are in a `.dwo` file or a `.dwp` package.

use std::sync::OnceLock;

use gimli::{DwarfPackage, DwoId, Reader as _, SectionId};

use super::section::Section;
use super::{Dwarf, Reader, Unit, units};
use crate::binary::search::{DebugFile, Finder, path_of};
use crate::text::notice::Notice;

pub struct Splits {
    file: DebugFile,
    finder: Finder,
    packages: OnceLock<Vec<DwarfPackage<Reader>>>,
    /// The name of the first file that was not found.
    missing: OnceLock<String>,
}

impl Splits {
    pub fn new(file: DebugFile, finder: Finder) -> Self {
        Self { file, finder, packages: OnceLock::new(), missing: OnceLock::new() }
    }

    /// The sections of the unit with this id, which the compiler wrote as `name` in `directory`.
    pub fn load(
        &self,
        parent: &Dwarf,
        id: DwoId,
        directory: Option<&Reader>,
        name: Option<&Reader>,
    ) -> Option<Dwarf> {
        let packages = self.packages.get_or_init(|| {
            self.finder.packages(&self.file).filter_map(|file| load_package(&file)).collect()
        });
        if let Some(dwarf) = packages.iter().find_map(|package| package.find_cu(id, parent).ok()?) {
            return Some(dwarf);
        }
        let [directory, name] = [directory, name]
            .map(|text| text.and_then(|it| it.to_slice().ok()).unwrap_or_default());
        let found = self.finder.split_files(path_of(&directory), path_of(&name)).find_map(|file| {
            // There may be thousands of these, too many to hold open.
            let mut dwarf = units::load(|id| section(&file, id).into_memory());
            dwarf.make_dwo(parent);
            (first_unit(&dwarf)?.dwo_id == Some(id)).then_some(dwarf)
        });
        if found.is_none() {
            self.missing.get_or_init(|| String::from_utf8_lossy(&name).into());
        }
        found
    }

    pub fn notice(&self) -> Option<Notice> {
        let (missing, path) = (self.missing.get()?, self.file.path.display());
        Some(Notice::new(
            format!(
                "split debug info of {path}, such as {missing}, was not found or is from another build, so inlined functions count as their callers"
            ),
            "put its .dwo files or its .dwp beside it, or pass --debug-dir",
        ))
    }
}

pub fn first_unit(dwarf: &Dwarf) -> Option<Unit> {
    dwarf.unit(dwarf.units().next().ok()??).ok()
}

fn section(file: &DebugFile, id: SectionId) -> Section {
    id.dwo_name().map_or_else(Section::empty, |name| Section::new(file, name))
}

fn load_package(file: &DebugFile) -> Option<DwarfPackage<Reader>> {
    let load = |id| Ok::<_, gimli::Error>(Reader::new(section(file, id)));
    DwarfPackage::load(load, Reader::new(Section::empty())).ok()
}
