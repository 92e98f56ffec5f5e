//! A process that turns each scout off in time, even if sampcov is stopped.
//!
//! The kernel cannot safely put a limit on a timer. Left on, a scout would take most of the time of
//! a thread that gets busy.
#![allow(unsafe_code)]

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, recvmsg,
    sendmsg, socketpair,
};
use nix::unistd::{self, ForkResult, Pid};
use perf_event::Counter;
use perf_event_open_sys::ioctls;

use crate::capture;

pub struct Warden {
    /// Each message is a time, with the event that is to be off from then on.
    orders: OwnedFd,
    pid: Pid,
}

impl Warden {
    /// Call it early: the warden keeps a copy of the memory that sampcov has by then.
    pub fn start() -> io::Result<Self> {
        let (orders, theirs) =
            socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
        // SAFETY: the child takes no lock but the allocator's, which the C library resets for it.
        match unsafe { unistd::fork() }? {
            ForkResult::Parent { child } => Ok(Self { orders, pid: child }),
            ForkResult::Child => {
                _ = withdraw(&theirs).and_then(|()| serve());
                // SAFETY: ends the child without running the parent's exit handlers.
                unsafe { libc::_exit(0) }
            }
        }
    }

    /// Has the event turned off at this time, which must be no earlier than that of the last call.
    pub(super) fn end_at(&self, time: u64, event: &Counter) -> io::Result<()> {
        let (time, event) = (time.to_ne_bytes(), [event.as_raw_fd()]);
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        let rights = [ControlMessage::ScmRights(&event)];
        sendmsg::<()>(self.orders.as_raw_fd(), &[IoSlice::new(&time)], &rights, flags, None)?;
        Ok(())
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        // Until it is reaped, the pid is the warden's. Both fail only if it is gone.
        _ = kill(self.pid, Signal::SIGKILL);
        _ = nix::sys::wait::waitpid(self.pid, None);
    }
}

/// Leaves the warden out of whatever stops sampcov's job, with its orders as its one descriptor.
fn withdraw(orders: &OwnedFd) -> nix::Result<()> {
    SigSet::all().thread_block()?;
    unistd::setsid()?;
    nix::sys::prctl::set_name(c"scout-warden")?;
    unistd::dup2_stdin(orders)?;
    // SAFETY: the child never returns to the code that owns these descriptors.
    nix::Error::result(unsafe { libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) }).map(drop)
}

/// Returns once sampcov is gone and all its orders are carried out.
fn serve() -> nix::Result<()> {
    let mut rights = nix::cmsg_space!(i32);
    loop {
        let mut time = [0; 8];
        let mut parts = [IoSliceMut::new(&mut time)];
        let order = recvmsg::<()>(0, &mut parts, Some(&mut rights), MsgFlags::empty())?;
        let Some(ControlMessageOwned::ScmRights(events)) = order.cmsgs()?.next() else {
            return Ok(());
        };
        let left = u64::from_ne_bytes(time).saturating_sub(capture::now());
        std::thread::sleep(Duration::from_nanos(left));
        for event in events {
            // SAFETY: the descriptor is a perf event that nothing else owns, and no pointer is passed.
            unsafe { ioctls::DISABLE(OwnedFd::from_raw_fd(event).as_raw_fd(), 0) };
        }
    }
}
