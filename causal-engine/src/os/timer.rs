//! A timer on a thread's CPU time, which fires at the kernel's tick.

use super::{Outcome, fetch, read_clock, syscall, to_timespec};
use crate::Nanos;
use libc::c_int;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// The `si_value` of the engine's timers.
pub const COOKIE: usize = 0x726f_6370_726f_6621;

/// The ticks that find the calling thread running: `MAKE_THREAD_CPUCLOCK(0, CPUCLOCK_PROF)`.
const ALL_TICKS: libc::clockid_t = !0 << 3 | 4;
/// Those that find it in user mode: `CPUCLOCK_VIRT`.
const USER_TICKS: libc::clockid_t = !0 << 3 | 5;

/// A place for one thread's timer, which any thread may delete. It holds the timer's ID plus one, or 0.
#[derive(Debug, Default)]
pub struct CpuTimer(AtomicI32);

impl CpuTimer {
    /// Sends `signal` to thread `tid`, which must be the caller, at the first tick after each `interval`.
    ///
    /// Before Linux 5.9 the tick itself sends the signal, which would cut a system call short. `in_user_mode` keeps to
    /// the ticks that interrupt none.
    pub fn start(&self, tid: u32, signal: c_int, interval: Nanos, in_user_mode: bool) -> Outcome<()> {
        // SAFETY: zeroes are a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { std::mem::zeroed() };
        event.sigev_value.sival_ptr = COOKIE as *mut _;
        event.sigev_signo = signal;
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = tid as c_int;
        let clock = if in_user_mode { USER_TICKS } else { libc::CLOCK_THREAD_CPUTIME_ID } as usize;
        // SAFETY: the call reads `event` and writes one ID.
        let id: c_int = unsafe { fetch(libc::SYS_timer_create, |id| [clock, &raw const event as usize, id]) }?;
        self.0.store(id.wrapping_add(1), Relaxed);
        self.set_interval(interval);
        Ok(())
    }

    /// Whether there is a timer.
    pub fn is_running(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// Restarts it with another interval.
    pub fn set_interval(&self, interval: Nanos) {
        let setting = libc::itimerspec { it_interval: to_timespec(interval), it_value: to_timespec(interval) };
        if let id @ 1.. = self.0.load(Relaxed) {
            // SAFETY: the call only reads `setting`.
            let _ = unsafe { syscall(libc::SYS_timer_settime, [id as usize - 1, 0, &raw const setting as usize]) };
        }
    }

    /// Deletes it.
    pub fn stop(&self) {
        if let id @ 1.. = self.0.swap(0, Relaxed) {
            // SAFETY: the call touches no memory.
            let _ = unsafe { syscall(libc::SYS_timer_delete, [id as usize - 1]) };
        }
    }

    /// Drops it without deleting it: in a forked child, it is the parent's.
    pub fn forget(&self) {
        self.0.store(0, Relaxed);
    }
}

/// The calling thread's CPU time.
pub fn cpu_time() -> Nanos {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The time of all ticks that found the calling thread running. Unlike `getrusage`, it is not rescaled.
pub fn all_ticks() -> Nanos {
    read_clock(ALL_TICKS)
}

/// The time of those that found it in user mode.
pub fn user_ticks() -> Nanos {
    read_clock(USER_TICKS)
}

/// The time of those that found it in the kernel.
pub fn kernel_ticks() -> Nanos {
    let user = user_ticks();
    all_ticks().saturating_sub(user)
}

/// The length of the kernel's tick.
pub fn tick() -> Nanos {
    // SAFETY: the call writes one `timespec`.
    let resolution = unsafe { fetch(libc::SYS_clock_getres, |time| [libc::CLOCK_MONOTONIC_COARSE as usize, time]) };
    resolution.map_or(4 * crate::MILLISECOND, |time| super::nanos(&time))
}

/// Whether the kernel sends a CPU-time timer's signal from the tick itself, as it does before Linux 5.9.
pub fn ticks_interrupt_calls() -> bool {
    // SAFETY: zeroes are a valid `utsname`, whose fields the call fills with C strings.
    let names = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        names
    };
    let digits = |part: &[libc::c_char]| {
        part.iter()
            .map_while(|&digit| char::from(digit as u8).to_digit(10))
            .fold(0, |number, digit| 10 * number + digit)
    };
    let mut numbers = names.release.split(|&letter| letter as u8 == b'.').map(digits);
    (numbers.next(), numbers.next()) < (Some(5), Some(9))
}
