//! io_uring, through `syscall` or through liburing, which makes its system calls itself.

use crate::device::entry::{Args, Entry, entries};
use causal_engine::motion::Ending;
use causal_engine::run;
use causal_engine::shared::Wakes;
use causal_engine::wait::{Expect, release, wait};
use std::sync::atomic::Ordering::Relaxed;

entries! {
    handle;
    io_uring_submit io_uring_submit_and_wait io_uring_submit_and_wait_timeout io_uring_submit_and_get_events
        io_uring_enter io_uring_enter2 io_uring_wait_cqes io_uring_wait_cqe_timeout __io_uring_get_cqe => (),
}

fn handle(entry: &Entry, (): &(), args: &Args) -> usize {
    if entry.real().is_none() {
        // Only a weak reference gets here.
        return -libc::ENOSYS as usize;
    }
    enter_ring(|| entry.forward(args))
}

/// Makes a call that may submit to a ring and wait on it. What completed is not known, so it is taken for a peer's
/// doing if any profiled thread has sent, or used a ring, meanwhile.
pub(super) fn enter_ring<T>(mut call: impl FnMut() -> T) -> T {
    if let Some(has_rings) = run::shared().map(|shared| &shared.settings.has_rings).filter(|it| it.load(Relaxed) == 0) {
        has_rings.store(1, Relaxed);
    }
    release(Wakes::ANY);
    let judge = |_: &T, since| {
        Some(run::woken_at(Wakes::ANY)).filter(|&sent| sent > since).map_or(Ending::Outside, Ending::Peer)
    };
    wait(Expect::Peer, |_| call(), judge)
}
