//! Traps that serve the tracer itself: they show libraries being loaded, changes to SIGTRAP's
//! action, `exec` and other tracers. They stay, so the tracer does the work of the instruction beneath.

use object::{Object, ObjectSection};
use serde::{Deserialize, Serialize};

use crate::arch::{self, Move, SystemCallSite, address::ElfAddress};
use crate::binary::Binary;
use crate::trap::Edit;

/// The empty function that a dynamic loader calls for debuggers whenever libraries change.
const LOADER_NOTIFIER: &str = "_dl_debug_state";
/// The libraries that can have hooks. Reading the symbols of all others would delay a build.
const HOOKED_LIBRARIES: [&str; 6] =
    ["ld-", "libc.so", "libc-", "libasan", "liblsan", "libclang_rt"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub edit: Edit,
    pub event: Event,
    /// The instruction beneath, if the hook is on a system call.
    pub step: Option<Move>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// The loader's notifier. The thread goes on at another return instruction.
    LibrariesChanged {
        returns_at: ElfAddress,
    },
    /// The loader closes a library that it has just mapped. That is before its `ifunc` resolvers
    /// run, while the notifier may come after them.
    LibraryMapped,
    /// `rt_sigaction`, whose `syscall` instruction the tracer also borrows for calls of its own.
    SetAction {
        call: ElfAddress,
    },
    Ptrace,
    /// `execve`, after which what the copies have noted is gone.
    Execute,
    /// LeakSanitizer starts the thread with which it traces its own process.
    LeakCheck,
}

/// `is_examined` is for a program or a module in scope, which may be linked statically.
pub fn find(binary: &Binary, is_examined: bool) -> Vec<Hook> {
    let name = binary.path().file_name().unwrap_or_default().to_string_lossy();
    if !is_examined && !HOOKED_LIBRARIES.iter().any(|prefix| name.starts_with(prefix)) {
        return Vec::new();
    }
    let symbols = binary.symbols();
    let named = |name: &str| symbols.all().iter().find(|symbol| symbols.name(symbol) == name);
    let notifier = named(LOADER_NOTIFIER).map(|symbol| symbol.range.start);
    let mut events = Vec::from_iter(notifier.and_then(|start| notifier_event(binary, start)));
    let mut add = |number, event: fn(SystemCallSite) -> Event| {
        events.extend(
            calls(binary, number)
                .into_iter()
                .map(|site| (site.last_move.0, Some(site.last_move.1), event(site))),
        );
    };
    add(libc::SYS_rt_sigaction, |site| Event::SetAction { call: site.call });
    for number in [libc::SYS_execve, libc::SYS_execveat] {
        add(number, |_| Event::Execute);
    }
    // The loader of musl or of a static program shares its `close` with all other code.
    if notifier.is_some() && name.starts_with("ld-linux") {
        add(libc::SYS_close, |_| Event::LibraryMapped);
    }
    if !calls(binary, libc::SYS_clone).is_empty() && has_leak_sanitizer(binary) {
        add(libc::SYS_clone, |_| Event::LeakCheck);
    } else {
        add(libc::SYS_ptrace, |_| Event::Ptrace);
    }
    let hook = |(address, step, event)| {
        let original = *binary.bytes_at(address).first()?;
        Some(Hook { edit: Edit { address, original, planted: arch::BREAKPOINT_BYTE }, event, step })
    };
    events.into_iter().filter_map(hook).collect()
}

fn notifier_event(binary: &Binary, start: ElfAddress) -> Option<(ElfAddress, Option<Move>, Event)> {
    let code = Some(binary.bytes_at(start)).filter(|code| arch::does_nothing(code))?;
    // Returning by a real instruction keeps a shadow stack in step.
    let distance = 1 + memchr::memchr(arch::RETURN, &code[1..])?;
    Some((start, None, Event::LibrariesChanged { returns_at: start + distance as u64 }))
}

fn calls(binary: &Binary, number: i64) -> Vec<SystemCallSite> {
    let function_start = |address| {
        let frames = binary.function_ranges();
        let frame = frames[..frames.partition_point(|frame| frame.start <= address)].last();
        // In a stripped library without unwind tables, decoding has to start at an earlier function.
        let symbol = || binary.symbols().before(address).map(|symbol| &symbol.range);
        Some(frame.filter(|frame| address < frame.end).or_else(symbol)?.start)
    };
    let sites = binary.code_segments().map(|(code, _)| code.start).flat_map(|start| {
        arch::system_call_sites(binary.bytes_at(start), start, number, function_start)
    });
    sites.collect()
}

/// Its messages are there even if its symbols are stripped.
fn has_leak_sanitizer(binary: &Binary) -> bool {
    let file = binary.elf();
    let texts = file.section_by_name(".rodata").and_then(|section| section.data().ok());
    texts.is_some_and(|texts| {
        memchr::memmem::find(texts, b"LeakSanitizer has encountered").is_some()
    })
}
