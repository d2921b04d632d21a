//! Adds visits and ends of requests to a point's totals, and now and then tells the coordinator when that was.

use crate::shared::{CREWS, Shared, Stamp};
use crate::{MICROSECOND, Nanos};
use std::sync::atomic::Ordering::Relaxed;

/// The least time between two stamps of a point, if there are few points.
const STAMP_GAP: Nanos = 200 * MICROSECOND;
/// The ring has room for the longer stamps of this many.
const FEW_POINTS: usize = 8;

/// Counts visits. `virtual_time` is asked for only if they are stamped.
pub fn count_visits(shared: &Shared, point: usize, count: u64, time: Nanos, virtual_time: impl FnOnce() -> Nanos) {
    if let Some(entry) = shared.points.get(point) {
        let visits = entry.visits.fetch_add(count, Relaxed).wrapping_add(count);
        stamp(shared, point, time, || {
            let virtual_time = virtual_time();
            let crews = (shared.points.used() <= FEW_POINTS).then(|| crews(shared, virtual_time));
            Stamp { virtual_time, visits, crews, ..Stamp::default() }
        });
    }
}

/// Counts a crew's computing as visits to the point of [`crate::shared::Inferred::Work`].
pub fn count_work(shared: &Shared, point: usize, work: Nanos, time: Nanos, virtual_time: Nanos) {
    if let Some(entry) = shared.points.get(point) {
        let visits = entry.visits.fetch_add(work, Relaxed).wrapping_add(work);
        // The crews must add up to the visits, so all their work counts.
        let crews = || Some(crews(shared, Nanos::MAX));
        stamp(shared, point, time, || Stamp { virtual_time, visits, crews: crews(), ..Stamp::default() });
    }
}

fn crews(shared: &Shared, virtual_time: Nanos) -> [Nanos; CREWS] {
    shared.crews.each_ref().map(|crew| crew.work_by(virtual_time))
}

pub fn count_end(shared: &Shared, point: usize, time: Nanos, virtual_time: Nanos) {
    if let Some(entry) = shared.points.get(point)
        && let Some((in_flight, area)) = entry.end(1, virtual_time)
    {
        let visits = entry.visits.load(Relaxed);
        stamp(shared, point, time, || Stamp { virtual_time, visits, in_flight, area, ..Stamp::default() });
    }
}

fn stamp(shared: &Shared, point: usize, time: Nanos, describe: impl FnOnce() -> Stamp) {
    let Some(entry) = shared.points.get(point) else { return };
    let gap = STAMP_GAP * (1 + shared.points.used() as u64 / 16);
    if time.saturating_sub(entry.stamped.load(Relaxed)) >= gap {
        entry.stamped.store(time, Relaxed);
        let stamp = describe();
        let stamp = Stamp { point, time, progress: shared.counters.progress(), ..stamp };
        shared.stamps.push(stamp.length(), stamp.words());
    }
}
