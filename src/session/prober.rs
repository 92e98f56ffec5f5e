//! Chooses the threads that get probes, and keeps watched places pinned on them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;

use super::post::Post;
use super::rate::Rate;
use super::round::Round;
use super::watches::Spot;
use crate::address::ElfAddress;
use crate::capture::Sample;
use crate::notice::Notice;
use crate::plan::Planner;
use crate::probe::REGISTERS;
use crate::process::Task;
use crate::recording::ModuleIndex;

/// Each probed thread takes five descriptors and a ring of locked memory. The busiest are chosen.
const MOST_PROBED: usize = 16;
/// A watch is of use on idle threads too.
const MOST_WATCHED: usize = 256;
/// A thread gives way to another once it has not been seen in scope for this long.
const STALE_NANOS: u64 = 500_000_000;
/// How many threads may start being probed at one time, so that the session keeps up.
const OPENINGS: usize = 16;
/// How long to leave a thread alone after the kernel refused it a probe.
const RETRY_NANOS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Prober {
    /// Whether there are moving probes, besides those of watches.
    pub discovers: bool,
    pub posts: Vec<Post>,
    /// The modules in scope, each with some address of its code.
    pub modules: Vec<(ModuleIndex, ElfAddress)>,
    /// The mappings or the modules in scope have changed.
    pub stale: bool,
    retry: u64,
    pub notices: BTreeSet<Notice>,
    /// Why some thread has no probes.
    pub obstacle: Option<String>,
}

impl Prober {
    pub fn new(discovers: bool, obstacle: Option<String>) -> Self {
        Self { discovers, obstacle, ..Self::default() }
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
                    self.refused(&error, none);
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
            _ = post.move_probes(round, 0, &[], 1.0);
        }
    }

    /// Takes all probes off a process, and ignores their last hits.
    pub fn abandon(&mut self, pid: i32, planner: &mut Planner) {
        self.posts
            .extract_if(.., |post| post.task.pid == pid)
            .for_each(|mut post| post.release(planner));
    }

    /// Puts posts on the threads that were seen in scope most lately, by the times in `ranked`.
    pub fn choose(
        &mut self,
        now: u64,
        mut ranked: Vec<(Task, u64)>,
        watching: bool,
        round: &mut Round,
    ) {
        let mapped = |pid| {
            let modules = self.modules.iter().filter(|&&(module, address)| {
                round.spaces.runtime_address(pid, module, address).is_some()
            });
            modules.map(|&(module, _)| module).collect::<Vec<_>>()
        };
        if std::mem::take(&mut self.stale) {
            self.posts.iter_mut().for_each(|post| post.aim(now, mapped(post.task.pid)));
        }
        let most = if watching { MOST_WATCHED } else { MOST_PROBED };
        if self.modules.is_empty()
            || now < self.retry
            || ranked.len() == self.posts.len() && self.posts.len() <= MOST_PROBED
        {
            return;
        }
        ranked.sort_unstable_by_key(|&(task, seen)| (Reverse(seen), task));
        let seen = |post: &Post| {
            ranked.iter().find(|(task, _)| *task == post.task).map_or(0, |&(_, seen)| seen)
        };
        self.posts.sort_by_cached_key(|post| Reverse(seen(post)));
        let newcomers = ranked
            .iter()
            .take(most)
            .filter(|(task, _)| self.posts.iter().all(|post| post.task != *task));
        let mut newcomers: Vec<(Task, Vec<ModuleIndex>)> = (newcomers
            .map(|&(task, _)| (task, mapped(task.pid))))
        .filter(|(_, modules)| !modules.is_empty())
        .take(OPENINGS)
        .collect();
        let surplus = (self.posts.len() + newcomers.len()).saturating_sub(most);
        let idle: Vec<Task> = self
            .posts
            .iter()
            .rev()
            .take(surplus)
            .filter(|post| seen(post) + STALE_NANOS < now)
            .map(|post| post.task)
            .collect();
        newcomers.truncate((most + idle.len()).saturating_sub(self.posts.len()));
        self.leave(round, |post| idle.contains(&post.task));
        for (task, modules) in newcomers {
            match Post::open(task, modules, self.posts.len() < MOST_PROBED) {
                Ok(post) => self.posts.push(post),
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Err(error) => {
                    self.retry = now + RETRY_NANOS;
                    return self.refused(&error, true);
                }
            }
        }
    }

    /// Pins `spots` on every thread, and passes on any hit of a pin. `all` are the spots of every
    /// watch, of which a thread may have had to leave some out.
    pub fn pin(&mut self, now: u64, spots: &[Spot], all: &[Spot], round: &mut Round) {
        let mut refusal = None;
        for (index, post) in self.posts.iter_mut().enumerate() {
            let located = |spot: &Spot| {
                Some((
                    *spot,
                    round.spaces.runtime_address(post.task.pid, spot.module, spot.address)?,
                ))
            };
            let wanted: Vec<_> = spots.iter().filter_map(located).collect();
            let is_whole = |watch| {
                all.iter()
                    .filter(|spot| spot.watch == watch)
                    .all(|spot| spots.contains(spot) || located(spot).is_none())
            };
            let mut whole: Vec<usize> = wanted
                .iter()
                .map(|(spot, _)| spot.watch)
                .filter(|&watch| is_whole(watch))
                .collect();
            post.collect();
            let is_benched = index >= MOST_PROBED && post.is_probing();
            let is_pinned = post.pinned().count() == wanted.len()
                && post.pinned().all(|pin| wanted.contains(&pin));
            if post.has_watch_hit() || is_benched || !is_pinned {
                let pinned = post.move_probes(round, 0, &[], 1.0).and_then(|()| post.pin(&wanted));
                post.due = now;
                refusal = pinned.inspect_err(|_| whole.clear()).err().or(refusal);
            }
            whole.dedup();
            let since = |watch| {
                post.watching
                    .iter()
                    .find(|&&(other, _)| other == watch)
                    .map_or(now, |&(_, since)| since)
            };
            post.watching = whole.into_iter().map(|watch| (watch, since(watch))).collect();
        }
        refusal.inspect(|error| self.refused(error, true));
    }

    /// `none` says that the thread is left without the probes that were wanted.
    fn refused(&mut self, error: &io::Error, none: bool) {
        let (cause, remedy) = match error.raw_os_error() {
            Some(libc::ESRCH | libc::ENODEV) => return,
            Some(libc::ENOSPC) if !none => (
                "some debug registers are in use",
                "close the debugger or other profiler that holds them",
            ),
            Some(libc::ENOSPC) => (
                "no debug register is free",
                "close the debugger or other profiler that holds them",
            ),
            Some(libc::EMFILE | libc::ENFILE) => {
                ("file descriptors ran out", "raise the hard limit (`ulimit -Hn`)")
            }
            Some(libc::EPERM | libc::ENOMEM) => {
                ("locked memory ran out", "raise the limit (`ulimit -l`)")
            }
            Some(libc::EACCES) => {
                ("a process may not be probed", "run sampcov as its owner, or as root")
            }
            _ => (
                "this kernel refuses them",
                "use Linux 5.13 or later, on a machine that has debug registers",
            ),
        };
        let loss = if none { "some threads have no probes" } else { "there are fewer probes" };
        self.notices.insert(Notice::new(
            format!("{loss} and less coverage is found, because {cause}"),
            remedy,
        ));
        if none {
            self.obstacle = Some(format!("{cause}, so not every thread is watched; {remedy}"));
        }
    }
}
