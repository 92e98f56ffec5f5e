//! The registers of a thread that a tracer has stopped, and the changes that a tracer makes to them.

use nix::sys::ptrace;
use nix::unistd::Pid;

use super::logger::RED_ZONE;
use super::trap::Move;
use super::{Registers, system_call};
use crate::arch::address::RuntimeAddress;

/// Kernel-internal: restart the call, unless a signal handler runs, in which case give EINTR.
const ERESTARTNOHAND: i64 = 514;

#[derive(Clone, Copy)]
pub struct StoppedRegisters(libc::user_regs_struct);

impl StoppedRegisters {
    pub fn read(tid: Pid) -> nix::Result<Self> {
        ptrace::getregs(tid).map(Self)
    }

    pub fn write(&self, tid: Pid) -> nix::Result<()> {
        ptrace::setregs(tid, self.0)
    }

    /// Like `write`, for a thread that has the registers `before`. Most hits change only its `rip`.
    pub fn write_over(&self, before: Self, tid: Pid) -> nix::Result<()> {
        if self.0 != (libc::user_regs_struct { rip: self.0.rip, ..before.0 }) {
            return self.write(tid);
        }
        let offset =
            std::ptr::without_provenance_mut(std::mem::offset_of!(libc::user_regs_struct, rip));
        ptrace::write_user(tid, offset, self.0.rip as i64)
    }

    pub fn general(&self) -> Registers {
        Registers::from_ptrace(&self.0)
    }

    pub fn ip(&self) -> RuntimeAddress {
        RuntimeAddress(self.0.rip)
    }

    pub fn set_ip(&mut self, ip: RuntimeAddress) {
        self.0.rip = ip.0;
    }

    pub fn set_sp(&mut self, sp: RuntimeAddress) {
        self.0.rsp = sp.0;
    }

    /// Calls such as `epoll_wait` give EINTR after any stop, even for a signal that is ignored.
    /// This has such a call start over. `close` has done its work by then.
    pub fn restart_wait(&mut self) {
        let is_broken_off =
            |(number, result)| result == -i64::from(libc::EINTR) && number != libc::SYS_close;
        if system_call(&self.0).is_some_and(is_broken_off) {
            self.0.rax = -ERESTARTNOHAND as u64;
        }
    }

    /// The first three arguments of the system call that the thread is about to make, or is in.
    pub fn arguments(&self) -> [u64; 3] {
        [self.0.rdi, self.0.rsi, self.0.rdx]
    }

    /// The number and result of the system call that the thread is in. The result is `-ENOSYS`
    /// while it enters the call.
    pub fn system_call(&self) -> Option<(i64, i64)> {
        system_call(&self.0)
    }

    /// Carries out the instruction at the instruction pointer.
    pub fn run(&mut self, step: Move) {
        let r = &mut self.0;
        let general = [
            &mut r.rax, &mut r.rcx, &mut r.rdx, &mut r.rbx, &mut r.rsp, &mut r.rbp, &mut r.rsi,
            &mut r.rdi, &mut r.r8, &mut r.r9, &mut r.r10, &mut r.r11, &mut r.r12, &mut r.r13,
            &mut r.r14, &mut r.r15,
        ];
        let value = step.from.map_or(u64::MAX, |from| *general[usize::from(from)]);
        *general[usize::from(step.to)] = value & step.bits;
        r.rip += u64::from(step.length);
    }

    /// Registers with which the `syscall` instruction at `at` makes this call.
    pub fn for_call(mut self, at: RuntimeAddress, number: i64, arguments: &[u64]) -> Self {
        let r = &mut self.0;
        let registers = [&mut r.rdi, &mut r.rsi, &mut r.rdx, &mut r.r10, &mut r.r8, &mut r.r9];
        registers.into_iter().zip(arguments).for_each(|(register, &value)| *register = value);
        // With no `orig_rax`, the kernel does not try to restart a call that was under way.
        (self.0.rip, self.0.rax, self.0.orig_rax) = (at.0, number as u64, u64::MAX);
        self
    }

    /// What the last system call has returned.
    pub fn result(&self) -> u64 {
        self.0.rax
    }

    /// For a thread that stands in the `logger`.
    pub fn log_entry(&self) -> u64 {
        self.0.rdx
    }

    /// Room on the stack that the thread's code does not use, as it lies below the red zone.
    pub fn scratch(&self, bytes: usize) -> RuntimeAddress {
        RuntimeAddress(self.0.rsp.wrapping_sub(u64::from(RED_ZONE) + bytes as u64) & !15)
    }
}
