//! The list of modules, and the evidence about each.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Importance, Malformed, Section, in_order};
use crate::arch::address::ElfAddress;
use crate::binary::{self, ModuleId};
use crate::recording::{self as live, Recording};

#[derive(Serialize, Deserialize)]
pub struct Modules(pub Vec<Module>);

#[derive(Serialize, Deserialize)]
pub struct Module {
    id: Id,
    path: String,
    image: Range<u64>,
    is_program: bool,
    modified: u64,
    has_lines: Option<bool>,
}

#[derive(Serialize, Deserialize)]
enum Id {
    Build(String),
    Content(String),
}

#[derive(Serialize, Deserialize)]
pub struct Architecture(pub String);

/// Where the functions that the user named were inlined, in order of name.
#[derive(Serialize, Deserialize)]
pub struct NamedInlines(Vec<(String, Vec<Range<u64>>)>);

#[derive(Serialize, Deserialize)]
pub struct Places {
    texts: Vec<Arc<str>>,
    /// Each sampled address and its inline chain, innermost function first.
    chains: Vec<(u64, Vec<Location>)>,
}

/// Names and paths are indexes into `Places::texts`.
#[derive(Serialize, Deserialize)]
struct Location {
    function: u32,
    declared: Option<(u32, u32)>,
    source: Option<(u32, u32)>,
}

#[derive(Serialize, Deserialize)]
pub struct Facts(Vec<Fact>);

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Fact {
    Passed(u64),
    Called { return_address: u64 },
    Jumped { from: u64, to: u64 },
}

impl Section for Modules {
    type Owner = Recording;
    const NAME: &str = "modules";
    const IMPORTANCE: Importance = Importance::Essential;

    fn save(recording: &Recording) -> Self {
        let stored = |module: &live::Module| Module {
            id: match module.id.clone() {
                ModuleId::Build(id) => Id::Build(id),
                ModuleId::Content(hash) => Id::Content(hash),
            },
            path: module.path.clone(),
            image: numbers(&module.image),
            is_program: module.is_program,
            modified: module.modified,
            has_lines: module.has_lines,
        };
        Self(recording.modules.iter().map(stored).collect())
    }

    fn load(self, recording: &mut Recording) -> Result<(), Malformed> {
        for Module { id, path, image, is_program, modified, has_lines } in self.0 {
            let id = match id {
                Id::Build(id) => ModuleId::Build(id),
                Id::Content(hash) => ModuleId::Content(hash),
            };
            let module = live::Module::new(id, path, addresses(image));
            recording.modules.push(live::Module { is_program, modified, has_lines, ..module });
        }
        Ok(())
    }
}

impl Section for Architecture {
    type Owner = live::Module;
    const NAME: &str = "architecture";
    const IMPORTANCE: Importance = Importance::Essential;

    fn save(module: &live::Module) -> Self {
        Self(module.architecture.clone())
    }

    fn load(self, module: &mut live::Module) -> Result<(), Malformed> {
        module.architecture = self.0;
        Ok(())
    }
}

impl Section for NamedInlines {
    type Owner = live::Module;
    const NAME: &str = "named-inlines";
    const IMPORTANCE: Importance = Importance::Essential;

    fn save(module: &live::Module) -> Self {
        let copies = module.inlined.iter();
        Self(Vec::from_iter(
            copies.map(|(name, at)| (name.clone(), at.iter().map(numbers).collect())),
        ))
    }

    fn load(self, module: &mut live::Module) -> Result<(), Malformed> {
        for (name, ranges) in self.0 {
            module.inlined.insert(name, ranges.into_iter().map(addresses).collect());
        }
        Ok(())
    }
}

impl Section for Places {
    type Owner = live::Module;
    const NAME: &str = "places";
    const IMPORTANCE: Importance = Importance::Essential;

    fn save(module: &live::Module) -> Self {
        let stored = |&binary::Location { function, declared, source }: &binary::Location<u32>| {
            Location { function, declared, source }
        };
        let chains = in_order(module.places.chains()).into_iter();
        let chains = chains.map(|(address, chain)| (address.0, chain.iter().map(stored).collect()));
        Self { texts: module.places.texts().cloned().collect(), chains: chains.collect() }
    }

    fn load(self, module: &mut live::Module) -> Result<(), Malformed> {
        let location = |Location { function, declared, source }| binary::Location {
            function,
            declared,
            source,
        };
        let chains = (self.chains.into_iter()).map(|(address, chain)| {
            (ElfAddress(address), chain.into_iter().map(location).collect())
        });
        module.places = Arc::new(live::Places::from_lists(self.texts, chains));
        Ok(())
    }
}

impl Section for Facts {
    type Owner = live::Module;
    const NAME: &str = "facts";
    const IMPORTANCE: Importance = Importance::Essential;

    fn save(module: &live::Module) -> Self {
        Self(in_order(module.facts.iter().map(|fact| match *fact {
            live::Fact::Passed(address) => Fact::Passed(address.0),
            live::Fact::Called { return_address } => {
                Fact::Called { return_address: return_address.0 }
            }
            live::Fact::Jumped { from, to } => Fact::Jumped { from: from.0, to: to.0 },
        })))
    }

    fn load(self, module: &mut live::Module) -> Result<(), Malformed> {
        let facts = self.0.into_iter().map(|fact| match fact {
            Fact::Passed(address) => live::Fact::Passed(ElfAddress(address)),
            Fact::Called { return_address } => {
                live::Fact::Called { return_address: ElfAddress(return_address) }
            }
            Fact::Jumped { from, to } => {
                live::Fact::Jumped { from: ElfAddress(from), to: ElfAddress(to) }
            }
        });
        module.facts = Arc::new(facts.collect());
        Ok(())
    }
}

fn numbers(range: &Range<ElfAddress>) -> Range<u64> {
    range.start.0..range.end.0
}

fn addresses(range: Range<u64>) -> Range<ElfAddress> {
    ElfAddress(range.start)..ElfAddress(range.end)
}
