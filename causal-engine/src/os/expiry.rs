//! The timers that the kernel keeps for the program.

use super::{Outcome, fetch, nanos, pending_signals, syscall, to_timespec};
use crate::{MICROSECOND, Nanos, SECOND};
use libc::{c_int, c_long, itimerspec, itimerval, timeval};

/// What is asked of the kernel to set a timer anew.
pub(crate) const CALLS: [c_long; 7] = [
    libc::SYS_getitimer,
    libc::SYS_setitimer,
    libc::SYS_timer_gettime,
    libc::SYS_timerfd_gettime,
    libc::SYS_timerfd_settime,
    libc::SYS_poll,
    libc::SYS_preadv2,
];

/// A timer, as the kernel knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handle {
    /// One of the three of `setitimer`. The first is that of `alarm` too.
    Interval(c_int),
    /// A POSIX timer.
    Posix(c_int),
    /// A timerfd.
    Descriptor(c_int),
}

/// A timer's next expiry, or 0 for none, and its period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Setting {
    /// From now, unless it is said to be absolute.
    pub value: Nanos,
    /// 0 if it expires once.
    pub interval: Nanos,
}

/// A `timeval` in nanoseconds.
pub fn nanos_of_timeval(time: &timeval) -> Nanos {
    (time.tv_sec.max(0) as Nanos)
        .saturating_mul(SECOND)
        .saturating_add((time.tv_usec.max(0) as Nanos).saturating_mul(MICROSECOND))
}

/// Nanoseconds as a `timeval`, rounded up.
pub fn to_timeval(time: Nanos) -> timeval {
    let time = time.div_ceil(MICROSECOND);
    timeval { tv_sec: (time / 1_000_000) as _, tv_usec: (time % 1_000_000) as _ }
}

impl From<itimerspec> for Setting {
    fn from(setting: itimerspec) -> Setting {
        Setting { value: nanos(&setting.it_value), interval: nanos(&setting.it_interval) }
    }
}

impl From<Setting> for itimerspec {
    fn from(setting: Setting) -> itimerspec {
        itimerspec { it_value: to_timespec(setting.value), it_interval: to_timespec(setting.interval) }
    }
}

impl From<itimerval> for Setting {
    fn from(setting: itimerval) -> Setting {
        Setting { value: nanos_of_timeval(&setting.it_value), interval: nanos_of_timeval(&setting.it_interval) }
    }
}

impl From<Setting> for itimerval {
    fn from(setting: Setting) -> itimerval {
        itimerval { it_value: to_timeval(setting.value), it_interval: to_timeval(setting.interval) }
    }
}

impl Handle {
    /// How it stands.
    pub fn get(self) -> Outcome<Setting> {
        // SAFETY: each call writes one such structure.
        unsafe {
            let get = |number, id: c_int| fetch::<itimerspec, 2>(number, |old| [id as usize, old]).map(Setting::from);
            match self {
                Handle::Interval(which) => {
                    fetch::<itimerval, 2>(libc::SYS_getitimer, |old| [which as usize, old]).map(Setting::from)
                }
                Handle::Posix(id) => get(libc::SYS_timer_gettime, id),
                Handle::Descriptor(fd) => get(libc::SYS_timerfd_gettime, fd),
            }
        }
    }

    /// Sets it, and returns how it stood. An interval timer is never absolute.
    pub fn swap(self, new: Setting, is_absolute: bool) -> Outcome<Setting> {
        let (exact, rounded) = (itimerspec::from(new), itimerval::from(new));
        // SAFETY: each call reads one such structure, and writes one.
        unsafe {
            let swap = |number, id: c_int| {
                fetch::<itimerspec, 4>(number, |old| [id as usize, is_absolute.into(), &raw const exact as usize, old])
                    .map(Setting::from)
            };
            match self {
                Handle::Interval(which) => {
                    fetch::<itimerval, 3>(libc::SYS_setitimer, |old| [which as usize, &raw const rounded as usize, old])
                        .map(Setting::from)
                }
                Handle::Posix(id) => swap(libc::SYS_timer_settime, id),
                Handle::Descriptor(fd) => swap(libc::SYS_timerfd_settime, fd),
            }
        }
    }
}

/// Takes the expiries of a timerfd that the program has not read, without blocking. Where the kernel cannot do that, any
/// number counts as one.
pub(crate) fn take_expiries(fd: c_int) -> u64 {
    let mut entry = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    let mut count = 0u64;
    let buffer = libc::iovec { iov_base: (&raw mut count).cast(), iov_len: 8 };
    let flags = if super::sockets::never_blocks(fd) { 0 } else { libc::RWF_NOWAIT as usize };
    // SAFETY: the calls write only to the entry and the count.
    unsafe {
        if syscall(libc::SYS_poll, [&raw mut entry as usize, 1, 0]) != Ok(1) {
            return 0;
        }
        match syscall(libc::SYS_preadv2, [fd as usize, &raw const buffer as usize, 1, usize::MAX, 0, flags]) {
            Ok(_) | Err(libc::EAGAIN) => count,
            Err(_) => 1,
        }
    }
}

/// Whether `signal` is on its way to the process. The calling thread must have it blocked.
pub(crate) fn is_pending(signal: c_int) -> bool {
    signal > 0 && pending_signals() & super::bit(signal) != 0
}

/// The ID of the latest POSIX timer whose period is `interval`. The kernel hands them out in order.
pub fn find_posix_timer(interval: Nanos) -> Option<c_int> {
    // SAFETY: zeroes are a valid `sigevent`. The first call reads that and writes one ID, and the second touches no memory.
    let next = unsafe {
        let mut event: libc::sigevent = std::mem::zeroed();
        event.sigev_notify = libc::SIGEV_NONE;
        let clock = libc::CLOCK_MONOTONIC as usize;
        let id: c_int = fetch(libc::SYS_timer_create, |id| [clock, &raw const event as usize, id]).ok()?;
        let _ = syscall(libc::SYS_timer_delete, [id as usize]);
        id
    };
    (0..next).rev().take(1024).find(|&id| Handle::Posix(id).get().is_ok_and(|setting| setting.interval == interval))
}
