//! What leads to each compiled function, besides the module's own code.

use serde::{Deserialize, Serialize};

use super::columns::UNEVEN;
use super::{Importance, Malformed, Section, mirror, require};
use crate::cfg::{self, Table};

#[derive(Serialize, Deserialize)]
pub struct Referrers(Vec<Referrer>);

mirror!(Referrer = cfg::Referrer { None, Export, Data, EntryPoint, Constructor });

impl Section for Referrers {
    type Owner = Table;
    const NAME: &str = "referrers";
    const IMPORTANCE: Importance = Importance::Notable;

    fn is_needed(table: &Table) -> bool {
        !table.referrers.is_empty()
    }

    fn save(table: &Table) -> Self {
        Self(table.referrers.iter().map(|&referrer| referrer.into()).collect())
    }

    fn load(self, table: &mut Table) -> Result<(), Malformed> {
        require(self.0.len() == table.functions.len(), UNEVEN)?;
        table.referrers = self.0.into_iter().map(Into::into).collect();
        Ok(())
    }
}
