//! Format 2: a list of named sections. `docs/recording.md` describes them.
//!
//! The types in this folder are the format, so a released one never changes, and none holds a live
//! type. To store something new, implement `Section` for a new type and add it to a list below.

mod columns;
mod graph;
pub(super) mod modules;
mod origins;
mod per_test;
mod referrers;
pub(super) mod runs;
pub(super) mod section;
mod slices;
pub(super) mod target;
pub(super) mod timeline;
mod traps;
pub(super) mod trials;
mod walk_graph;
mod walks;

use super::packing::{self, Malformed, require};
use super::tables::Tables;
use crate::cfg::Table;
use crate::recording::Recording;
use crate::text::notice::Notice;
pub(super) use graph::Graph;
use section::{Codec, Entry, Importance, Loading, Section};

/// In the order in which they are loaded: modules and runs come before what is said of each.
const RECORDING_SECTIONS: &[Codec<Recording>] = &[
    Codec::of::<target::Scope>(),
    Codec::of::<target::PatchText>(),
    Codec::of::<target::Stacks>(),
    Codec::of::<modules::Modules>(),
    Codec::for_each::<modules::Architecture>(),
    Codec::for_each::<modules::NamedInlines>(),
    Codec::for_each::<modules::Places>(),
    Codec::for_each::<modules::Facts>(),
    Codec::for_each::<trials::Trials>(),
    Codec::for_each::<traps::Traps>(),
    Codec::for_each::<walks::Walks>(),
    Codec::for_each::<per_test::Tests>(),
    Codec::of::<runs::Runs>(),
    Codec::for_each::<runs::Samples>(),
    Codec::for_each::<slices::Slices>(),
    Codec::for_each::<runs::Health>(),
    Codec::for_each::<runs::DroppedEvidence>(),
    Codec::for_each::<trials::Reach>(),
    Codec::for_each::<timeline::History>(),
    Codec::for_each::<trials::HistoryMinRuns>(),
    Codec::for_each::<timeline::Discoveries>(),
    Codec::for_each::<timeline::Watches>(),
];

const TABLE_SECTIONS: &[Codec<Table>] =
    &[Codec::of::<Graph>(), Codec::of::<origins::Origins>(), Codec::of::<referrers::Referrers>()];

/// There is one section of this name for each module, in order. It holds the sections of the
/// module's table, if any, so that a table is packed once and unpacked once however many files
/// have it.
const TABLE: &str = "table";

/// Declares an enum of the file that has the variants of a live one, and converts both ways. A
/// variant's position is its number in the file.
macro_rules! mirror {
    ($name:ident = $live:ty { $($variant:ident),+ $(,)? }) => {
        #[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($variant),+
        }

        impl From<$live> for $name {
            fn from(live: $live) -> Self {
                match live {
                    $(<$live>::$variant => Self::$variant),+
                }
            }
        }

        impl From<$name> for $live {
            fn from(stored: $name) -> Self {
                match stored {
                    $($name::$variant => Self::$variant),+
                }
            }
        }
    };
}
use mirror;

/// Appends the recording's sections, and returns the size that they have when unpacked.
pub fn write(recording: &Recording, out: &mut Vec<u8>) -> u64 {
    let start = out.len();
    section::save_all(RECORDING_SECTIONS, recording, out);
    let mut unpacked = section::unpacked_size(&out[start..]);
    for module in &recording.modules {
        let content = module.table.as_deref().map_or(&[][..], Table::packed);
        unpacked += section::unpacked_size(content);
        Entry { name: TABLE, importance: Importance::Essential, content }.write(out);
    }
    unpacked
}

pub fn read(bytes: &[u8], known: &Tables) -> Result<Recording, Malformed> {
    let (tables, others): (Vec<_>, Vec<_>) =
        section::split(bytes)?.into_iter().partition(|entry| entry.name == TABLE);
    let mut loading = Loading::default();
    let mut recording = Recording::default();
    loading.load_all(RECORDING_SECTIONS, &others, &mut recording)?;
    let tables = Vec::from_iter(tables.iter().map(|entry| entry.content));
    add_tables(&mut recording, &tables, known, &mut loading)?;
    for name in loading.skipped() {
        let notice = Notice::new(
            format!("the recording's {name:?} data is left out, as a newer sampcov wrote it"),
            "open the original file with a newer sampcov",
        );
        for run in &mut recording.runs {
            run.health.notices.insert(notice.clone());
        }
    }
    Ok(recording)
}

/// `tables` has the sections of each module's table, or no bytes.
pub(super) fn add_tables(
    recording: &mut Recording,
    tables: &[impl AsRef<[u8]>],
    known: &Tables,
    loading: &mut Loading,
) -> Result<(), Malformed> {
    require(recording.modules.len() == tables.len(), "its tables and modules differ in number")?;
    for (module, packed) in recording.modules.iter_mut().zip(tables) {
        let packed = packed.as_ref();
        if packed.is_empty() {
            continue;
        }
        let entries = section::split(packed)?;
        loading.note_unknown(TABLE_SECTIONS, &entries)?;
        module.table = Some(known.get_or_unpack(packed, || {
            let mut table = Table::default();
            loading.load_all(TABLE_SECTIONS, &entries, &mut table)?;
            Ok(table)
        })?);
    }
    Ok(())
}

impl Table {
    /// Its sections in a recording file. Equal tables give equal bytes.
    pub fn packed(&self) -> &[u8] {
        self.packed.get_or_init(|| {
            let mut bytes = Vec::new();
            section::save_all(TABLE_SECTIONS, self, &mut bytes);
            bytes.into()
        })
    }
}

/// The items of a hashed set or map in order, so that equal values give equal bytes, and fewer.
fn in_order<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items
}
