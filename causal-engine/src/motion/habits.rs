//! Notices a thread that does other work between two sites than the rest do, as one rank of a job may.

use super::recent::Recent;
use super::stretch::{Evidence, Kind, Shares};

/// So many samples can show that.
const FEWEST_SAMPLES: u32 = 8;
/// They must be this many standard errors from the run's share.
const STANDARD_ERRORS: f64 = 3.0;
/// The variance of one sample is taken to be at least this, since the run's share has an error too.
const LEAST_VARIANCE: f64 = 0.05;

/// One thread's samples in a kind. Those of the kernel's time are too few to tell it from other threads.
#[derive(Clone, Copy, Debug, Default)]
struct Habit {
    fine: Evidence,
    coarse: Evidence,
    /// The length of the stretches that had fine samples.
    time: f64,
}

/// Those in its latest kinds.
#[derive(Clone, Debug, Default)]
pub(super) struct Habits(Recent<Habit, 8>);

impl Habits {
    /// Adds the samples of a stretch that took `time`.
    pub fn add(&mut self, kind: Kind, fine: Evidence, coarse: Evidence, time: f64) {
        let habit = self.0.entry(kind.0);
        habit.fine = habit.fine.and(fine);
        habit.coarse = habit.coarse.and(coarse);
        habit.time += if fine.count > 0 { time } else { 0.0 };
    }

    #[inline]
    fn of(&self, kind: Kind) -> Option<&Habit> {
        self.0.get(kind.0)
    }

    /// The run's shares, except where the thread's own samples contradict them.
    pub fn over<'a, S>(&'a self, run: &'a S) -> Personal<'a, S> {
        Personal { habits: self, run }
    }
}

pub(super) struct Personal<'a, S> {
    habits: &'a Habits,
    run: &'a S,
}

impl<S: Shares> Shares for Personal<'_, S> {
    #[inline]
    fn of(&self, kind: Kind) -> Option<f64> {
        let common = self.run.of(kind)?;
        let Some(habit) = self.habits.of(kind) else { return Some(common) };
        if habit.fine.count < FEWEST_SAMPLES {
            return Some(common + departure(habit.coarse, common));
        }
        let in_user_mode = (habit.fine.all / habit.time).clamp(0.0, 1.0);
        Some((common + in_user_mode * departure(habit.fine, self.run.of_fine(kind).unwrap_or(common))).clamp(0.0, 1.0))
    }

    fn of_fine(&self, kind: Kind) -> Option<f64> {
        let common = self.run.of_fine(kind)?;
        Some(common + self.habits.of(kind).map_or(0.0, |habit| departure(habit.fine, common)))
    }

    fn of_unsampled(&self) -> f64 {
        self.run.of_unsampled()
    }
}

/// How far a thread's share is above the `common` one; 0 unless its samples prove a difference.
#[inline]
fn departure(own: Evidence, common: f64) -> f64 {
    let Some(share) = (own.count >= FEWEST_SAMPLES).then(|| own.share()).flatten() else { return 0.0 };
    let variance = (common * (1.0 - common)).max(LEAST_VARIANCE) / f64::from(own.count);
    if (share - common).powi(2) > STANDARD_ERRORS * STANDARD_ERRORS * variance { share - common } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_that_alternate_each_gather_their_samples() {
        let sample = Evidence { count: 1, ..Evidence::default() };
        for other in 2..100 {
            let (mut habits, kinds) = (Habits::default(), [Kind(1), Kind(other)]);
            kinds.repeat(10).into_iter().for_each(|kind| habits.add(kind, sample, Evidence::default(), 1.0));
            assert_eq!(kinds.map(|kind| habits.of(kind).map(|habit| habit.fine.count)), [Some(10); 2], "{other}");
        }
    }
}
