//! Reads the time limits of the program's calls. One that the call will refuse is no limit, so that the call still does.

use causal_engine::countdown::Limit;
use causal_engine::os::{self, expiry};
use causal_engine::{MILLISECOND, Nanos, SECOND, clock};
use libc::{c_int, clockid_t, timespec, timeval};

/// Whether a byte can be read. Most arguments are in the stack's present page, for which no system call is needed.
#[inline(always)]
pub fn is_mapped(address: usize) -> bool {
    address / os::PAGE == os::stack::here().sp as usize / os::PAGE || !os::faults(address as u64)
}

/// The program's argument, unless it is null or the kernel would answer `EFAULT`.
///
/// # Safety
/// Any bytes must be a valid `T`, which is no longer than a page.
#[inline(always)]
pub unsafe fn argument<T: Copy>(address: *const T) -> Option<T> {
    let (first, last) = (address.addr(), address.addr().wrapping_add(size_of::<T>() - 1));
    let is_readable = first != 0 && is_mapped(first) && (first / os::PAGE == last / os::PAGE || is_mapped(last));
    // SAFETY: both of its ends are mapped.
    is_readable.then(|| unsafe { address.read_unaligned() })
}

/// A time in nanoseconds, if it is a valid one.
pub fn valid(time: timespec) -> Option<Nanos> {
    (time.tv_sec >= 0 && (time.tv_nsec as u64) < SECOND).then(|| os::nanos(&time))
}

#[inline(always)]
fn time_at(address: *const timespec) -> Option<Nanos> {
    // SAFETY: it is two numbers.
    unsafe { argument(address) }.and_then(valid)
}

/// A length, with its address.
#[inline(always)]
pub fn length(time: *const timespec) -> (Limit, *const timespec) {
    (time_at(time).map_or(Limit::None, Limit::Length), time)
}

/// A deadline on `clock`, with its address.
#[inline(always)]
pub fn until(clock: clockid_t, time: *const timespec) -> (Limit, *const timespec) {
    (time_at(time).map_or(Limit::None, |time| Limit::Until(clock, time)), time)
}

/// The same where the clock is that of the object which is waited on.
pub fn until_either(time: *const timespec) -> (Limit, *const timespec) {
    (time_at(time).map_or(Limit::None, |time| Limit::Until(clock::of_deadline(time), time)), time)
}

/// That of `poll` and `epoll_wait`.
#[inline(always)]
pub fn milliseconds(timeout: c_int) -> Limit {
    Nanos::try_from(timeout).map_or(Limit::None, |timeout| Limit::Length(timeout * MILLISECOND))
}

/// That of `select`, whose microseconds may come to more than a second.
pub fn microseconds(timeout: *const timeval) -> Limit {
    // SAFETY: it is two numbers.
    let time = unsafe { argument(timeout) }.filter(|time| time.tv_sec >= 0 && time.tv_usec >= 0);
    time.map_or(Limit::None, |time| Limit::Length(expiry::nanos_of_timeval(&time)))
}

/// Turns a call that takes a limit by its address into one that a countdown can make.
#[inline(always)]
pub fn or_own<T>(own: *const timespec, call: impl Fn(*const timespec) -> T) -> impl Fn(Option<&timespec>) -> T {
    move |slice| call(slice.map_or(own, |slice| slice))
}
