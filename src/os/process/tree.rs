//! The threads and descendants of a process.

use std::fs;
use std::path::Path;

use rustc_hash::FxHashSet;

use super::{Stat, Task, own_pid, thread};

fn numbered_entries(directory: String) -> impl Iterator<Item = i32> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

pub(super) fn all() -> impl Iterator<Item = i32> {
    numbered_entries("/proc".into())
}

pub fn threads(pid: i32) -> impl Iterator<Item = Task> {
    numbered_entries(format!("/proc/{pid}/task")).map(move |tid| Task { pid, tid })
}

/// The main thread may exit before the others, and then tells nothing of the process.
pub fn live_thread(pid: i32) -> Option<Task> {
    let lives = |task: &Task| Stat::read(*task).is_some_and(|stat| !stat.is_exiting());
    Some(Task::main(pid)).filter(lives).or_else(|| threads(pid).find(lives))
}

pub fn is_alive(pid: i32) -> bool {
    !Task::main(pid).has_ended() || threads(pid).any(|task| !task.has_ended())
}

/// The threads of these processes and of their descendants, leaving out sampcov and its own.
pub fn tree(roots: impl IntoIterator<Item = i32>) -> Vec<Task> {
    let mut pending: Vec<i32> = roots.into_iter().collect();
    if pending.is_empty() {
        return Vec::new();
    }
    // Without CONFIG_PROC_CHILDREN, only the children know their parents.
    let parents: Option<Vec<(i32, i32)>> = (!Path::new("/proc/thread-self/children").exists())
        .then(|| {
            all().filter_map(|pid| Some((pid, Stat::read(Task::main(pid))?.parent))).collect()
        });
    let mut seen = FxHashSet::from_iter([own_pid()]);
    let mut tasks = Vec::new();
    while let Some(pid) = pending.pop() {
        if !seen.insert(pid) {
            continue;
        }
        let first = tasks.len();
        tasks.extend(threads(pid));
        match &parents {
            Some(parents) => pending.extend(parents.iter().filter(|p| p.1 == pid).map(|p| p.0)),
            None => pending.extend(tasks[first..].iter().flat_map(|&task| children(task))),
        }
    }
    tasks
}

fn children(task: Task) -> Vec<i32> {
    let list = fs::read_to_string(thread::path(task, "children")).unwrap_or_default();
    list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}
