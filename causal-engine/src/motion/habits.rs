//! Notices a thread that does other work between two sites than the rest do, as one rank of a job may.

use super::stretch::{Evidence, Kind, Shares};

/// So many samples can show that.
const FEWEST_SAMPLES: u32 = 8;
/// They must be this many standard errors from the run's share.
const STANDARD_ERRORS: f64 = 3.0;
/// The variance of one sample is taken to be at least this, since the run's share has an error too.
const LEAST_VARIANCE: f64 = 0.05;

/// One thread's samples in its latest kinds of stretch.
#[derive(Clone, Debug, Default)]
pub(super) struct Habits([Option<(Kind, Evidence)>; 8]);

impl Habits {
    pub fn add(&mut self, kind: Kind, evidence: Evidence) {
        let slot = &mut self.0[kind.0 as usize % 8];
        let earlier = slot.filter(|(known, _)| *known == kind).map_or(Evidence::default(), |(_, earlier)| earlier);
        *slot = Some((kind, earlier.and(evidence)));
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
        let own =
            self.habits.0[kind.0 as usize % 8].filter(|(known, own)| *known == kind && own.count >= FEWEST_SAMPLES);
        let Some((_, Evidence { all, target, count })) = own else { return Some(common) };
        let variance = (common * (1.0 - common)).max(LEAST_VARIANCE) / f64::from(count);
        let differs = (target / all - common).powi(2) > STANDARD_ERRORS * STANDARD_ERRORS * variance;
        Some(if differs { target / all } else { common })
    }

    fn of_unsampled(&self) -> f64 {
        self.run.of_unsampled()
    }
}
