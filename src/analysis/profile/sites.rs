//! Frames expanded to their inline chains, with functions and files as small numbers.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Spot;
use super::stacks::Node;
use crate::arch::address::ElfAddress;
use crate::binary::Location;
use crate::cfg::Lists;
use crate::recording::{Frame, Module, ModuleIndex, Recording};

/// One function's part in a frame.
#[derive(Clone, Copy, Debug)]
pub(super) struct Site {
    pub function: u32,
    /// An index into `Sites::files`, and the line.
    pub source: Option<(u32, u32)>,
    pub code: Option<Code>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Code {
    pub module: ModuleIndex,
    pub address: ElfAddress,
    /// The start of its block, if the module has a table.
    pub block: Option<ElfAddress>,
}

#[derive(Debug, Default)]
pub(super) struct Sites {
    /// By frame, outermost function first. Empty only for a frame that no node has.
    pub chains: Lists<Site>,
    pub functions: Vec<Spot>,
    pub files: IndexSet<Arc<str>, FxBuildHasher>,
    /// Paths, by `ModuleIndex`.
    pub modules: Vec<Arc<str>>,
}

/// Where a text is stored. A module's places hold each text once, so long names need no hashing.
type TextId = *const u8;

#[derive(Default)]
struct Builder {
    sites: Sites,
    functions: FxHashMap<(ModuleIndex, Location<TextId>), u32>,
    files: FxHashMap<TextId, u32>,
}

impl Sites {
    pub fn new(recording: &Recording, nodes: &[Node]) -> Self {
        let mut used = FixedBitSet::with_capacity(recording.stacks.frames().len());
        nodes.iter().for_each(|node| used.insert(node.frame as usize));
        let mut builder = Builder::default();
        for (index, frame) in recording.stacks.frames().enumerate() {
            match *frame {
                _ if !used[index] => builder.sites.chains.push([]),
                Frame::Named(ref name) => _ = builder.sites.add_remark(name),
                Frame::Code { module, address } => builder.add(module, &recording[module], address),
            }
        }
        let modules = recording.modules.iter().map(|module| module.path.as_str().into()).collect();
        Self { modules, ..builder.sites }
    }

    /// Adds a frame that has a name and nothing else, and returns its number.
    pub fn add_remark(&mut self, name: &str) -> u32 {
        let function = self.add_function(name.into(), None, None);
        self.chains.push([Site { function, source: None, code: None }]);
        self.chains.iter().len() as u32 - 1
    }

    fn add_function(
        &mut self,
        name: Arc<str>,
        module: Option<ModuleIndex>,
        source: Option<(Arc<str>, u32)>,
    ) -> u32 {
        self.functions.push(Spot { name, module, source, address: None });
        self.functions.len() as u32 - 1
    }
}

impl Builder {
    fn add(&mut self, index: ModuleIndex, module: &Module, address: ElfAddress) {
        let table = module.table.as_deref();
        let block = table.and_then(|table| Some(table[table.block_at(address)?].start));
        let code = Some(Code { module: index, address, block });
        let mut chain: Vec<Site> = (module.places.get(address).rev())
            .map(|location| Site {
                function: self.function(index, location),
                source: location.source.map(|(file, line)| (self.file(file), line)),
                code,
            })
            .collect();
        if chain.is_empty() {
            let name = format!("{}+{address}", module.name());
            let function = self.sites.add_function(name.into(), Some(index), None);
            chain.push(Site { function, source: None, code });
        }
        self.sites.chains.push(chain);
    }

    fn function(&mut self, module: ModuleIndex, location: Location<&Arc<str>>) -> u32 {
        let Location { function: name, declared, .. } = location;
        let key = (module, Location { source: None, ..location }.map(|text| text.as_ptr()));
        *self.functions.entry(key).or_insert_with(|| {
            let source = declared.map(|(file, line)| (file.clone(), line));
            self.sites.add_function(name.clone(), Some(module), source)
        })
    }

    fn file(&mut self, path: &Arc<str>) -> u32 {
        let known = self.files.entry(path.as_ptr());
        *known.or_insert_with(|| self.sites.files.insert_full(path.clone()).0 as u32)
    }
}
