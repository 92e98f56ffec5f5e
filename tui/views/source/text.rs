//! A source file, with what the code table and the profile say of each of its lines.

use rustc_hash::FxHashMap;
use sampcov::arch::address::ElfAddress;
use sampcov::cfg::BlockId;
use sampcov::recording::{Module, ModuleIndex, Recording};
use sampcov::source::{Source, Sources};

use crate::tui::lens::Lens;

/// What does not change while the recording goes on.
pub struct Text {
    pub source: Source,
    /// The blocks that have code from each line, in order of address.
    pub blocks: FxHashMap<u32, Vec<BlockId>>,
}

impl Text {
    pub fn new(sources: &Sources, path: &str, module: &Module) -> Self {
        let mut blocks = FxHashMap::<u32, Vec<BlockId>>::default();
        if let Some(table) = &module.table
            && let Ok(file) = table.files.binary_search_by(|other| other.as_str().cmp(path))
        {
            for block in table.block_ids() {
                let lines = table.statements.get(block.index()).iter().chain(&table[block].line);
                for line in lines.map(|&line| table[line]).filter(|line| line.file.index() == file)
                {
                    blocks.entry(line.number).or_default().push(block);
                }
            }
        }
        Self { source: sources.read(path, module), blocks }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Heat {
    pub own: f64,
    pub total: f64,
}

pub struct Marks {
    /// The lines to show: all of them or, if the file is missing, those known to have code.
    pub numbers: Vec<u32>,
    pub heat: FxHashMap<u32, Heat>,
    /// The lines that are in stacks, hottest first.
    pub hottest: Vec<u32>,
    /// The hottest address of each of those.
    pub addresses: FxHashMap<u32, ElfAddress>,
}

impl Marks {
    pub fn new(
        recording: &Recording,
        lens: &Lens,
        text: &Text,
        path: &str,
        module: ModuleIndex,
    ) -> Self {
        let profile = &lens.profile;
        let mut lines: Vec<_> = profile.line_heat(path).into_iter().collect();
        lines.sort_by_key(|&(line, it)| (std::cmp::Reverse((it.own.nanos, it.total.nanos)), line));
        let heat = (lines.iter())
            .map(|&(line, it)| {
                (line, Heat { own: profile.share(it.own), total: profile.share(it.total) })
            })
            .collect();
        let hottest: Vec<_> = lines.iter().map(|&(line, _)| line).collect();

        let mut sampled = profile.address_heat(module);
        sampled.sort_by_key(|(_, hotspot)| hotspot.total.nanos);
        let mut addresses = FxHashMap::default();
        for (address, _) in sampled {
            let chain =
                recording[module].places.get(address).filter_map(|location| location.source);
            addresses.extend(
                chain.filter(|(file, _)| ***file == *path).map(|(_, line)| (line, address)),
            );
        }

        let listed = text.source.listing().map_or(0, |listing| listing.line_count());
        let mut beyond: Vec<_> =
            text.blocks.keys().chain(&hottest).filter(|&&line| line > listed).collect();
        beyond.sort_unstable();
        beyond.dedup();
        let numbers = (1..=listed).chain(beyond.into_iter().copied()).collect();
        Self { numbers, heat, hottest, addresses }
    }
}
