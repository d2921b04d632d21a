//! Counters that the program increments itself, as Coz's do. Their visits are stamped when a sample or a wrapper
//! finds that they have moved.

use super::labels::{self, Metric};
use crate::thread::Books;
use crate::{Nanos, process};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// What a counter counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CounterKind {
    /// Visits.
    Throughput = 1,
    /// Requests begun.
    Begin = 2,
    /// Requests ended.
    End = 3,
}

/// Begins as `coz_counter_t` does.
#[repr(C, align(64))]
pub struct Counter {
    count: AtomicU64,
    backoff: AtomicU64,
    counted: AtomicU64,
    /// The point's index above the kind; 0 while unused.
    identity: AtomicUsize,
}

static USED: AtomicUsize = AtomicUsize::new(0);
static COUNTERS: [Counter; 512] = [const {
    Counter {
        count: AtomicU64::new(0),
        backoff: AtomicU64::new(0),
        counted: AtomicU64::new(0),
        identity: AtomicUsize::new(0),
    }
}; 512];

/// The one counter of this kind and label, for the life of the process. Nothing if it is not profiled.
pub fn counter(kind: CounterKind, label: &[u8]) -> Option<&'static Counter> {
    let metric = if kind == CounterKind::Throughput { Metric::Throughput } else { Metric::Latency };
    let identity = labels::find(process::join()?, label, metric, false)? << 2 | kind as usize;
    let claim = |counter: &Counter| {
        counter.identity.compare_exchange(0, identity, Release, Acquire).unwrap_or_else(|other| other)
    };
    let index = COUNTERS.iter().position(|counter| [0, identity].contains(&claim(counter)))?;
    USED.fetch_max(index + 1, Release);
    COUNTERS.get(index)
}

#[inline]
pub(crate) fn poll_counters(books: &mut Books, now: Nanos) {
    let used = COUNTERS.get(..USED.load(Acquire)).unwrap_or_default();
    let virtual_time = books.account.virtual_time(now);
    let kind = |counter: &&Counter| counter.identity.load(Relaxed) % 4;
    let is_end = |counter: &&Counter| kind(counter) == CounterKind::End as usize;
    // An end must not be counted before its begin: so ends are read first, and counted last.
    for counter in used.iter().filter(is_end) {
        counter.backoff.store(counter.count.load(Acquire), Relaxed);
    }
    for counter in used.iter().filter(|counter| !is_end(counter)).chain(used.iter().filter(is_end)) {
        let count = if is_end(&counter) { &counter.backoff } else { &counter.count }.load(Relaxed);
        if count <= counter.counted.load(Relaxed) {
            continue;
        }
        let (point, new) =
            (counter.identity.load(Relaxed) >> 2, count.saturating_sub(counter.counted.fetch_max(count, Relaxed)));
        books.engaged = true;
        if is_end(&counter) {
            super::count_ends(books.shared, point, new, now, virtual_time);
        } else if kind(&counter) == CounterKind::Throughput as usize {
            super::count_visits(books.shared, point, new, now, virtual_time);
        } else if let Some(entry) = books.shared.points.get(point) {
            entry.begin(new, virtual_time);
        }
    }
}
