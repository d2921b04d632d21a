//! io_uring, through `syscall` or through liburing, which makes its system calls itself.

use crate::device::entry::{Args, Entry, entries};
use causal_engine::motion::Ending;
use causal_engine::shared::Wakes;
use causal_engine::wait::{Expect, release, wait};
use causal_engine::{os, run};
use libc::c_int;
use std::sync::atomic::Ordering::Relaxed;

entries! {
    handle;
    io_uring_submit => false,
    io_uring_submit_and_wait io_uring_submit_and_wait_timeout io_uring_submit_and_get_events
        io_uring_enter io_uring_enter2 io_uring_wait_cqes io_uring_wait_cqe_timeout __io_uring_get_cqe => true,
}

fn handle(entry: &Entry, &may_wait: &bool, args: &Args) -> usize {
    if entry.real().is_none() {
        // Only a weak reference gets here.
        return -libc::ENOSYS as usize;
    }
    enter_ring(may_wait, || entry.forward(args))
}

/// Makes a call that may submit to a ring and wait on it. What completed is not known, so it is taken for a peer's
/// doing if any profiled thread has sent, or used a ring, meanwhile.
pub(super) fn enter_ring<T>(may_wait: bool, mut call: impl FnMut() -> T) -> T {
    if let Some(has_rings) = run::shared().map(|shared| &shared.settings.has_rings).filter(|it| it.load(Relaxed) == 0) {
        has_rings.store(1, Relaxed);
    }
    release(Wakes::ANY);
    let judge = |_: &T, since| {
        Some(run::woken_at(Wakes::ANY)).filter(|&sent| sent > since).map_or(Ending::Outside, Ending::Peer)
    };
    wait(Expect::Peer, |_| if may_wait { unsampled(&mut call) } else { call() }, judge)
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
