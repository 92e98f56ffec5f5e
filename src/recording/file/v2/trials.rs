//! What was seen while waiting for each piece of unproven code. The estimate rests on it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Importance, Malformed, Section, in_order, mirror, require};
use crate::cfg::BlockId;
use crate::recording::{self as live, Features, Goal, Module, Progress, Run, Totals};

#[derive(Serialize, Deserialize)]
pub struct Trials(pub Vec<Trial>);

#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub awaited: Awaited,
    /// An index into the blocks of the module's table.
    pub block: u32,
    pub hits: u16,
    /// The target's CPU time while a probe waited.
    pub waited_micros: u32,
    /// About how much time passed between runs of the code that leads to it.
    pub period_micros: u32,
    /// These three describe the code as it was known when the wait began.
    pub origin: Origin,
    pub condition: Condition,
    pub shape: Shape,
    /// How late in the search the wait began, from 0 to 15.
    pub stage: u8,
}

#[derive(Serialize, Deserialize)]
pub enum Awaited {
    /// Any run of the block.
    Block,
    /// The outcomes of the jump that ends it.
    Outcomes,
}

mirror!(
    Origin = live::Origin {
        Return,
        Case,
        Either,
        Fall,
        Taken,
        Mentioned,
        Pad,
        Pointer,
        Label,
        Near,
        Far,
        Outcome,
        Callee,
    }
);
mirror!(Condition = live::BranchCondition { None, Zero, NonZero, Equal, Unequal, Order });
mirror!(Shape = live::Shape { Plain, Doomed, Cold, Rejoins, CallsUnseen, CallsCovered });

impl Section for Trials {
    type Owner = Module;
    const NAME: &str = "trials";
    const IMPORTANCE: Importance = Importance::Notable;

    fn save(module: &Module) -> Self {
        let stored = |(goal, trial): (&Goal, &live::Trial)| {
            let (awaited, block) = match goal {
                Goal::Block(block) => (Awaited::Block, block.0),
                Goal::Jump(block) => (Awaited::Outcomes, block.0),
            };
            Trial {
                awaited,
                block,
                hits: trial.hits,
                waited_micros: trial.waited,
                period_micros: trial.period,
                origin: trial.features.origin.into(),
                condition: trial.features.condition.into(),
                shape: trial.features.shape.into(),
                stage: trial.features.stage,
            }
        };
        Self(in_order(module.trials.iter()).into_iter().map(stored).collect())
    }

    fn load(self, module: &mut Module) -> Result<(), Malformed> {
        let trials = Arc::make_mut(&mut module.trials);
        trials.reserve(self.0.len());
        for trial in self.0 {
            require(usize::from(trial.stage) < Features::STAGES, "a trial has no real stage")?;
            let goal = match trial.awaited {
                Awaited::Block => Goal::Block(BlockId(trial.block)),
                Awaited::Outcomes => Goal::Jump(BlockId(trial.block)),
            };
            let features = Features {
                origin: trial.origin.into(),
                condition: trial.condition.into(),
                shape: trial.shape.into(),
                stage: trial.stage,
            };
            let (waited, period) = (trial.waited_micros, trial.period_micros);
            trials.insert(goal, live::Trial { hits: trial.hits, waited, period, features });
        }
        Ok(())
    }
}

/// How much of a run's work its probes could see.
#[derive(Serialize, Deserialize)]
pub struct Reach {
    in_scope: Duration,
    unprobed_share: f32,
    has_unexplored_thread: bool,
}

impl Section for Reach {
    type Owner = Run;
    const NAME: &str = "probe reach";
    const IMPORTANCE: Importance = Importance::Notable;

    fn save(Run { health, .. }: &Run) -> Self {
        Self {
            in_scope: health.in_scope,
            unprobed_share: health.unprobed_share,
            has_unexplored_thread: health.has_unexplored_thread,
        }
    }

    fn load(self, Run { health, .. }: &mut Run) -> Result<(), Malformed> {
        require((0.0..=1.0).contains(&self.unprobed_share), "a share of its work is impossible")?;
        (health.in_scope, health.unprobed_share) = (self.in_scope, self.unprobed_share);
        health.has_unexplored_thread = self.has_unexplored_thread;
        Ok(())
    }
}

/// For each point of a run's history, the `min_runs` of its estimates. Without this, they count
/// all code that ran.
#[derive(Serialize, Deserialize)]
pub struct HistoryMinRuns(Vec<[u32; 4]>);

impl Section for HistoryMinRuns {
    type Owner = Run;
    const NAME: &str = "history min runs";
    const IMPORTANCE: Importance = Importance::Optional;

    fn save(run: &Run) -> Self {
        let min_runs = |Progress { totals, .. }: &Progress| {
            [totals.blocks, totals.lines, totals.branches, totals.functions]
                .map(|counts| counts.estimate.map_or(1, |estimate| estimate.min_runs))
        };
        Self(run.history.iter().map(min_runs).collect())
    }

    fn load(self, run: &mut Run) -> Result<(), Malformed> {
        for (Progress { totals, .. }, stored) in run.history.iter_mut().zip(self.0) {
            let Totals { blocks, lines, branches, functions, .. } = totals;
            for (counts, min_runs) in [blocks, lines, branches, functions].into_iter().zip(stored) {
                if let Some(estimate) = &mut counts.estimate {
                    estimate.min_runs = min_runs;
                }
            }
        }
        Ok(())
    }
}
