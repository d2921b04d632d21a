//! Ends the profiling of a process for good, and leaves it running.

use crate::shared::Shared;
use crate::signal::disguise;
use crate::thread::{self, Thread, blocks};
use crate::{MICROSECOND, MILLISECOND, SECOND, life, notes, os, run, sampling};
use std::sync::atomic::Ordering::Relaxed;

/// Stops every thread's samples and padding. The coordinator then counts the
/// process's threads among those that it cannot slow. `reason` completes a sentence, and gives the remedy.
pub fn stand_down(reason: &str) {
    life::after_fork();
    let Some(shared) = run::shared().filter(|_| run::is_own_process()) else { return };
    notes::stood_down(shared, reason);
    let own = Thread::current();
    run::leave();
    thread::forget_all();
    await_others(own);
    for block in blocks::all() {
        block.timer.stop();
        block.parked.vacate();
        shared.threads.remove(block.tid.load(Relaxed));
    }
    // Go finds the spare stack by a bare system call and goes on using it, so it gives way only to one of the program's.
    own.filter(|own| own.signal_stack.get().is_some()).into_iter().for_each(disguise::hand_back);
    os::discard_samples();
    // A handler may be about to return.
    os::sleep(MILLISECOND);
}

/// Does without perf events for the rest of the run, whose later processes may be under the same ban.
pub(crate) fn give_up_perf(shared: &Shared) {
    sampling::forgo_perf(
        shared,
        "A process's seccomp filter forbids perf events, so from then on the run sampled only with the CPU-time timer. For finer samples, allow perf_event_open and its ioctl.",
    );
    if run::is_own_process() {
        await_others(Thread::current());
        blocks::all().for_each(|block| _ = block.parked.vacate());
    }
}

/// Waits until each other thread has been seen outside the engine, but not for ever: one may have been stopped there.
fn await_others(own: Option<&Thread>) {
    let give_up = os::now() + SECOND;
    for block in blocks::all().filter(|&block| own.is_none_or(|own| !std::ptr::eq(own.block, block))) {
        while Thread::is_in_engine(block) && os::now() < give_up {
            os::sleep(20 * MICROSECOND);
        }
    }
}
