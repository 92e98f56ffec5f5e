//! Chooses the traps that stay, and the copies that take their place, for `--criteria`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::copies::Copies;
use super::{Site, SiteKind};
use crate::arch::{self, address::ElfAddress};
use crate::binary::{Binary, DebugInfo};
use crate::coverage::criteria::listing::{Listed, Means};
use crate::recording::walks::Asked;
use crate::recording::{Module, ModuleIndex};
use crate::scope::Selection;
use crate::space::Loaded;
use crate::walks::WalkLedger;

/// What the tracer needs to follow the calls in one module.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tracing {
    pub asked: Asked,
    pub functions: Vec<Listed>,
    pub traps: BTreeMap<ElfAddress, StayingTrap>,
    pub copies: Copies,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StayingTrap {
    /// An index into `Tracing::functions`.
    pub function: usize,
    pub code: Box<[u8]>,
    /// Lines and branches need no trap here.
    pub is_extra: bool,
}

impl Tracing {
    /// Lists the units of the functions in scope, and adds to `sites` the traps that they need.
    pub fn plan(
        ledger: &mut WalkLedger,
        (index, module): (ModuleIndex, &Module),
        loaded: &Loaded,
        selection: &Selection,
        watched: &[ElfAddress],
        sites: &mut Vec<Site>,
    ) -> Self {
        let criteria = ledger.criteria();
        let mut tracing = Self { asked: criteria.asked, ..Self::default() };
        if let Some(table) = module.table.as_deref().filter(|_| ledger.is_wanted()) {
            let debug =
                DebugInfo::find(loaded.binary.clone(), loaded.root.as_deref(), &criteria.debug);
            let listings = criteria.list(module, &debug, selection, Means::Traps);
            tracing.functions = ledger.admit(index, table, listings, Means::Traps);
            tracing.add_traps(&loaded.binary, sites);
            tracing.copies = Copies::plan(table, &loaded.binary, &tracing.functions, watched);
        }
        tracing
    }

    fn add_traps(&mut self, binary: &Binary, sites: &mut Vec<Site>) {
        let planned = sites.len();
        for (function, listed) in self.functions.iter().enumerate() {
            for &address in listed.marks.keys() {
                let bytes = binary.bytes_at(address);
                let code: Box<[u8]> = bytes[..arch::instruction_length(bytes)].into();
                let is_extra =
                    sites[..planned].binary_search_by_key(&address, |it| it.address).is_err();
                if is_extra {
                    let kind = SiteKind::Once { length: code.len() as u8 };
                    sites.push(Site { address, original: code[0], kind });
                }
                self.traps.insert(address, StayingTrap { function, code, is_extra });
            }
        }
        sites.sort_by_key(|site| site.address);
    }
}
