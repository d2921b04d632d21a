//! `poll`, `select` and `epoll`: a peer ended the wait if it has the other end of any descriptor that is ready.

use super::endings::signalled;
use super::not_due::{hide_from_epoll, hide_from_poll};
use super::time_limits::{is_mapped, length, microseconds, milliseconds, or_own};
use causal_engine::channels::{self, Direction};
use causal_engine::countdown::{Countdown, Limit};
use causal_engine::motion::Ending;
use causal_engine::os::{descriptors::selectable, expiry::to_timeval};
use causal_engine::wait::{Expect, wait_for};
use causal_engine::{MICROSECOND, MILLISECOND, Nanos, os, transit};
use libc::{c_int, c_void, epoll_event, nfds_t, pollfd, sigset_t, timespec, timeval};
use std::ptr::{NonNull, null};

/// A call with nothing to watch is a sleep.
#[inline(always)]
fn countdown(limit: Limit, watches: bool) -> Countdown {
    if watches || limit == Limit::Length(0) { Countdown::timeout(limit) } else { Countdown::sleep(limit) }
}

/// Makes a call that returns how many descriptors are ready. `cause` says who made so many ready.
#[inline(always)]
fn await_ready(
    countdown: &Countdown,
    call: impl FnMut(Option<&timespec>) -> c_int,
    cause: impl Fn(usize, Nanos) -> Option<Ending>,
) -> c_int {
    let judge = |&ready: &c_int, since| match ready {
        0.. => cause(ready as usize, since).unwrap_or(Ending::Demand),
        _ => signalled(since),
    };
    wait_for((Expect::Event, countdown), call, |&ready| ready == 0, judge)
}

/// The real `ppoll`. Nothing if a seccomp filter may forbid it.
unsafe fn poll_finely(fds: *mut pollfd, count: nfds_t, time: &timespec, mask: *const sigset_t) -> Option<c_int> {
    type Real = unsafe extern "C-unwind" fn(*mut pollfd, nfds_t, &timespec, *const sigset_t) -> c_int;
    // SAFETY: that is its signature, and the arguments are the caller's.
    let call = || unsafe { std::mem::transmute::<*mut c_void, Real>(ppoll::NEXT.function())(fds, count, time, mask) };
    (!os::is_forbidden(libc::SYS_ppoll)).then(call)
}

/// Waits for one descriptor, as `poll` does.
pub(super) fn await_descriptor(fd: c_int, events: i16, time: &timespec, mask: *const sigset_t) -> Option<c_int> {
    // SAFETY: it is given one entry, and the kernel checks the mask's address.
    unsafe { poll_finely(&mut pollfd { fd, events, revents: 0 }, 1, time, mask) }
}

/// Turns a call that counts whole milliseconds into one that a countdown can make. Its later slices go to `finely`.
#[inline(always)]
fn in_milliseconds(
    own: c_int,
    call: impl Fn(c_int) -> c_int,
    finely: impl Fn(&timespec) -> Option<c_int>,
) -> impl Fn(Option<&timespec>) -> c_int {
    move |slice| match slice {
        None => call(own),
        Some(slice) => finely(slice)
            .unwrap_or_else(|| call(os::nanos(slice).div_ceil(MILLISECOND).try_into().unwrap_or(c_int::MAX))),
    }
}

/// `POLLOUT` and `EPOLLOUT` are the same bit.
fn cause_of(fd: c_int, events: u32, since: Nanos) -> Option<Ending> {
    let writable = libc::EPOLLOUT as u32;
    let on = |bits: u32, direction| (events & bits != 0).then(|| channels::ending(fd, direction, since));
    on(writable, Direction::Out).max(on(!writable, Direction::In))
}

#[inline(always)]
pub(super) unsafe fn poll_for(
    fds: *mut pollfd,
    count: nfds_t,
    limit: Limit,
    call: impl Fn(Option<&timespec>) -> c_int,
) -> c_int {
    // SAFETY: the arguments are the caller's, and `fds` is read only after the kernel has filled it in.
    unsafe {
        let cause = |_, since| {
            let entries = std::slice::from_raw_parts(fds, count as usize).iter();
            entries.filter_map(|entry| cause_of(entry.fd, entry.revents as u16 as u32, since)).max()
        };
        hide_from_poll(fds, count, limit, await_ready(&countdown(limit, count > 0), call, cause))
    }
}

#[inline(always)]
pub(super) unsafe fn poll_for_milliseconds(
    fds: *mut pollfd,
    count: nfds_t,
    timeout: c_int,
    call: impl Fn(c_int) -> c_int,
) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe {
        poll_for(
            fds,
            count,
            milliseconds(timeout),
            in_milliseconds(timeout, call, |time| poll_finely(fds, count, time, null())),
        )
    }
}

#[inline(always)]
pub(super) unsafe fn epoll_for(
    events: *mut epoll_event,
    limit: Limit,
    call: impl Fn(Option<&timespec>) -> c_int,
) -> c_int {
    // SAFETY: only the events that the kernel wrote are read.
    unsafe {
        let cause = |ready, since| {
            let cause = |event: epoll_event| cause_of(channels::watched(event.u64)?, event.events, since);
            (0..ready).filter_map(|index| cause(events.add(index).read_unaligned())).max()
        };
        hide_from_epoll(events, limit, await_ready(&countdown(limit, true), call, cause))
    }
}

/// Later slices wait for the epoll descriptor itself.
#[inline(always)]
pub(super) unsafe fn epoll_for_milliseconds(
    (epoll, events): (c_int, *mut epoll_event),
    (timeout, mask): (c_int, *const sigset_t),
    call: impl Fn(c_int) -> c_int,
) -> c_int {
    let finely = |time: &timespec| {
        await_descriptor(epoll, libc::POLLIN, time, mask).map(|ready| if ready > 0 { call(0) } else { ready })
    };
    // SAFETY: the arguments are the caller's.
    unsafe { epoll_for(events, milliseconds(timeout), in_milliseconds(timeout, &call, finely)) }
}

/// Returns the call's result, and what is left of its limit if that may not be what the kernel says.
#[inline(always)]
pub(super) unsafe fn select_for(
    count: c_int,
    sets: [*mut u8; 3],
    limit: Limit,
    call: impl Fn(Option<&timespec>) -> c_int,
) -> (c_int, Option<Nanos>) {
    const USUAL: usize = libc::FD_SETSIZE / 8;
    let (countdown, bytes) = (countdown(limit, count > 0), (count.max(0) as usize).div_ceil(8));
    let present = || sets.into_iter().enumerate().filter(|(_, set)| !set.is_null());
    // A timeout empties the sets, and the next slice needs them back. Sets that cannot be read make the call fail.
    let is_readable =
        |set: *mut u8| bytes == 0 || [set, set.wrapping_add(bytes - 1)].into_iter().all(|at| is_mapped(at.addr()));
    let is_kept = countdown.is_counted() && present().all(|(_, set)| is_readable(set));
    let mapped = (is_kept && bytes > USUAL).then(|| os::map_guarded(os::PAGE + 3 * bytes).ok()).flatten();
    let mut usual = [0u8; 3 * USUAL];
    let saved = mapped
        .map(|start| start.as_ptr().wrapping_add(os::PAGE))
        .or((is_kept && bytes <= USUAL).then_some(usual.as_mut_ptr()));
    let copies = || {
        saved.into_iter().flat_map(|saved| present().map(move |(index, set)| (set, saved.wrapping_add(index * bytes))))
    };
    // SAFETY: each set that is not null holds `count` bits, and the copy has room for all three.
    unsafe {
        copies().for_each(|(set, copy)| set.copy_to(copy, bytes));
        let call = |slice: Option<&timespec>| {
            copies().filter(|_| slice.is_some()).for_each(|(set, copy)| set.copy_from(copy, bytes));
            call(slice)
        };
        let cause = |_, since| {
            let cause = |(index, set): (usize, *mut u8)| {
                let direction = if index == 1 { Direction::Out } else { Direction::In };
                let ready = (0..count).filter(|&fd| *set.add(fd as usize / 8) & 1 << (fd % 8) != 0);
                ready.map(|fd| channels::ending(fd, direction, since)).max()
            };
            present().filter_map(cause).max()
        };
        let ready = await_ready(&countdown, call, cause);
        mapped.into_iter().for_each(|start: NonNull<u8>| os::unmap(start, os::PAGE + 3 * bytes));
        (ready, countdown.left().map(|left| if ready == 0 { 0 } else { left }))
    }
}

/// `select` itself, which says in `timeout` what is left.
#[inline(always)]
pub(super) unsafe fn select_for_microseconds(
    count: c_int,
    sets: [*mut u8; 3],
    timeout: *mut timeval,
    call: impl Fn(*mut timeval) -> c_int,
) -> c_int {
    let call =
        |slice: Option<&timespec>| slice.map_or_else(|| call(timeout), |slice| call(&mut to_timeval(os::nanos(slice))));
    // SAFETY: the arguments are the caller's, and a limit that is counted has been read from `timeout`, which the call writes.
    unsafe {
        let (ready, left) = select_for(count, sets, microseconds(timeout), call);
        left.into_iter().for_each(|left| timeout.write_unaligned(to_timeval(left / MICROSECOND * MICROSECOND)));
        ready
    }
}

interpose! {
    fn poll(fds: *mut pollfd, count: nfds_t, timeout: c_int) -> c_int = |real|
        poll_for_milliseconds(fds, count, timeout, |timeout| real(fds, count, timeout));
    fn __poll_chk(fds: *mut pollfd, count: nfds_t, timeout: c_int, room: usize) -> c_int = |real|
        poll_for_milliseconds(fds, count, timeout, |timeout| real(fds, count, timeout, room));
    fn ppoll(fds: *mut pollfd, count: nfds_t, timeout: *const timespec, mask: *const sigset_t) -> c_int = |real|
        poll_for(fds, count, length(timeout).0, or_own(timeout, |timeout| real(fds, count, timeout, mask)));
    fn __ppoll_chk(fds: *mut pollfd, count: nfds_t, timeout: *const timespec, mask: *const sigset_t, room: usize) -> c_int = |real|
        poll_for(fds, count, length(timeout).0, or_own(timeout, |timeout| real(fds, count, timeout, mask, room)));

    fn select(count: c_int, read: *mut u8, write: *mut u8, other: *mut u8, timeout: *mut timeval) -> c_int = |real| {
        let count = selectable(count);
        select_for_microseconds(count, [read, write, other], timeout, |timeout| real(count, read, write, other, timeout))
    };
    fn pselect(count: c_int, read: *mut u8, write: *mut u8, other: *mut u8, timeout: *const timespec, mask: *const sigset_t) -> c_int = |real| {
        let count = selectable(count);
        let call = or_own(timeout, |timeout| real(count, read, write, other, timeout, mask));
        select_for(count, [read, write, other], length(timeout).0, call).0
    };

    fn epoll_wait(epoll: c_int, events: *mut epoll_event, room: c_int, timeout: c_int) -> c_int = |real|
        epoll_for_milliseconds((epoll, events), (timeout, null()), |timeout| real(epoll, events, room, timeout));
    fn epoll_pwait(epoll: c_int, events: *mut epoll_event, room: c_int, timeout: c_int, mask: *const sigset_t) -> c_int = |real|
        epoll_for_milliseconds((epoll, events), (timeout, mask), |timeout| real(epoll, events, room, timeout, mask));
    fn epoll_pwait2(epoll: c_int, events: *mut epoll_event, room: c_int, timeout: *const timespec, mask: *const sigset_t) -> c_int = |real|
        epoll_for(events, length(timeout).0, or_own(timeout, |timeout| real(epoll, events, room, timeout, mask)));
    fn epoll_ctl(epoll: c_int, operation: c_int, fd: c_int, event: *mut epoll_event) -> c_int = |real| {
        let result = real(epoll, operation, fd, event);
        if result == 0 && operation != libc::EPOLL_CTL_DEL {
            let event = event.read_unaligned();
            channels::watch(event.u64, fd);
            if event.events & (libc::EPOLLET | libc::EPOLLONESHOT).cast_unsigned() != 0 {
                transit::note_edge_trigger();
            }
        }
        result
    };
}
