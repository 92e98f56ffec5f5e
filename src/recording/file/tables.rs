//! Shares a table between all the files that hold it, so that a merge unpacks it only once.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::packing::Malformed;
use crate::cfg::Table;

#[derive(Default)]
pub struct Tables(Mutex<Vec<Arc<Table>>>);

impl Tables {
    pub(super) fn get_or_unpack(
        &self,
        packed: &[u8],
        unpack: impl FnOnce() -> Result<Table, Malformed>,
    ) -> Result<Arc<Table>, Malformed> {
        let mut tables = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(table) = tables.iter().find(|table| table.packed() == packed) {
            return Ok(table.clone());
        }
        let table = Arc::new(Table { packed: OnceLock::from(Box::from(packed)), ..unpack()? });
        tables.push(table.clone());
        Ok(table)
    }
}
