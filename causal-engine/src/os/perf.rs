//! The two perf events of a thread: a clock that signals it, and a log of its context switches.
//!
//! They are separate because, from Linux 6.10, a ring that fills past its watermark signals the event's owner. A
//! signal caused by a switch record would interrupt the very wait that it records.
//!
//! A mapping keeps each event alive, so neither needs a descriptor, and a program may close them all.

use super::{Outcome, PAGE, close, fcntl, map_shared, syscall, unmap};
use crate::Nanos;
use libc::c_int;
use perf_event_open_sys::bindings as abi;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

// From <fcntl.h>; the libc crate lacks them for glibc.
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: usize = 15;
const F_OWNER_TID: c_int = 0;

fn open(config: u32, describe: impl FnOnce(&mut abi::perf_event_attr)) -> Outcome<c_int> {
    let mut attributes = abi::perf_event_attr {
        type_: abi::PERF_TYPE_SOFTWARE,
        size: size_of::<abi::perf_event_attr>() as u32,
        config: config.into(),
        ..Default::default()
    };
    // Also as root: a signal raised in kernel mode would cut reads short.
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    describe(&mut attributes);
    let arguments = [&raw mut attributes as usize, 0, usize::MAX, usize::MAX, abi::PERF_FLAG_FD_CLOEXEC as usize];
    // SAFETY: the call reads the attributes, and at most corrects their size field.
    unsafe { syscall(libc::SYS_perf_event_open, arguments) }.map(|fd| fd as c_int)
}

/// Opens a clock that sends `signal` to the calling thread, `tid`, whenever `period` of its CPU time ends in user
/// mode.
pub fn open_clock(tid: u32, signal: c_int, period: Nanos) -> Outcome<c_int> {
    let fd = open(abi::PERF_COUNT_SW_TASK_CLOCK, |attributes| attributes.__bindgen_anon_1.sample_period = period)?;
    let owner = [F_OWNER_TID, tid as c_int];
    // SAFETY: the call reads one `f_owner_ex`, which is two ints.
    unsafe { syscall(libc::SYS_fcntl, [fd as usize, F_SETOWN_EX, &raw const owner as usize]) }
        .and_then(|_| fcntl(fd, F_SETSIG, signal as usize))
        .and_then(|_| fcntl(fd, libc::F_SETFL, libc::O_ASYNC as usize))
        .map(|_| fd)
        .inspect_err(|_| close(fd))
}

/// Restarts a clock with another period. Fails harmlessly on a descriptor that is not a perf event.
pub fn set_period(fd: c_int, period: Nanos) -> Outcome<()> {
    // SAFETY: the call only reads `period`.
    unsafe { syscall(libc::SYS_ioctl, [fd as usize, abi::PERIOD as usize, &raw const period as usize]) }.map(drop)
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

/// Keeps an event alive without its descriptor. `fork` does not copy it.
#[derive(Clone, Copy, Debug)]
pub struct Anchor(NonNull<u8>);

impl Anchor {
    /// Maps the event's control page alone, which counts as locked memory.
    pub fn new(fd: c_int) -> Outcome<Anchor> {
        map_shared(fd, PAGE).map(Anchor)
    }

    /// Lets the event go.
    ///
    /// # Safety
    /// Once only, and in the process that made it.
    pub unsafe fn release(self) {
        // SAFETY: nothing reads the page.
        unsafe { unmap(self.0, PAGE) }
    }
}

/// The calling thread left or got a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    /// It blocked.
    Blocked(Nanos),
    /// It was preempted.
    Preempted(Nanos),
    /// It ran again.
    Resumed(Nanos),
    /// The log overflowed.
    Lost,
}

/// The context switches of the thread that opened it. `fork` does not copy it.
#[derive(Debug)]
pub struct SwitchLog(NonNull<u8>);

impl SwitchLog {
    /// Starts logging. All signals must be blocked.
    pub fn open() -> Outcome<SwitchLog> {
        super::descriptors::borrowing(Self::open_and_map)
    }

    fn open_and_map() -> Outcome<SwitchLog> {
        let fd = open(abi::PERF_COUNT_SW_DUMMY, |attributes| {
            attributes.sample_type = abi::PERF_SAMPLE_TIME.into();
            attributes.clockid = libc::CLOCK_MONOTONIC;
            attributes.set_use_clockid(1);
            attributes.set_context_switch(1);
            attributes.set_sample_id_all(1);
        })?;
        let region = map_shared(fd, 2 * PAGE);
        close(fd);
        region.map(SwitchLog)
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: callers pass aligned offsets within the two pages, which stay mapped until `close`.
        unsafe { self.0.add(offset).cast().as_ref() }
    }

    fn tail(&self) -> &AtomicU64 {
        self.word(std::mem::offset_of!(abi::perf_event_mmap_page, data_tail))
    }

    /// Whether every switch so far has been read.
    pub fn is_empty(&self) -> bool {
        self.word(std::mem::offset_of!(abi::perf_event_mmap_page, data_head)).load(Acquire) <= self.tail().load(Relaxed)
    }

    /// The oldest switch not yet read.
    pub fn pop(&mut self) -> Option<Switch> {
        if self.is_empty() {
            return None;
        }
        let position = self.tail().load(Relaxed);
        let data = |index: u64| self.word(PAGE + (position / 8 + index) as usize % (PAGE / 8) * 8).load(Relaxed);
        let (header, time) = (data(0), data(1));
        self.tail().store(position + (header >> 48).max(8), Release);
        let flags = (header >> 32) as u16 as u32;
        Some(match header as u32 {
            abi::PERF_RECORD_SWITCH if flags & abi::PERF_RECORD_MISC_SWITCH_OUT == 0 => Switch::Resumed(time),
            abi::PERF_RECORD_SWITCH if flags & abi::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0 => Switch::Preempted(time),
            abi::PERF_RECORD_SWITCH => Switch::Blocked(time),
            _ => Switch::Lost,
        })
    }

    /// Stops logging. In a forked child, forget the log instead.
    pub fn close(self) {
        // SAFETY: `self` was the only reference.
        unsafe { unmap(self.0, 2 * PAGE) }
    }
}
