//! The progress of a program that marks none: its replies, and the data in its pipes.

use crate::counts::stamps;
use crate::shared::Inferred;
use crate::thread::{State, Thread};
use crate::{channels, life, os};
use libc::c_int;

#[inline(always)]
fn point_of(inferred: Inferred) -> Option<(&'static Thread, usize)> {
    let thread = Thread::current()?;
    Some((thread, thread.shared.settings.point_of(inferred)?))
}

/// Call when `bytes` have come from `fd`.
#[inline(always)]
pub fn received(fd: c_int, bytes: u64) {
    if let Some((_, point)) = point_of(Inferred::PipedByte).filter(|_| bytes > 0 && channels::received(fd)) {
        count(point, |_, _| bytes);
    }
}

/// Call when something has gone to `fd`.
#[inline(always)]
pub fn sent(fd: c_int) {
    if let Some((thread, point)) = point_of(Inferred::Reply).filter(|_| channels::sent(fd))
        && !thread.block.batches.add(point)
    {
        count(point, |thread, now| thread.block.batches.renew(point, now) + 1);
    }
}

/// Unlike a mark, it adopts no thread: a signal handler may read and write.
#[inline(never)]
fn count(point: usize, visits: impl FnOnce(&Thread, u64) -> u64) {
    let Some(thread) = life::enter() else { return };
    thread.keep_books(State::Program, |books| {
        (books.tally.engaged, books.tally.marks_progress) = (true, true);
        books.follow();
        let now = os::now();
        stamps::count_visits(books.shared, point, visits(thread, now), now, || books.visit_time(now));
    });
}
