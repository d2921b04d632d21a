//! The system calls with a time limit or a timer, as a program makes them through `syscall`.

use super::endings::await_peer;
use super::polling::{
    epoll_for, epoll_for_milliseconds, poll_for, poll_for_milliseconds, select_for, select_for_microseconds,
};
use super::raw::forward;
use super::signals::await_signal_for;
use super::sleeps::{limit_of, sleep_for};
use super::time_limits::{length, or_own, until};
use super::{endings, timers, uring};
use causal_engine::countdown::Countdown;
use causal_engine::motion::Ending;
use causal_engine::os::{self, expiry::Handle};
use causal_engine::timers::{Name, created, deleting};
use causal_engine::wait::{Expect, wait_for, wake};
use libc::{c_int, c_long, itimerspec, itimerval, timespec};

const SYS_FUTEX_WAIT: c_long = 455;
const SYS_IO_PGETEVENTS: c_long = 333;

/// Makes the call with another value for one of its arguments.
#[inline(always)]
unsafe fn forward_with(number: c_long, mut arguments: [usize; 6], index: usize, value: usize) -> c_long {
    arguments[index] = value;
    // SAFETY: the call is the program's own, but for its time.
    unsafe { forward(number, arguments) }
}

#[inline(never)]
pub(super) unsafe fn futex(arguments @ [word, operation, _, timeout, ..]: [usize; 6]) -> c_long {
    // SAFETY: the call is the program's own, but for its time.
    let call = |time: *const timespec| unsafe { forward_with(libc::SYS_futex, arguments, 3, time as usize) };
    let (operation, timeout) = (operation as c_int, timeout as *const timespec);
    let clock = if operation & libc::FUTEX_CLOCK_REALTIME != 0 { libc::CLOCK_REALTIME } else { libc::CLOCK_MONOTONIC };
    let limit = match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT => length(timeout),
        libc::FUTEX_LOCK_PI => until(libc::CLOCK_REALTIME, timeout),
        libc::FUTEX_WAIT_BITSET | libc::FUTEX_LOCK_PI2 | libc::FUTEX_WAIT_REQUEUE_PI => until(clock, timeout),
        _ => return wake(word as u64, || call(timeout)),
    };
    await_peer((Expect::Peer, word as *mut ()), limit, libc::ETIMEDOUT, call)
}

/// Makes any call that the caller has no rule for.
#[inline(never)]
pub(super) unsafe fn dispatch(number: c_long, arguments @ [a, b, c, d, e, f]: [usize; 6]) -> c_long {
    // SAFETY: each call is the program's own, but for its time. What it writes is read only once it has succeeded.
    unsafe {
        let timed = |index| move |time: *const timespec| forward_with(number, arguments, index, time as usize) as c_int;
        // These write what is left into their limit.
        let writing = |index: usize| {
            move |slice: Option<&timespec>| match slice.copied() {
                Some(mut slice) => timed(index)(&raw mut slice),
                None => forward(number, arguments) as c_int,
            }
        };
        let in_milliseconds = |index| move |time: c_int| forward_with(number, arguments, index, time as usize) as c_int;
        let set = |name| {
            timers::set::<itimerspec>((name, b as c_int), (c as _, d as _), |new, old| {
                forward(number, [a, b, new as usize, old as usize, 0, 0]) as c_int
            })
        };
        let get = |name| {
            timers::get::<itimerspec>(name, b as _, |place| forward_with(number, arguments, 1, place as usize) as c_int)
        };
        let [interval, posix, descriptor] =
            [Handle::Interval, Handle::Posix, Handle::Descriptor].map(|sort| Name::Own(sort(a as c_int)));
        let interrupted = endings::fails_with(libc::EINTR);
        c_long::from(match number {
            libc::SYS_futex_waitv => {
                await_peer((Expect::Peer, a as *mut ()), until(e as _, d as _), libc::ETIMEDOUT, timed(3))
            }
            SYS_FUTEX_WAIT => {
                await_peer((Expect::Peer, a as *mut ()), until(f as _, e as _), libc::ETIMEDOUT, timed(4))
            }
            libc::SYS_nanosleep => sleep_for(length(a as _), (b as _, interrupted), timed(0)),
            libc::SYS_clock_nanosleep => sleep_for(limit_of(a as _, b as _, c as _), (d as _, interrupted), timed(2)),
            libc::SYS_poll => poll_for_milliseconds(a as _, b as u32 as _, c as _, in_milliseconds(2)),
            libc::SYS_ppoll => poll_for(a as _, b as u32 as _, length(c as _).0, writing(2)),
            libc::SYS_select => {
                select_for_microseconds(a as _, [b, c, d].map(|set| set as _), e as _, |time| timed(4)(time.cast()))
            }
            libc::SYS_pselect6 => select_for(a as _, [b, c, d].map(|set| set as _), length(e as _).0, writing(4)).0,
            libc::SYS_epoll_wait => {
                epoll_for_milliseconds((a as _, b as _), (d as _, std::ptr::null()), in_milliseconds(3))
            }
            libc::SYS_epoll_pwait => epoll_for_milliseconds((a as _, b as _), (d as _, e as _), in_milliseconds(3)),
            libc::SYS_epoll_pwait2 => epoll_for(b as _, length(d as _).0, or_own(d as _, timed(3))),
            libc::SYS_rt_sigtimedwait => await_signal_for(c as _, timed(2)),
            libc::SYS_io_getevents | SYS_IO_PGETEVENTS => {
                let (countdown, call) = (Countdown::timeout(length(e as _).0), or_own(e as _, timed(4)));
                wait_for((Expect::Peer, &countdown), call, |&count| count == 0 && b > 0, |_, _| Ending::Outside)
            }
            libc::SYS_io_uring_enter => {
                let call = |arguments| {
                    os::programs_syscall(number, arguments).map_or_else(|errno| -errno, |count| count as c_int)
                };
                let result = uring::enter(arguments, call);
                if result < 0 {
                    os::set_errno(-result);
                }
                result.max(-1)
            }

            libc::SYS_alarm => {
                return timers::set_alarm(a as _, |seconds| forward_with(number, arguments, 0, seconds as usize) as _)
                    .into();
            }
            libc::SYS_setitimer => timers::set::<itimerval>((interval, 0), (b as _, c as _), |new, old| {
                forward(number, [a, new as usize, old as usize, 0, 0, 0]) as c_int
            }),
            libc::SYS_getitimer => timers::get::<itimerval>(interval, b as _, |place| {
                forward_with(number, arguments, 1, place as usize) as c_int
            }),
            libc::SYS_timerfd_create => timers::create_descriptor(a as _, || forward(number, arguments) as c_int),
            libc::SYS_timerfd_settime => set(descriptor),
            libc::SYS_timerfd_gettime => get(descriptor),
            libc::SYS_timer_create => {
                let result = forward(number, arguments) as c_int;
                if result == 0 {
                    let handle = Handle::Posix((c as *const c_int).read_unaligned());
                    created(Name::Own(handle), handle, a as _, timers::signal_of(b as _));
                }
                result
            }
            libc::SYS_timer_settime => set(posix),
            libc::SYS_timer_gettime => get(posix),
            libc::SYS_timer_delete => {
                deleting(posix);
                forward(number, arguments) as c_int
            }
            _ => return forward(number, arguments),
        })
    }
}
