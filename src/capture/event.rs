//! What every back end reports.

use crate::arch::Registers;
use crate::arch::address::RuntimeAddress;
use crate::os::process::{Mapping, Task};

/// Events come in order of time, so a sample follows the mapping that it lies in.
#[derive(Debug)]
pub enum Event {
    Sample(Sample),
    /// Executable memory, which replaces whatever was mapped at those addresses.
    Mapped {
        pid: i32,
        mapping: Mapping,
    },
    /// A new thread or process, which starts with its parent's name and mappings.
    Forked {
        parent: Task,
        child: Task,
    },
    /// The process replaced its program. Its new mappings follow.
    Executed {
        pid: i32,
    },
    /// Also announces each thread that exists at the attach.
    Named {
        task: Task,
        name: String,
    },
    Exited(Task),
    /// Each change of mappings up to this time has been reported, except in unfollowed processes.
    Confirmed {
        time: u64,
    },
    /// Changes of the process's mappings may have gone unreported since the last `Confirmed`, and
    /// may do so from now on.
    Unfollowed {
        pid: i32,
    },
    /// From this time on, the process's reported mappings can be trusted again.
    Followed {
        pid: i32,
        since: u64,
    },
}

/// The state of a thread just before an instruction. Holds secrets, so it is never saved.
#[derive(Clone, Debug)]
pub struct Sample {
    pub task: Task,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    pub cause: Cause,
    pub registers: Registers,
    /// Memory from the stack pointer upward.
    pub stack: Vec<u8>,
    /// If the thread was in the kernel: the kernel's frames, innermost first. The registers and the
    /// stack are then as the thread left user code.
    pub kernel: Vec<RuntimeAddress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The thread ran, and the sample stands for this much of its time.
    Running { nanos: u64 },
    /// The thread was blocked, or had no CPU, for this long. The time may be zero.
    Waiting { nanos: u64 },
    /// A probe fired. It stands for no time.
    Probe,
}
