//! Lengths for the work that is not timed.
//!
//! A pair of events costs the host more than a launch does, takes the device's time, and keeps dependent kernels from
//! overlapping. So short work in quick succession is timed only now and then, and the rest is taken to be like it.

use super::moment::Typical;
use rustc_hash::FxHashMap;

/// Work is timed about once in this much of the host's time or of the device's, whichever is more.
const TIMED_EVERY_NS: i64 = 800_000;
/// Work that can take this long is always timed, and so is work that comes this long after the last.
const LONG_NS: i64 = 100_000;
/// The first run may have included loading the kernel, and one more says nothing of how much runs differ.
const FEWEST_RUNS: i64 = 3;
/// A mean follows about this many of the latest runs.
const MEAN_OVER: i64 = 16;
/// A program whose sizes never repeat would have no end of kinds.
const MOST_KINDS: usize = 32_768;
/// A shorter row of untimed work says more of chance than of events.
const SHORTEST_ROW: i64 = 4;
/// No event takes a device longer.
const MOST_EXCESS_NS: i64 = 10_000;

/// Launches that look alike from the host: the same kernel and grid, after the same launch on their queue.
pub(super) type Kind = u64;

/// The mean length of some runs. The second replaces the first, which may have included compiling or loading.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mean {
    runs: i64,
    pub ns: i64,
}

impl Mean {
    pub fn add(&mut self, ns: i64) {
        self.ns += (ns - self.ns) / self.runs.clamp(1, MEAN_OVER);
        self.runs += 1;
    }
}

#[derive(Debug)]
struct Known<K> {
    /// The target of its latest timed run.
    kernel: K,
    mean: Mean,
    /// It fades as the mean does.
    longest_ns: i64,
}

#[derive(Debug)]
pub(super) struct Estimates<K> {
    kinds: FxHashMap<Kind, Known<K>>,
    launches: u64,
}

impl<K> Default for Estimates<K> {
    fn default() -> Self {
        Self { kinds: FxHashMap::default(), launches: 0 }
    }
}

impl<K: Copy> Estimates<K> {
    /// Takes in a timed run.
    pub fn observe(&mut self, kind: Kind, kernel: K, ns: i64) {
        if self.kinds.len() >= MOST_KINDS {
            self.kinds.clear();
        }
        let known = self.kinds.entry(kind).or_insert(Known { kernel, mean: Mean::default(), longest_ns: 0 });
        let earlier_ns = if known.mean.runs > 1 { known.longest_ns - known.longest_ns / MEAN_OVER } else { 0 };
        (known.kernel, known.longest_ns) = (kernel, earlier_ns.max(ns));
        known.mean.add(ns);
    }

    pub fn mean_ns(&self, kind: Kind) -> Option<i64> {
        self.kinds.get(&kind).map(|known| known.mean.ns)
    }

    /// The target and the length to take for a launch that comes `interval_ns` after the last. Nothing if it is to be timed.
    pub fn stand_in(&mut self, kind: Kind, interval_ns: i64) -> Option<(K, i64)> {
        let known = self.kinds.get(&kind).filter(|known| known.mean.runs >= FEWEST_RUNS)?;
        let weight = known.longest_ns.max(interval_ns);
        // Chance keeps the timed launches from locking onto some places in a step.
        self.launches += 1;
        let draw = (crate::mix(0, self.launches) % TIMED_EVERY_NS as u64) as i64;
        (weight < LONG_NS && weight <= draw).then_some((known.kernel, known.mean.ns))
    }
}

/// What the events add to the length of work on one device.
///
/// On a busy queue, a row of untimed work takes less than its timed runs add up to. The difference for each is the time
/// in which the device passes from one entry of its queue to the next. A timed run has that twice, and any run once.
#[derive(Debug, Default)]
pub(super) struct Excess(Typical);

impl Excess {
    pub fn ns(&self) -> i64 {
        self.0.get()
    }

    /// A `row` of so many untimed runs has ended `late_ns` after its estimate.
    pub fn observe(&mut self, row: i64, late_ns: i64) {
        if row >= SHORTEST_ROW {
            self.0.add((self.ns() - late_ns / row).clamp(-MOST_EXCESS_NS, MOST_EXCESS_NS));
        }
    }

    /// How long untimed work keeps its queue, if timed runs on a busy queue take `timed_ns`, and the part that no speedup shortens.
    pub fn untimed(&self, timed_ns: i64) -> (i64, i64) {
        let length = (timed_ns - self.ns()).max(0);
        (length, self.ns().abs().min(length))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timed_of_1000(lengths: &[i64], interval_ns: i64) -> usize {
        let mut estimates = Estimates::default();
        lengths.iter().for_each(|&ns| estimates.observe(7, (), ns));
        (0..1000).filter(|_| estimates.stand_in(7, interval_ns).is_none()).count()
    }

    #[test]
    fn only_work_that_is_known_short_and_frequent_goes_untimed() {
        assert!((5..25).contains(&timed_of_1000(&[900_000, 3_000, 3_000], 10_000)));
        assert_eq!(timed_of_1000(&[3_000, 3_000], 10_000), 1000);
        assert_eq!(timed_of_1000(&[3_000; 5], 200_000), 1000);
        assert_eq!(timed_of_1000(&[3_000, 500_000, 3_000, 3_000], 10_000), 1000);
    }
}
