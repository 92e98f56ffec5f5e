//! The two BPF requests that `aya` has no call for: loading bare instructions, and linking them to
//! many uprobes at once.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem};

use aya_obj::generated::{bpf_attach_type, bpf_attr, bpf_cmd, bpf_insn, bpf_prog_type};

use crate::arch::address::FileOffset;

const ATTACH_TYPE: u32 = bpf_attach_type::BPF_TRACE_UPROBE_MULTI as u32;

/// One uprobe, and the number that its hits carry.
#[derive(Clone, Copy)]
pub struct Uprobe {
    pub offset: FileOffset,
    pub cookie: u64,
}

pub fn load(instructions: &[bpf_insn]) -> io::Result<OwnedFd> {
    let mut attributes = no_attributes();
    // SAFETY: each member of the union is valid when all zeros.
    let program = unsafe { &mut attributes.__bindgen_anon_3 };
    program.prog_type = bpf_prog_type::BPF_PROG_TYPE_KPROBE as u32;
    program.expected_attach_type = ATTACH_TYPE;
    (program.insns, program.insn_cnt) = (instructions.as_ptr() as u64, instructions.len() as u32);
    program.license = c"MIT OR Apache-2.0".as_ptr() as u64;
    // SAFETY: the instructions and the licence outlive the call.
    unsafe { request(bpf_cmd::BPF_PROG_LOAD, &attributes) }
}

/// Plants the uprobes in one process's mappings of `file`, until the link is closed.
pub fn link(
    program: BorrowedFd,
    file: BorrowedFd,
    pid: i32,
    uprobes: &[Uprobe],
) -> io::Result<OwnedFd> {
    // The kernel takes 0 for every process on the machine.
    assert_ne!(pid, 0);
    let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let (offsets, cookies): (Vec<u64>, Vec<u64>) =
        uprobes.iter().map(|uprobe| (uprobe.offset.0, uprobe.cookie)).unzip();
    let mut attributes = no_attributes();
    // SAFETY: each member of the unions is valid when all zeros.
    let (link, many) = unsafe {
        let link = &mut attributes.link_create;
        (&mut link.__bindgen_anon_1, &mut link.__bindgen_anon_3.uprobe_multi)
    };
    link.prog_fd = program.as_raw_fd() as u32;
    (many.path, many.pid, many.cnt) = (path.as_ptr() as u64, pid as u32, uprobes.len() as u32);
    (many.offsets, many.cookies) = (offsets.as_ptr() as u64, cookies.as_ptr() as u64);
    attributes.link_create.attach_type = ATTACH_TYPE;
    // SAFETY: the path and both lists outlive the call, and the lists have the stated length.
    unsafe { request(bpf_cmd::BPF_LINK_CREATE, &attributes) }
}

fn no_attributes() -> bpf_attr {
    // SAFETY: it holds only numbers, and the kernel wants the unused ones to be zero.
    unsafe { mem::zeroed() }
}

/// # Safety
/// The addresses in `attributes` must be valid, and the command must return a descriptor.
unsafe fn request(command: bpf_cmd, attributes: &bpf_attr) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches for the addresses, and the descriptor is new.
    unsafe {
        let result =
            libc::syscall(libc::SYS_bpf, command as u32, attributes, size_of::<bpf_attr>());
        Ok(OwnedFd::from_raw_fd(nix::Error::result(result)? as i32))
    }
}
