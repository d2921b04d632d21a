//! Condition variables, barriers, semaphores and message queues.

use super::{THRD_TIMEDOUT, peer_unless, peer_unless_failed, until};
use causal_engine::wait::{Expect, release, wait};
use libc::{ETIMEDOUT, c_int, c_long, c_uint, c_void, clockid_t, timespec};

type Object = *mut c_void;

interpose! {
    fn pthread_cond_signal | pthread_cond_broadcast | cnd_signal | cnd_broadcast | sem_post (object: Object) -> c_int = |real| {
        release();
        real(object)
    };
    fn pthread_cond_wait | cnd_wait (condition: Object, mutex: Object) -> c_int = |real|
        wait(Expect::Peer, |_| real(condition, mutex), peer_unless(ETIMEDOUT));
    fn pthread_cond_timedwait(condition: Object, mutex: Object, deadline: *const timespec) -> c_int = |real|
        wait(Expect::Peer, until(deadline, |deadline| real(condition, mutex, deadline)), peer_unless(ETIMEDOUT));
    fn cnd_timedwait(condition: Object, mutex: Object, deadline: *const timespec) -> c_int = |real|
        wait(Expect::Peer, until(deadline, |deadline| real(condition, mutex, deadline)), peer_unless(THRD_TIMEDOUT));
    fn pthread_cond_clockwait(condition: Object, mutex: Object, clock: clockid_t, deadline: *const timespec) -> c_int = |real|
        wait(Expect::Peer, until(deadline, |deadline| real(condition, mutex, clock, deadline)), peer_unless(ETIMEDOUT));
    fn pthread_barrier_wait(barrier: Object) -> c_int = |real| wait(Expect::Peer, |_| real(barrier), peer_unless(ETIMEDOUT));

    fn sem_wait(semaphore: Object) -> c_int = |real| wait(Expect::Peer, |_| real(semaphore), peer_unless_failed);
    fn sem_timedwait(semaphore: Object, deadline: *const timespec) -> c_int = |real|
        wait(Expect::Peer, until(deadline, |deadline| real(semaphore, deadline)), peer_unless_failed);
    fn sem_clockwait(semaphore: Object, clock: clockid_t, deadline: *const timespec) -> c_int = |real|
        wait(Expect::Peer, until(deadline, |deadline| real(semaphore, clock, deadline)), peer_unless_failed);

    fn semop(set: c_int, operations: Object, count: usize) -> c_int = |real|
        wait(Expect::Peer, |_| real(set, operations, count), peer_unless_failed);
    fn msgsnd(queue: c_int, message: Object, size: usize, flags: c_int) -> c_int = |real|
        wait(Expect::Peer, |_| real(queue, message, size, flags), peer_unless_failed);
    fn msgrcv(queue: c_int, message: Object, size: usize, kind: c_long, flags: c_int) -> c_long = |real|
        wait(Expect::Anyone, |_| real(queue, message, size, kind, flags), peer_unless_failed);
    fn mq_send(queue: c_int, message: Object, size: usize, priority: c_uint) -> c_int = |real|
        wait(Expect::Peer, |_| real(queue, message, size, priority), peer_unless_failed);
    fn mq_receive(queue: c_int, message: Object, size: usize, priority: Object) -> c_long = |real|
        wait(Expect::Anyone, |_| real(queue, message, size, priority), peer_unless_failed);
}
