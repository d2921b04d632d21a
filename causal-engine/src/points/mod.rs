//! Progress points: counts visits and requests, and stamps them in the visitor's virtual time.

mod batches;
mod handle;
mod labels;
mod polled;

pub(crate) use batches::Batches;
pub use handle::Point;
pub(crate) use labels::forget_addresses;
pub(crate) use polled::poll_counters;
pub use polled::{Counter, CounterKind, counter};

use crate::ledger::Stretch;
use crate::shared::{Runtime, Shared, Stamp};
use crate::thread::{self, Books, State, Thread};
use crate::{MICROSECOND, Nanos, os, process};
use labels::Metric;
use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// The least time between two stamps of a point, if there are few points.
const STAMP_GAP: Nanos = 200 * MICROSECOND;

static STOPPED: AtomicBool = AtomicBool::new(false);

/// Who chose a progress point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The user, with an annotation.
    Explicit,
    /// A runtime. The point is ignored if that runtime's points are turned off.
    Automatic(Runtime),
}

/// The latency points that a thread began most recently.
#[derive(Debug, Default)]
pub(crate) struct Regions {
    points: [u16; 32],
    open: usize,
}

impl Regions {
    fn push(&mut self, point: usize) {
        if self.open == self.points.len() {
            self.points.rotate_left(1);
            self.open -= 1;
        }
        self.points[self.open % 32] = point as u16;
        self.open += 1;
    }

    /// Closes the newest region of `point`, or the newest of all.
    fn pop(&mut self, point: Option<usize>) -> Option<usize> {
        let open = self.points.get_mut(..self.open)?;
        let position = open.iter().rposition(|&open| point.is_none_or(|point| point == open.into()))?;
        let found = *open.get(position)?;
        open.get_mut(position..)?.rotate_left(1);
        self.open -= 1;
        Some(found.into())
    }
}

/// Whether this process is profiled and a runtime's events count as progress points.
pub fn is_enabled(runtime: Runtime) -> bool {
    process::shared().is_some_and(|shared| shared.settings.automatic.load(Relaxed) & runtime as u64 != 0)
}

/// Whether this process is profiled and has not called [`stop_counting`].
pub fn are_counted() -> bool {
    process::shared().is_some() && !STOPPED.load(Relaxed)
}

/// Ignores every later visit and request of this process.
pub fn stop_counting() {
    process::count_last_visits();
    STOPPED.store(true, Relaxed);
}

/// Counts one visit to the explicit throughput point `label`. False if the process is not profiled.
///
/// # Safety
/// `label` must be null or a C string.
#[inline(always)]
pub unsafe fn visit_c(label: *const c_char) -> bool {
    #[inline(never)]
    unsafe fn slowly(label: *const c_char) -> bool {
        let Some(shared) = process::join() else { return false };
        // SAFETY: the caller vouches for the label.
        if let Some(point) = unsafe { labels::find_c(shared, label, Metric::Throughput) } {
            visit_point(shared, point);
        }
        true
    }
    if let (Some(thread), Some(point)) = (Thread::current(), labels::recall(label, Metric::Throughput))
        && thread.batches.add(point)
    {
        return true;
    }
    // SAFETY: the caller vouches for the label.
    unsafe { slowly(label) }
}

/// Begins a request at the explicit latency point `label`. False if the process is not profiled.
///
/// # Safety
/// `label` must be null or a C string.
pub unsafe fn begin_c(label: *const c_char) -> bool {
    let Some(shared) = process::join() else { return false };
    // SAFETY: the caller vouches for the label.
    if let Some(point) = unsafe { labels::find_c(shared, label, Metric::Latency) } {
        begin_request(shared, point);
    }
    true
}

/// Ends a request, begun on any thread. The empty label ends this thread's newest. False if not profiled.
///
/// # Safety
/// `label` must be null or a C string.
pub unsafe fn end_c(label: *const c_char) -> bool {
    let Some(shared) = process::join() else { return false };
    // SAFETY: the caller vouches for the label.
    unsafe {
        let point = labels::find_c(shared, label, Metric::Latency);
        if point.is_some() || (!label.is_null() && CStr::from_ptr(label).is_empty()) {
            end_request(shared, point);
        }
    }
    true
}

fn look_up(label: &[u8], metric: Metric, origin: Origin) -> Option<(&'static Shared, usize)> {
    let shared = process::shared()?;
    let automatic = match origin {
        Origin::Explicit => false,
        Origin::Automatic(runtime) => is_enabled(runtime).then_some(true)?,
    };
    Some((shared, labels::find(shared, label, metric, automatic)?))
}

/// Counts one visit to a throughput point.
pub fn visit(label: &[u8], origin: Origin) {
    if let Some((shared, point)) = look_up(label, Metric::Throughput, origin) {
        visit_point(shared, point);
    }
}

/// Begins a request at a latency point. The empty label is ignored.
pub fn begin(label: &[u8], origin: Origin) {
    if let Some((shared, point)) = look_up(label, Metric::Latency, origin) {
        begin_request(shared, point);
    }
}

/// Ends a request, begun on any thread. The empty label ends this thread's newest.
pub fn end(label: &[u8], origin: Origin) {
    match (look_up(label, Metric::Latency, origin), process::shared()) {
        (Some((shared, point)), _) => end_request(shared, Some(point)),
        (None, Some(shared)) if label.is_empty() => end_request(shared, None),
        _ => {}
    }
}

/// Runs `count` with the real time, the virtual time and, where they can be had, the thread's books.
fn at_present(shared: &Shared, count: impl FnOnce(Nanos, Nanos, Option<(&Thread, &mut Books)>)) {
    if STOPPED.load(Relaxed) {
        return;
    }
    thread::adopt();
    let now = os::now();
    let Some(thread) = Thread::enter() else { return count(now, now.wrapping_sub(shared.delay.get(now)), None) };
    thread.keep_books(State::Program, |books| {
        (books.engaged, books.marks_progress) = (true, true);
        books.catch_up(now);
        books.marks += 1;
        count(now, books.account.virtual_time(now), Some((thread, books)));
    });
}

fn visit_point(shared: &Shared, point: usize) {
    if Thread::current().is_some_and(|thread| thread.batches.add(point)) {
        return;
    }
    at_present(shared, |now, virtual_time, own| {
        let virtual_time = virtual_time.max(own.as_ref().and_then(|(_, books)| books.earliest_visit).unwrap_or(0));
        let batched = own.map_or(0, |(thread, _)| thread.batches.renew(point, now));
        count_visits(shared, point, batched + 1, now, virtual_time);
    });
}

fn begin_request(shared: &Shared, point: usize) {
    at_present(shared, |now, virtual_time, own| {
        if let Some((_, books)) = own {
            books.regions.push(point);
            books.account.interacted(Stretch::InRequest, now);
        }
        if let Some(entry) = shared.points.get(point) {
            entry.begin(1, virtual_time);
        }
    });
}

fn end_request(shared: &Shared, point: Option<usize>) {
    at_present(shared, |now, virtual_time, own| {
        let newest = own.and_then(|(_, books)| {
            books.account.interacted(Stretch::BetweenRequests, now);
            books.regions.pop(point)
        });
        if let Some(point) = point.or(newest) {
            count_ends(shared, point, 1, now, virtual_time);
        }
    });
}

fn count_visits(shared: &Shared, point: usize, count: u64, time: Nanos, virtual_time: Nanos) {
    if let Some(entry) = shared.points.get(point) {
        let visits = entry.visits.fetch_add(count, Relaxed).wrapping_add(count);
        stamp(shared, Stamp { point, time, virtual_time, visits, ..Stamp::default() });
    }
}

fn count_ends(shared: &Shared, point: usize, count: u64, time: Nanos, virtual_time: Nanos) {
    if let Some(entry) = shared.points.get(point)
        && let Some((in_flight, area)) = entry.end(count, virtual_time)
    {
        stamp(shared, Stamp { point, time, virtual_time, visits: entry.visits.load(Relaxed), in_flight, area });
    }
}

fn stamp(shared: &Shared, stamp: Stamp) {
    let Some(entry) = shared.points.get(stamp.point) else { return };
    let gap = STAMP_GAP * (1 + shared.points.used() as u64 / 16);
    if stamp.time.saturating_sub(entry.stamped.load(Relaxed)) >= gap {
        entry.stamped.store(stamp.time, Relaxed);
        shared.stamps.push(stamp.words().into_iter());
    }
}

/// Counts what is left in the thread's batches.
pub(crate) fn flush(thread: &Thread) {
    let points = &thread.shared.points;
    thread.batches.drain(points.used(), |point, visits| {
        if let Some(entry) = points.get(point) {
            entry.visits.fetch_add(visits, Relaxed);
        }
    });
}

/// Holds experiments back, in all processes, until as many calls of [`resume`] have been made.
pub fn pause() {
    if let Some(shared) = process::shared() {
        shared.counters.pauses.fetch_add(1, Relaxed);
    }
}

/// Undoes one [`pause`], if any is in force.
pub fn resume() {
    if let Some(counters) = process::shared().map(|shared| &shared.counters) {
        let pauses = counters.pauses.load(Relaxed);
        let _ = counters.resumes.fetch_update(Relaxed, Relaxed, |resumes| (resumes < pauses).then(|| resumes + 1));
    }
}
