//! What each test of `--per-test` ran in a module.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::traps::Fact;
use super::{Importance, Malformed, Section, in_order};
use crate::recording as live;

#[derive(Serialize, Deserialize)]
pub struct Tests(Vec<Test>);

#[derive(Serialize, Deserialize)]
struct Test {
    name: String,
    status: Option<u8>,
    /// Each as the id of its run, and its pid.
    processes: Vec<(u128, i32)>,
    facts: Vec<Fact>,
}

impl Section for Tests {
    type Owner = live::Module;
    const NAME: &str = "tests";
    const IMPORTANCE: Importance = Importance::Notable;

    fn is_needed(module: &live::Module) -> bool {
        !module.traps.tests.is_empty()
    }

    fn save(module: &live::Module) -> Self {
        let tests = module.traps.tests.iter().map(|(name, test)| Test {
            name: name.to_string(),
            status: test.status,
            processes: test.processes.iter().copied().collect(),
            facts: in_order(test.facts.iter().map(|&fact| fact.into())),
        });
        Self(tests.collect())
    }

    fn load(self, module: &mut live::Module) -> Result<(), Malformed> {
        for Test { name, status, processes, facts } in self.0 {
            let facts = Arc::new(facts.into_iter().map(Into::into).collect());
            let test = live::Test { status, processes: processes.into_iter().collect(), facts };
            module.traps.tests.insert(name.into(), test);
        }
        Ok(())
    }
}
