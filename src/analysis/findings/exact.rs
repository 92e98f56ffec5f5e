//! What the sampler's notices mean under `--exact`, where traps find the coverage and no budget
//! bounds their cost.

use crate::recording::{Recording, Run};
use crate::text::notice::{FOR_A_KEPT_BUDGET, FOR_FEWER_SAMPLES, Notice};

pub const FOR_A_PROFILE: &str = "for a profile, record without --exact";
/// Where the CPU time without a sample went.
pub const UNPLACED: &str = "the kernel, which also handles the traps, or was not sampled. Coverage \
                            is not affected";

/// Whether traps, and no probes, were used to find the coverage.
pub fn is_exact(recording: &Recording) -> bool {
    recording.modules.iter().any(|module| !module.traps.facts.is_empty())
        && recording.runs.iter().all(|run| run.health.probes == 0)
}

/// Under `run`, each hit of a trap stops a thread, which the budget takes for a switch.
pub fn reword(notice: &Notice, run: &Run) -> Notice {
    if notice.remedy == FOR_FEWER_SAMPLES || notice.remedy == FOR_A_KEPT_BUDGET && run.launched {
        let problem = "some threads were sampled less often or only part of the time, so their \
                       shares are rougher. Coverage is not affected";
        Notice::new(problem, FOR_A_PROFILE)
    } else {
        notice.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use super::*;
    use crate::analysis::findings::findings;
    use crate::arch::address::ElfAddress;
    use crate::recording::TrapFact;
    use crate::recording::fixture::Fixture;

    #[test]
    fn neither_the_budget_nor_a_privilege_is_advised_for_what_traps_cause() {
        let mut recording = Fixture::demo().build();
        let run = &mut recording.runs[0];
        (run.launched, run.health.probes) = (true, 0);
        run.health.unplaced = Duration::from_secs(1);
        let from_budget = [FOR_FEWER_SAMPLES, FOR_A_KEPT_BUDGET];
        run.health.notices.extend(from_budget.map(|remedy| Notice::new("switches", remedy)));
        let remedies = |recording: &Recording| {
            let found = findings(recording).into_iter();
            Vec::from_iter(found.filter(|it| !it.problem.contains("debug")).map(|it| it.remedy))
        };
        assert!(remedies(&recording).iter().all(|remedy| remedy.starts_with("raise --budget")));
        Arc::make_mut(&mut recording.modules[0].traps.facts)
            .insert(TrapFact::Trapped(ElfAddress(0)));
        assert_eq!(remedies(&recording), [FOR_A_PROFILE; 2]);
    }
}
