//! Sleeps, which last their time on the program's clock unless a signal cuts them short.

use super::endings::{fails_with, signalled};
use super::time_limits::{length, or_own, until};
use causal_engine::countdown::{Countdown, Limit};
use causal_engine::wait::{Expect, wait_for};
use causal_engine::{MICROSECOND, Nanos, SECOND, os};
use libc::{c_int, c_uint, clockid_t, timespec};

/// Makes a call that returns 0 once it has slept, and that says what is `left` of a length if it `was_interrupted`.
#[inline(always)]
pub(super) unsafe fn sleep_for(
    (limit, own): (Limit, *const timespec),
    (left, was_interrupted): (*mut timespec, impl Fn(&c_int) -> bool),
    call: impl Fn(*const timespec) -> c_int,
) -> c_int {
    let countdown = Countdown::sleep(limit);
    let result =
        wait_for((Expect::Event, &countdown), or_own(own, call), |&result| result == 0, |_, since| signalled(since));
    if matches!(limit, Limit::Length(_)) && was_interrupted(&result) && !left.is_null() {
        // SAFETY: the kernel has just written it.
        countdown.left().into_iter().for_each(|time| unsafe { left.write_unaligned(os::to_timespec(time)) });
    }
    result
}

/// The limit of a `clock_nanosleep`. The kernel's count stands for one on a CPU clock.
pub(super) fn limit_of(clock: clockid_t, flags: c_int, time: *const timespec) -> (Limit, *const timespec) {
    match flags & libc::TIMER_ABSTIME {
        0 if clock < 0 || clock == libc::CLOCK_PROCESS_CPUTIME_ID => (Limit::None, time),
        0 => length(time),
        _ => until(clock, time),
    }
}

/// As in glibc, the older calls rest on `nanosleep`. Returns its result, and what is left.
#[inline(always)]
fn sleep_simply(time: Nanos) -> (c_int, timespec) {
    let mut time = os::to_timespec(time);
    // SAFETY: both arguments are valid.
    (unsafe { nanosleep::wrapper(&raw const time, &raw mut time) }, time)
}

interpose! {
    fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int = |real|
        sleep_for(length(time), (left, fails_with(libc::EINTR)), |time| real(time, left));
    fn thrd_sleep(time: *const timespec, left: *mut timespec) -> c_int = |real|
        sleep_for(length(time), (left, |&result| result == -1), |time| real(time, left));
    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int = |real|
        sleep_for(limit_of(clock, flags, time), (left, |&result| result == libc::EINTR), |time| real(clock, flags, time, left));
    fn usleep(time: c_uint) -> c_int = |_real| sleep_simply(Nanos::from(time) * MICROSECOND).0;
    fn sleep(time: c_uint) -> c_uint = |_real| match sleep_simply(Nanos::from(time) * SECOND) {
        (0, _) => 0,
        (_, left) => left.tv_sec as c_uint,
    };
}
