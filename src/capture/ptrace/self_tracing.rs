//! Recognises the programs that need ptrace for themselves, so that they are never seized.
//!
//! A thread can have one tracer. LeakSanitizer's attaches without warning, from a task that ptrace
//! is not told of, so there is no moment at which a sample could not make it fail.

use std::fs::{self, File};

use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol, ReadCache};

use crate::os::process::Task;
use crate::text::notice::Notice;

/// The start-up functions of the runtimes that include LeakSanitizer.
const SANITIZER_SYMBOLS: [&[u8]; 2] = [b"__asan_init", b"__lsan_init"];
/// Their shared libraries, from gcc and from clang.
const SANITIZER_LIBRARIES: [&str; 3] = ["libasan.so", "liblsan.so", "libclang_rt.asan"];
/// In the messages of a runtime that is linked in, even once its symbols are stripped.
const SANITIZER_TEXT: &[u8] = b"LeakSanitizer has encountered";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    LeakSanitizer,
    CallsPtrace,
}

impl Reason {
    pub fn notice(self, name: &str) -> Notice {
        let (what, alternative) = match self {
            Self::LeakSanitizer => {
                ("its LeakSanitizer", ", or set detect_leaks=0 in ASAN_OPTIONS or LSAN_OPTIONS")
            }
            Self::CallsPtrace => ("its own use of ptrace", ""),
        };
        Notice::new(
            format!("{name} is not sampled, because the ptrace back end could make {what} fail"),
            format!("use the perf back end (`sampcov doctor` says what that needs){alternative}"),
        )
    }
}

/// What is known of one process.
#[derive(Default)]
pub(super) struct SelfTracing {
    /// `Stat::image` when its program was examined.
    image: Option<(u64, u64)>,
    reason: Option<Reason>,
}

impl SelfTracing {
    /// Examines the program once for each `exec`.
    pub fn reason(&mut self, task: Task, image: (u64, u64)) -> Option<Reason> {
        if self.image.replace(image) != Some(image) {
            self.reason = examine(task);
        }
        self.reason
    }
}

/// Goes by the executable and the environment, as libraries may not have been loaded yet.
fn examine(task: Task) -> Option<Reason> {
    let path = |file| format!("/proc/{}/task/{}/{file}", task.pid, task.tid);
    let file = ReadCache::new(File::open(path("exe")).ok()?);
    let program = Program::parse(&file).ok()?;
    let environment = fs::read(path("environ")).unwrap_or_default();
    let environment = String::from_utf8_lossy(&environment);
    let preloaded = variable(&environment, "LD_PRELOAD");
    if has_sanitizer(&program) || SANITIZER_LIBRARIES.iter().any(|name| preloaded.contains(name)) {
        return detects_leaks(&environment).then_some(Reason::LeakSanitizer);
    }
    calls_ptrace(&program).then_some(Reason::CallsPtrace)
}

type Program<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

fn has_sanitizer(program: &Program) -> bool {
    let contains = |section, text: &[u8]| {
        let data = program.section_by_name(section).and_then(|section| section.data().ok());
        data.is_some_and(|data| memmem::find(data, text).is_some())
    };
    // A runtime that is linked in starts from this section, which few other programs have.
    let starts_early = program.section_by_name(".preinit_array").is_some();
    SANITIZER_SYMBOLS.iter().any(|name| contains(".dynstr", name))
        || SANITIZER_LIBRARIES.iter().any(|name| contains(".dynstr", name.as_bytes()))
        || (starts_early && contains(".rodata", SANITIZER_TEXT))
}

fn calls_ptrace(program: &Program) -> bool {
    // Reading each name on its own would take a system call for each symbol.
    let mentions_it = |section| {
        let names = program.section_by_name(section).and_then(|section| section.data().ok());
        names.is_some_and(|names| memmem::find(names, b"ptrace\0").is_some())
    };
    if program.section_by_name(".interp").is_some() {
        let mut imports = program.dynamic_symbols().filter(ObjectSymbol::is_undefined);
        mentions_it(".dynstr") && imports.any(|symbol| symbol.name_bytes() == Ok(b"ptrace"))
    } else {
        mentions_it(".strtab")
            && program.symbols().any(|symbol| symbol.name_bytes() == Ok(b"ptrace"))
    }
}

fn variable<'a>(environment: &'a str, name: &str) -> &'a str {
    let value = |entry: &'a str| entry.strip_prefix(name)?.strip_prefix('=');
    environment.split('\0').find_map(value).unwrap_or_default()
}

/// The runtime reads its options in this order, and the last one counts.
fn detects_leaks(environment: &str) -> bool {
    let options = ["ASAN_OPTIONS", "LSAN_OPTIONS"].map(|name| variable(environment, name));
    let options = options.iter().flat_map(|list| list.split([':', ',', ' ', '\t', '\n']));
    let setting = options.filter_map(|option| option.strip_prefix("detect_leaks=")).next_back();
    !matches!(setting, Some("0" | "no" | "false"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaks_are_detected_unless_the_last_option_says_no() {
        assert!(detects_leaks("HOME=/\0OLD_ASAN_OPTIONS=detect_leaks=0\0"));
        assert!(!detects_leaks("ASAN_OPTIONS=verbosity=1:detect_leaks=0\0"));
        assert!(detects_leaks("LSAN_OPTIONS=detect_leaks=1\0ASAN_OPTIONS=detect_leaks=false\0"));
    }
}
