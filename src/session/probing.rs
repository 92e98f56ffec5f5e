//! The engine's part in probing: what the planner aims at, rounds of probes, and watches.

use std::sync::Arc;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::engine::Engine;
use super::prober::{Places, Prober};
use super::round::Round;
use super::{Focus, outlet};
use crate::capture::{self, Sample};
use crate::cfg::Table;
use crate::os::process::Task;
use crate::probe::planner::Planner;
use crate::recording::ModuleIndex;
use crate::scope::Applied;

impl Engine {
    /// Lends the prober all that a round needs.
    pub(super) fn with_prober(&mut self, job: impl FnOnce(&mut Prober, &mut Round)) {
        let Self { prober, planner, spaces, intake, watches, warden, work, .. } = self;
        let on_hit = &mut |hit: Sample, period, planner: &mut Planner| {
            intake.prove(&hit, period, spaces, planner);
            if let Some(code) = hit.registers.ip().and_then(|ip| spaces.resolve(hit.task.pid, ip)) {
                watches.suspect(code, hit);
            }
        };
        job(prober, &mut Round { planner, spaces, warden: warden.as_ref(), work, on_hit });
    }

    /// Records the hits of watches that are known to lie in the code that they seem to.
    pub(super) fn confirm_watch_hits(&mut self) {
        let horizon = self.intake.evidence.horizon();
        self.record_watch_hits(|hit| hit.time <= horizon);
    }

    fn record_watch_hits(&mut self, is_sure: impl Fn(&Sample) -> bool) {
        for (watch, hit) in self.watches.confirm(is_sure) {
            self.intake.watch_hit(watch, &hit, &mut self.spaces);
            self.changed = true;
        }
    }

    /// The process has other code now at addresses where its probes may lie.
    pub(super) fn lose_code(&mut self, pid: i32) {
        self.confirm_watch_hits();
        self.prober.abandon(pid, &mut self.planner);
        self.watches.doubt(pid);
        self.intake.evidence.remapped(pid);
    }

    /// `exec` removes the probes that it finds, so if all are older than it, all hits are true.
    pub(super) fn executed(&mut self, pid: i32) {
        let horizon = self.intake.evidence.horizon();
        if self.prober.posts.iter().all(|post| post.task.pid != pid || post.opened <= horizon) {
            self.with_prober(|prober, round| prober.leave(round, |post| post.task.pid == pid));
            self.record_watch_hits(|hit| hit.task.pid == pid);
        }
        self.lose_code(pid);
    }

    pub(super) fn exited(&mut self, task: Task) {
        if self.prober.posts.iter().any(|post| post.task == task) {
            self.with_prober(|prober, round| prober.leave(round, |post| post.task == task));
        } else if self.may_probe {
            self.watches.missed += usize::from(self.may_hit_a_watch(task));
        }
    }

    fn may_hit_a_watch(&self, task: Task) -> bool {
        self.watches
            .all()
            .iter()
            .any(|spot| self.spaces.runtime_address(task.pid, spot.module, spot.address).is_some())
    }

    pub(super) fn move_probes(&mut self, now: u64) {
        let rate = self.rate;
        self.with_prober(|prober, round| prober.step(now, &rate, round));
    }

    /// Chooses the threads to probe, and keeps the watches in place on them.
    pub(super) fn post_probes(&mut self, now: u64) {
        let (turn, all) = (self.watches.next_turn(), self.watches.all().to_vec());
        let is_needed = self.prober.discovers || !all.is_empty() || !self.prober.posts.is_empty();
        if !self.may_probe || !is_needed {
            return;
        }
        let seen: FxHashMap<Task, u64> = self.intake.recorder.threads.live().collect();
        self.with_prober(|prober, round| {
            prober.choose(now, &seen, !all.is_empty(), round);
            prober.pin(now, &turn, &all, round);
        });
        self.note_watched(now);
        if !all.is_empty() {
            let posted = self.prober.posted();
            let mut bare = Vec::from_iter(seen.into_keys().filter(|task| !posted.contains(task)));
            bare.sort_unstable();
            let processes = bare.chunk_by(|a, b| a.pid == b.pid);
            let exposed = processes.filter(|threads| self.may_hit_a_watch(threads[0]));
            self.watches.bare = exposed.map(<[Task]>::len).sum();
        }
    }

    /// Extends the time for which each thread has been watched without a gap.
    pub(super) fn note_watched(&mut self, now: u64) {
        let recorder = &mut self.intake.recorder;
        for post in &self.prober.posts {
            for &(watch, since) in &post.pins.watching {
                let time = Duration::from_nanos(now.saturating_sub(since.max(recorder.start)));
                let thread = recorder.thread(post.task);
                let watched = &mut recorder.run().watches[watch].watched;
                match watched.binary_search_by_key(&thread, |&(thread, _)| thread) {
                    Ok(at) => watched[at].1 = watched[at].1.max(time),
                    Err(at) => watched.insert(at, (thread, time)),
                }
            }
        }
    }

    pub(super) fn watch(&mut self, place: String) {
        let watch = self.watches.add(place.clone(), &mut self.intake.recorder.run().watches);
        for (module, index) in self.intake.recorder.recording.modules.iter().zip(0..) {
            if let Some(table) = &module.table {
                self.library.find_place(ModuleIndex(index), table.clone(), watch, place.clone());
            }
        }
    }

    /// Asks for the tables that the scope needs, and points the planner at the code in scope.
    /// With `afresh`, the planner also forgets all that the recording does not hold.
    pub(super) fn aim(&mut self, afresh: bool) {
        let modules = &self.intake.recorder.recording.modules;
        let scopes = self.scope.apply(modules).into_iter();
        // A user who has chosen some code wants all probes on it.
        let outlets = if self.focus.is_some() || self.scope.is_narrow() {
            Vec::new()
        } else {
            outlet::find(modules, &self.spaces)
        };
        self.prober.places = Places { modules: Vec::new(), outlets };
        for (Applied { wanted, selection }, index) in scopes.zip((0..).map(ModuleIndex)) {
            if wanted {
                self.library.build(index);
            }
            let module = &modules[index.index()];
            let Some(table) = module.table.as_ref().filter(|table| !table.blocks.is_empty()) else {
                continue;
            };
            let scope = match self.focus {
                Some(focus) => {
                    Some(focused(focus, index, table)).filter(|blocks| !blocks.is_clear())
                }
                None => selection.map(|selection| selection.blocks),
            };
            let scope = scope.unwrap_or_else(|| FixedBitSet::with_capacity(table.blocks.len()));
            self.prober.places.modules.push((index, table.blocks[0].start));
            if afresh || self.planner.scope(index) != Some(&scope) {
                let facts = module.facts.iter().chain(self.intake.evidence.held(index));
                self.planner.set_module(index, table.clone(), scope, facts);
            }
        }
        self.prober.stale = true;
        self.post_probes(capture::now());
    }

    pub(super) fn store_trials(&mut self) {
        for (module, index) in
            self.intake.recorder.recording.modules.iter_mut().zip((0..).map(ModuleIndex))
        {
            if let Some(trials) = self.planner.new_trials(index) {
                module.trials = Arc::new(trials);
            }
        }
    }
}

fn focused(focus: Focus, module: ModuleIndex, table: &Table) -> FixedBitSet {
    let mut blocks = FixedBitSet::with_capacity(table.blocks.len());
    let inside = table.block_ids().filter(|&block| match focus {
        Focus::Function(owner, function) => owner == module && table[block].function == function,
        Focus::File(owner, file) => {
            let mut lines = table[block].line.iter().chain(table.statements.get(block.index()));
            owner == module && lines.any(|&line| table[line].file == file)
        }
    });
    blocks.extend(inside.map(|block| block.index()));
    blocks
}
