//! How the C library's allocator treats large blocks.
#![allow(unsafe_code)]

/// Has large blocks go back to the kernel when they are freed. By default glibc soon keeps them in
/// the arena of the thread that used them, and reading a large binary leaves a third of its peak behind.
pub fn return_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: this only sets a parameter of the allocator, and no other thread runs yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}
