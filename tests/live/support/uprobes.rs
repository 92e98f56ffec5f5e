//! Shows how far `attach --exact` has got.

use std::fs;

use super::Running;

/// How many links of uprobes a process has open.
pub fn uprobe_links(sampcov: &Running) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", sampcov.pid())).unwrap();
    let files = descriptors.flatten().filter_map(|entry| fs::read_link(entry.path()).ok());
    files.filter(|file| file.to_string_lossy().replace('-', "_") == "anon_inode:bpf_link").count()
}
