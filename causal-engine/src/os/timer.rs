//! A timer on a thread's CPU time. It fires at the kernel's tick, and signals only on the way back to user mode, so
//! it interrupts no system call.

use super::{Outcome, fetch, read_clock, syscall, to_timespec};
use crate::Nanos;
use libc::c_int;

/// The `si_value` of the engine's timers.
pub const COOKIE: usize = 0x726f_6370_726f_6621;

/// A timer of the calling thread.
#[derive(Clone, Copy, Debug)]
pub struct CpuTimer(c_int);

impl CpuTimer {
    /// Sends `signal` to thread `tid`, which must be the caller, at the first tick after each `interval`.
    pub fn start(tid: u32, signal: c_int, interval: Nanos) -> Outcome<CpuTimer> {
        // SAFETY: zeroes are a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { std::mem::zeroed() };
        event.sigev_value.sival_ptr = COOKIE as *mut _;
        event.sigev_signo = signal;
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = tid as c_int;
        let clock = libc::CLOCK_THREAD_CPUTIME_ID as usize;
        // SAFETY: the call reads `event` and writes one ID.
        let timer = CpuTimer(unsafe { fetch(libc::SYS_timer_create, |id| [clock, &raw const event as usize, id]) }?);
        timer.set_interval(interval);
        Ok(timer)
    }

    /// Restarts it with another interval.
    pub fn set_interval(self, interval: Nanos) {
        let setting = libc::itimerspec { it_interval: to_timespec(interval), it_value: to_timespec(interval) };
        // SAFETY: the call only reads `setting`.
        let _ = unsafe { syscall(libc::SYS_timer_settime, [self.0 as usize, 0, &raw const setting as usize]) };
    }

    /// Deletes it.
    pub fn stop(self) {
        // SAFETY: the call touches no memory.
        let _ = unsafe { syscall(libc::SYS_timer_delete, [self.0 as usize]) };
    }
}

/// The calling thread's CPU time.
pub fn cpu_time() -> Nanos {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The time of all ticks that found the calling thread running. Unlike `getrusage`, it is not rescaled.
pub fn all_ticks() -> Nanos {
    // `MAKE_THREAD_CPUCLOCK(0, CPUCLOCK_PROF)`
    read_clock(!0 << 3 | 4)
}

/// The time of those that found it in the kernel.
pub fn kernel_ticks() -> Nanos {
    // `CPUCLOCK_VIRT` counts the ticks in user mode.
    let user = read_clock(!0 << 3 | 5);
    all_ticks().saturating_sub(user)
}

/// Whether a timerfd of the program's expires again and again.
pub fn is_periodic(fd: c_int) -> bool {
    // SAFETY: the call writes one `itimerspec`.
    let setting: Outcome<libc::itimerspec> =
        unsafe { fetch(libc::SYS_timerfd_gettime, |setting| [fd as usize, setting]) };
    setting.is_ok_and(|setting| super::nanos(&setting.it_interval) > 0)
}

/// The length of the kernel's tick.
pub fn tick() -> Nanos {
    // SAFETY: the call writes one `timespec`.
    let resolution = unsafe { fetch(libc::SYS_clock_getres, |time| [libc::CLOCK_MONOTONIC_COARSE as usize, time]) };
    resolution.map_or(4 * crate::MILLISECOND, |time| super::nanos(&time))
}
