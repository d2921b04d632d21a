//! Slows the timers that an event loop keeps for itself.
//!
//! Those run out while the loop is busy, with no wait that could be stretched. So each is set for a later time.

use super::experiment::Experiment;
use super::recent::Recent;
use crate::{MICROSECOND, MILLISECOND, Nanos, SECOND};

/// A timer this long is a guard or a chore, and would outlast many experiments.
const LONGEST: Nanos = SECOND;
/// A delay that is worked out from the time is set this soon after it was read.
const FRESH_READING: Nanos = 200 * MICROSECOND;
/// A delay that has come so often, to the nanosecond, is a constant.
const CONSTANT: u8 = 3;
/// A loop waits in whole milliseconds, and Python rounds up twice.
const MOST_ROUNDING: Nanos = 2 * MILLISECOND + 200 * MICROSECOND;

/// Why the thread of an event loop reads the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To set a timer.
    Timer {
        /// What will be added to the reading.
        delay: Nanos,
        /// Whether the timer is meant to run out, as a timeout is not.
        is_sleep: bool,
    },
    /// To see which timers are due.
    Turn,
    /// For a reason of the program's.
    Other,
}

/// One loop's timers.
#[derive(Clone, Debug, Default)]
pub(super) struct Alarms {
    /// When the program last read the time, unless the loop has since.
    read_at: Option<Nanos>,
    /// How often each of the latest delays has come.
    delays: Recent<u8, 8>,
    /// When some of those that were put off are due.
    due: [Nanos; 16],
}

impl Alarms {
    /// Takes in a reading at `now`, and returns what must be added to it.
    pub fn read(&mut self, purpose: Purpose, now: Nanos, experiment: &Experiment) -> Nanos {
        let read_at = std::mem::replace(&mut self.read_at, (purpose == Purpose::Other).then_some(now));
        let Purpose::Timer { delay: delay @ 1..LONGEST, .. } = purpose else { return 0 };
        let count = self.delays.entry(delay);
        *count = count.saturating_add(1);
        // The rest of a frame is left alone, like any deadline.
        if *count < CONSTANT && read_at.is_some_and(|then| now.saturating_sub(then) < FRESH_READING) {
            return 0;
        }
        let later = experiment.padding(delay as f64, 0.0) as Nanos;
        let due = now + delay + later;
        // A timeout that is set for each request must not crowd out the timers that run out.
        let place = self.due.iter_mut().max_by_key(|held| if **held < now { Nanos::MAX } else { **held });
        if let Some(place) = place.filter(|held| !(now..due).contains(held)) {
            *place = due;
        }
        later
    }

    /// If the loop waited from `began` to `due` for a timer that was put off: how long it should have, rounded in slow motion.
    pub fn wait_for(&self, began: Nanos, due: Nanos, experiment: &Experiment) -> Option<f64> {
        let first = self.due.iter().filter(|&&held| held <= due && due - held < MOST_ROUNDING).min()?;
        let unit = MILLISECOND as f64 * experiment.slowdown;
        Some((first.saturating_sub(began).max(1) as f64 / unit).ceil() * unit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Nanos = 100 * SECOND;

    fn sleep(alarms: &mut Alarms, now: Nanos, delay: Nanos) -> Nanos {
        alarms.read(Purpose::Timer { delay, is_sleep: true }, now, &slowed())
    }

    fn slowed() -> Experiment {
        Experiment::default().followed_by(2.5, 0.5, 0)
    }

    #[test]
    fn a_timer_takes_k_times_as_long_unless_it_is_long_or_runs_to_a_deadline() {
        let mut alarms = Alarms::default();
        assert_eq!([4 * MILLISECOND, SECOND].map(|delay| sleep(&mut alarms, START, delay)), [6 * MILLISECOND, 0]);
        let mut after = |readings: &[Purpose], delay| {
            readings.iter().for_each(|&purpose| assert_eq!(alarms.read(purpose, START, &slowed()), 0));
            sleep(&mut alarms, START + 20 * MICROSECOND, delay) > 0
        };
        assert_eq!([3_141_592, 3_140_007, 3_139_999].map(|rest| after(&[Purpose::Other], rest)), [false; 3]);
        assert!(after(&[Purpose::Other, Purpose::Turn], 2_718_281));
        assert_eq!([5 * MILLISECOND; 3].map(|constant| after(&[Purpose::Other], constant)), [false, false, true]);
    }

    #[test]
    fn a_wait_for_one_is_rounded_as_at_native_speed_among_any_number_of_timeouts() {
        let mut alarms = Alarms::default();
        (0..100).for_each(|turn| _ = sleep(&mut alarms, START + turn, 900 * MILLISECOND));
        sleep(&mut alarms, START + 100, 1_200 * MICROSECOND);
        let wait = |asked| alarms.wait_for(START + 200, START + 200 + asked * MILLISECOND, &slowed());
        assert_eq!([1, 3, 50].map(wait), [None, Some(5e6), None]);
    }
}
