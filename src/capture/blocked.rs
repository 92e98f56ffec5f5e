//! Samples of threads that are not running, taken from outside.

use std::io::IoSliceMut;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use super::{Cause, MAX_STACK_BYTES, Sample};
use crate::arch::address::RuntimeAddress;
use crate::arch::{self, Registers};
use crate::os::clock::now;
use crate::os::process::{Schedule, Task};

/// Most stacks fit in a first read of this size.
const SHALLOW_STACK_BYTES: usize = 16 << 10;

/// Samples a blocked thread without waking it. `None` if it runs, is gone or may not be read.
pub fn blocked_sample(task: Task) -> Option<Sample> {
    let before = Schedule::read(task)?;
    // "running", or the call's number (-1 for none), its arguments, and then these two.
    let line = task.read_line("syscall")?;
    let mut fields = line.rsplit(' ');
    let mut address = || u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
    let (ip, sp) = (RuntimeAddress(address()?), RuntimeAddress(address()?));
    let sample = complete(task, Registers::at(ip, sp), !line.starts_with('-'))?;
    // If the thread ran meanwhile, the stack does not belong to these registers.
    (Schedule::read(task)? == before).then_some(sample)
}

/// Adds the stack to the registers of a thread that stands still.
pub(super) fn complete(task: Task, mut registers: Registers, in_call: bool) -> Option<Sample> {
    let (ip, sp) = (registers.ip()?, registers.sp()?);
    if in_call {
        // The instruction after the call may never run. After `exec`, there is no call before `ip`.
        let call = ip - arch::SYSCALL_INSTRUCTION.len() as u64;
        if read_memory(task, call, arch::SYSCALL_INSTRUCTION.len())? != arch::SYSCALL_INSTRUCTION {
            return None;
        }
        registers.set(Registers::INSTRUCTION_POINTER, Some(call.0));
    }
    let read = |bytes| Some(arch::used_stack(sp, &read_memory(task, sp, bytes)?).to_vec());
    let mut stack = read(SHALLOW_STACK_BYTES)?;
    if stack.len() == SHALLOW_STACK_BYTES {
        stack = read(MAX_STACK_BYTES as usize)?;
    }
    Some(Sample {
        task,
        time: now(),
        cause: Cause::Waiting { nanos: 0 },
        registers,
        stack,
        kernel: Vec::new(),
    })
}

/// Reads up to the first page that is not mapped.
fn read_memory(task: Task, start: RuntimeAddress, len: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; len];
    let remote = [RemoteIoVec { base: start.0 as usize, len }];
    let local = &mut [IoSliceMut::new(&mut bytes)];
    let read = process_vm_readv(Pid::from_raw(task.tid), local, &remote).ok()?;
    bytes.truncate(read);
    Some(bytes)
}

/// Whether the kernel lets sampcov read the memory of this thread's process.
pub fn may_read_memory(task: Task) -> bool {
    let remote = [RemoteIoVec { base: 0, len: 1 }];
    let result =
        process_vm_readv(Pid::from_raw(task.tid), &mut [IoSliceMut::new(&mut [0])], &remote);
    !matches!(result, Err(nix::Error::EPERM | nix::Error::EACCES | nix::Error::ENOSYS))
}
