//! The perf event of a thread: a clock that signals it.

use super::{Outcome, close, fcntl, syscall};
use crate::Nanos;
use libc::c_int;
use perf_event_open_sys::bindings as abi;
use std::os::fd::{FromRawFd, OwnedFd};

// From <fcntl.h>; the libc crate lacks them for glibc.
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: usize = 15;
const F_OWNER_TID: c_int = 0;

fn open(period: Nanos) -> Outcome<c_int> {
    let mut attributes = abi::perf_event_attr {
        type_: abi::PERF_TYPE_SOFTWARE,
        size: size_of::<abi::perf_event_attr>() as u32,
        config: abi::PERF_COUNT_SW_TASK_CLOCK.into(),
        ..Default::default()
    };
    // Also as root: a signal raised in kernel mode would cut reads short.
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    attributes.__bindgen_anon_1.sample_period = period;
    let mut open = |ends_at_exec| {
        attributes.set_remove_on_exec(ends_at_exec);
        let arguments = [&raw mut attributes as usize, 0, usize::MAX, usize::MAX, abi::PERF_FLAG_FD_CLOEXEC as usize];
        // SAFETY: the call reads the attributes, and at most corrects their size field.
        unsafe { syscall(libc::SYS_perf_event_open, arguments) }.map(|fd| fd as c_int)
    };
    // A child's copy of the descriptor keeps the event alive. Linux knows the flag from 5.13 on.
    open(1).or_else(|errno| if errno == libc::EINVAL { open(0) } else { Err(errno) })
}

/// Opens a clock that sends `signal` to the calling thread, `tid`, whenever `period` of its CPU time ends in user
/// mode.
pub fn open_clock(tid: u32, signal: c_int, period: Nanos) -> Outcome<c_int> {
    let fd = open(period)?;
    let owner = [F_OWNER_TID, tid as c_int];
    // SAFETY: the call reads one `f_owner_ex`, which is two ints.
    unsafe { syscall(libc::SYS_fcntl, [fd as usize, F_SETOWN_EX, &raw const owner as usize]) }
        .and_then(|_| fcntl(fd, F_SETSIG, signal as usize))
        .and_then(|_| fcntl(fd, libc::F_SETFL, libc::O_ASYNC as usize))
        .map(|_| fd)
        .inspect_err(|_| close(fd))
}

/// Opens an event that counts nothing. Unless one is open somewhere, the kernel keeps the next thread that opens one waiting for
/// tens of milliseconds, while it turns its scheduler's hooks on.
pub fn keep_ready() -> Option<OwnedFd> {
    // SAFETY: the descriptor is new, and nothing else has it.
    open(0).ok().inspect(|&fd| set_running(fd, false)).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Restarts a clock with another period. Fails harmlessly on a descriptor that is not a perf event.
pub fn set_period(fd: c_int, period: Nanos) -> Outcome<()> {
    // SAFETY: the call only reads `period`.
    unsafe { syscall(libc::SYS_ioctl, [fd as usize, abi::PERIOD as usize, &raw const period as usize]) }.map(drop)
}

/// Resumes a clock, and has it stop after `signals` more. The last of them has the code `POLL_HUP`.
pub fn allow(fd: c_int, signals: usize) {
    // SAFETY: the call touches no memory.
    let _ = unsafe { syscall(libc::SYS_ioctl, [fd as usize, abi::REFRESH as usize, signals]) };
}

/// Stops or resumes a clock.
pub fn set_running(fd: c_int, running: bool) {
    let request = if running { abi::ENABLE } else { abi::DISABLE };
    // SAFETY: the call touches no memory.
    let _ = unsafe { syscall(libc::SYS_ioctl, [fd as usize, request as usize, 0]) };
}

/// The kernel's number for the event behind a descriptor.
pub fn event_id(fd: c_int) -> Outcome<u64> {
    // SAFETY: the call writes one word.
    unsafe { super::fetch(libc::SYS_ioctl, |id| [fd as usize, abi::ID as usize, id]) }
}
