//! Says what ended a call.

pub use causal_engine::channels::signalled;
use causal_engine::countdown::{Countdown, Limit};
use causal_engine::motion::Ending;
use causal_engine::wait::{Expect, wait_for};
use causal_engine::{Nanos, os, run};
use libc::{c_int, timespec};

/// `thrd_timedout` of `<threads.h>`.
pub const THRD_TIMEDOUT: c_int = 4;

/// A peer's doing, by a call on `object`.
pub fn by_peer_at<T>(object: *mut T) -> Ending {
    Ending::Peer(run::woken_at(object as u64))
}

/// Whether a call that returns -1 with `errno` has failed with this one.
#[inline(always)]
pub fn fails_with<R: Copy + Into<i64>>(errno: c_int) -> impl Fn(&R) -> bool {
    move |&result| result.into() < 0 && os::errno() == errno
}

/// Judges such a call on `object`, which only a peer or a signal ends.
pub fn peer_unless_failed<T, R: Copy + Into<i64>>(object: *mut T) -> impl Fn(&R, Nanos) -> Ending {
    move |result, since| if fails_with(libc::EINTR)(result) { signalled(since) } else { by_peer_at(object) }
}

/// Makes such a call with the program's `own` limit or with a later one. It fails with `timed_out` if that runs out.
#[inline(always)]
pub fn await_peer<T, R: Copy + Into<i64>>(
    (expect, object): (Expect, *mut T),
    (limit, own): (Limit, *const timespec),
    timed_out: c_int,
    call: impl Fn(*const timespec) -> R,
) -> R {
    let call = super::time_limits::or_own(own, call);
    wait_for((expect, &Countdown::timeout(limit)), call, fails_with(timed_out), peer_unless_failed(object))
}
