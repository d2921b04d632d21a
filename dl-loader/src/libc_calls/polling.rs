//! `poll`, `select` and `epoll`: a peer ended the wait if it has the other end of any descriptor that is ready.

use super::endings::{Limit, signalled};
use super::not_due::{hide_from_epoll, hide_from_poll};
use causal_engine::channels::{self, Direction};
use causal_engine::motion::Ending;
use causal_engine::os::descriptors::selectable;
use causal_engine::wait::{Expect, wait};
use causal_engine::{MICROSECOND, MILLISECOND, Nanos, SECOND, os, transit, wall_time};
use libc::{c_int, epoll_event, nfds_t, pollfd, sigset_t, timespec, timeval};
use std::ptr::null;

/// A call that timed out with nothing to watch was a sleep.
fn judge(
    result: c_int,
    since: Nanos,
    (limit, watches): (Limit, bool),
    ready: impl FnOnce() -> Option<Ending>,
) -> Ending {
    match result {
        0 if watches => Ending::Timeout(limit.due(since)),
        0 => Ending::Slept(limit.due(since)),
        1.. => ready().unwrap_or(Ending::Demand),
        _ => signalled(since),
    }
}

fn milliseconds(timeout: c_int) -> Limit {
    Nanos::try_from(timeout).map_or(Limit::None, |timeout| Limit::Length(timeout * MILLISECOND))
}

/// `POLLOUT` and `EPOLLOUT` are the same bit.
fn cause_of(fd: c_int, events: u32, since: Nanos) -> Option<Ending> {
    let writable = libc::EPOLLOUT as u32;
    let on = |bits: u32, direction| (events & bits != 0).then(|| channels::ending(fd, direction, since));
    on(writable, Direction::Out).max(on(!writable, Direction::In))
}

#[inline(always)]
unsafe fn poll_with(
    fds: *mut pollfd,
    count: nfds_t,
    limit: Limit,
    mask: *const sigset_t,
    call: impl Fn() -> c_int,
) -> c_int {
    // SAFETY: the arguments are the caller's, and `fds` is read only after the kernel has filled it in.
    unsafe {
        let call = |overtime: Option<Nanos>| {
            overtime.map_or_else(&call, |time| ppoll(fds, count, &os::to_timespec(time), mask))
        };
        let ready = wait(Expect::Event, call, |&result, since| {
            let entries = || std::slice::from_raw_parts(fds, count as usize).iter();
            judge(result, since, (limit, count > 0), || {
                entries().filter_map(|entry| cause_of(entry.fd, entry.revents as u16 as u32, since)).max()
            })
        });
        hide_from_poll(fds, count, limit, ready)
    }
}

#[inline(always)]
unsafe fn epoll_with(
    epoll: c_int,
    events: *mut epoll_event,
    room: c_int,
    limit: Limit,
    mask: *const sigset_t,
    call: impl Fn() -> c_int,
) -> c_int {
    wall_time::before_awaiting_events();
    // SAFETY: the arguments are the caller's, and only the events that the kernel wrote are read.
    unsafe {
        // `epoll_wait` counts whole milliseconds, so overtime waits for the epoll descriptor itself.
        let overtime = |time| match ppoll(
            &mut pollfd { fd: epoll, events: libc::POLLIN, revents: 0 },
            1,
            &os::to_timespec(time),
            mask,
        ) {
            1.. => epoll_wait(epoll, events, room, 0),
            other => other,
        };
        let ready = wait(
            Expect::Event,
            |time| time.map_or_else(&call, overtime),
            |&result, since| {
                let cause = |event: epoll_event| cause_of(channels::watched(event.u64)?, event.events, since);
                judge(result, since, (limit, true), || {
                    (0..result as usize).filter_map(|index| cause(events.add(index).read_unaligned())).max()
                })
            },
        );
        hide_from_epoll(events, limit, ready)
    }
}

#[inline(always)]
unsafe fn select_with(
    count: c_int,
    sets: [*mut u8; 3],
    limit: Limit,
    mask: *const sigset_t,
    call: impl Fn() -> c_int,
) -> c_int {
    const MOST: usize = libc::FD_SETSIZE / 8;
    let bytes = (count.max(0) as usize).div_ceil(8);
    // A timeout empties the sets, and overtime needs them back.
    let mut saved = [[0; MOST]; 3];
    // SAFETY: each set that is not null holds `count` bits, and only sets that fit are copied.
    unsafe {
        let present = || sets.into_iter().enumerate().filter(|(_, set)| !set.is_null());
        if bytes <= MOST {
            present().for_each(|(index, set)| set.copy_to(saved[index].as_mut_ptr(), bytes));
        }
        let overtime = |time| {
            present().for_each(|(index, set)| set.copy_from(saved[index].as_ptr(), bytes.min(MOST)));
            pselect(count, sets[0], sets[1], sets[2], &os::to_timespec(time), mask)
        };
        wait(
            Expect::Event,
            |time| time.map_or_else(&call, overtime),
            |&result, since| {
                let cause = |(index, set): (usize, *mut u8)| {
                    let direction = if index == 1 { Direction::Out } else { Direction::In };
                    let ready = (0..count).filter(|&fd| *set.add(fd as usize / 8) & 1 << (fd % 8) != 0);
                    ready.map(|fd| channels::ending(fd, direction, since)).max()
                };
                if result == 0 && bytes > MOST {
                    Ending::Outside
                } else {
                    judge(result, since, (limit, count > 0), || present().filter_map(cause).max())
                }
            },
        )
    }
}

interpose! {
    fn poll(fds: *mut pollfd, count: nfds_t, timeout: c_int) -> c_int = |real|
        poll_with(fds, count, milliseconds(timeout), null(), || real(fds, count, timeout));
    fn __poll_chk(fds: *mut pollfd, count: nfds_t, timeout: c_int, room: usize) -> c_int = |real|
        poll_with(fds, count, milliseconds(timeout), null(), || real(fds, count, timeout, room));
    fn ppoll(fds: *mut pollfd, count: nfds_t, timeout: *const timespec, mask: *const sigset_t) -> c_int = |real|
        poll_with(fds, count, Limit::of(timeout), mask, || real(fds, count, timeout, mask));
    fn __ppoll_chk(fds: *mut pollfd, count: nfds_t, timeout: *const timespec, mask: *const sigset_t, room: usize) -> c_int = |real|
        poll_with(fds, count, Limit::of(timeout), mask, || real(fds, count, timeout, mask, room));

    fn select(count: c_int, read: *mut u8, write: *mut u8, other: *mut u8, timeout: *mut timeval) -> c_int = |real| {
        let count = selectable(count);
        let length = |time: &timeval| (time.tv_sec as Nanos).saturating_mul(SECOND).saturating_add((time.tv_usec as Nanos).saturating_mul(MICROSECOND));
        let limit = timeout.as_ref().map_or(Limit::None, |time| Limit::Length(length(time)));
        select_with(count, [read, write, other], limit, null(), || real(count, read, write, other, timeout))
    };
    fn pselect(count: c_int, read: *mut u8, write: *mut u8, other: *mut u8, timeout: *const timespec, mask: *const sigset_t) -> c_int = |real| {
        let count = selectable(count);
        let call = || real(count, read, write, other, timeout, mask);
        select_with(count, [read, write, other], Limit::of(timeout), mask, call)
    };

    fn epoll_wait(epoll: c_int, events: *mut epoll_event, room: c_int, timeout: c_int) -> c_int = |real|
        epoll_with(epoll, events, room, milliseconds(timeout), null(), || real(epoll, events, room, timeout));
    fn epoll_pwait(epoll: c_int, events: *mut epoll_event, room: c_int, timeout: c_int, mask: *const sigset_t) -> c_int = |real|
        epoll_with(epoll, events, room, milliseconds(timeout), mask, || real(epoll, events, room, timeout, mask));
    fn epoll_pwait2(epoll: c_int, events: *mut epoll_event, room: c_int, timeout: *const timespec, mask: *const sigset_t) -> c_int = |real|
        epoll_with(epoll, events, room, Limit::of(timeout), mask, || real(epoll, events, room, timeout, mask));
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
