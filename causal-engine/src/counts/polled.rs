//! Counters that the program increments itself: Coz's, and those of patched places. Their visits are found at the next
//! sample or wrapper.

use crate::os::tls;
use crate::shared::MAX_PLACES;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

const _: () = assert!(MAX_PLACES == tls::PLACES);

/// Begins as `coz_counter_t` does.
#[repr(C, align(64))]
pub struct Counter {
    count: AtomicU64,
    backoff: AtomicU64,
    counted: AtomicU64,
    /// The point's index plus one; 0 while unused.
    point: AtomicUsize,
}

static USED: AtomicUsize = AtomicUsize::new(0);
static COUNTERS: [Counter; 512] = [const {
    Counter {
        count: AtomicU64::new(0),
        backoff: AtomicU64::new(0),
        counted: AtomicU64::new(0),
        point: AtomicUsize::new(0),
    }
}; 512];

static PLACES_USED: AtomicUsize = AtomicUsize::new(0);
/// The point of each patched place.
static PLACES: [AtomicUsize; MAX_PLACES] = [const { AtomicUsize::new(usize::MAX) }; MAX_PLACES];

/// The one counter of a point, for the life of the process.
pub fn counter(point: usize) -> Option<&'static Counter> {
    let claim = |counter: &Counter| {
        counter.point.compare_exchange(0, point + 1, Release, Acquire).unwrap_or_else(|other| other)
    };
    let index = COUNTERS.iter().position(|counter| [0, point + 1].contains(&claim(counter)))?;
    USED.fetch_max(index + 1, Release);
    COUNTERS.get(index)
}

/// From now on, threads' visits to a patched place count for `point`.
pub fn watch_place(place: usize, point: usize) {
    PLACES[place % MAX_PLACES].store(point, Relaxed);
    PLACES_USED.fetch_max(place + 1, Release);
}

/// Whether there is anything to poll.
#[inline(always)]
pub fn are_used() -> bool {
    USED.load(Relaxed) | PLACES_USED.load(Relaxed) != 0
}

/// Drops what Coz's counters gathered before this `coordinator` attached.
pub fn start_over_for(coordinator: u32) {
    static LATEST: AtomicU32 = AtomicU32::new(0);
    if LATEST.load(Acquire) != coordinator {
        COUNTERS
            .iter()
            .take(USED.load(Acquire))
            .for_each(|counter| _ = counter.counted.fetch_max(counter.count.load(Relaxed), Relaxed));
        LATEST.store(coordinator, Release);
    }
}

/// The visits to each patched place that a thread has counted.
#[derive(Default)]
pub struct Polled([u64; MAX_PLACES]);

impl Polled {
    /// For a forked child, whose parent counts the visits so far.
    pub fn from_now() -> Polled {
        Polled(std::array::from_fn(tls::visits))
    }

    /// A point that has new visits, with their number.
    pub fn next(&mut self) -> Option<(usize, u64)> {
        let own = self.0.iter_mut().zip(&PLACES).take(PLACES_USED.load(Acquire)).enumerate().map(
            |(place, (counted, point))| {
                let visits = tls::visits(place);
                (point.load(Relaxed), visits.wrapping_sub(std::mem::replace(counted, visits)))
            },
        );
        let of_coz = COUNTERS.iter().take(USED.load(Acquire)).map(|counter| {
            let count = counter.count.load(Relaxed);
            let counted =
                if count > counter.counted.load(Relaxed) { counter.counted.fetch_max(count, Relaxed) } else { count };
            (counter.point.load(Relaxed).wrapping_sub(1), count.saturating_sub(counted))
        });
        own.chain(of_coz).find(|&(_, visits)| visits > 0)
    }
}
