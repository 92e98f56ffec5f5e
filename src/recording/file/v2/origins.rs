//! The functions of the source, and which of a table's code is a copy of each.

use serde::{Deserialize, Serialize};

use super::columns::{ListColumns, Step, UNEVEN};
use super::{Importance, Malformed, Section, require};
use crate::cfg::{self, FileId, Inlined, Line, SourceFunction, SourceFunctionId, Table};

#[derive(Default, Serialize, Deserialize)]
pub struct Origins {
    /// These three have an item for each source function.
    names: Vec<Option<String>>,
    labels: Vec<String>,
    /// An index into the table's files, and a line.
    declarations: Vec<(u32, u32)>,
    /// The source function of each compiled one, relative to the one before.
    compiled: Vec<Step>,
    /// Those inlined into each block, each relative to the one before.
    inlined: ListColumns,
    /// For each item of `inlined`, the number of its copy.
    copies: Vec<u32>,
}

impl Section for Origins {
    type Owner = Table;
    const NAME: &str = "origins";
    const IMPORTANCE: Importance = Importance::Notable;

    fn is_needed(table: &Table) -> bool {
        !table.origins.compiled.is_empty()
    }

    fn save(Table { origins, .. }: &Table) -> Self {
        let mut stored = Self::default();
        for SourceFunction { name, declared, label } in &origins.functions {
            stored.names.push(name.clone());
            stored.labels.push(label.clone());
            stored.declarations.push((declared.file.0, declared.number));
        }
        let mut at = 0;
        stored
            .compiled
            .extend(origins.compiled.iter().map(|id| Step::to(id.map(|id| id.0), &mut at)));
        for list in origins.inlined.iter() {
            stored.inlined.push(list.iter().map(|it| Step::to(Some(it.function.0), &mut at)));
            stored.copies.extend(list.iter().map(|it| it.copy));
        }
        stored
    }

    fn load(self, table: &mut Table) -> Result<(), Malformed> {
        let count = self.names.len();
        require([self.labels.len(), self.declarations.len()] == [count; 2], UNEVEN)?;
        require(self.compiled.len() == table.functions.len(), UNEVEN)?;
        let mut origins = cfg::Origins::default();
        let texts = self.names.into_iter().zip(self.labels);
        for ((name, label), (file, number)) in texts.zip(self.declarations) {
            require((file as usize) < table.files.len(), "a function is in a missing file")?;
            let declared = Line { file: FileId(file), number };
            origins.functions.push(SourceFunction { name, declared, label });
        }
        let mut at = 0;
        for step in self.compiled {
            origins.compiled.push(step.optional(&mut at, count)?.map(SourceFunctionId));
        }
        let mut copies = self.copies.into_iter();
        for steps in self.inlined.lists(table.blocks.len())? {
            origins.inlined.try_push(steps.iter().map(|step| {
                let function = SourceFunctionId(step.follow(&mut at, count)?);
                Ok(Inlined { function, copy: copies.next().ok_or(Malformed::Invalid(UNEVEN))? })
            }))?;
        }
        table.origins = origins;
        Ok(())
    }
}
