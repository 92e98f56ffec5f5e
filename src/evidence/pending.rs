//! Holds claims until they are sure, or drops and counts them. No system calls.

use rustc_hash::FxHashMap;

use super::{Claim, Trust};
use crate::os::process::Task;
use crate::recording::{Fact, ModuleIndex};

/// The first timer sample after another sample can come at once; the second is a period later.
const TICKS_TO_WAIT: u8 = 2;
/// A thread that never shows progress cannot hold more samples than this.
const MOST_HELD: usize = 4096;

/// A look at a thread: a sample or a hit.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub task: Task,
    pub time: u64,
    pub progress: Progress,
    /// The thread is in a signal handler.
    pub in_handler: bool,
}

/// How far a sighting shows that its thread has gone on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Unknown,
    /// Its timer has fired.
    Ticked,
    /// It has run all that came before, and sleeps.
    InSystemCall,
}

#[derive(Default)]
pub struct Pending {
    held: FxHashMap<Task, Vec<Held>>,
    /// How many samples and hits have lost claims, since their code was in doubt.
    dropped: u64,
    /// Claims were dropped that the planner has taken for true.
    has_retracted: bool,
}

struct Held {
    claims: Vec<Claim>,
    time: u64,
    ticks_to_wait: u8,
    in_handler: bool,
    /// The mappings of that moment are vouched for.
    is_confirmed: bool,
}

impl Pending {
    /// Takes a sighting as news of its thread, and holds its claims. Returns those that are held.
    pub fn hold(&mut self, sighting: Sighting, mut claims: Vec<Claim>, trust: &Trust) -> &[Claim] {
        let Sighting { task, time, progress, in_handler } = sighting;
        self.note_progress(sighting);
        if !trust.knows_libraries(task.pid, time) {
            self.dropped += u64::from(drop_library_claims(&mut claims));
        }
        if claims.is_empty() {
            return &[];
        }
        let held = self.held.entry(task).or_default();
        if held.len() == MOST_HELD {
            self.dropped += 1;
            return &[];
        }
        let ticks_to_wait = if progress == Progress::InSystemCall { 0 } else { TICKS_TO_WAIT };
        let is_confirmed = trust.is_confirmed(time);
        &held.push_mut(Held { claims, time, ticks_to_wait, in_handler, is_confirmed }).claims
    }

    fn note_progress(&mut self, sighting: Sighting) {
        let waiting = self.held.get_mut(&sighting.task).into_iter().flatten();
        for held in waiting.filter(|held| held.time <= sighting.time && held.ticks_to_wait > 0) {
            // The signal may be a fault of the very code that was about to run.
            if sighting.in_handler && !held.in_handler && !held.claims.is_empty() {
                held.claims.clear();
                self.has_retracted = true;
            }
            held.ticks_to_wait = match sighting.progress {
                Progress::Unknown => held.ticks_to_wait,
                Progress::Ticked => held.ticks_to_wait - 1,
                Progress::InSystemCall => 0,
            };
        }
    }

    /// The threads that have not shown enough progress since before `time`.
    pub fn silent(&self, time: u64) -> impl Iterator<Item = Task> {
        let waits = move |held: &Held| held.ticks_to_wait > 0 && held.time < time;
        self.held.iter().filter(move |(_, held)| held.iter().any(waits)).map(|(&task, _)| task)
    }

    /// Settles whether the thread went on from where it was before `time`, on other grounds.
    pub fn settle(&mut self, task: Task, time: u64, went_on: bool) {
        let waiting = self.held.get_mut(&task).into_iter().flatten();
        for held in waiting.filter(|held| held.time < time && held.ticks_to_wait > 0) {
            held.ticks_to_wait = 0;
            if !went_on {
                held.claims.clear();
                self.has_retracted = true;
            }
        }
    }

    /// The process has put other code where some was. Whatever may have come after that is void.
    pub fn code_replaced(&mut self, pid: i32, trust: &Trust) {
        for (_, held) in self.held.iter_mut().filter(|(task, _)| task.pid == pid) {
            let void = held.extract_if(.., |held| !trust.precedes_news(held.time)).count();
            self.dropped += void as u64;
            self.has_retracted |= void > 0;
        }
    }

    /// Call it whenever `trust` has confirmed more.
    pub fn confirm(&mut self, trust: &Trust) {
        for (task, held) in &mut self.held {
            for held in held.iter_mut().filter(|it| !it.is_confirmed && trust.is_confirmed(it.time))
            {
                held.is_confirmed = true;
                if !trust.knows_libraries(task.pid, held.time)
                    && drop_library_claims(&mut held.claims)
                {
                    self.dropped += 1;
                    self.has_retracted = true;
                }
            }
        }
    }

    /// Takes out the claims that are now sure.
    pub fn release(&mut self) -> Vec<Claim> {
        let mut sure = Vec::new();
        self.held.retain(|_, held| {
            let ready = held.extract_if(.., |held| held.ticks_to_wait == 0 && held.is_confirmed);
            sure.extend(ready.flat_map(|held| held.claims));
            !held.is_empty()
        });
        sure
    }

    /// A module's facts that are not sure yet.
    pub fn facts(&self, module: ModuleIndex) -> impl Iterator<Item = &Fact> {
        let claims = self.held.values().flatten().flat_map(|held| &held.claims);
        claims.filter(move |claim| claim.module == module).map(|claim| &claim.fact)
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// Whether any claim that `hold` returned has been dropped since the last call.
    pub fn take_retraction(&mut self) -> bool {
        std::mem::take(&mut self.has_retracted)
    }
}

/// Returns whether there were any.
fn drop_library_claims(claims: &mut Vec<Claim>) -> bool {
    claims.extract_if(.., |claim| claim.rests_on_library).count() > 0
}
