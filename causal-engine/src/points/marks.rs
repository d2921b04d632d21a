//! Counts visits and requests, in the visitor's virtual time.

use super::requests;
use crate::counts::labels::{self, Metric};
use crate::counts::stamps;
use crate::shared::{Runtime, Shared, Stage};
use crate::thread::{Books, State, Thread};
use crate::{life, os, process, run};
use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

static STOPPED: AtomicBool = AtomicBool::new(false);
static MARKS: AtomicU64 = AtomicU64::new(0);

/// Who chose a progress point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The user, with an annotation.
    Explicit,
    /// A runtime. The point is ignored if that runtime's points are turned off.
    Automatic(Runtime),
}

/// Whether this process is profiled and a runtime's events count as progress points.
pub fn is_enabled(runtime: Runtime) -> bool {
    run::shared().is_some_and(|shared| shared.settings.automatic.load(Relaxed) & runtime as u64 != 0)
}

/// Whether this process is profiled and has not called [`stop_counting`].
pub fn are_counted() -> bool {
    run::shared().is_some() && !STOPPED.load(Relaxed)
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
        && thread.block.batches.add(point)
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

pub(super) fn look_up(label: &[u8], metric: Metric, origin: Origin) -> Option<(&'static Shared, usize)> {
    let shared = run::shared()?;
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
    match (look_up(label, Metric::Latency, origin), run::shared()) {
        (Some((shared, point)), _) => end_request(shared, Some(point)),
        (None, Some(shared)) if label.is_empty() => end_request(shared, None),
        _ => {}
    }
}

/// Runs `count` with the thread's books, where they can be had.
fn mark(count: impl FnOnce(Option<(&Thread, &mut Books)>)) {
    if STOPPED.load(Relaxed) {
        return;
    }
    life::adopt();
    let mut count = Some(count);
    life::with_books(State::Program, |thread, books| {
        note_mark(books);
        count.take().map(|count| count(Some((thread, books))))
    });
    count.into_iter().for_each(|count| os::float::SetAside::during(|| count(None)));
}

pub(super) fn note_mark(books: &mut Books) {
    (books.tally.engaged, books.tally.marks_progress) = (true, true);
    books.marks += 1;
    MARKS.fetch_add(1, Relaxed);
}

/// How often any thread of this process has marked progress, a batch of visits counting once.
pub(crate) fn marks_of_process() -> u64 {
    MARKS.load(Relaxed)
}

/// A visit ends no stretch: whether it comes here depends on the samples, and the kinds of stretch must not.
pub(super) fn visit_point(shared: &Shared, point: usize) {
    if Thread::current().is_some_and(|thread| thread.block.batches.add(point)) {
        return;
    }
    mark(|own| {
        let now = os::now();
        let Some((thread, books)) = own else {
            return stamps::count_visits(shared, point, 1, now, || shared.board.experiment().virtual_time(now));
        };
        books.follow();
        stamps::count_visits(shared, point, thread.block.batches.renew(point, now) + 1, now, || books.visit_time(now));
    });
}

/// The real and the virtual time at one end of a request, before which the thread pads.
fn at_edge(shared: &Shared, own: &mut Option<(&Thread, &mut Books)>, edge: u64) -> (u64, u64) {
    let Some((thread, books)) = own else {
        let now = os::now();
        return (now, shared.board.experiment().virtual_time(now));
    };
    books.interact(|_| thread.site_of(os::PAGE as u64 + edge));
    let now = if books.brake.experiment().is_slowed() { books.meter.now } else { os::now() };
    (now, books.brake.virtual_time(now))
}

pub(super) fn begin_request(shared: &Shared, point: usize) {
    mark(|mut own| {
        let (_, virtual_time) = at_edge(shared, &mut own, 2 * point as u64);
        if let Some((_, books)) = &mut own {
            books.regions.push(point);
        }
        requests::marked(own, point, Stage::Taken(None));
        if let Some(entry) = shared.points.get(point) {
            entry.begin(1, virtual_time);
        }
    });
}

pub(super) fn end_request(shared: &Shared, point: Option<usize>) {
    mark(|mut own| {
        let newest = own.as_mut().and_then(|(_, books)| books.regions.pop(point));
        if let Some(point) = point.or(newest) {
            let (now, virtual_time) = at_edge(shared, &mut own, 2 * point as u64 + 1);
            stamps::count_end(shared, point, now, virtual_time);
            requests::marked(own, point, Stage::Answered);
        }
    });
}

/// Holds experiments back, in all processes, until as many calls of [`resume`] have been made.
pub fn pause() {
    if let Some(shared) = run::shared() {
        shared.counters.pauses.fetch_add(1, Relaxed);
    }
}

/// Undoes one [`pause`], if any is in force.
pub fn resume() {
    if let Some(counters) = run::shared().map(|shared| &shared.counters) {
        let pauses = counters.pauses.load(Relaxed);
        let _ = counters.resumes.fetch_update(Relaxed, Relaxed, |resumes| (resumes < pauses).then(|| resumes + 1));
    }
}
