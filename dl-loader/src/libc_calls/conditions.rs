//! Condition variables, barriers, semaphores and message queues.

use super::endings::{THRD_TIMEDOUT, await_peer, by_peer_at, peer_unless_failed};
use super::glibc_mutex::Mutex;
use super::locks;
use super::missed_signals::{Watch, note_signal};
use super::time_limits::{length, or_own, until, until_either};
use causal_engine::countdown::{Countdown, Limit};
use causal_engine::life;
use causal_engine::wait::{Expect, is_slowed, owes_padding, release, wait, wait_for, wake};
use libc::{CLOCK_REALTIME, ETIMEDOUT, c_int, c_long, c_uint, c_void, clockid_t, timespec};
use std::ptr::null_mut;

type Object = *mut c_void;

/// The object of a call that has none with an address.
const NO_OBJECT: Object = null_mut();

/// Waits on a condition through `wait`. The thread was woken before it took the mutex, so its wake-up is stretched without it.
#[inline(always)]
unsafe fn await_condition(mutex: Object, wait: impl FnOnce(&Mutex) -> c_int) -> c_int {
    life::adopt();
    // SAFETY: the caller passes a mutex that it holds.
    let held = unsafe { Mutex::at(mutex) };
    if is_slowed() && held.has_waiters() {
        release(mutex as u64);
    }
    let result = wait(held);
    if result == 0 && owes_padding() && held.is_held_simply() {
        // SAFETY: as above.
        unsafe { locks::pad_without(mutex) };
    }
    result
}

/// The same until a deadline. Where a signal may have come between two slices, the wait ends as if that had reached it.
#[inline(always)]
unsafe fn await_condition_until(
    (condition, mutex): (Object, Object),
    (limit, own): (Limit, *const timespec),
    timed_out: c_int,
    call: impl Fn(*const timespec) -> c_int,
) -> c_int {
    let wait = |held: &Mutex| {
        let (countdown, call) = (Countdown::timeout(limit), or_own(own, call));
        // Another process's signals are not seen.
        let watch = (!held.is_between_processes()).then(|| Watch::begin(condition)).flatten();
        let may_have_missed = |since| watch.is_none_or(|watch| watch.has_signal_since(since));
        let call =
            |slice: Option<&_>| if countdown.interrupted_at().is_some_and(may_have_missed) { 0 } else { call(slice) };
        let judge = |_: &c_int, _| by_peer_at(condition).max(by_peer_at(mutex));
        let result = wait_for((Expect::Condition, &countdown), call, |&result| result == timed_out, judge);
        // The limit may pass while the thread waits for the mutex between two slices.
        let has_missed = result == timed_out
            && watch.zip(countdown.rang_early_at()).is_some_and(|(watch, since)| watch.has_signal_since(since));
        watch.into_iter().for_each(Watch::end);
        if has_missed { 0 } else { result }
    };
    // SAFETY: the caller passes a mutex that it holds.
    unsafe { await_condition(mutex, wait) }
}

#[inline(always)]
fn await_semaphore(
    semaphore: Object,
    limit: (Limit, *const timespec),
    call: impl Fn(*const timespec) -> c_int,
) -> c_int {
    life::adopt();
    await_peer((Expect::Peer, semaphore), limit, ETIMEDOUT, call)
}

/// A System V or POSIX object that has no address, and whose use may both wake a peer and wait for one.
#[inline(always)]
fn exchange(call: impl FnOnce() -> c_int) -> c_int {
    release(0);
    wait(Expect::Peer, call, peer_unless_failed(NO_OBJECT))
}

/// The same with a limit, for which the call fails with `timed_out`.
#[inline(always)]
fn exchange_within(
    limit: (Limit, *const timespec),
    timed_out: c_int,
    call: impl Fn(*const timespec) -> c_int,
) -> c_int {
    release(0);
    await_peer((Expect::Peer, NO_OBJECT), limit, timed_out, call)
}

interpose! {
    fn pthread_cond_signal @ "GLIBC_2.2.5" "GLIBC_2.3.2" | pthread_cond_broadcast @ "GLIBC_2.2.5" "GLIBC_2.3.2"
        | cnd_signal | cnd_broadcast (condition: Object) -> c_int = |real|
        wake(condition as u64, || {
            note_signal(condition);
            let result = real(condition);
            note_signal(condition);
            result
        });
    fn pthread_cond_wait @ "GLIBC_2.2.5" "GLIBC_2.3.2" | cnd_wait (condition: Object, mutex: Object) -> c_int = |real|
        await_condition(mutex, |_| wait(Expect::Condition, || real(condition, mutex), |_, _| by_peer_at(condition).max(by_peer_at(mutex))));
    fn pthread_cond_timedwait @ "GLIBC_2.2.5" "GLIBC_2.3.2" (condition: Object, mutex: Object, deadline: *const timespec) -> c_int = |real|
        await_condition_until((condition, mutex), until_either(deadline), ETIMEDOUT, |deadline| real(condition, mutex, deadline));
    fn cnd_timedwait(condition: Object, mutex: Object, deadline: *const timespec) -> c_int = |real|
        await_condition_until((condition, mutex), until(CLOCK_REALTIME, deadline), THRD_TIMEDOUT, |deadline| real(condition, mutex, deadline));
    fn pthread_cond_clockwait(condition: Object, mutex: Object, clock: clockid_t, deadline: *const timespec) -> c_int = |real|
        await_condition_until((condition, mutex), until(clock, deadline), ETIMEDOUT, |deadline| real(condition, mutex, clock, deadline));
    fn pthread_barrier_wait(barrier: Object) -> c_int = |real| {
        life::adopt();
        release(barrier as u64);
        wait(Expect::Peer, || real(barrier), |_, _| by_peer_at(barrier))
    };

    fn sem_post(semaphore: Object) -> c_int = |real| wake(semaphore as u64, || real(semaphore));
    fn sem_wait(semaphore: Object) -> c_int = |real| {
        life::adopt();
        wait(Expect::Peer, || real(semaphore), peer_unless_failed(semaphore))
    };
    fn sem_timedwait(semaphore: Object, deadline: *const timespec) -> c_int = |real|
        await_semaphore(semaphore, until(CLOCK_REALTIME, deadline), |deadline| real(semaphore, deadline));
    fn sem_clockwait(semaphore: Object, clock: clockid_t, deadline: *const timespec) -> c_int = |real|
        await_semaphore(semaphore, until(clock, deadline), |deadline| real(semaphore, clock, deadline));

    fn semop(set: c_int, operations: Object, count: usize) -> c_int = |real| exchange(|| real(set, operations, count));
    fn semtimedop(set: c_int, operations: Object, count: usize, timeout: *const timespec) -> c_int = |real|
        exchange_within(length(timeout), libc::EAGAIN, |timeout| real(set, operations, count, timeout));
    fn msgsnd(queue: c_int, message: Object, size: usize, flags: c_int) -> c_int = |real| exchange(|| real(queue, message, size, flags));
    fn msgrcv(queue: c_int, message: Object, size: usize, kind: c_long, flags: c_int) -> c_long = |real|
        wait(Expect::Event, || real(queue, message, size, kind, flags), peer_unless_failed(NO_OBJECT));
    fn mq_send(queue: c_int, message: Object, size: usize, priority: c_uint) -> c_int = |real|
        exchange(|| real(queue, message, size, priority));
    fn mq_timedsend(queue: c_int, message: Object, size: usize, priority: c_uint, deadline: *const timespec) -> c_int = |real|
        exchange_within(until(CLOCK_REALTIME, deadline), ETIMEDOUT, |deadline| real(queue, message, size, priority, deadline));
    fn mq_receive(queue: c_int, message: Object, size: usize, priority: Object) -> c_long = |real|
        wait(Expect::Event, || real(queue, message, size, priority), peer_unless_failed(NO_OBJECT));
    fn mq_timedreceive(queue: c_int, message: Object, size: usize, priority: Object, deadline: *const timespec) -> c_long = |real|
        await_peer((Expect::Event, NO_OBJECT), until(CLOCK_REALTIME, deadline), ETIMEDOUT, |deadline| real(queue, message, size, priority, deadline));
}
