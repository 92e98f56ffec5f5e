//! Named sections: how they are framed, saved and loaded, and what becomes of unknown ones.

use std::collections::BTreeSet;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::packing::{self, CUT_SHORT};
use super::{Malformed, require};
use crate::recording::file::{SIZE_LIMIT, validate};
use crate::recording::{Module, Recording, Run};

/// One for each module's table, and as many again for all else.
const MOST_SECTIONS: usize = 2 * validate::MOST_MODULES;

/// One kind of data in the file.
pub trait Section: Serialize + DeserializeOwned {
    /// What the data describes: the recording, a table, a run or a module.
    type Owner;
    const NAME: &str;
    const IMPORTANCE: Importance;

    /// A section that no owner needs is left out, so that an older sampcov has nothing to miss.
    fn is_needed(_: &Self::Owner) -> bool {
        true
    }

    fn save(owner: &Self::Owner) -> Self;

    /// Is not called for a file that lacks the section, whose owners keep their defaults.
    fn load(self, owner: &mut Self::Owner) -> Result<(), Malformed>;
}

/// What a reader does with a section that it does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Importance {
    /// Skips it: no result is poorer for it.
    Optional = 0,
    /// Skips it and says so: the results are true, but poorer.
    Notable = 1,
    /// Refuses the file: the results would be wrong.
    Essential = 2,
}

/// A section as it lies in the file.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub name: &'a str,
    pub importance: Importance,
    pub content: &'a [u8],
}

/// Saves and loads one kind of section, so that all kinds fit in one list.
pub struct Codec<Whole> {
    name: &'static str,
    importance: Importance,
    save: fn(&Whole) -> Option<Vec<u8>>,
    load: fn(&[u8], &mut u64, &mut Whole) -> Result<(), Malformed>,
}

/// Something of which a recording has a list.
pub trait Member: Sized {
    fn all(recording: &Recording) -> &[Self];
    fn all_mut(recording: &mut Recording) -> &mut [Self];
}

/// The state of opening one file.
pub struct Loading {
    /// How many more bytes its sections may unpack to.
    pub room: u64,
    skipped: BTreeSet<String>,
}

impl<Whole> Codec<Whole> {
    /// For a section that holds one value.
    pub const fn of<S: Section<Owner = Whole>>() -> Self {
        Self {
            name: S::NAME,
            importance: S::IMPORTANCE,
            save: |whole| S::is_needed(whole).then(|| packing::pack(&S::save(whole))),
            load: |bytes, room, whole| packing::unpack::<S>(bytes, room)?.load(whole),
        }
    }
}

impl Codec<Recording> {
    /// For a section that holds a value for each run, or for each module.
    pub const fn for_each<S: Section<Owner: Member>>() -> Self {
        let save = |recording: &Recording| {
            let owners = S::Owner::all(recording);
            let values = || Vec::from_iter(owners.iter().map(S::save));
            owners.iter().any(S::is_needed).then(|| packing::pack(&values()))
        };
        let load = |bytes: &[u8], room: &mut u64, recording: &mut Recording| {
            let values: Vec<S> = packing::unpack(bytes, room)?;
            let owners = S::Owner::all_mut(recording);
            require(values.len() == owners.len(), "its sections differ in length")?;
            values.into_iter().zip(owners).try_for_each(|(value, owner)| value.load(owner))
        };
        Self { name: S::NAME, importance: S::IMPORTANCE, save, load }
    }
}

impl Member for Run {
    fn all(recording: &Recording) -> &[Self] {
        &recording.runs
    }

    fn all_mut(recording: &mut Recording) -> &mut [Self] {
        &mut recording.runs
    }
}

impl Member for Module {
    fn all(recording: &Recording) -> &[Self] {
        &recording.modules
    }

    fn all_mut(recording: &mut Recording) -> &mut [Self] {
        &mut recording.modules
    }
}

impl Entry<'_> {
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend([self.importance as u8, self.name.len() as u8]);
        out.extend(self.name.bytes());
        packing::put_part(out, self.content);
    }
}

pub fn split(mut bytes: &[u8]) -> Result<Vec<Entry<'_>>, Malformed> {
    let mut entries = Vec::new();
    while let Some(&importance) = bytes.split_off_first() {
        require(entries.len() < MOST_SECTIONS, "it has too many sections")?;
        let importance = match importance {
            0 => Importance::Optional,
            1 => Importance::Notable,
            _ => Importance::Essential,
        };
        let length = *bytes.split_off_first().ok_or(CUT_SHORT)?;
        let name = bytes.split_off(..length.into()).ok_or(CUT_SHORT)?;
        let name = str::from_utf8(name).map_err(|_| Malformed::Invalid("a name is not text"))?;
        entries.push(Entry { name, importance, content: packing::take_part(&mut bytes)? });
    }
    Ok(entries)
}

pub fn save_all<Whole>(codecs: &[Codec<Whole>], whole: &Whole, out: &mut Vec<u8>) {
    for &Codec { name, importance, save, .. } in codecs {
        if let Some(content) = save(whole) {
            Entry { name, importance, content: &content }.write(out);
        }
    }
}

/// Of all the sections in `bytes` together.
pub fn unpacked_size(bytes: &[u8]) -> u64 {
    let entries = split(bytes).into_iter().flatten();
    entries.filter_map(|entry| packing::unpacked_size(entry.content)).fold(0, u64::saturating_add)
}

impl Default for Loading {
    fn default() -> Self {
        Self { room: SIZE_LIMIT, skipped: BTreeSet::new() }
    }
}

impl Loading {
    pub fn load_all<Whole>(
        &mut self,
        codecs: &[Codec<Whole>],
        entries: &[Entry],
        whole: &mut Whole,
    ) -> Result<(), Malformed> {
        self.note_unknown(codecs, entries)?;
        for codec in codecs {
            let mut named = entries.iter().filter(|entry| entry.name == codec.name);
            if let Some(entry) = named.next() {
                require(named.next().is_none(), "a section appears twice")?;
                (codec.load)(entry.content, &mut self.room, whole)?;
            }
        }
        Ok(())
    }

    pub fn note_unknown<Whole>(
        &mut self,
        codecs: &[Codec<Whole>],
        entries: &[Entry],
    ) -> Result<(), Malformed> {
        for entry in entries.iter().filter(|entry| codecs.iter().all(|it| it.name != entry.name)) {
            match entry.importance {
                Importance::Optional => {}
                Importance::Notable => _ = self.skipped.insert(entry.name.into()),
                Importance::Essential => return Err(Malformed::Unknown(entry.name.into())),
            }
        }
        Ok(())
    }

    /// The names of the notable sections that were skipped.
    pub fn skipped(&self) -> impl Iterator<Item = &String> {
        self.skipped.iter()
    }
}
