//! Lengths for the work that is not timed.
//!
//! A pair of events costs the host more than a launch does, takes the device's time, and keeps dependent kernels from
//! overlapping. So short work in quick succession is timed only now and then, and the rest is taken to be like it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::hash::Hash;

/// Work is timed about once in this much of the host's time, and once in as much of the device's.
const TIMED_EVERY_NS: i64 = 800_000;
/// Work that can take this long is always timed, and so is work that comes this long after the last.
const LONG_NS: i64 = 100_000;
/// The first run may have included loading the kernel, and one more says nothing of how much runs differ.
const FEWEST_RUNS: i64 = 3;
/// A mean follows about this many of the latest runs.
const MEAN_OVER: i64 = 16;
/// The shares of a kind's targets follow about this many samples, so that they span steps.
const SHARES_OVER: u64 = 64;
/// A program whose sizes never repeat would have no end of kinds.
const MOST_KINDS: usize = 32_768;
/// What events add is a mean over about this many untimed runs, in which the errors of their estimates cancel. It
/// starts as if a sixteenth of them had shown nothing.
const EXCESS_OVER: i64 = 4096;
/// The times of events stray by this much, whatever lies between them.
const JITTER_NS: i64 = 1_000;
/// No event takes a device longer.
const MOST_EXCESS_NS: i64 = 10_000;

/// Launches that look alike from the host: the same kernel and grid, after the same launch on the same queue.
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

/// What becomes of a launch.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Choice<K> {
    /// It is timed, as any of its kind might have been.
    Sample,
    /// It is timed because the host has time to spare.
    Timed,
    /// It is taken to have this target and this length.
    StandIn(K, i64),
}

#[derive(Debug)]
struct Known<K> {
    /// The targets of its samples, each with a weight that fades. Several lines may launch one kind, and each then gets its share on average.
    targets: SmallVec<[(K, u64); 1]>,
    /// Of all its targets' runs, and of how far each was from that.
    mean: Mean,
    deviation: Mean,
    /// It fades as a mean does.
    longest_ns: i64,
}

impl<K: Copy + Eq> Known<K> {
    fn count(&mut self, kernel: K) {
        self.targets.retain(|(_, weight)| {
            *weight -= *weight / SHARES_OVER;
            *weight >= SHARES_OVER
        });
        match self.targets.iter_mut().find(|(known, _)| *known == kernel) {
            Some((_, weight)) => *weight += SHARES_OVER * SHARES_OVER,
            None => self.targets.push((kernel, SHARES_OVER * SHARES_OVER)),
        }
    }

    /// One of its targets, by their weights.
    fn draw(&self, chance: u64) -> Option<K> {
        let mut left = chance.checked_rem(self.targets.iter().map(|&(_, weight)| weight).sum())?;
        self.targets
            .iter()
            .find(|&&(_, weight)| left.checked_sub(weight).map(|rest| left = rest).is_none())
            .map(|it| it.0)
    }
}

#[derive(Debug)]
pub(super) struct Estimates<K> {
    kinds: FxHashMap<Kind, Known<K>>,
    means: FxHashMap<(Kind, K), Mean>,
    launches: u64,
}

impl<K> Default for Estimates<K> {
    fn default() -> Self {
        Self { kinds: FxHashMap::default(), means: FxHashMap::default(), launches: 0 }
    }
}

impl<K: Copy + Eq + Hash> Estimates<K> {
    /// Takes in a timed run.
    pub fn observe(&mut self, kind: Kind, kernel: K, ns: i64, is_sample: bool) {
        if self.means.len() >= MOST_KINDS {
            *self = Self { launches: self.launches, ..Self::default() };
        }
        let known = self.kinds.entry(kind).or_insert(Known {
            targets: SmallVec::new(),
            mean: Mean::default(),
            deviation: Mean::default(),
            longest_ns: 0,
        });
        let earlier_ns = if known.mean.runs > 1 { known.longest_ns - known.longest_ns / MEAN_OVER } else { 0 };
        known.longest_ns = earlier_ns.max(ns);
        if is_sample {
            known.count(kernel);
        }
        known.mean.add(ns);
        known.deviation.add((ns - known.mean.ns).abs());
        self.means.entry((kind, kernel)).or_default().add(ns);
    }

    pub fn mean_ns(&self, kind: Kind, kernel: K) -> Option<i64> {
        self.means.get(&(kind, kernel)).map(|mean| mean.ns)
    }

    /// Whether a kind's runs are alike enough for the errors of their estimates to show what events add.
    pub fn is_steady(&self, kind: Kind) -> bool {
        self.kinds.get(&kind).is_some_and(|known| known.deviation.ns <= known.mean.ns / MEAN_OVER + JITTER_NS)
    }

    /// Decides for a launch that comes `interval_ns` after the last.
    pub fn choose(&mut self, kind: Kind, interval_ns: i64) -> Choice<K> {
        let Some(known) = self.kinds.get(&kind).filter(|known| known.mean.runs >= FEWEST_RUNS) else {
            return Choice::Sample;
        };
        // Chance keeps the timed launches from locking onto some places in a step.
        self.launches += 1;
        let [by_host, by_device, for_target] = [0, 1, 2].map(|draw| crate::mix(draw << 62, self.launches));
        let is_drawn = |weight: i64, chance: u64| weight >= LONG_NS || weight > (chance % TIMED_EVERY_NS as u64) as i64;
        if is_drawn(interval_ns, by_host) {
            return Choice::Timed;
        }
        let kernel = known.draw(for_target).filter(|_| !is_drawn(known.longest_ns, by_device));
        kernel.and_then(|kernel| Some(Choice::StandIn(kernel, self.mean_ns(kind, kernel)?))).unwrap_or(Choice::Sample)
    }
}

/// What the events add to the length of work on one device.
///
/// On a busy queue, a row of untimed work takes less than its timed runs add up to. The difference for each is the time
/// in which the device passes from one entry of its queue to the next. A timed run has that twice, and any run once.
#[derive(Debug, Default)]
pub(super) struct Excess {
    mean_ns: f64,
    runs: i64,
}

/// Untimed work that has kept a queue busy since its latest timed run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Row {
    pub runs: i64,
    pub ns: i64,
}

impl Excess {
    pub fn ns(&self) -> i64 {
        (self.mean_ns as i64).clamp(0, MOST_EXCESS_NS)
    }

    /// A `row` has ended `late_ns` after its estimate. One that is off by over half has met with something else.
    pub fn observe(&mut self, row: Row, late_ns: i64) {
        self.runs = (self.runs.max(EXCESS_OVER / 16) + row.runs).min(EXCESS_OVER.max(row.runs));
        let excess_ns = self.ns() * row.runs - late_ns.clamp(-row.ns / 2, row.ns / 2);
        self.mean_ns += (excess_ns as f64 - self.mean_ns * row.runs as f64) / self.runs as f64;
    }

    /// How long untimed work keeps its queue, if timed runs on a busy queue take `timed_ns`, and the part that no speedup shortens.
    pub fn untimed(&self, timed_ns: i64) -> (i64, i64) {
        let length = (timed_ns - self.ns()).max(0);
        (length, self.ns().min(length))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timed_of_1000(lengths: &[i64], interval_ns: i64) -> usize {
        let mut estimates = Estimates::default();
        lengths.iter().for_each(|&ns| estimates.observe(7, (), ns, true));
        (0..1000).filter(|_| !matches!(estimates.choose(7, interval_ns), Choice::StandIn(..))).count()
    }

    #[test]
    fn only_work_that_is_known_short_and_frequent_goes_untimed() {
        assert!((8..30).contains(&timed_of_1000(&[900_000, 3_000, 3_000], 10_000)));
        assert_eq!(timed_of_1000(&[3_000, 3_000], 10_000), 1000);
        assert_eq!(timed_of_1000(&[3_000; 5], 200_000), 1000);
        assert_eq!(timed_of_1000(&[3_000, 500_000, 3_000, 3_000], 10_000), 1000);
    }

    #[test]
    fn lines_that_launch_one_kind_each_get_their_own_time() {
        // The first comes after a pause, so it is always timed.
        let step = [&[(0, 30_000, 900_000)][..], &[(1, 40_000, 10_000); 3], &[(2, 60_000, 10_000); 20]].concat();
        let (mut estimates, mut times) = (Estimates::default(), [0; 3]);
        for &(line, ns, interval_ns) in step.iter().cycle().take(24 * 4000) {
            match estimates.choose(7, interval_ns) {
                Choice::StandIn(line, ns) => times[line] += ns,
                choice => {
                    estimates.observe(7, line, ns, choice == Choice::Sample);
                    times[line] += ns;
                }
            }
        }
        for (time, real) in times.into_iter().zip([30_000, 120_000, 1_200_000]) {
            assert!((time / 4000 - real).abs() < 1_350_000 / 25, "{times:?}");
        }
    }
}
