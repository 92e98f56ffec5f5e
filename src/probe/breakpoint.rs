//! One hardware breakpoint, which fires a set number of times and is never enabled again.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;

use perf_event::events::{self, Event};
use perf_event::{Builder, Counter, Sampler};
use perf_event_open_sys::ioctls;

use crate::arch::address::RuntimeAddress;
use crate::capture::perf::{redirect, sample_builder};
use crate::os::process::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub address: RuntimeAddress,
    /// The kernel disarms the probe after this many hits.
    pub passes: u32,
    pub stack_bytes: u32,
}

/// Dropping it frees its debug register.
pub struct Breakpoint {
    _event: Counter,
}

impl Breakpoint {
    pub(super) fn alone(task: Task, request: Request, ring: &Sampler) -> io::Result<Self> {
        Self::arm(Self::builder(task, request).build()?, request, ring)
    }

    /// The leader must be off, so that the probe cannot fire before it has its limit.
    pub(super) fn in_group(task: Task, request: Request, leader: &mut Sampler) -> io::Result<Self> {
        // Opening it enabled spares the thread the interrupt that enabling it would take.
        let event = Self::builder(task, request).enabled(true).build_with_group(&mut *leader)?;
        Self::arm(event, request, leader)
    }

    fn builder(task: Task, request: Request) -> Builder<'static> {
        let event = events::Breakpoint::execute(request.address.0);
        let mut builder = builder(event, task, request.stack_bytes);
        builder.sample_period(1);
        builder
    }

    fn arm(event: Counter, request: Request, ring: &Sampler) -> io::Result<Self> {
        // A limit of 0 would be no limit.
        let passes = request.passes.max(1) as i32;
        redirect(&event, ring)?;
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
