//! Condition variables, barriers, semaphores and message queues.

use super::endings::{Limit, THRD_TIMEDOUT, by_peer_at, peer_unless_failed, until};
use super::glibc_mutex::Mutex;
use super::locks;
use causal_engine::motion::Ending;
use causal_engine::wait::{Expect, is_slowed, owes_padding, release, wait, wake};
use causal_engine::{Nanos, life};
use libc::{ETIMEDOUT, c_int, c_long, c_uint, c_void, clockid_t, timespec};
use std::ptr::null_mut;

type Object = *mut c_void;

/// Waits on a condition. The thread was woken before it took the mutex, so its wake-up is stretched without it.
#[inline(always)]
unsafe fn await_condition(
    condition: Object,
    mutex: Object,
    (timed_out, limit): (c_int, Limit),
    call: impl FnMut(Option<Nanos>) -> c_int,
) -> c_int {
    life::adopt();
    // SAFETY: the caller passes a mutex that it holds.
    let held = unsafe { Mutex::at(mutex) };
    if is_slowed() && held.has_waiters() {
        release(mutex as u64);
    }
    let judge = |&result: &c_int, since| match result == timed_out {
        true => Ending::Timeout(limit.due(since)),
        false => by_peer_at(condition).max(by_peer_at(mutex)),
    };
    let result = wait(Expect::Condition, call, judge);
    if result == 0 && owes_padding() && held.is_held_simply() {
        // SAFETY: as above.
        unsafe { locks::pad_without(mutex) };
    }
    result
}

#[inline(always)]
fn await_semaphore(semaphore: Object, limit: Limit, call: impl FnMut(Option<Nanos>) -> c_int) -> c_int {
    life::adopt();
    wait(Expect::Peer, call, peer_unless_failed(semaphore, limit))
}

/// A System V or POSIX object that has no address, and whose use may both wake a peer and wait for one.
#[inline(always)]
fn exchange(mut call: impl FnMut() -> c_int) -> c_int {
    release(0);
    wait(Expect::Peer, |_| call(), peer_unless_failed(null_mut::<()>(), Limit::None))
}

interpose! {
    fn pthread_cond_signal @ "GLIBC_2.2.5" "GLIBC_2.3.2" | pthread_cond_broadcast @ "GLIBC_2.2.5" "GLIBC_2.3.2"
        | cnd_signal | cnd_broadcast | sem_post (object: Object) -> c_int = |real|
        wake(object as u64, || real(object));
    fn pthread_cond_wait @ "GLIBC_2.2.5" "GLIBC_2.3.2" | cnd_wait (condition: Object, mutex: Object) -> c_int = |real|
        await_condition(condition, mutex, (ETIMEDOUT, Limit::None), |_| real(condition, mutex));
    fn pthread_cond_timedwait @ "GLIBC_2.2.5" "GLIBC_2.3.2" (condition: Object, mutex: Object, deadline: *const timespec) -> c_int = |real| {
        let call = until(deadline, |deadline| real(condition, mutex, deadline));
        await_condition(condition, mutex, (ETIMEDOUT, Limit::Deadline(deadline)), call)
    };
    fn cnd_timedwait(condition: Object, mutex: Object, deadline: *const timespec) -> c_int = |real| {
        let call = until(deadline, |deadline| real(condition, mutex, deadline));
        await_condition(condition, mutex, (THRD_TIMEDOUT, Limit::Deadline(deadline)), call)
    };
    fn pthread_cond_clockwait(condition: Object, mutex: Object, clock: clockid_t, deadline: *const timespec) -> c_int = |real| {
        let call = until(deadline, |deadline| real(condition, mutex, clock, deadline));
        await_condition(condition, mutex, (ETIMEDOUT, Limit::Deadline(deadline)), call)
    };
    fn pthread_barrier_wait(barrier: Object) -> c_int = |real| {
        life::adopt();
        release(barrier as u64);
        wait(Expect::Peer, |_| real(barrier), |_, _| by_peer_at(barrier))
    };

    fn sem_wait(semaphore: Object) -> c_int = |real| await_semaphore(semaphore, Limit::None, |_| real(semaphore));
    fn sem_timedwait(semaphore: Object, deadline: *const timespec) -> c_int = |real|
        await_semaphore(semaphore, Limit::Deadline(deadline), until(deadline, |deadline| real(semaphore, deadline)));
    fn sem_clockwait(semaphore: Object, clock: clockid_t, deadline: *const timespec) -> c_int = |real|
        await_semaphore(semaphore, Limit::Deadline(deadline), until(deadline, |deadline| real(semaphore, clock, deadline)));

    fn semop(set: c_int, operations: Object, count: usize) -> c_int = |real| exchange(|| real(set, operations, count));
    fn msgsnd(queue: c_int, message: Object, size: usize, flags: c_int) -> c_int = |real| exchange(|| real(queue, message, size, flags));
    fn msgrcv(queue: c_int, message: Object, size: usize, kind: c_long, flags: c_int) -> c_long = |real|
        wait(Expect::Event, |_| real(queue, message, size, kind, flags), peer_unless_failed(null_mut::<()>(), Limit::None));
    fn mq_send(queue: c_int, message: Object, size: usize, priority: c_uint) -> c_int = |real|
        exchange(|| real(queue, message, size, priority));
    fn mq_receive(queue: c_int, message: Object, size: usize, priority: Object) -> c_long = |real|
        wait(Expect::Event, |_| real(queue, message, size, priority), peer_unless_failed(null_mut::<()>(), Limit::None));
}
