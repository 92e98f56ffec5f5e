//! Points the loader, the probes and the traps at the code in scope.

use super::Focus;
use super::probing::Probing;
use crate::intake::Intake;
use crate::loader::Loader;
use crate::recording::ModuleIndex;
use crate::scope::{Applied, Scope, Selection};
use crate::trap::Exact;

pub struct Aim {
    pub scope: Scope,
    /// The part of the scope that the user wants probed first.
    pub focus: Option<Focus>,
}

impl Aim {
    /// Call it whenever a module, a table, a watch or the focus is new. With `afresh`, the planner
    /// also forgets the claims that came to nothing.
    pub fn point(
        &self,
        intake: &mut Intake,
        loader: &mut Loader,
        probing: &mut Probing,
        mut exact: Option<&mut Exact>,
        afresh: bool,
    ) {
        let mut applied = self.scope.apply(intake.recorder().modules());
        if let Some(exact) = &mut exact {
            let watched = |module| {
                let is_looked_up = loader.analysing().all(|busy| busy != module);
                is_looked_up.then(|| probing.watched_addresses(module))
            };
            let (spaces, modules) = (intake.spaces(), intake.recorder().modules());
            exact.decide(&self.scope, &mut applied, &watched, spaces, modules);
        }
        let mut has_new_goals = false;
        for (Applied { wanted, selection, .. }, module) in
            applied.into_iter().zip((0..).map(ModuleIndex))
        {
            if wanted {
                loader.build_table(module, intake.spaces());
                list_units(module, selection.as_ref(), intake, loader, probing);
            }
            has_new_goals |= intake.aim_planner(module, selection, self.focus, afresh);
        }
        if has_new_goals {
            probing.retarget(intake);
        }
        probing.choose_threads(intake);
        let awaits_watches = intake.has_watches() && loader.is_analysing();
        if let Some(exact) = exact.filter(|_| !awaits_watches) {
            exact.answer(intake.spaces());
        }
    }
}

/// Asks for a module's units once it has its table, if sampling is to prove them.
fn list_units(
    index: ModuleIndex,
    selection: Option<&Selection>,
    intake: &Intake,
    loader: &mut Loader,
    probing: &mut Probing,
) {
    let module = &intake.recorder().modules()[index.index()];
    if let Some(selection) = selection.filter(|_| module.table.is_some())
        && let Some(criteria) = probing.goals().and_then(|goals| goals.ask_for(index))
    {
        loader.list_units((index, module), criteria, selection.clone(), intake.spaces());
    }
}
