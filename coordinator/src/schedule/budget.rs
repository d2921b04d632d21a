//! Limits how much time the program loses to slow motion, by having experiments take turns with native running.

use causal_engine::{MILLISECOND, Nanos};

/// The share of the real time that the program's clock may lose. A run then takes less than half as long again, sampling included, and
/// a watchdog that goes by the calendar is safe with a margin of a half.
pub(super) const USUAL: f64 = 0.3;
/// The same once the answer is known.
pub(super) const THIN: f64 = 0.04;
/// It may run ahead of that by this much, so that a few experiments follow each other and their baselines.
const BURST: Nanos = 100 * MILLISECOND;

#[derive(Default)]
pub(super) struct Budget {
    /// Since when the clock has been losing which part of the real time, and what it had lost by then since the last look.
    tempo: (Nanos, f64, f64),
    looked_at: Option<Nanos>,
    /// What it has lost beyond its share.
    debt: f64,
    is_resting: bool,
}

impl Budget {
    /// From `now` on the program is so many times slower.
    pub fn switch(&mut self, now: Nanos, slowdown: f64) {
        let (since, rate, lost) = self.tempo;
        self.tempo = (now, 1.0 - 1.0 / slowdown, lost + rate * now.saturating_sub(since) as f64);
    }

    /// The native running that would make up for what the clock has lost, if it might lose this `share` since the last look.
    pub fn owed(&mut self, now: Nanos, share: f64) -> Nanos {
        self.switch(now, 1.0 / (1.0 - self.tempo.1));
        let allowed = now.saturating_sub(self.looked_at.replace(now).unwrap_or(now)) as f64 * share;
        self.debt = (self.debt + std::mem::take(&mut self.tempo.2) - allowed).max(0.0);
        (self.debt / share) as Nanos
    }

    pub fn forgive(&mut self, now: Nanos) {
        self.owed(now, 1.0);
        self.debt = 0.0;
    }

    /// Whether another experiment may begin, if no unit of work is to take much longer by the calendar.
    pub fn allows(&mut self) -> bool {
        self.is_resting = self.debt > if self.is_resting { 0.0 } else { BURST as f64 };
        !self.is_resting
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use causal_engine::SECOND;

    #[test]
    fn work_that_takes_three_fifths_of_a_timeout_stays_within_it_and_over_a_third_of_the_time_is_measured() {
        const STEP: Nanos = 60 * MILLISECOND;
        let (mut budget, mut lags) = (Budget::default(), vec![0]);
        for step in 0..1000 {
            let lag = lags[step];
            budget.owed(step as Nanos * STEP, USUAL);
            let is_slowed = budget.allows();
            budget.switch(step as Nanos * STEP, if is_slowed { 2.4 } else { 1.0 });
            lags.push(lag + if is_slowed { STEP * 14 / 24 } else { 0 });
        }
        let timeout = 3 * SECOND;
        assert!(
            lags.windows((timeout / STEP) as usize + 1).all(|span| span[span.len() - 1] - span[0] < timeout * 2 / 5)
        );
        assert!(lags.windows(2).filter(|step| step[1] > step[0]).count() > 1000 / 3);
    }
}
