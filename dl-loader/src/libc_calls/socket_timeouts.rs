//! `SO_RCVTIMEO` and `SO_SNDTIMEO`, which the kernel counts in real time, and a timerfd that was empty only while it was set anew.

use super::polling::await_descriptor;
use causal_engine::channels::Direction;
use causal_engine::countdown::Countdown;
use causal_engine::os::{self, sockets};
use causal_engine::{MICROSECOND, Nanos, timers, wait, wall_time};
use libc::c_int;

/// A socket's timeout lasts a tick at least, and the gentlest slow motion costs that more than this.
const LEAST_LOSS: Nanos = 100 * MICROSECOND;

/// Makes a timed call on `fd`. If it `has_failed` for a timeout that has not run out on the program's clock, waits for the rest,
/// and makes it again once it need not block.
#[inline(always)]
pub(super) fn patiently<T>(
    fd: c_int,
    direction: Direction,
    mut call: impl FnMut() -> T,
    has_failed: impl Fn(&T) -> bool,
) -> T {
    let errno = os::errno();
    let result = call();
    if has_failed(&result) && os::errno() == libc::EAGAIN && becomes_ready(fd, direction) {
        os::set_errno(errno);
        return call();
    }
    result
}

/// Call after a failure. If `fd` does not become ready, `errno` is that failure's, or `EINTR`.
#[inline(never)]
pub(super) fn becomes_ready(fd: c_int, direction: Direction) -> bool {
    let (option, events) = match direction {
        Direction::In => (libc::SO_RCVTIMEO, libc::POLLIN),
        Direction::Out => (libc::SO_SNDTIMEO, libc::POLLOUT),
    };
    if let Some(time) = wait::called_at().and_then(|(began, _)| timers::await_expiries(fd, began)) {
        return await_descriptor(fd, events, &os::to_timespec(time), std::ptr::null()) == Some(1);
    }
    let Some(began) = wait::called_at().filter(|&(_, lag)| wall_time::lag().saturating_sub(lag) > LEAST_LOSS) else {
        return false;
    };
    // A call that was not to block fails at once. The kernel's count may be short by a part of a tick.
    let has_run_out = |&length: &Nanos| os::now().saturating_sub(began.0) >= length / 2;
    let Some(length) = sockets::timeout(fd, option).filter(has_run_out) else { return false };
    let wait = |slice: Option<&_>| {
        slice.map_or(0, |slice| await_descriptor(fd, events, slice, std::ptr::null()).unwrap_or(-1))
    };
    Countdown::resumed(length, began).run(wait, |&ready| ready == 0) > 0
}
