//! Mutexes, read-write locks and spin locks. An uncontended one reads no clock and writes nothing of the engine's.

use super::glibc_mutex::Mutex;
use super::{THRD_BUSY, THRD_TIMEDOUT, peer_unless, until};
use causal_engine::wait::{self, Expect, settle};
use causal_engine::{Nanos, os};
use libc::{EBUSY, ETIMEDOUT, c_int, c_void, clockid_t, timespec};

type Lock = *mut c_void;

/// Takes a lock with `attempt`, which settles, or failing that waits for it.
#[inline(always)]
fn acquire(attempt: c_int, (busy, timed_out): (c_int, c_int), call: impl FnMut(Option<Nanos>) -> c_int) -> c_int {
    #[inline(never)]
    fn contended(timed_out: c_int, call: impl FnMut(Option<Nanos>) -> c_int) -> c_int {
        wait::wait(Expect::Lock, call, peer_unless(timed_out))
    }
    if attempt == busy { contended(timed_out, call) } else { attempt }
}

const POSIX: (c_int, c_int) = (EBUSY, ETIMEDOUT);
const C11: (c_int, c_int) = (THRD_BUSY, THRD_TIMEDOUT);

/// Keeps a rare path's registers out of the common one.
#[cold]
#[inline(never)]
fn out_of_line(call: impl FnOnce() -> c_int) -> c_int {
    call()
}

/// Takes a mutex at once if it is free and the thread owes nothing, and otherwise with `call`.
#[inline(always)]
unsafe fn take_or(lock: Lock, call: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller passes a mutex.
    if wait::is_settled() && unsafe { Mutex::at(lock) }.take_if_free() { 0 } else { out_of_line(call) }
}

/// Gives up a mutex that may have waiters. A sleeper must find the books kept when it wakes, but keeping them inside a
/// brief critical section sends threads to sleep that would have found the mutex free. So they are kept in between.
#[inline(always)]
unsafe fn hand_over(lock: Lock, unlock: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller passes a mutex. Once it is free it may be destroyed, and only its address is used.
    if !(wait::is_settled() && unsafe { Mutex::at(lock) }.hide_waiters()) {
        wait::release_lock();
        return unlock();
    }
    let result = unlock();
    wait::release_lock();
    os::futex_wake_one(lock as usize);
    result
}

/// A try that leaves a robust mutex to the real call: glibc's own try leaves an unrecoverable one locked.
#[inline(always)]
unsafe fn try_mutex(lock: Lock) -> c_int {
    // SAFETY: the caller passes a mutex.
    unsafe { if Mutex::at(lock).is_robust() { EBUSY } else { pthread_mutex_trylock(lock) } }
}

/// A try that leaves a bad deadline or clock for the real call to refuse.
#[inline(always)]
unsafe fn try_if_valid(clock: clockid_t, deadline: *const timespec, attempt: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller passes null or a `timespec`.
    let valid = unsafe { deadline.as_ref() }.is_some_and(|time| (0..1_000_000_000).contains(&time.tv_nsec));
    if valid && matches!(clock, libc::CLOCK_REALTIME | libc::CLOCK_MONOTONIC) { attempt() } else { EBUSY }
}

interpose! {
    fn pthread_mutex_trylock | mtx_trylock | pthread_rwlock_tryrdlock | pthread_rwlock_trywrlock | pthread_spin_trylock
        | sem_trywait (lock: Lock) -> c_int = |real| {
        settle();
        let result = real(lock);
        if result != 0 {
            wait::refused();
        }
        result
    };
    fn pthread_rwlock_unlock | pthread_spin_unlock (lock: Lock) -> c_int = |real| {
        settle();
        real(lock)
    };
    fn pthread_mutex_unlock | mtx_unlock (lock: Lock) -> c_int = |real| {
        // With no waiter there is no interaction, and a pause inside a brief critical section would make one.
        if Mutex::at(lock).has_waiters() {
            return out_of_line(move || hand_over(lock, move || real(lock)));
        }
        // No unlock is a cancellation point, and saying so makes this call a jump.
        std::mem::transmute::<Real, unsafe extern "C" fn(Lock) -> c_int>(real)(lock)
    };

    fn pthread_mutex_lock(lock: Lock) -> c_int = |real|
        take_or(lock, move || acquire(try_mutex(lock), POSIX, move |_| real(lock)));
    fn mtx_lock(lock: Lock) -> c_int = |real| take_or(lock, move || acquire(mtx_trylock(lock), C11, move |_| real(lock)));
    fn pthread_spin_lock(lock: Lock) -> c_int = |real| acquire(pthread_spin_trylock(lock), POSIX, move |_| real(lock));
    fn pthread_rwlock_rdlock(lock: Lock) -> c_int = |real| acquire(pthread_rwlock_tryrdlock(lock), POSIX, move |_| real(lock));
    fn pthread_rwlock_wrlock(lock: Lock) -> c_int = |real| acquire(pthread_rwlock_trywrlock(lock), POSIX, move |_| real(lock));

    fn pthread_mutex_timedlock(lock: Lock, deadline: *const timespec) -> c_int = |real|
        acquire(try_mutex(lock), POSIX, until(deadline, |deadline| real(lock, deadline)));
    fn mtx_timedlock(lock: Lock, deadline: *const timespec) -> c_int = |real|
        acquire(mtx_trylock(lock), C11, until(deadline, |deadline| real(lock, deadline)));
    fn pthread_rwlock_timedrdlock(lock: Lock, deadline: *const timespec) -> c_int = |real| {
        let attempt = try_if_valid(libc::CLOCK_REALTIME, deadline, || pthread_rwlock_tryrdlock(lock));
        acquire(attempt, POSIX, until(deadline, |deadline| real(lock, deadline)))
    };
    fn pthread_rwlock_timedwrlock(lock: Lock, deadline: *const timespec) -> c_int = |real| {
        let attempt = try_if_valid(libc::CLOCK_REALTIME, deadline, || pthread_rwlock_trywrlock(lock));
        acquire(attempt, POSIX, until(deadline, |deadline| real(lock, deadline)))
    };

    fn pthread_mutex_clocklock(lock: Lock, clock: clockid_t, deadline: *const timespec) -> c_int = |real| {
        let attempt = try_if_valid(clock, deadline, || try_mutex(lock));
        acquire(attempt, POSIX, until(deadline, |deadline| real(lock, clock, deadline)))
    };
    fn pthread_rwlock_clockrdlock(lock: Lock, clock: clockid_t, deadline: *const timespec) -> c_int = |real| {
        let attempt = try_if_valid(clock, deadline, || pthread_rwlock_tryrdlock(lock));
        acquire(attempt, POSIX, until(deadline, |deadline| real(lock, clock, deadline)))
    };
    fn pthread_rwlock_clockwrlock(lock: Lock, clock: clockid_t, deadline: *const timespec) -> c_int = |real| {
        let attempt = try_if_valid(clock, deadline, || pthread_rwlock_trywrlock(lock));
        acquire(attempt, POSIX, until(deadline, |deadline| real(lock, clock, deadline)))
    };
}
