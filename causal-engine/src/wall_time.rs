//! What a reading of the wall clock means to slow motion, where the program works the end of a wait out from it.

use crate::motion::Purpose;
use crate::sampling::python;
use crate::thread::{State, Thread};
use crate::{Nanos, life, notes, os, wait};
use std::sync::atomic::Ordering::Relaxed;

const UNSLOWED_TIMERS: &str = "Tasks of a busy event loop sleep on timers that cannot be slowed, and those may be what limits \
    a faster program. Use asyncio's own loop instead of uvloop, or lighten the load until the tasks keep to their schedule.";

/// Call before a sleep until an absolute time.
#[inline(always)]
pub fn before_sleeping_until() {
    Thread::current().inspect(|thread| thread.sleeps_until.set(true));
}

/// Call before a wait on an epoll descriptor.
#[inline(always)]
pub fn before_awaiting_events() {
    Thread::current().inspect(|thread| thread.may_run_asyncio.set(python::interpreter().is_some()));
}

/// Call before reading a clock. Returns what must be added to the reading: nothing, unless asyncio is setting a timer.
///
/// A thread that may work the end of a sleep out from it pads first, since padding that came between would be taken from
/// the sleep. Python gives up the GIL just there.
#[inline(always)]
pub fn before_reading(clock: libc::clockid_t) -> Nanos {
    let Some(thread) = Thread::current() else { return 0 };
    if thread.may_run_asyncio.get() && wait::is_slowed() {
        return before_reading_in_a_loop(matches!(clock, libc::CLOCK_MONOTONIC | libc::CLOCK_MONOTONIC_COARSE));
    }
    if thread.sleeps_until.get() {
        wait::interact();
    }
    0
}

#[inline(never)]
fn before_reading_in_a_loop(is_its_clock: bool) -> Nanos {
    let Some(thread) = life::enter() else { return 0 };
    thread.keep_books(State::Program, |books| {
        if !books.follow() {
            return 0;
        }
        books.ran();
        let purpose = if is_its_clock { python::purpose_of_reading() } else { Purpose::Other };
        books.padded();
        if matches!(purpose, Purpose::Timer { .. }) {
            thread.sleeps_until.set(true);
        }
        if thread.sleeps_until.get() {
            books.interact(|brake| thread.site_after(brake));
        }
        let later = books.brake.reads_time(purpose, os::now());
        if let (Purpose::Timer { delay, is_sleep: true }, 1..) = (purpose, later) {
            let [count, time] = &books.shared.counters.loop_sleeps;
            count.fetch_add(1, Relaxed);
            time.fetch_add(delay, Relaxed);
        }
        if books.brake.has_unslowed_timers() {
            notes::withhold(UNSLOWED_TIMERS);
        }
        later
    })
}
