//! Slows the network between the hosts of a job.
//!
//! The sender was slowed, and its message's way was not. So the receiver is held until that way has taken `k` times as
//! long, counted from when the message really arrived.
//!
//! But MPI reads whatever has come, needed or not, and would be held for the next step's messages too. So a thread that
//! polls is not held: it finds nothing on the connection until the bytes are due.

mod backlog;

use crate::os::sockets;
use crate::thread::{Books, State};
use crate::{MICROSECOND, Nanos, channels, life, os, wait};
use backlog::Backlog;
use libc::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use try_lock::TryLock;

/// About this much of a round trip is the running of the hosts' kernels, which is padded like all running.
const IN_THE_KERNELS: Nanos = 20 * MICROSECOND;
/// A thread is always held for a descriptor from this one on.
const DESCRIPTORS: usize = 2048;

/// By descriptor. Only the pages in use cost memory.
static BACKLOGS: [TryLock<Backlog>; DESCRIPTORS] = [const { TryLock::new(Backlog::new()) }; DESCRIPTORS];
static HAS_EDGE_TRIGGERS: AtomicBool = AtomicBool::new(false);

/// The way of the next message on a connection.
#[derive(Clone, Copy)]
pub struct Transit {
    length: Nanos,
    /// Unknown if the message is still to come.
    arrived: Option<Nanos>,
}

impl Transit {
    /// Call before reading from `fd`. Nothing unless another host of the job is at its other end, in slow motion.
    #[inline(always)]
    pub fn of(fd: c_int) -> Option<Transit> {
        (wait::is_slowed() && channels::is_far(fd)).then(|| Transit::look(fd)).flatten()
    }

    #[inline(never)]
    fn look(fd: c_int) -> Option<Transit> {
        life::with_books(State::Program, |_, books| {
            books.follow().then_some(())?;
            books.ran();
            let transit = way_of(fd).and_then(|length| {
                let arrived = if sockets::unread(fd) > 0 { Some(arrival(books, fd)?) } else { None };
                Some(Transit { length, arrived })
            });
            books.padded();
            transit
        })?
    }

    /// Call once data has come.
    #[inline(never)]
    pub fn complete(self) {
        life::with_books(State::Program, |_, books| {
            if books.follow() {
                books.ran();
                let experiment = *books.brake.experiment();
                let delay = experiment.padding(self.length as f64, 0.0) as Nanos;
                let due = self.arrived.unwrap_or(books.meter.now).saturating_add(delay);
                if due > os::now() {
                    books.mark_accounted(true);
                    books.resume_at(experiment.virtual_time(due), true);
                    books.mark_accounted(false);
                }
            }
        });
    }
}

fn way_of(fd: c_int) -> Option<Nanos> {
    sockets::least_round_trip(fd).map(|time| time.saturating_sub(IN_THE_KERNELS) / 2).filter(|&length| length > 0)
}

/// When the next byte came.
fn arrival(books: &Books, fd: c_int) -> Option<Nanos> {
    Some(sockets::arrival(fd)?.wrapping_sub(books.shared.settings.calendar_lead.load(Relaxed)).min(books.meter.now))
}

/// Call when the program asks to be told of a descriptor's input only once. Nothing may be hidden from it then.
pub fn note_edge_trigger() {
    HAS_EDGE_TRIGGERS.store(true, Relaxed);
}

/// For a thread that polls for messages: how many bytes of `fd` it may see yet. Nothing if it is to be [held](Transit) instead.
#[inline(always)]
pub fn bytes_due(fd: c_int) -> Option<usize> {
    #[inline(never)]
    fn look(fd: c_int) -> Option<usize> {
        life::with_books(State::Program, |_, books| {
            (books.follow() && books.brake.has_polled() && !HAS_EDGE_TRIGGERS.load(Relaxed)).then_some(())?;
            books.ran();
            let due = with_backlog(fd, |backlog| {
                let held = Some(sockets::unread(fd)).filter(|&held| held > 0 && sockets::never_blocks(fd))?;
                backlog.update(held, books.meter.now, |is_first| {
                    let delay = books.brake.experiment().padding(way_of(fd)? as f64, 0.0) as Nanos;
                    Some(if is_first { arrival(books, fd)? } else { books.meter.now }.saturating_add(delay))
                })?;
                Some(backlog.due_at(os::now()))
            });
            books.padded();
            due?
        })?
    }
    (wait::is_slowed() && channels::is_far(fd)).then(|| look(fd)).flatten()
}

/// Call after reading what was [due](bytes_due).
#[inline(never)]
pub fn bytes_taken(fd: c_int, count: usize) {
    with_backlog(fd, |backlog| backlog.take(count));
}

/// Nothing if another thread, or the code that a signal interrupted, is using it.
fn with_backlog<T>(fd: c_int, work: impl FnOnce(&mut Backlog) -> T) -> Option<T> {
    Some(work(&mut *BACKLOGS.get(fd as usize)?.try_lock()?))
}
