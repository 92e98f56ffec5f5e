//! Widens a saved recording's scope, from the binaries that it was made of.

use std::path::Path;
use std::sync::Arc;

use super::jobs;
use crate::binary::{Binary, DebugInfo, DebugSearch};
use crate::cfg;
use crate::recording::Recording;
use crate::scope::Scope;
use crate::text::notice::Notice;

/// Builds the tables that the scope needs and the recording lacks. Says which it could not.
pub fn complete(recording: &mut Recording, scope: &Scope, search: &DebugSearch) -> Vec<Notice> {
    let names_others = scope.choice().functions != recording.scope.functions
        && !scope.choice().functions.is_empty();
    let mut tried = vec![false; recording.modules.len()];
    let mut notices = Vec::new();
    // A table can show that a module has nothing in scope, which brings another into it.
    loop {
        let applied = scope.apply(&recording.modules);
        let lacks = |&index: &usize| {
            applied[index].wanted
                && !tried[index]
                && (names_others || recording.modules[index].table.is_none())
        };
        let lacking: Vec<usize> = (0..tried.len()).filter(lacks).collect();
        if lacking.is_empty() {
            return notices;
        }
        for index in lacking {
            tried[index] = true;
            let module = &mut recording.modules[index];
            let binary = Binary::at(Path::new(&module.path));
            let Some(binary) = binary.filter(|binary| *binary.id() == module.id) else {
                let loss = if module.table.is_some() {
                    "inlined copies of functions are left out"
                } else {
                    "its coverage is left out"
                };
                let problem = format!("{} is gone or is another build now, so {loss}", module.path);
                notices.push(Notice::new(problem, "put the recorded build back at that path"));
                continue;
            };
            let debug = DebugInfo::find(Arc::new(binary), None, search);
            if module.table.is_none() {
                (module.table, module.has_lines) =
                    (Some(Arc::new(cfg::build(&debug))), Some(debug.has_lines()));
            }
            module.inlined.extend(jobs::inlined(&debug, scope));
            notices.extend(debug.notices());
        }
    }
}
