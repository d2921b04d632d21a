//! How long work in slow motion would have taken at native speed.
//!
//! A device is never slowed, but slow motion leaves it idle for longer. It may then start cold, or have power to spare.
//! Each spell at one tempo is compared with the spells on both sides of it, so that a drift cancels.

use super::moment::Typical;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher, Hash};
use std::ops::RangeInclusive;

/// Work past this many kinds is taken as it is timed.
const MOST_KINDS: usize = 8192;
/// A native length over a slowed one. Outside this range the work itself has changed, which is for the check to find.
/// Below it, a target's virtual end could also come before its real one.
const BELIEVABLE: RangeInclusive<f64> = 1.0 / 1.2..=2.0;
/// A spell holds at least this many of the program's cycles. Cutting one can shift a mean by that part of the spread.
const FEWEST_CYCLES: f64 = 4.0;
/// A run that is more standard deviations from the rest is taken for other work.
const MOST_SCATTER: f64 = 4.0;
/// Changes of length are kept in parts of this.
const WHOLE: f64 = 1e6;

/// The runs of one kind of work between two changes of tempo.
#[derive(Clone, Copy, Debug, Default)]
struct Spell {
    runs: f64,
    sum: f64,
    squares: f64,
}

impl Spell {
    fn add(&mut self, ns: f64) {
        *self = Spell { runs: self.runs + 1.0, sum: self.sum + ns, squares: self.squares + ns * ns };
    }

    fn mean(self) -> f64 {
        self.sum / self.runs
    }

    fn variance(self) -> f64 {
        (self.squares - self.sum * self.mean()).max(0.0) / (self.runs - 1.0)
    }

    /// The two sides weigh the same, however many runs each has. If they differ, the step may lie anywhere between them.
    fn between(before: Spell, after: Spell) -> Level {
        let (before, after) = (before.level(), after.level());
        Level {
            mean: before.mean.midpoint(after.mean),
            spread: before.spread.midpoint(after.spread),
            error: before.error.hypot(after.error).hypot(after.mean - before.mean) / 2.0,
        }
    }

    fn level(self) -> Level {
        Level { mean: self.mean(), spread: self.variance().sqrt(), error: (self.variance() / self.runs).sqrt() }
    }
}

/// A mean length, the standard deviation of the runs, and the mean's standard error.
#[derive(Clone, Copy)]
struct Level {
    mean: f64,
    spread: f64,
    error: f64,
}

/// By what part of itself a slowed length differs from the native one. 0 if noise or a mix of sizes could explain that.
fn change(native: Level, slowed: Level) -> f64 {
    let doubt = (2.0 * native.error.hypot(slowed.error)).max(native.spread.max(slowed.spread) / FEWEST_CYCLES);
    let ratio = native.mean / slowed.mean;
    if (native.mean - slowed.mean).abs() > doubt && BELIEVABLE.contains(&ratio) { ratio - 1.0 } else { 0.0 }
}

/// What the latest checks, and the slow motion between them, say of the next runs.
#[derive(Clone, Copy, Debug)]
struct Usual {
    mean: f64,
    spread: f64,
    slowed_spread: f64,
}

#[derive(Debug, Default)]
struct Pace {
    is_slowed: bool,
    /// The present spell comes last.
    spells: [Spell; 3],
    changes: Typical,
    usual: Option<Usual>,
}

impl Pace {
    fn observe(&mut self, ns: i64, is_slowed: bool) {
        if is_slowed == self.is_slowed {
            return self.spells[2].add(ns as f64);
        }
        let [before, middle, after] = self.spells;
        self.usual = None;
        if self.spells.iter().all(|spell| spell.runs >= 2.0) {
            let (own, sides) = (middle.level(), Spell::between(before, after));
            let change = if is_slowed { change(sides, own) } else { change(own, sides) };
            self.changes.add((change * WHOLE) as i64);
            // How far the next check's runs may be from this one's mean.
            let spread = sides.spread.hypot(after.mean() - before.mean());
            let usual = Usual { mean: after.mean(), spread, slowed_spread: own.spread };
            self.usual = (is_slowed && change != 0.0).then_some(usual);
        }
        // This run is left out: the device came to it at the other tempo.
        (self.is_slowed, self.spells) = (is_slowed, [middle, after, Spell::default()]);
    }

    fn native_ns(&self, ns: i64) -> i64 {
        if self.changes.get() == 0 {
            return ns;
        }
        let ratio = 1.0 + self.changes.get() as f64 / WHOLE;
        let scaled = ns as f64 * ratio;
        // The change varies from run to run, and with the experiment, so the runs get their native spread as well.
        let narrowed = self.usual.and_then(|Usual { mean, spread, slowed_spread }| {
            let (off, scatter) = (scaled - mean, slowed_spread * ratio);
            (spread < scatter && off.abs() <= MOST_SCATTER * scatter).then(|| mean + off * spread / scatter)
        });
        narrowed.unwrap_or(scaled).max(ns as f64 * BELIEVABLE.start()) as i64
    }
}

/// The pace of each kind of work at both tempos. The runs of one kind should be of one size.
#[derive(Debug)]
pub struct Paces<K>(HashMap<K, Pace, BuildHasherDefault<DefaultHasher>>);

impl<K: Eq + Hash> Paces<K> {
    /// Knows no work yet.
    pub const fn new() -> Self {
        Self(HashMap::with_hasher(BuildHasherDefault::new()))
    }

    /// Takes in a run that was launched and ended at one tempo.
    pub fn observe(&mut self, kind: K, ns: i64, is_slowed: bool) {
        if self.0.len() < MOST_KINDS || self.0.contains_key(&kind) {
            self.0.entry(kind).or_default().observe(ns, is_slowed);
        }
    }

    /// The native length of work that took `ns` in slow motion.
    pub fn native_ns(&self, kind: &K, ns: i64) -> i64 {
        self.0.get(kind).map_or(ns, |pace| pace.native_ns(ns))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    /// What a millisecond in slow motion comes to after each of 40 spells. `length` is told the run's number and tempo.
    fn corrected(mut length: impl FnMut(i64, bool) -> i64) -> Vec<i64> {
        let (mut paces, mut runs) = (Paces::new(), 0..);
        let spell = |spell: usize| {
            let is_slowed = spell % 2 == 1;
            for run in runs.by_ref().take(if is_slowed { 30 } else { 10 }) {
                paces.observe((), length(run, is_slowed), is_slowed);
            }
            paces.native_ns(&(), 1_000_000)
        };
        (0..40).map(spell).collect()
    }

    #[test]
    fn a_device_that_is_slower_or_faster_in_slow_motion_is_corrected_from_the_second_check_on() {
        for (slowed, native) in [(1_100_000, 909_091), (800_000, 1_250_000)] {
            let lengths = corrected(|_, is_slowed| if is_slowed { slowed } else { 1_000_000 });
            assert!(lengths[3..].iter().all(|length| (length - native).abs() < 5), "{lengths:?}");
        }
    }

    #[test]
    fn a_few_preempted_runs_do_not_hide_that() {
        let lengths = corrected(|run, is_slowed| {
            (if is_slowed { 1_100_000 } else { 1_000_000 }) * if run % 251 == 250 { 9 } else { 1 }
        });
        assert!(lengths[5..].iter().all(|length| (length - 909_091).abs() < 5), "{lengths:?}");
    }

    #[test]
    fn scatter_that_only_slow_motion_has_is_taken_out_and_a_new_size_is_not() {
        let mut paces = Paces::new();
        for is_slowed in [false, true].repeat(4) {
            for run in 0..11 {
                paces.observe((), if is_slowed { 1_020_000 + run % 2 * 60_000 } else { 1_000_000 }, is_slowed);
            }
        }
        let lengths = [1_020_000, 1_080_000, 2_100_000].map(|ns| (paces.native_ns(&(), ns) + 500) / 1000);
        assert_eq!(lengths, [1000, 1000, 2000]);
    }

    #[test]
    fn work_that_grows_or_steps_or_mixes_sizes_or_is_quite_another_is_left_as_timed() {
        let growing = corrected(|run, _| 1_000_000 + 5_000 * run);
        // Each native spell holds five large runs and four small ones.
        let mixed = corrected(|run, _| if run % 2 == 1 { 2_000_000 } else { 200_000 });
        let batched = corrected(|_, is_slowed| if is_slowed { 1_500_000 } else { 1_000_000 });
        let stepped = corrected(|run, _| if run < 40 { 1_000_000 } else { 1_300_000 });
        for lengths in [growing, stepped, mixed, batched] {
            assert!(lengths.iter().all(|&length| length == 1_000_000), "{lengths:?}");
        }
    }

    #[test]
    fn noise_is_hardly_ever_taken_for_a_change() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let lengths: Vec<_> =
            (0..100).flat_map(|_| corrected(|_, _| random.random_range(500_000..1_500_000))).collect();
        assert!(lengths.iter().filter(|&&length| length != 1_000_000).count() < lengths.len() / 100);
    }
}
