//! sampcov's own memory.
#![allow(unsafe_code)]

/// Gives freed memory back to the kernel. glibc keeps what a thread has freed for that thread, so
/// the peaks of large jobs on different threads would add up.
pub fn release_freed() {
    #[cfg(target_env = "gnu")]
    // SAFETY: takes no pointer, and any thread may call it at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}
