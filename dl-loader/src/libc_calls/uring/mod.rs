//! io_uring, through `syscall` or through liburing, which makes its system calls itself.

pub(super) mod queues;
mod sockets;
mod timeouts;

use super::time_limits::{argument, length, until};
use crate::entry::{Args, Entry, entries};
use causal_engine::countdown::{Countdown, Limit};
use causal_engine::motion::Ending;
use causal_engine::shared::Wakes;
use causal_engine::wait::{Expect, release, wait_for};
use causal_engine::{clock, os, run};
use libc::{c_int, timespec};
use std::sync::atomic::Ordering::Relaxed;

/// What a function of liburing's does.
struct Role {
    submits: bool,
    may_wait: bool,
    /// Which of its arguments is a timeout.
    timeout: Option<usize>,
}

entries! {
    handle;
    io_uring_submit => Some(Role { submits: true, may_wait: false, timeout: None }),
    io_uring_submit_and_wait io_uring_submit_and_get_events io_uring_submit_and_wait_reg => Some(Role { submits: true, may_wait: true, timeout: None }),
    io_uring_submit_and_wait_timeout io_uring_submit_and_wait_min_timeout => Some(Role { submits: true, may_wait: true, timeout: Some(3) }),
    io_uring_wait_cqes io_uring_wait_cqes_min_timeout => Some(Role { submits: false, may_wait: true, timeout: Some(3) }),
    io_uring_wait_cqe_timeout => Some(Role { submits: false, may_wait: true, timeout: Some(2) }),
    __io_uring_get_cqe => Some(Role { submits: false, may_wait: true, timeout: None }),
    io_uring_enter io_uring_enter2 => None,
}

/// A function with no role takes the arguments of the system call.
fn handle(entry: &Entry, role: &Option<Role>, args: &Args) -> usize {
    if entry.real().is_none() {
        // Only a weak reference gets here.
        return -libc::ENOSYS as usize;
    }
    let forward = |changed: &[usize]| {
        entry.forward(&std::array::from_fn(|index| *changed.get(index).unwrap_or(&args[index]))) as c_int
    };
    let Some(role) = role else {
        return enter(std::array::from_fn(|index| args[index]), |words| forward(&words)) as usize;
    };
    if role.submits {
        // SAFETY: the first argument is the program's ring.
        unsafe { (*(args[0] as *const queues::Library)).for_fresh(preparation()) };
    }
    let limit = role.timeout.map_or(Limit::None, |index| length(args[index] as *const timespec).0);
    let call = |slice: Option<&timespec>| {
        let mut args = *args;
        role.timeout.zip(slice).into_iter().for_each(|(index, slice)| args[index] = std::ptr::from_ref(slice) as usize);
        forward(&args)
    };
    enter_ring(role.may_wait, limit, call) as usize
}

/// What is done with each submission. The padding comes first, since a timeout counts from the call.
fn preparation() -> impl Fn(&mut queues::Submission) {
    causal_engine::wait::interact();
    let may_lag = clock::get().is_some_and(|clock| clock.number() != 0 || clock.usual_drag().0 != 0);
    move |submission| {
        sockets::note(submission);
        may_lag.then(|| timeouts::translate(submission));
    }
}

/// Makes the system call `io_uring_enter` through `call`, which returns a negative `errno` if it fails.
pub(super) fn enter(
    own @ [fd, count, least, flags, extra, size]: [usize; 6],
    call: impl Fn([usize; 6]) -> c_int,
) -> c_int {
    const GETEVENTS: usize = 1;
    const EXT_ARG: usize = 8;
    const REGISTERED_RING: usize = 16;
    const ABS_TIMER: usize = 32;
    const EXT_ARG_REG: usize = 64;
    if count as u32 > 0 && flags & REGISTERED_RING == 0 {
        queues::for_fresh(fd as c_int, count as u32, preparation());
    }
    let has_extra = flags & (GETEVENTS | EXT_ARG | EXT_ARG_REG) == GETEVENTS | EXT_ARG;
    // SAFETY: `struct io_uring_getevents_arg` is three words, of which the last is the timeout's address.
    let [mask, sizes, time] =
        has_extra.then(|| unsafe { argument(extra as *const [usize; 3]) }).flatten().unwrap_or_default();
    let (limit, _) = if flags & ABS_TIMER != 0 { until(libc::CLOCK_MONOTONIC, time as _) } else { length(time as _) };
    let mut left_to_submit = count;
    enter_ring(flags & GETEVENTS != 0, limit, |slice| {
        let count = std::mem::take(&mut left_to_submit);
        slice.map_or_else(
            || call(own),
            |slice| {
                call([
                    fd,
                    count,
                    least,
                    flags,
                    [mask, sizes, std::ptr::from_ref(slice) as usize].as_ptr() as usize,
                    size,
                ])
            },
        )
    })
}

/// Makes a call that may submit to a ring and wait on it. What completed is not known, so it is taken for a peer's
/// doing if any profiled thread has sent, or used a ring, meanwhile, and for the next request where those come from outside.
fn enter_ring(may_wait: bool, limit: Limit, mut call: impl FnMut(Option<&timespec>) -> c_int) -> c_int {
    if let Some(has_rings) = run::shared().map(|shared| &shared.settings.has_rings).filter(|it| it.load(Relaxed) == 0) {
        has_rings.store(1, Relaxed);
    }
    release(Wakes::ANY);
    let judge = |_: &c_int, since| {
        let by_no_peer = match run::shared() {
            _ if timeouts::may_have_expired_since(since) => Ending::Timer,
            Some(shared) if shared.requests.has_clients.load(Relaxed) != 0 => Ending::Demand,
            _ => Ending::Outside,
        };
        Some(run::woken_at(Wakes::ANY)).filter(|&sent| sent > since).map_or(by_no_peer, Ending::Peer)
    };
    let (countdown, mut submitted) = (Countdown::timeout(limit), 0);
    let call = |slice: Option<&timespec>| {
        let result = if may_wait { unsampled(|| call(slice)) } else { call(slice) };
        submitted = submitted.max(result);
        result
    };
    // A call that has submitted, or has some of its completions, does not say that it timed out. Another is harmless.
    let has_expired = |&result: &c_int| result == -libc::ETIME || (result >= 0 && countdown.has_rung());
    let result = wait_for((Expect::Peer, &countdown), call, has_expired, judge);
    if submitted > 0 { submitted } else { result }
}

/// A wait on a ring runs the thread's timers, and their signal would end it. That is also the signal which cancels a
/// thread at once, so it stays open in one that has asked for that.
fn unsampled<T>(call: impl FnOnce() -> T) -> T {
    const DEFERRED: c_int = 0;
    unsafe extern "C-unwind" {
        fn pthread_setcanceltype(new: c_int, old: *mut c_int) -> c_int;
    }
    let mut sort = DEFERRED;
    // SAFETY: the type is put back as it was.
    unsafe {
        pthread_setcanceltype(DEFERRED, &mut sort);
        pthread_setcanceltype(sort, std::ptr::null_mut());
    }
    if sort == DEFERRED && run::shared().is_some() { os::with_blocked(os::bit(os::SIGNAL), call) } else { call() }
}
