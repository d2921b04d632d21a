//! Remembers which point a runtime's range or region belongs to, between its start and its end.

use causal_engine::os::recovery::guarded;
use causal_engine::points::Point;
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::LocalKey;

/// One thread's nested ranges. `None` stands for one that does not count.
#[derive(Default)]
pub struct Nested(RefCell<Vec<Option<Point>>>);

/// Opens a range and returns its level, from 0. Fails only in a thread that is exiting, or in a signal handler.
pub fn push(ranges: &'static LocalKey<Nested>, point: Option<Point>) -> Option<usize> {
    with(ranges, |open| {
        open.push(point);
        Some(open.len() - 1)
    })
}

/// Closes the innermost range, and returns its level and point.
pub fn pop(ranges: &'static LocalKey<Nested>) -> Option<(usize, Option<Point>)> {
    with(ranges, |open| open.pop().map(|point| (open.len(), point)))
}

fn with<T>(ranges: &'static LocalKey<Nested>, change: impl FnOnce(&mut Vec<Option<Point>>) -> Option<T>) -> Option<T> {
    guarded(|| ranges.try_with(|ranges| change(&mut *ranges.0.try_borrow_mut().ok()?)).ok()?)?
}

/// Points by a number that any thread may present, such as a range's id. It has no lock, which a fork could strand.
///
/// Each slot is 0, or the low 48 bits of a key above a point's number.
pub struct Keyed<const SLOTS: usize>([AtomicU64; SLOTS]);

impl<const SLOTS: usize> Keyed<SLOTS> {
    const PROBES: usize = 16;

    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; SLOTS])
    }

    fn probes(&self, key: u64) -> impl Iterator<Item = &AtomicU64> {
        let first = causal_engine::mix(0, key) as usize % SLOTS;
        (0..Self::PROBES).map(move |probe| &self.0[(first + probe) % SLOTS])
    }

    fn unpack(key: u64, entry: u64) -> Option<Point> {
        Point::from_number(entry ^ key << u16::BITS)
    }

    /// Returns false if there is no room.
    pub fn insert(&self, key: u64, point: Point) -> bool {
        let entry = key << u16::BITS | u64::from(point.number());
        self.probes(key).any(|slot| slot.compare_exchange(0, entry, Relaxed, Relaxed).is_ok())
    }

    pub fn get(&self, key: u64) -> Option<Point> {
        self.probes(key).find_map(|slot| Self::unpack(key, slot.load(Relaxed)))
    }

    pub fn remove(&self, key: u64) -> Option<Point> {
        let vacate = |entry| Self::unpack(key, entry).map(|_| 0);
        self.probes(key).find_map(|slot| Self::unpack(key, slot.fetch_update(Relaxed, Relaxed, vacate).ok()?))
    }
}
