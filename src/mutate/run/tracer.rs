//! Follows a test's processes with ptrace, and changes their code as each module is loaded.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, PoisonError};

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Planting;
use super::guard::Processes;
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::arch::{self, StoppedRegisters};
use crate::mutate::catalog::{Catalog, Image};
use crate::os::process::{self, Mapping};
use crate::trap::tracer::{Stop, Tracee, wait};
use crate::trap::{Change, Memory};

pub struct Tracer<'a> {
    catalog: &'a Mutex<Catalog>,
    roster: &'a Processes,
    planting: Planting<'a>,
    /// The process of each thread.
    threads: FxHashMap<Tracee, i32>,
    processes: FxHashMap<i32, Process>,
    /// New threads that have had their first stop. One waits there until its parent has reported it.
    started: FxHashSet<Tracee>,
}

#[derive(Clone, Default)]
struct Process {
    loads: Vec<Load>,
    /// Its part of the survey, and whether that part began with it.
    part: usize,
    began_part: bool,
}

#[derive(Clone)]
struct Load {
    mapping: Mapping,
    /// With the address of the mapping's first byte. `None` for code that is left alone.
    image: Option<(Arc<Image>, ElfAddress)>,
}

impl<'a> Tracer<'a> {
    pub fn new(catalog: &'a Mutex<Catalog>, roster: &'a Processes, planting: Planting<'a>) -> Self {
        let (threads, processes, started) = Default::default();
        Self { catalog, roster, planting, threads, processes, started }
    }

    /// Returns once every process is gone. Those that outlive the first are killed.
    pub fn follow(mut self, root: Tracee) -> io::Result<ExitStatus> {
        self.roster.add(root.0);
        let (mut status, mut failure) = (0, None);
        loop {
            let (tracee, stop) = match wait() {
                Ok(found) => found,
                Err(Errno::EINTR) => continue,
                Err(_) => break,
            };
            if let (true, Stop::Gone(code)) = (tracee == root, stop) {
                status = code;
                self.roster.remove(root.0);
                self.roster.kill_all();
            }
            let taken = match stop {
                Stop::Signal(_) if self.started.is_empty() && tracee == root => self.begin(root),
                _ => self.take(tracee, stop),
            };
            if let Err(error) = taken {
                failure.get_or_insert(error);
                self.roster.kill_all();
            }
        }
        self.roster.finish();
        failure.map_or(Ok(ExitStatus::from_raw(status)), Err)
    }

    fn begin(&mut self, root: Tracee) -> io::Result<()> {
        let options = Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_EXITKILL;
        ptrace::setoptions(root.pid(), options)?;
        self.started.insert(root);
        self.threads.insert(root, root.0);
        self.processes.insert(root.0, Process { began_part: true, ..Process::default() });
        self.take(root, Stop::Executed)
    }

    fn take(&mut self, tracee: Tracee, stop: Stop) -> io::Result<()> {
        let mut signal = 0;
        match (stop, self.threads.get(&tracee).copied()) {
            (Stop::Gone(_), _) => {
                self.roster.remove(tracee.0);
                self.threads.remove(&tracee);
                self.processes.remove(&tracee.0);
                self.started.remove(&tracee);
                return Ok(());
            }
            (_, None) => {
                // Its parent may be killed before it reports it.
                if tracee.is_thread_of(tracee.0) {
                    self.roster.add(tracee.0);
                }
                self.started.insert(tracee);
                return Ok(());
            }
            (Stop::Signal(libc::SIGSTOP), _) if self.started.insert(tracee) => {}
            (Stop::Cloned | Stop::Forked, Some(pid)) => self.adopt(tracee, pid),
            (Stop::Executed, Some(pid)) => self.executed(tracee, pid)?,
            (Stop::Signal(libc::SIGTRAP), Some(pid)) if self.take_trap(tracee, pid)? => {}
            (Stop::Signal(number), _) => signal = number,
            _ => {}
        }
        tracee.resume(signal);
        Ok(())
    }

    fn adopt(&mut self, parent: Tracee, pid: i32) {
        let Ok(child) = parent.other() else { return };
        if child.is_thread_of(pid) {
            self.threads.insert(child, pid);
        } else if child.is_thread_of(child.0) {
            let process = self.processes.get(&pid).cloned().unwrap_or_default();
            self.processes.insert(child.0, Process { began_part: false, ..process });
            self.threads.insert(child, child.0);
            self.roster.add(child.0);
        }
        if self.started.contains(&child) {
            child.resume(0);
        }
    }

    fn executed(&mut self, tracee: Tracee, pid: i32) -> io::Result<()> {
        let process = self.processes.entry(pid).or_default();
        process.loads.clear();
        if let Planting::Traps(survey) = &mut self.planting {
            let part = survey.executed(pid, process.part, process.began_part);
            process.began_part |= part != process.part;
            process.part = part;
        }
        self.scan(tracee, pid)
    }

    /// Plants in whatever has been mapped since the last scan.
    fn scan(&mut self, tracee: Tracee, pid: i32) -> io::Result<()> {
        if matches!(self.planting, Planting::Nothing) {
            return Ok(());
        }
        let mappings = process::mappings(tracee.0);
        let loads = &mut self.processes.entry(pid).or_default().loads;
        loads.retain(|load| mappings.contains(&load.mapping));
        for mapping in mappings {
            if mapping.inode == 0 || loads.iter().any(|load| load.mapping == mapping) {
                continue;
            }
            let mut catalog = self.catalog.lock().unwrap_or_else(PoisonError::into_inner);
            let mut image = catalog.image(&mapping.path);
            if image.is_some() && process::is_open_for_writing(tracee.0, &mapping) {
                catalog.note_writable(&mapping.path);
                image = None;
            }
            drop(catalog);
            let start = image.as_ref().and_then(|it| it.binary.address_of(mapping.offset));
            let load = Load { mapping, image: image.zip(start) };
            let changes = load.changes(&self.planting);
            if !changes.is_empty() {
                match Memory::open(tracee.0).and_then(|memory| memory.change(changes)) {
                    Ok(true) => {}
                    // It has been killed meanwhile.
                    _ if tracee.registers().is_err() => return Ok(()),
                    Ok(false) => return Err(io::Error::other("its code differs from its file")),
                    Err(error) => return Err(error),
                }
            }
            loads.push(load);
        }
        Ok(())
    }

    /// Returns false if the signal is the program's own.
    fn take_trap(&mut self, tracee: Tracee, pid: i32) -> io::Result<bool> {
        let is_instruction = tracee.signal_info().is_ok_and(|it| it.si_code == libc::SI_KERNEL);
        let (true, Ok(registers)) = (is_instruction, tracee.registers()) else { return Ok(false) };
        let (trap, process) = (arch::trap_before(registers.ip()), &self.processes[&pid]);
        let load = process.loads.iter().find(|load| load.mapping.range.contains(&trap));
        let Some(Load { mapping, image: Some((image, start)) }) = load else { return Ok(false) };
        let address = *start + (trap - mapping.range.start);
        match (image.notifier, &mut self.planting, image.binary.bytes_at(address).first()) {
            (Some((notifier, returns_at)), ..) if notifier == address => {
                go_on_at(tracee, registers, trap + (returns_at - notifier));
                self.scan(tracee, pid)?;
            }
            (_, Planting::Traps(survey), Some(&original)) if original != arch::BREAKPOINT_BYTE => {
                survey.reach(process.part, image, address);
                _ = tracee.poke(trap, original);
                go_on_at(tracee, registers, trap);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// This fails only for a thread that has been killed.
fn go_on_at(tracee: Tracee, mut registers: StoppedRegisters, address: RuntimeAddress) {
    registers.set_ip(address);
    _ = registers.write(tracee.pid());
}

impl Load {
    fn changes(&self, planting: &Planting) -> Vec<Change> {
        let Some((image, start)) = &self.image else { return Vec::new() };
        let trap = |address| (address, arch::BREAKPOINT_BYTE);
        let mut bytes = Vec::from_iter(image.notifier.map(|(notifier, _)| trap(notifier)));
        match planting {
            Planting::Nothing => {}
            Planting::Traps(_) => {
                bytes.extend(image.patches.values().flat_map(|it| &it.entries).copied().map(trap));
            }
            Planting::Mutant(mutant) => {
                let patch = mutant.and_then(|mutant| image.patches.get(mutant));
                for rewrite in patch.iter().flat_map(|it| &it.rewrites) {
                    let addresses = (0..).map(|offset| rewrite.address + offset);
                    bytes.extend(addresses.zip(rewrite.bytes.iter().copied()));
                }
            }
        }
        let change = |(at, to): (ElfAddress, u8)| {
            let (address, &from) =
                (self.mapping.range.start + (at - *start), image.binary.bytes_at(at).first()?);
            self.mapping.range.contains(&address).then_some(Change { address, from, to })
        };
        bytes.into_iter().filter_map(change).collect()
    }
}
