//! Wrappers of the C library's functions that wait, wake, or touch what the engine uses.

mod conditions;
mod descriptors;
mod futex;
pub mod glibc_mutex;
mod io;
mod jumps;
mod locks;
mod polling;
mod processes;
mod signals;
mod sleeps;
mod stdio;
mod threads;

use causal_engine::wait::Ending;
use causal_engine::{Nanos, os, process};
use libc::timespec;

/// `thrd_busy` and `thrd_timedout` of `<threads.h>`.
const THRD_BUSY: libc::c_int = 1;
const THRD_TIMEDOUT: libc::c_int = 4;

/// Turns a call with an absolute deadline, on whatever clock, into one that can go into overtime.
///
/// # Safety
/// `deadline` must be null or readable.
#[inline(always)]
unsafe fn until<T>(deadline: *const timespec, call: impl Fn(*const timespec) -> T) -> impl FnMut(Option<Nanos>) -> T {
    let mut passed_at = None;
    // SAFETY: the caller vouches for it.
    move |overtime| match overtime.and_then(|overtime| Some((overtime, unsafe { deadline.as_ref() }?))) {
        None => call(deadline),
        Some((overtime, deadline)) => {
            let now = os::now();
            let late = now - *passed_at.get_or_insert(now);
            call(&os::to_timespec(os::nanos(deadline).saturating_add(late + overtime)))
        }
    }
}

/// Judges a call that returns `timed_out`, and that otherwise only a peer ends.
fn peer_unless(timed_out: libc::c_int) -> impl Fn(&libc::c_int, Nanos) -> Ending {
    move |&result, _| if result == timed_out { Ending::Timeout } else { Ending::Peer }
}

/// Judges a call that failed: a peer ended it only by sending a signal.
fn failed(since: Nanos) -> Ending {
    Ending::by_peer(os::errno() == libc::EINTR && process::was_signalled_since(since))
}

/// Judges a call that returns -1 with `errno`, and that otherwise only a peer ends.
fn peer_unless_failed<T: Copy + Into<i64>>(result: &T, since: Nanos) -> Ending {
    match os::errno() {
        _ if (*result).into() >= 0 => Ending::Peer,
        libc::ETIMEDOUT => Ending::Timeout,
        libc::EINTR => failed(since),
        _ => Ending::Peer,
    }
}
