//! Sleeps: waits for the outside, unless a signal cuts them short.

use super::endings::{Limit, signalled};
use causal_engine::motion::Ending;
use causal_engine::wait::{Expect, wait};
use causal_engine::wall_time::before_sleeping_until;
use causal_engine::{MICROSECOND, Nanos, SECOND};
use libc::{c_int, c_uint, clockid_t, timespec};

#[inline(always)]
pub(super) fn sleep_for<T: Default + PartialEq>(limit: Limit, mut call: impl FnMut() -> T) -> T {
    if matches!(limit, Limit::Deadline(_)) {
        before_sleeping_until();
    }
    let judge =
        |result: &T, since| if *result == T::default() { Ending::Slept(limit.due(since)) } else { signalled(since) };
    wait(Expect::Event, |_| call(), judge)
}

/// The limit of a `clock_nanosleep`.
pub(super) unsafe fn limit_of(flags: c_int, time: *const timespec) -> Limit {
    // SAFETY: the caller passes null or a `timespec`.
    if flags & libc::TIMER_ABSTIME == 0 { unsafe { Limit::of(time) } } else { Limit::Deadline(time) }
}

interpose! {
    fn nanosleep | thrd_sleep (time: *const timespec, left: *mut timespec) -> c_int = |real| sleep_for(Limit::of(time), || real(time, left));
    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int = |real|
        sleep_for(limit_of(flags, time), || real(clock, flags, time, left));
    fn usleep(time: c_uint) -> c_int = |real| sleep_for(Limit::Length(Nanos::from(time) * MICROSECOND), || real(time));
    fn sleep(time: c_uint) -> c_uint = |real| sleep_for(Limit::Length(Nanos::from(time) * SECOND), || real(time));
}
