//! Chooses the threads that get probes, and keeps watched places pinned on them.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::obstacles::Obstacles;
use super::post::{Post, Sights};
use super::rate::Rate;
use super::round::Round;
use super::watches::Spot;
use crate::arch::address::ElfAddress;
use crate::capture::{MILLISECOND, SECOND, Sample};
use crate::os::process::Task;
use crate::probe::REGISTERS;
use crate::probe::planner::Planner;
use crate::recording::ModuleIndex;
use crate::space::Spaces;

/// Each probed thread takes five descriptors and a ring of locked memory. The busiest are chosen.
const MOST_PROBED: usize = 16;
/// A watch is of use on idle threads too.
const MOST_WATCHED: usize = 256;
/// A thread gives way to another once it has not been seen in scope for this long.
const STALE_NANOS: u64 = 500 * MILLISECOND;
/// How many threads may start being probed at one time, so that the session keeps up.
const OPENINGS: usize = 16;
/// How long to leave a thread alone after the kernel refused it a probe.
const RETRY_NANOS: u64 = SECOND;

/// The code to probe, in whichever processes have it.
#[derive(Default)]
pub struct Places {
    /// The modules in scope, each with some address of its code.
    pub modules: Vec<(ModuleIndex, ElfAddress)>,
    pub outlets: Vec<(ModuleIndex, ElfAddress)>,
}

#[derive(Default)]
pub struct Prober {
    /// Whether there are moving probes, besides those of watches.
    pub discovers: bool,
    pub posts: Vec<Post>,
    pub places: Places,
    /// The mappings or the modules in scope have changed.
    pub stale: bool,
    retry: u64,
    pub obstacles: Obstacles,
}

impl Prober {
    pub fn new(discovers: bool, obstacle: Option<String>) -> Self {
        let obstacles = Obstacles { to_watches: obstacle, ..Obstacles::default() };
        Self { discovers, obstacles, ..Self::default() }
    }

    pub fn next_due(&self) -> Option<u64> {
        self.posts.iter().take(MOST_PROBED).map(|post| post.due).min().filter(|_| self.discovers)
    }

    /// Moves the probes of each thread that is due.
    pub fn step(&mut self, now: u64, rate: &Rate, round: &mut Round) {
        for index in 0..self.posts.len().min(MOST_PROBED) {
            let post = &mut self.posts[index];
            let share = rate.probe_share(post.duty()) * round.planner.appetite();
            if post.due <= now && post.is_ready(now, share) {
                let is_active =
                    |post: &&Post| post.is_probing() && post.due < now + STALE_NANOS / 10;
                let others: Vec<i32> =
                    self.posts.iter().filter(is_active).map(|post| post.task.tid).collect();
                let moved = self.posts[index].move_probes(round, REGISTERS, &others, share);
                if let Err(error) = moved {
                    let none = !self.posts[index].is_probing();
                    self.posts[index].due += if none { RETRY_NANOS } else { 0 };
                    self.obstacles.note(&error, none);
                }
            }
            self.posts[index].share_goals(now, round.planner);
        }
    }

    /// Takes a timer sample as a sign that its thread is at work. Returns whether it stands for the
    /// time that a probe's hit took.
    pub fn sampled(&mut self, sample: &Sample) -> bool {
        let mut posts = self.posts.iter_mut().take(MOST_PROBED);
        let Some(post) = posts.find(|post| post.task == sample.task) else { return false };
        if post.is_idle() {
            post.due = post.due.min(sample.time);
        }
        post.is_echo(sample)
    }

    /// Takes all probes off the threads that match, and passes on their last hits.
    pub fn leave(&mut self, round: &mut Round, leaves: impl Fn(&Post) -> bool) {
        for mut post in self.posts.extract_if(.., |post| leaves(post)) {
            // This fails only if the thread is gone.
            _ = post.clear(round);
        }
    }

    /// Takes all probes off a process, and ignores their last hits.
    pub fn abandon(&mut self, pid: i32, planner: &mut Planner) {
        self.posts
            .extract_if(.., |post| post.task.pid == pid)
            .for_each(|mut post| post.release(planner));
    }

    /// Puts posts on the threads that were seen in scope most lately, by the times in `seen`.
    pub fn choose(
        &mut self,
        now: u64,
        seen: &FxHashMap<Task, u64>,
        watching: bool,
        round: &mut Round,
    ) {
        if std::mem::take(&mut self.stale) {
            for post in &mut self.posts {
                post.aim(now, self.places.sights(post.task, round.spaces));
            }
        }
        let probes_all = seen.len() == self.posts.len() && seen.len() <= MOST_PROBED;
        if self.places.modules.is_empty() || now < self.retry || probes_all {
            return;
        }
        let last_seen = |post: &Post| seen.get(&post.task).copied().unwrap_or(0);
        self.posts.sort_by_key(|post| Reverse(last_seen(post)));
        let most = if watching { MOST_WATCHED } else { MOST_PROBED };
        let newcomers = self.newcomers(seen, most, round.spaces);
        let surplus = (self.posts.len() + newcomers.len()).saturating_sub(most);
        let least_seen = self.posts.iter().rev().take(surplus);
        let stale = least_seen.filter(|post| last_seen(post) + STALE_NANOS < now);
        let stale: Vec<Task> = stale.map(|post| post.task).collect();
        self.leave(round, |post| stale.contains(&post.task));
        for (task, sights) in newcomers.into_iter().take(most.saturating_sub(self.posts.len())) {
            match Post::open(task, sights, self.posts.len() < MOST_PROBED) {
                Ok(post) => self.posts.push(post),
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Err(error) => {
                    self.retry = now + RETRY_NANOS;
                    return self.obstacles.note(&error, true);
                }
            }
        }
    }

    /// Of the `most` threads that were seen last, the first few that have no post.
    fn newcomers(
        &self,
        seen: &FxHashMap<Task, u64>,
        most: usize,
        spaces: &Spaces,
    ) -> Vec<(Task, Sights)> {
        let mut ranked = Vec::from_iter(seen.iter().map(|(&task, &time)| (Reverse(time), task)));
        ranked.sort_unstable();
        let posted = self.posted();
        let tasks = ranked.into_iter().take(most).filter(|(_, task)| !posted.contains(task));
        let tasks = tasks.map(|(_, task)| (task, self.places.sights(task, spaces)));
        tasks.filter(|(_, sights)| !sights.modules.is_empty()).take(OPENINGS).collect()
    }

    pub fn posted(&self) -> FxHashSet<Task> {
        self.posts.iter().map(|post| post.task).collect()
    }

    /// Pins on every thread the spots whose `turn` it is, of `all` that are watched.
    pub fn pin(&mut self, now: u64, turn: &[Spot], all: &[Spot], round: &mut Round) {
        for (index, post) in self.posts.iter_mut().enumerate() {
            let is_benched = index >= MOST_PROBED && post.is_probing();
            let cleared = if is_benched { post.clear(round) } else { Ok(()) };
            if let Err(error) = cleared.and(post.watch(now, turn, all, round)) {
                self.obstacles.note(&error, true);
            }
        }
    }
}

impl Places {
    fn sights(&self, task: Task, spaces: &Spaces) -> Sights {
        let locate = |&(module, address): &_| spaces.runtime_address(task.pid, module, address);
        let mapped = self.modules.iter().filter(|place| locate(place).is_some());
        let modules = mapped.map(|&(module, _)| module).collect();
        Sights { modules, outlet: self.outlets.iter().find_map(locate) }
    }
}
