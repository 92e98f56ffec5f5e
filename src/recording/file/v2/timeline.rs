//! What happened when in each run: the growth of coverage, discoveries and watches.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Importance, Malformed, Section};
use crate::cfg::BlockId;
use crate::recording::{self as live, Estimate, ModuleIndex, Run, StackId, ThreadId, Totals};

#[derive(Serialize, Deserialize)]
pub struct History(Vec<Progress>);

#[derive(Serialize, Deserialize)]
struct Progress {
    elapsed: Duration,
    blocks: Counts,
    lines: Counts,
    branches: Counts,
    functions: Counts,
}

#[derive(Serialize, Deserialize)]
struct Counts {
    total: u32,
    observed: u32,
    inferred: u32,
    /// The value, and the low and high ends of its interval.
    estimate: Option<[u32; 3]>,
}

#[derive(Serialize, Deserialize)]
pub struct Discoveries(Vec<Discovery>);

#[derive(Serialize, Deserialize)]
struct Discovery {
    elapsed: Duration,
    module: u32,
    block: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Watches(Vec<Watch>);

#[derive(Serialize, Deserialize)]
struct Watch {
    place: String,
    addresses: u32,
    hit: Option<Hit>,
    /// Each thread, and the longest time for which it was watched without a gap.
    watched: Vec<(u32, Duration)>,
    problem: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Hit {
    elapsed: Duration,
    thread: u32,
    stack: u32,
}

impl Section for History {
    type Owner = Run;
    const NAME: &str = "history";
    const IMPORTANCE: Importance = Importance::Optional;

    fn save(run: &Run) -> Self {
        let counts = |counts: live::Counts| Counts {
            total: counts.total,
            observed: counts.observed,
            inferred: counts.inferred,
            estimate: counts.estimate.map(|it| [it.value, it.low, it.high]),
        };
        let progress = |live::Progress { elapsed, totals }: &live::Progress| Progress {
            elapsed: *elapsed,
            blocks: counts(totals.blocks),
            lines: counts(totals.lines),
            branches: counts(totals.branches),
            functions: counts(totals.functions),
        };
        Self(run.history.iter().map(progress).collect())
    }

    fn load(self, run: &mut Run) -> Result<(), Malformed> {
        let counts = |Counts { total, observed, inferred, estimate }| {
            let estimate =
                estimate.map(|[value, low, high]| Estimate { value, low, high, min_runs: 1 });
            live::Counts { total, observed, inferred, not_run: 0, estimate }
        };
        for Progress { elapsed, blocks, lines, branches, functions } in self.0 {
            let mut totals = Totals::default();
            [totals.blocks, totals.lines, totals.branches, totals.functions] =
                [blocks, lines, branches, functions].map(counts);
            run.history.push(live::Progress { elapsed, totals });
        }
        Ok(())
    }
}

impl Section for Discoveries {
    type Owner = Run;
    const NAME: &str = "discoveries";
    const IMPORTANCE: Importance = Importance::Optional;

    fn save(run: &Run) -> Self {
        let stored = |&live::Discovery { elapsed, module, block }: &live::Discovery| Discovery {
            elapsed,
            module: module.0,
            block: block.0,
        };
        Self(run.discoveries.iter().map(stored).collect())
    }

    fn load(self, run: &mut Run) -> Result<(), Malformed> {
        for Discovery { elapsed, module, block } in self.0 {
            let (module, block) = (ModuleIndex(module), BlockId(block));
            run.discoveries.push(live::Discovery { elapsed, module, block });
        }
        Ok(())
    }
}

impl Section for Watches {
    type Owner = Run;
    const NAME: &str = "watches";
    const IMPORTANCE: Importance = Importance::Notable;

    fn save(run: &Run) -> Self {
        let stored = |watch: &live::Watch| Watch {
            place: watch.place.clone(),
            addresses: watch.addresses,
            hit: watch.hit.map(|hit| Hit {
                elapsed: hit.elapsed,
                thread: hit.thread.0,
                stack: hit.stack.0,
            }),
            watched: watch.watched.iter().map(|&(thread, time)| (thread.0, time)).collect(),
            problem: watch.problem.clone(),
        };
        Self(run.watches.iter().map(stored).collect())
    }

    fn load(self, run: &mut Run) -> Result<(), Malformed> {
        for Watch { place, addresses, hit, watched, problem } in self.0 {
            let hit = hit.map(|Hit { elapsed, thread, stack }| live::WatchHit {
                elapsed,
                thread: ThreadId(thread),
                stack: StackId(stack),
            });
            let watched = watched.into_iter().map(|(id, time)| (ThreadId(id), time)).collect();
            run.watches.push(live::Watch { place, addresses, hit, watched, problem });
        }
        Ok(())
    }
}
