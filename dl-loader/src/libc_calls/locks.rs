//! Mutexes, read-write locks and spin locks. At native speed, a free one reads no clock.

use super::endings::{THRD_TIMEDOUT, by_peer_at};
use super::glibc_mutex::Mutex;
use super::time_limits::{or_own, until};
use causal_engine::countdown::{Countdown, Limit};
use causal_engine::motion::Ending;
use causal_engine::os::Next;
use causal_engine::wait::{self, Expect, after_locking, before_locking, is_slowed, may_lock_unseen, may_unlock_unseen};
use libc::{CLOCK_REALTIME, ETIMEDOUT, c_int, c_void, clockid_t, timespec};

type Lock = *mut c_void;

/// Keeps a rare path's registers out of the common one.
#[cold]
#[inline(never)]
fn out_of_line(call: impl FnOnce() -> c_int) -> c_int {
    call()
}

/// Takes a lock by a call that may wait.
#[inline(always)]
fn acquire(lock: Lock, call: impl FnOnce() -> c_int) -> c_int {
    if is_slowed() {
        out_of_line(|| wait::wait(Expect::Peer, call, |_, _| by_peer_at(lock)))
    } else {
        wait::synchronise(call)
    }
}

/// The same by a deadline, at which the call returns `timed_out`.
#[inline(always)]
fn acquire_by(
    lock: Lock,
    (limit, own): (Limit, *const timespec),
    timed_out: c_int,
    call: impl Fn(*const timespec) -> c_int,
) -> c_int {
    let (countdown, call, has_expired) =
        (Countdown::timeout(limit), or_own(own, call), |&result: &c_int| result == timed_out);
    after_locking(if is_slowed() {
        wait::wait_for((Expect::Peer, &countdown), call, has_expired, |_, _| by_peer_at(lock))
    } else {
        wait::synchronise(|| countdown.run(call, has_expired))
    })
}

/// Tries for a lock or a semaphore by a call that does not wait.
#[inline(always)]
fn attempt(call: impl FnOnce() -> c_int) -> c_int {
    if !may_lock_unseen() {
        before_locking();
    }
    let result = call();
    if result != 0 {
        wait::after_refusal();
    }
    result
}

#[inline(always)]
unsafe fn take_mutex(lock: Lock, real: impl Fn() -> c_int) -> c_int {
    // SAFETY: the caller passes a mutex.
    let mutex = unsafe { Mutex::at(lock) };
    let is_unseen = may_lock_unseen();
    if is_unseen && mutex.take_if_free() {
        return after_locking(0);
    }
    out_of_line(move || {
        if !is_slowed() {
            return after_locking(wait::synchronise(real));
        }
        if !is_unseen {
            before_locking();
        }
        let sleep = |call: &dyn Fn()| wait::wait(Expect::Peer, call, |_, _| by_peer_at(lock));
        after_locking(if mutex.take_if_free() || mutex.take_by_waiting(sleep) { 0 } else { acquire(lock, real) })
    })
}

#[inline(always)]
unsafe fn free_mutex(lock: Lock, real: impl Fn() -> c_int) -> c_int {
    // SAFETY: the caller passes a mutex.
    let has_waiters = || unsafe { Mutex::at(lock) }.has_waiters();
    if may_unlock_unseen() && !has_waiters() {
        wait::unlocks();
        return real();
    }
    out_of_line(move || {
        if may_unlock_unseen() {
            wait::unlocks();
            wait::wakes_at(lock as u64);
            return wait::synchronise(real);
        }
        // A waiter may come during the padding.
        wait::interact();
        wait::unlocks();
        if has_waiters() { wait::wake(lock as u64, real) } else { real() }
    })
}

/// Gives up a mutex that the thread holds simply, pads, and takes it again.
pub(super) unsafe fn pad_without(lock: Lock) {
    // SAFETY: the caller passes such a mutex, for which neither call can fail.
    unsafe {
        if Mutex::at(lock).has_waiters() {
            wait::wakes_at(lock as u64);
        }
        let real = |next: &Next| {
            std::mem::transmute::<*mut c_void, unsafe extern "C" fn(Lock) -> c_int>(next.function())(lock)
        };
        real(&pthread_mutex_unlock::NEXT);
        wait::unlocks();
        wait::interact();
        take_mutex(lock, || real(&pthread_mutex_lock::NEXT));
    }
}

interpose!(@hot pthread_mutex_lock(lock: Lock) -> c_int = |real| take_mutex(lock, move || real(lock)));
// No unlock is a cancellation point, and saying so makes the real call a jump.
interpose!(@hot pthread_mutex_unlock(lock: Lock) -> c_int = |real|
    free_mutex(lock, move || std::mem::transmute::<Real, unsafe extern "C" fn(Lock) -> c_int>(real)(lock)));

interpose! {
    fn pthread_mutex_trylock | mtx_trylock | pthread_rwlock_tryrdlock | pthread_rwlock_trywrlock | pthread_spin_trylock
        (lock: Lock) -> c_int = |real| after_locking(attempt(|| real(lock)));
    fn sem_trywait(semaphore: Lock) -> c_int = |real| attempt(|| real(semaphore));
    fn pthread_rwlock_unlock | pthread_spin_unlock (lock: Lock) -> c_int = |real| {
        if !may_unlock_unseen() {
            wait::release(lock as u64);
        }
        wait::unlocks();
        real(lock)
    };
    fn mtx_unlock(lock: Lock) -> c_int = |real| free_mutex(lock, move || real(lock));
    fn mtx_lock(lock: Lock) -> c_int = |real| take_mutex(lock, move || real(lock));
    fn pthread_spin_lock(lock: Lock) -> c_int = |real|
        after_locking(if is_slowed() { wait::wait(Expect::Spin, || real(lock), |_, _| Ending::Peer(0)) } else { real(lock) });
    fn pthread_rwlock_rdlock | pthread_rwlock_wrlock (lock: Lock) -> c_int = |real|
        after_locking(acquire(lock, move || real(lock)));

    fn pthread_mutex_timedlock | pthread_rwlock_timedrdlock | pthread_rwlock_timedwrlock
        (lock: Lock, deadline: *const timespec) -> c_int = |real|
        acquire_by(lock, until(CLOCK_REALTIME, deadline), ETIMEDOUT, |deadline| real(lock, deadline));
    fn mtx_timedlock(lock: Lock, deadline: *const timespec) -> c_int = |real|
        acquire_by(lock, until(CLOCK_REALTIME, deadline), THRD_TIMEDOUT, |deadline| real(lock, deadline));
    fn pthread_mutex_clocklock | pthread_rwlock_clockrdlock | pthread_rwlock_clockwrlock
        (lock: Lock, clock: clockid_t, deadline: *const timespec) -> c_int = |real|
        acquire_by(lock, until(clock, deadline), ETIMEDOUT, |deadline| real(lock, clock, deadline));
}
