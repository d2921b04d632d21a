//! The progress of a program that marks none: its replies, its launches on a device, and the data in its pipes.

use super::requests::{self, Arrival};
use crate::counts::stamps;
use crate::shared::Inferred;
use crate::thread::{Books, State, Thread};
use crate::{channels, life, os};
use libc::c_int;
use std::sync::atomic::Ordering::Relaxed;

#[inline(always)]
fn point_of(inferred: Inferred) -> Option<(&'static Thread, usize)> {
    let thread = Thread::current().filter(|thread| !thread.shared.board.is_dormant())?;
    Some((thread, thread.shared.settings.point_of(inferred)?))
}

/// Whether [`received`] has any use for the input of `fd`.
#[inline(always)]
pub fn counts_input(fd: c_int) -> bool {
    channels::is_socket(fd) || (channels::is_pipe(fd) && point_of(Inferred::PipedByte).is_some())
}

/// Call when `bytes` have come from `fd`, with what was known of them before.
#[inline(always)]
pub fn received(fd: c_int, bytes: u64, arrival: Arrival) {
    if let Some(thread) = Thread::current().filter(|_| bytes > 0 && channels::is_called(fd))
        && let Some(role) =
            thread.shared.roles.get(thread.block.role.get()).filter(|role| role.is_client.load(Relaxed) == 0)
    {
        role.is_client.store(1, Relaxed);
    }
    if let Some(socket) = (bytes > 0).then(|| channels::received(fd)).flatten() {
        requests::taken(fd, socket, arrival);
    }
    if let Some((_, point)) = point_of(Inferred::PipedByte).filter(|_| bytes > 0 && channels::is_pipe(fd)) {
        count(point, false, |_, _| bytes);
    }
}

/// Call when something has gone to `fd`.
#[inline(always)]
pub fn sent(fd: c_int) {
    requests::sent(fd);
    if channels::sent(fd) {
        count_reply();
    }
}

/// Call when a read from the socket `fd` is about to go to an io_uring. What is sent there next is a reply.
pub fn submitted_read(fd: c_int) {
    channels::received(fd);
}

/// The same for a send. If its read `may_be_unseen`, it is a reply anyway.
pub fn submitted_send(fd: c_int, may_be_unseen: bool) {
    if channels::sent(fd) || (may_be_unseen && channels::serves(fd).is_some()) {
        requests::submitted(fd);
        count_reply();
    }
}

#[inline(always)]
fn count_reply() {
    if let Some((thread, point)) = point_of(Inferred::Reply)
        && !thread.block.batches.add(point)
    {
        count(point, true, |thread, now| thread.block.batches.renew(point, now) + 1);
    }
}

/// Counts the launches on a device of a step that has just ended, if there is one.
#[inline(always)]
pub(crate) fn count_step(books: &mut Books, launches: u64) {
    if let Some(point) = (launches > 0).then(|| books.shared.settings.point_of(Inferred::Launch)).flatten() {
        super::marks::note_mark(books);
        let now = os::now();
        stamps::count_visits(books.shared, point, launches, now, || books.visit_time(now));
    }
}

/// Unlike a mark, it adopts no thread: a signal handler may read and write.
#[inline(never)]
fn count(point: usize, is_reply: bool, visits: impl FnOnce(&Thread, u64) -> u64) {
    life::with_books(State::Program, |thread, books| {
        books.tally.engaged = true;
        // A thread that has once read from a pipe may well be idle from then on.
        books.tally.marks_progress |= is_reply;
        books.follow();
        let now = os::now();
        stamps::count_visits(books.shared, point, visits(thread, now), now, || books.visit_time(now));
    });
}
