//! The compilation units of one binary, each parsed when first needed.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use gimli::{AttributeValue, DwoId, SectionId, UnitHeader, UnitOffset};
use rustc_hash::FxHashMap;

use super::section::Section;
use super::split::Splits;
use super::{Dwarf, Reader, Unit, UnitRef};
use crate::binary::search::{DebugFile, Finder};
use crate::text::notice::Notice;

pub struct Units {
    pub(super) dwarf: Arc<Dwarf>,
    pub(super) splits: Option<Splits>,
    main: OnceLock<Index>,
    supplement: OnceLock<Index>,
    skeletons: OnceLock<FxHashMap<DwoId, Unit>>,
}

/// Holds `None` if the unit is damaged.
type LazyUnit = OnceLock<Option<Box<Unit>>>;

pub(super) struct Index {
    pub units: Vec<(UnitHeader<Reader>, LazyUnit)>,
    /// A damaged header hides the rest of the section.
    pub is_cut: bool,
}

impl Units {
    pub fn new(file: &DebugFile, supplement: Option<DebugFile>, finder: Finder) -> Self {
        let mut dwarf = load(|id| Section::new(file, id.name()));
        if let Some(supplement) = supplement {
            dwarf.set_sup(load(|id| Section::new(&supplement, id.name())));
        }
        // Split units keep their addresses here, so there are none without it.
        let splits = file.has_section(".debug_addr").then(|| Splits::new(file.clone(), finder));
        Self {
            dwarf: Arc::new(dwarf),
            splits,
            main: OnceLock::new(),
            supplement: OnceLock::new(),
            skeletons: OnceLock::new(),
        }
    }

    pub fn notices(&self) -> Option<Notice> {
        self.splits.as_ref()?.notice()
    }

    pub(super) fn index(&self) -> &Index {
        self.main.get_or_init(|| Index::new(&self.dwarf))
    }

    /// The entry that an attribute in `unit` refers to.
    pub(super) fn follow<'a>(
        &'a self,
        unit: UnitRef<'a>,
        reference: AttributeValue<Reader>,
    ) -> Option<(UnitRef<'a>, UnitOffset)> {
        let (in_supplement, offset) = match reference {
            AttributeValue::UnitRef(offset) => return Some((unit, offset)),
            AttributeValue::DebugInfoRefSup(offset) => (true, offset),
            AttributeValue::DebugInfoRef(offset) if is_split(unit) => {
                return Some((unit, offset.to_unit_offset(&unit.header)?));
            }
            AttributeValue::DebugInfoRef(offset) => (self.is_in_supplement(unit), offset),
            _ => return None,
        };
        let dwarf = if in_supplement { self.dwarf.sup()? } else { &self.dwarf };
        let index = if in_supplement { &self.supplement } else { &self.main };
        let units = &index.get_or_init(|| Index::new(dwarf)).units;
        let started = units.partition_point(|(header, _)| header.offset().0 <= offset.0);
        let (header, unit) = units[..started].last()?;
        let unit = unit.get_or_init(|| dwarf.unit(header.clone()).ok().map(Box::new)).as_ref()?;
        Some((unit.unit_ref(dwarf), offset.to_unit_offset(header)?))
    }

    /// The unit whose line table lists the files of `unit`. A split unit uses its skeleton's.
    pub(super) fn with_files<'a>(&'a self, unit: UnitRef<'a>) -> Option<UnitRef<'a>> {
        if !is_split(unit) {
            return Some(unit);
        }
        let skeletons = self.skeletons.get_or_init(|| {
            let units = self.index().units.iter();
            let units = units.filter_map(|(header, _)| self.dwarf.unit(header.clone()).ok());
            units.filter_map(|unit| Some((unit.dwo_id?, unit))).collect()
        });
        Some(skeletons.get(&unit.dwo_id?)?.unit_ref(&self.dwarf))
    }

    /// Tells a unit from every other of this binary.
    pub(super) fn key(&self, unit: UnitRef) -> UnitKey {
        match unit.dwo_id {
            Some(id) if is_split(unit) => UnitKey::Split(id),
            _ if self.is_in_supplement(unit) => UnitKey::Supplement(unit.header.offset().0),
            _ => UnitKey::Main(unit.header.offset().0),
        }
    }

    fn is_in_supplement(&self, unit: UnitRef) -> bool {
        self.dwarf.sup().is_some_and(|supplement| std::ptr::eq(supplement, unit.dwarf))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum UnitKey {
    Main(usize),
    Supplement(usize),
    Split(DwoId),
}

impl Index {
    fn new(dwarf: &Dwarf) -> Self {
        let (mut headers, mut units) = (dwarf.units(), Vec::new());
        loop {
            match headers.next() {
                Ok(Some(header)) => units.push((header, OnceLock::new())),
                end => return Self { units, is_cut: end.is_err() },
            }
        }
    }
}

fn is_split(unit: UnitRef) -> bool {
    unit.dwarf.file_type == gimli::DwarfFileType::Dwo
}

/// Loads the sections that hold lines and functions, and leaves the others empty.
pub(super) fn load(section: impl Fn(SectionId) -> Section) -> Dwarf {
    use SectionId::*;
    let Ok(dwarf) = Dwarf::load(|id| {
        Ok::<_, Infallible>(match id {
            DebugAbbrev | DebugAddr | DebugInfo | DebugLine | DebugLineStr | DebugRanges
            | DebugRngLists | DebugStr | DebugStrOffsets => Reader::new(section(id)),
            _ => Reader::new(Section::empty()),
        })
    });
    dwarf
}
