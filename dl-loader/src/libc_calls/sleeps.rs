//! Sleeps: waits for the outside, unless a peer's signal cuts them short.

use causal_engine::wait::{Ending, Expect, wait};
use causal_engine::{MICROSECOND, Nanos, SECOND, os, process};
use libc::{c_int, c_uint, clockid_t, timespec};

#[inline(always)]
fn sleep_for<T: Default + PartialEq>(time: Nanos, mut call: impl FnMut() -> T) -> T {
    let judge = |result: &T, since| Ending::by_peer(*result != T::default() && process::was_signalled_since(since));
    wait(Expect::Sleep(time), |_| call(), judge)
}

unsafe fn length(time: *const timespec) -> Nanos {
    // SAFETY: the caller passes null or a `timespec`.
    unsafe { time.as_ref() }.map_or(0, os::nanos)
}

interpose! {
    fn nanosleep | thrd_sleep (time: *const timespec, left: *mut timespec) -> c_int = |real| sleep_for(length(time), || real(time, left));
    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int = |real| {
        let start = if flags & libc::TIMER_ABSTIME == 0 { 0 } else { os::read_clock(clock) };
        sleep_for(length(time).saturating_sub(start), || real(clock, flags, time, left))
    };
    fn usleep(time: c_uint) -> c_int = |real| sleep_for(Nanos::from(time) * MICROSECOND, || real(time));
    fn sleep(time: c_uint) -> c_uint = |real| sleep_for(Nanos::from(time) * SECOND, || real(time));
}
