//! The thread that makes and closes links. It holds no lock while the kernel is at work.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use super::bpf::{self, Uprobe};
use super::permanent::is_permanent;
use super::program::Cookie;
use super::state::{LINK_SITES, Shared, State};
use crate::os::process;
use crate::os::watchdog::Link;
use crate::space;
use crate::trap::SiteKind;
use crate::trap::memory::Memory;

const IDLE: Duration = Duration::from_secs(60);

pub fn run(shared: &Shared) {
    thread::scope(|closers| {
        loop {
            let mut state = shared.lock();
            if state.is_releasing {
                let State { targets, discarded, .. } = &mut *state;
                discarded.extend(
                    targets.values_mut().flat_map(|it| std::mem::take(&mut it.links).into_values()),
                );
            }
            close(std::mem::take(&mut state.discarded), closers);
            if state.is_releasing {
                return;
            }
            let armable =
                state.targets.iter().filter(|(_, it)| state.modules.contains_key(&it.module));
            // A hot trap comes first.
            let next = armable
                .filter(|(_, it)| it.due.is_some() || !it.outdated.is_empty())
                .min_by_key(|(_, it)| it.due);
            match next.map(|(&number, target)| (number, target.due)) {
                None => shared.wait(state, IDLE),
                Some((_, Some(due))) if due > Instant::now() => {
                    shared.wait(state, due.saturating_duration_since(Instant::now()));
                }
                Some((number, _)) => {
                    drop(state);
                    let result = link_next(shared, number);
                    settle(&mut shared.lock(), number, result);
                }
            }
        }
    });
    shared.lock().is_released = true;
}

/// Most of the time to close a link is spent waiting, which threads can do together.
fn close<'a>(links: Vec<Link>, closers: &'a Scope<'a, '_>) {
    for link in links {
        // If there is no thread to be had, the link is dropped here.
        _ = thread::Builder::new().name("trap-closer".into()).spawn_scoped(closers, || drop(link));
    }
}

/// Notes what came of making one of a target's links.
fn settle(state: &mut State, number: u32, result: io::Result<()>) {
    let Some(target) = state.targets.get_mut(&number) else { return };
    let (pid, module) = (target.pid, target.module);
    match result {
        Ok(()) if !target.outdated.is_empty() || target.due.take().is_none() => {}
        Ok(()) => state.announce(module),
        Err(_) if !process::is_alive(pid) => {
            let was_unarmed = state.forget(pid);
            state.reports.extend(was_unarmed.then_some(crate::trap::Report::TooBrief));
        }
        Err(error) => {
            // A link that cannot be renewed must go, as it has a hot trap.
            let links =
                state.targets.remove(&number).map(|target| target.links).unwrap_or_default();
            state.discarded.extend(links.into_values());
            if error.kind() != io::ErrorKind::NotFound {
                state.refused(module, &error);
            }
            state.announce(module);
        }
    }
}

/// Makes the target's next link, with only the traps that are still needed.
fn link_next(shared: &Shared, number: u32) -> io::Result<()> {
    let Some(file) = open(shared, number)? else { return Ok(()) };
    let mut state = shared.lock();
    let State { targets, modules, .. } = &mut *state;
    let Some(target) = targets.get_mut(&number) else { return Ok(()) };
    let Some(part) = target.outdated.pop_first() else { return Ok(()) };
    let (pid, planted) = (target.pid, &modules[&target.module]);
    let indexes = part * LINK_SITES..planted.sites.len().min((part + 1) * LINK_SITES);
    target.linked.remove_range(indexes.clone());
    let needed = Vec::from_iter(indexes.filter(|&index| !planted.progress.is_finished(index)));
    target.linked.extend(needed.iter().copied());
    let uprobe = |&index: &usize| {
        let is_jump = matches!(planted.sites[index].kind, SiteKind::Jump { .. });
        let cookie = Cookie { target: number, site: index as u32, is_jump };
        Uprobe { offset: planted.offsets[index], cookie: cookie.pack() }
    };
    let (uprobes, program) = (Vec::from_iter(needed.iter().map(uprobe)), planted.program.clone());
    drop(state);

    let link =
        (!uprobes.is_empty()).then(|| bpf::link(program.code(), file.as_fd(), pid, &uprobes));
    let link = link.transpose()?.map(Link::new);

    let mut state = shared.lock();
    let State { targets, modules, discarded, .. } = &mut *state;
    let Some(target) = targets.get_mut(&number) else {
        discarded.extend(link);
        return Ok(());
    };
    discarded.extend(target.links.remove(&part));
    target.links.extend(link.map(|link| (part, link)));
    let planted = &modules[&target.module];
    let witness = needed.iter().find(|&&index| !planted.progress.is_finished(index));
    // The kernel silently plants nothing if the main thread has exited, or the code was moved.
    let is_missing =
        witness.is_some_and(|&index| target.has_trap(&planted.sites[index]) == Some(false));
    if is_missing && target.is_permanent {
        Err(io::Error::from_raw_os_error(libc::ESRCH))
    } else {
        Ok(())
    }
}

/// Opens the target's file, and prepares the target if this is its first link.
fn open(shared: &Shared, number: u32) -> io::Result<Option<std::sync::Arc<File>>> {
    let (pid, mapping) = match shared.lock().targets.get(&number) {
        Some(target) if target.file.is_none() => (target.pid, target.mapping.clone()),
        target => return Ok(target.and_then(|target| target.file.clone())),
    };
    let tid = process::live_thread(pid).ok_or(io::ErrorKind::NotFound)?.tid;
    // The memory is opened first, so the mappings are its own or it is already of no use.
    let memory = Memory::open(tid).ok();
    let mappings = process::mappings(pid);
    let now = mappings.iter().find(|now| now.origin() == mapping.origin());
    let file = space::open_mapped(tid, now.unwrap_or(&mapping)).ok_or_else(|| match now {
        Some(_) => io::Error::from_raw_os_error(libc::EACCES),
        None => io::ErrorKind::NotFound.into(),
    })?;
    let is_permanent = now.is_some_and(|now| is_permanent(tid, now, &mappings));

    let mut state = shared.lock();
    let State { targets, modules, .. } = &mut *state;
    let Some(target) = targets.get_mut(&number) else { return Ok(None) };
    let planted = &modules[&target.module];
    (target.file, target.memory, target.is_permanent) = (Some(file.into()), memory, is_permanent);
    target.outdated.extend(0..planted.sites.len().div_ceil(LINK_SITES));
    target.linked.grow(planted.sites.len());
    // A fork has copied the traps that its parent had then.
    for &index in planted.progress.finished() {
        target.lift(&planted.sites[index as usize]);
    }
    Ok(target.file.clone())
}
