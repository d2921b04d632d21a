//! Says what ended a call, and lets one with a timeout go into overtime.

use causal_engine::motion::Ending;
use causal_engine::{Nanos, os, run};
use libc::{c_int, timespec};

/// `thrd_timedout` of `<threads.h>`.
pub const THRD_TIMEDOUT: c_int = 4;

/// How long a call may wait.
#[derive(Clone, Copy)]
pub enum Limit {
    /// For ever.
    None,
    /// So long.
    Length(Nanos),
    /// Until this time, which is null or readable, on the calendar's clock or the monotonic one.
    Deadline(*const timespec),
}

impl Limit {
    /// # Safety
    /// `length` must be null or readable.
    pub unsafe fn of(length: *const timespec) -> Limit {
        // SAFETY: the caller vouches for it.
        unsafe { length.as_ref() }.map_or(Limit::None, |length| Limit::Length(os::nanos(length)))
    }

    /// When it ran out, for a call that began at `since`.
    pub fn due(self, since: Nanos) -> Nanos {
        match self {
            Limit::None => since,
            Limit::Length(length) => since.saturating_add(length),
            // SAFETY: by the variant's contract.
            Limit::Deadline(deadline) => unsafe { deadline.as_ref() }.map_or(since, |deadline| {
                let deadline = os::nanos(deadline);
                // The program's clocks may be shifted, by a namespace or by a library.
                let [on_monotonic, on_calendar] = [libc::CLOCK_MONOTONIC, libc::CLOCK_REALTIME]
                    .map(|clock| deadline.wrapping_sub(os::programs_time(clock)).cast_signed());
                os::now()
                    .saturating_add_signed(std::cmp::min_by_key(on_monotonic, on_calendar, |left| left.unsigned_abs()))
            }),
        }
    }
}

/// Turns a call with an absolute deadline, on whatever clock, into one that can go into overtime.
///
/// # Safety
/// `deadline` must be null or readable.
#[inline(always)]
pub unsafe fn until<T>(
    deadline: *const timespec,
    call: impl Fn(*const timespec) -> T,
) -> impl FnMut(Option<Nanos>) -> T {
    move |overtime| match overtime.filter(|_| !deadline.is_null()) {
        None => call(deadline),
        Some(overtime) => {
            // SAFETY: the caller vouches for it.
            let given = unsafe { &*deadline };
            let now = os::now();
            let late = now.saturating_sub(Limit::Deadline(deadline).due(now));
            call(&os::to_timespec(os::nanos(given).saturating_add(late + overtime)))
        }
    }
}

/// A peer's doing, by a call on `object`.
pub fn by_peer_at<T>(object: *mut T) -> Ending {
    Ending::Peer(run::woken_at(object as u64))
}

/// Judges a call on `object` that returns `timed_out`, and that otherwise only a peer ends.
pub fn peer_unless<T>(timed_out: c_int, object: *mut T, limit: Limit) -> impl Fn(&c_int, Nanos) -> Ending {
    move |&result, since| if result == timed_out { Ending::Timeout(limit.due(since)) } else { by_peer_at(object) }
}

/// Judges a wait that a signal ended.
pub fn signalled(since: Nanos) -> Ending {
    run::signalled_since(since).map_or(Ending::Demand, Ending::Peer)
}

/// Judges a call on `object` that returns -1 with `errno`, and that otherwise only a peer ends.
pub fn peer_unless_failed<T, R: Copy + Into<i64>>(object: *mut T, limit: Limit) -> impl Fn(&R, Nanos) -> Ending {
    move |result, since| match os::errno() {
        libc::ETIMEDOUT if (*result).into() < 0 => Ending::Timeout(limit.due(since)),
        libc::EINTR if (*result).into() < 0 => signalled(since),
        _ => by_peer_at(object),
    }
}
