//! Sets up the allocator, and turns a lack of memory into a message.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::num::NonZero;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{panic, ptr, thread};

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

/// Under a limit on memory, analysis gets one thread for each this many bytes of it.
const BYTES_PER_THREAD: u64 = 64 << 20;
/// A crash with less than this left to map is put down to the limit. It exceeds a thread's stack.
const HEADROOM_BYTES: usize = 4 << 20;
/// Needed at the start, for threads. The error for one that cannot start does not tell the cause.
const STARTING_BYTES: usize = 32 << 20;

static EXIT_STATUS: AtomicI32 = AtomicI32::new(1);

#[global_allocator]
static ALLOCATOR: ExitOnFailure = ExitOnFailure;

/// Must be called before any thread is started.
pub fn configure_allocator() {
    #[cfg(target_env = "gnu")]
    // SAFETY: this only sets parameters of the allocator, and no other thread runs yet.
    unsafe {
        // Large blocks go back to the kernel when they are freed. By default glibc soon keeps them,
        // and reading a large binary leaves a third of its peak behind.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
        if limit().is_some() {
            // Otherwise glibc reserves 64 MiB for each thread, and `ulimit -v` counts that.
            libc::mallopt(libc::M_ARENA_MAX, 1);
        }
    }
}

/// The lower of `ulimit -v` and `ulimit -d`, in bytes.
fn limit() -> Option<u64> {
    let limits = [Resource::RLIMIT_AS, Resource::RLIMIT_DATA].map(getrlimit);
    limits.into_iter().flatten().map(|(soft, _)| soft).min().filter(|&it| it != RLIM_INFINITY)
}

/// Has a lack of memory end sampcov with a message and `exit_status`. This may start threads.
pub fn live_within_limits(exit_status: u8) {
    EXIT_STATUS.store(exit_status.into(), Ordering::Relaxed);
    let Some(limit) = limit() else { return };

    // Thread stacks and the C libraries do not use Rust's allocator. They panic or abort.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        exit_if_exhausted();
        report(info);
    }));
    // SAFETY: the handler makes only system calls.
    _ = unsafe { signal_hook::low_level::register(libc::SIGABRT, exit_if_exhausted) };

    let cpus = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = ((limit / BYTES_PER_THREAD) as usize).clamp(1, cpus);
    if rayon::ThreadPoolBuilder::new().num_threads(threads).build_global().is_err() {
        exit_if_exhausted();
    }
    exit_without_room_for(STARTING_BYTES);
}

fn exit_if_exhausted() {
    exit_without_room_for(HEADROOM_BYTES);
}

fn exit_without_room_for(bytes: usize) {
    let (access, flags) = (libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, and is never used.
    unsafe {
        match libc::mmap(ptr::null_mut(), bytes, access, flags, -1, 0) {
            libc::MAP_FAILED => exit_out_of_memory(),
            mapping => _ = libc::munmap(mapping, bytes),
        }
    }
}

fn exit_out_of_memory() -> ! {
    let message = "sampcov: out of memory; raise the limit (`ulimit -v` or `ulimit -d`), or narrow \
                   the scope with --module. Any target runs on, and its last checkpoint stays\n";
    // SAFETY: `message` outlives the call. Neither call allocates or takes a lock.
    unsafe {
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
        libc::_exit(EXIT_STATUS.load(Ordering::Relaxed))
    }
}

/// The system's allocator. Where that fails, Rust would abort and dump core.
struct ExitOnFailure;

fn or_exit(block: *mut u8) -> *mut u8 {
    if block.is_null() { exit_out_of_memory() } else { block }
}

// SAFETY: each method returns what `System` does for the same arguments, or does not return.
unsafe impl GlobalAlloc for ExitOnFailure {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees are those that `System` needs.
        or_exit(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        or_exit(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        or_exit(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
