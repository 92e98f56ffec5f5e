//! The evidence of `--exact`.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use fixedbitset::FixedBitSet;
use serde::{Deserialize, Serialize};

use super::{Importance, Malformed, Section, in_order, require};
use crate::arch::address::ElfAddress;
use crate::recording::{self as live, TrapFact};

#[derive(Serialize, Deserialize)]
pub struct Traps {
    facts: Vec<Fact>,
    armed: Option<Armed>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fact {
    Trapped(u64),
    Branched { from: u64, to: u64 },
    Interrupted(u64),
}

#[derive(Serialize, Deserialize)]
struct Armed {
    /// In microseconds since 1970.
    since: u64,
    /// One for each block of the module's table, and one for each edge.
    blocks: Vec<bool>,
    edges: Vec<bool>,
}

/// The start of the year 9000.
const LATEST: u64 = 221_845_392_000_000_000;

impl From<TrapFact> for Fact {
    fn from(fact: TrapFact) -> Self {
        match fact {
            TrapFact::Trapped(address) => Self::Trapped(address.0),
            TrapFact::Branched { from, to } => Self::Branched { from: from.0, to: to.0 },
            TrapFact::Interrupted(address) => Self::Interrupted(address.0),
        }
    }
}

impl From<Fact> for TrapFact {
    fn from(fact: Fact) -> Self {
        match fact {
            Fact::Trapped(address) => Self::Trapped(ElfAddress(address)),
            Fact::Branched { from, to } => {
                Self::Branched { from: ElfAddress(from), to: ElfAddress(to) }
            }
            Fact::Interrupted(address) => Self::Interrupted(ElfAddress(address)),
        }
    }
}

impl Section for Traps {
    type Owner = live::Module;
    const NAME: &str = "traps";
    const IMPORTANCE: Importance = Importance::Notable;

    fn is_needed(module: &live::Module) -> bool {
        module.traps.has_evidence()
    }

    fn save(module: &live::Module) -> Self {
        let facts = module.traps.facts.iter().map(|&fact| fact.into());
        let flags = |set: &FixedBitSet| (0..set.len()).map(|index| set[index]).collect();
        let armed = module.traps.armed.as_deref().map(|armed| Armed {
            since: armed.since.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64,
            blocks: flags(&armed.blocks),
            edges: flags(&armed.edges),
        });
        Self { facts: in_order(facts), armed }
    }

    fn load(self, module: &mut live::Module) -> Result<(), Malformed> {
        module.traps.facts = Arc::new(self.facts.into_iter().map(Into::into).collect());
        let Some(Armed { since, blocks, edges }) = self.armed else { return Ok(()) };
        require(since < LATEST, "its traps have no real date")?;
        let set = |flags: Vec<bool>| {
            let mut set = FixedBitSet::with_capacity(flags.len());
            set.extend((0..flags.len()).filter(|&index| flags[index]));
            set
        };
        let since = UNIX_EPOCH + Duration::from_micros(since);
        let armed = live::Armed { since, blocks: set(blocks), edges: set(edges) };
        module.traps.armed = Some(Arc::new(armed));
        Ok(())
    }
}
