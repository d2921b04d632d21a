//! What the run's samples say about each kind of stretch, for every candidate at once. Arithmetic only.

use causal_engine::Nanos;
use causal_engine::motion::{Grain, Kind};
use std::collections::HashMap;

/// Kinds past this number are rare ones, and count as unsampled.
const MOST_KINDS: usize = 6000;

#[derive(Default)]
struct Samples {
    count: u64,
    time: f64,
    /// The sum of the squared weights.
    squares: f64,
    /// The time that had each of the catalogue's entries on the stack.
    by_entry: HashMap<usize, f64>,
}

impl Samples {
    fn add(&mut self, weight: f64, entries: &[usize]) {
        (self.count, self.time, self.squares) = (self.count + 1, self.time + weight, self.squares + weight * weight);
        for &entry in entries {
            *self.by_entry.entry(entry).or_default() += weight;
        }
    }

    fn of(&self, entry: Option<usize>) -> f64 {
        entry.and_then(|entry| self.by_entry.get(&entry)).copied().unwrap_or(0.0)
    }
}

/// Sampled time, and the target's part of it.
type Part = (f64, f64);

/// One target's part in each kind.
#[derive(Debug, Default)]
pub(crate) struct Shares {
    /// Each kind with all of its samples, and with the fine ones.
    pub kinds: Vec<(Kind, Part, Part)>,
    /// Its likely share of a kind that has no sample.
    pub unsampled: f64,
    /// The standard error of its time over all kinds, as a fraction of that time.
    pub error: f64,
}

/// Each kind's samples, and the fine ones among them.
#[derive(Default)]
pub(super) struct Kinds(HashMap<Kind, (Samples, Samples)>);

impl Kinds {
    /// Adds a sample that had these entries on its stack.
    pub fn add(&mut self, kind: Kind, weight: Nanos, grain: Grain, entries: &[usize]) {
        if self.0.len() >= MOST_KINDS && !self.0.contains_key(&kind) {
            return;
        }
        let (all, fine) = self.0.entry(kind).or_default();
        all.add(weight as f64, entries);
        if grain == Grain::Fine {
            fine.add(weight as f64, entries);
        }
    }

    pub fn shares_of(&self, entry: Option<usize>) -> Shares {
        let (mut target, mut variance, mut once) = (0.0, 0.0, (0.0, 0.0));
        for (samples, _) in self.0.values() {
            let time = samples.of(entry);
            target += time;
            if time > 0.0 {
                // Half a sample each way keeps a few alike from looking certain.
                let count = samples.count as f64;
                let share = (time / samples.time * count + 0.5) / (count + 1.0);
                variance += samples.squares * share * (1.0 - share);
            }
            // Kinds that have not been sampled are most like those that have been once.
            if samples.count == 1 {
                once = (once.0 + time, once.1 + samples.time);
            }
        }
        let fraction = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        let part = |samples: &Samples| (samples.time, samples.of(entry));
        Shares {
            kinds: self.0.iter().map(|(&kind, (all, fine))| (kind, part(all), part(fine))).collect(),
            unsampled: fraction(once.0, once.1),
            error: fraction(variance.sqrt(), target),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_that_has_a_kind_to_itself_is_known_better_than_one_that_shares_it() {
        let mut kinds = Kinds::default();
        for sample in 0..400 {
            kinds.add(Kind(1), 1000, Grain::Fine, &[0]);
            kinds.add(Kind(2), 1000, [Grain::Fine, Grain::Kernel][sample % 2], &[1 + sample % 2]);
        }
        let [alone, mixed] = [0, 1].map(|entry| kinds.shares_of(Some(entry)));
        assert!(alone.error < 0.005 && (mixed.error - 0.05).abs() < 0.001, "{alone:?} {mixed:?}");
        assert!(mixed.kinds.contains(&(Kind(2), (400_000.0, 200_000.0), (200_000.0, 200_000.0))));
    }

    #[test]
    fn unsampled_kinds_take_after_those_that_were_sampled_once() {
        let mut kinds = Kinds::default();
        (0..100).for_each(|_| kinds.add(Kind(1), 1000, Grain::Fine, &[0]));
        (2..6).for_each(|kind| kinds.add(Kind(kind), 1000, Grain::Fine, &[kind as usize / 5]));
        assert_eq!(kinds.shares_of(Some(1)).unsampled, 0.25);
    }
}
