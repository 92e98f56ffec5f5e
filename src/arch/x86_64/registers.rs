//! A thread's registers, and their layouts in perf, ptrace and DWARF.

use gimli::{Register, X86_64};

use crate::arch::address::RuntimeAddress;

/// Sixteen general registers and the instruction pointer by DWARF number, then the flags.
const COUNT: usize = 18;
const FLAGS: Register = Register(17);

/// The registers of `Registers::PERF_MASK`, in the order in which perf reports them.
const PERF_ORDER: [Register; COUNT] = {
    use X86_64 as R;
    let low = [R::RAX, R::RBX, R::RCX, R::RDX, R::RSI, R::RDI, R::RBP, R::RSP, R::RA, FLAGS];
    let mut order = [FLAGS; COUNT];
    let mut at = 0;
    while at < COUNT {
        order[at] = if at < low.len() { low[at] } else { Register(at as u16 - 2) };
        at += 1;
    }
    order
};

/// Register values, any of which may be unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    values: [u64; COUNT],
    known: u32,
}

impl Registers {
    /// The value for `sample_regs_user`.
    pub const PERF_MASK: u64 = 0xff_03ff;
    pub const INSTRUCTION_POINTER: Register = X86_64::RA;
    pub const STACK_POINTER: Register = X86_64::RSP;
    pub const FRAME_POINTER: Register = X86_64::RBP;

    /// Only the two registers that the kernel shows of a blocked thread.
    pub fn at(ip: RuntimeAddress, sp: RuntimeAddress) -> Self {
        let mut registers = Self::default();
        registers.set(Self::INSTRUCTION_POINTER, Some(ip.0));
        registers.set(Self::STACK_POINTER, Some(sp.0));
        registers
    }

    /// From the values of a perf sample that was asked for with `PERF_MASK`.
    pub fn from_perf(values: &[u64]) -> Self {
        let mut registers = Self::default();
        for (&register, &value) in PERF_ORDER.iter().zip(values) {
            registers.set(register, Some(value));
        }
        registers
    }

    pub fn from_ptrace(r: &libc::user_regs_struct) -> Self {
        Self::from_perf(&[
            r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip, r.eflags, r.r8, r.r9,
            r.r10, r.r11, r.r12, r.r13, r.r14, r.r15,
        ])
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        let index = usize::from(register.0);
        self.values.get(index).copied().filter(|_| self.known >> index & 1 == 1)
    }

    /// Registers that are not tracked, such as vector registers, are ignored.
    pub fn set(&mut self, register: Register, value: Option<u64>) {
        let index = usize::from(register.0);
        if let Some(slot) = self.values.get_mut(index) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << index) | u32::from(value.is_some()) << index;
        }
    }

    pub fn ip(&self) -> Option<RuntimeAddress> {
        self.get(Self::INSTRUCTION_POINTER).map(RuntimeAddress)
    }

    pub fn sp(&self) -> Option<RuntimeAddress> {
        self.get(Self::STACK_POINTER).map(RuntimeAddress)
    }

    /// For a thread in the kernel. A fault, unlike an interrupt or a system call, saves the flags
    /// with the resume flag set.
    pub fn may_be_at_fault(&self) -> bool {
        const RESUME: u64 = 1 << 16;
        self.flags().is_none_or(|flags| flags & RESUME != 0)
    }

    pub fn flags(&self) -> Option<u64> {
        self.get(FLAGS)
    }
}
