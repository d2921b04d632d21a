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
    /// The real time and the clock's lag at the last look.
    latest: Option<(Nanos, Nanos)>,
    /// What it has lost beyond its share.
    debt: Nanos,
    is_resting: bool,
}

impl Budget {
    /// Takes in the clock's `lag`, of which the time since the last look may have added this `share`. Returns the native running that
    /// would make up for the rest.
    pub fn owed(&mut self, now: Nanos, lag: Nanos, share: f64) -> Nanos {
        let (then, lag_then) = self.latest.replace((now, lag)).unwrap_or((now, lag));
        let allowed = (now.saturating_sub(then) as f64 * share).ceil() as Nanos;
        self.debt = (self.debt + lag.saturating_sub(lag_then)).saturating_sub(allowed);
        (self.debt as f64 / share) as Nanos
    }

    /// Whether another experiment may begin, if no unit of work is to take much longer by the calendar.
    pub fn allows(&mut self) -> bool {
        self.is_resting = self.debt > if self.is_resting { 0 } else { BURST };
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
            budget.owed(step as Nanos * STEP, lag, USUAL);
            lags.push(lag + if budget.allows() { STEP * 14 / 24 } else { 0 });
        }
        let timeout = 3 * SECOND;
        assert!(
            lags.windows((timeout / STEP) as usize + 1).all(|span| span[span.len() - 1] - span[0] < timeout * 2 / 5)
        );
        assert!(lags.windows(2).filter(|step| step[1] > step[0]).count() > 1000 / 3);
    }
}
