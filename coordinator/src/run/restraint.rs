//! Keeps a long unit of work from taking much longer by the calendar, in a program that may be watching that.
//!
//! The calendar is not slowed, so a watchdog that goes by it sees the whole slowdown. Experiments then take turns with native running.

use causal_engine::{MILLISECOND, Nanos};

/// The clock may lose so many tenths of the real time. A watchdog with a margin of a half is then safe.
const TENTHS_LOST: Nanos = 3;
/// It may run ahead of that by this much, so that a few experiments follow each other and their baselines.
const BURST: Nanos = 100 * MILLISECOND;

#[derive(Default)]
pub(super) struct Restraint {
    /// The real time and the clock's lag at the last look.
    latest: Option<(Nanos, Nanos)>,
    /// What it has lost beyond its share.
    debt: Nanos,
    is_resting: bool,
}

impl Restraint {
    /// Whether another experiment may begin.
    pub fn allows(&mut self, now: Nanos, lag: Nanos) -> bool {
        let (then, lag_then) = self.latest.replace((now, lag)).unwrap_or((now, lag));
        self.debt =
            (self.debt + lag.saturating_sub(lag_then)).saturating_sub(now.saturating_sub(then) * TENTHS_LOST / 10);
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
        let (mut restraint, mut lags) = (Restraint::default(), vec![0]);
        for step in 0..1000 {
            let lag = lags[step];
            lags.push(lag + if restraint.allows(step as Nanos * STEP, lag) { STEP * 14 / 24 } else { 0 });
        }
        let timeout = 3 * SECOND;
        assert!(
            lags.windows((timeout / STEP) as usize + 1).all(|span| span[span.len() - 1] - span[0] < timeout * 2 / 5)
        );
        assert!(lags.windows(2).filter(|step| step[1] > step[0]).count() > 1000 / 3);
    }
}
