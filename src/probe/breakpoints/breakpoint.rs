//! One hardware breakpoint, which fires a set number of times and is never enabled again.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;

use perf_event::events::{self, Event};
use perf_event::{Builder, Counter, Sampler};
use perf_event_open_sys::ioctls;

use crate::capture::perf::{redirect, sample_builder};
use crate::os::process::Task;
use crate::probe::Request;

/// Dropping it frees its debug register.
pub(super) struct Breakpoint {
    _event: Counter,
}

impl Breakpoint {
    /// The leader must be off, so that the breakpoint cannot fire before it has its limit.
    pub fn open(task: Task, request: Request, leader: &mut Sampler) -> io::Result<Self> {
        let execution = events::Breakpoint::execute(request.address.0);
        let mut builder = builder(execution, task, request.stack_bytes);
        // Opening it enabled spares the thread the interrupt that enabling it would take.
        let event = builder.sample_period(1).enabled(true).build_with_group(&mut *leader)?;
        redirect(&event, leader)?;
        // A limit of 0 would be no limit.
        let passes = request.passes.max(1) as i32;
        // SAFETY: the descriptor is an open perf event, and no pointer is passed.
        nix::Error::result(unsafe { ioctls::REFRESH(event.as_raw_fd(), passes) })?;
        Ok(Self { _event: event })
    }
}

/// A disabled event on one thread, which `exec` removes: its address would mean other code then.
pub(super) fn builder(event: impl Event, task: Task, stack_bytes: u32) -> Builder<'static> {
    let mut builder = Builder::new(event);
    sample_builder(&mut builder, stack_bytes);
    builder.observe_pid(task.tid).any_cpu().enabled(false).remove_on_exec(true);
    builder
}
