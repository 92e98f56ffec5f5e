//! The evidence of `--criteria`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Importance, Malformed, Section, require};
use crate::arch::address::ElfAddress;
use crate::recording::Module;
use crate::recording::walks::{Walked, graph::Graph};

/// Each function's entry, graph and findings. Those types are part of the format.
#[derive(Serialize, Deserialize)]
pub struct Walks(Vec<(u64, Arc<Graph>, Walked)>);

impl Section for Walks {
    type Owner = Module;
    const NAME: &str = "walks";
    const IMPORTANCE: Importance = Importance::Notable;

    fn is_needed(module: &Module) -> bool {
        !module.traps.walks.is_empty()
    }

    fn save(module: &Module) -> Self {
        let functions = module.traps.walks.iter();
        Self(functions.map(|((entry, graph), it)| (entry.0, graph.clone(), it.clone())).collect())
    }

    fn load(self, module: &mut Module) -> Result<(), Malformed> {
        let is_valid = self.0.iter().all(|(_, graph, _)| graph.is_valid());
        require(is_valid, "the graph of a function refers to what it does not have")?;
        let functions = self.0.into_iter();
        module.traps.walks = Arc::new(
            functions.map(|(entry, graph, it)| ((ElfAddress(entry), graph), it)).collect(),
        );
        Ok(())
    }
}
