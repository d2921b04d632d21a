//! Slows the timers that an event loop keeps for itself.
//!
//! Those run out while the loop is busy, with no wait that could be stretched. So each is set for a later time.

use super::delays::Delays;
use super::experiment::Experiment;
use crate::{MICROSECOND, MILLISECOND, Nanos, SECOND};

/// A timer this long is a guard or a chore, and would outlast many experiments.
const LONGEST: Nanos = SECOND;
/// A delay that is worked out from the time is set this soon after it was read, in virtual time.
const FRESH_READING: f64 = 300.0 * MICROSECOND as f64;
/// A loop waits in whole milliseconds, and Python rounds up twice.
const MOST_ROUNDING: Nanos = 2 * MILLISECOND + 200 * MICROSECOND;
/// No heartbeat is as short as this.
const BRIEF: Nanos = 10 * MILLISECOND;
/// So many sleeps in a row that keep their real length, in a loop that never idles, may be what limits a faster program.
const MOST_UNSLOWED: u32 = 32;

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
    /// For a sleep of this length, in a loop such as uvloop that does more with the reading than set a timer.
    ForeignSleep(Nanos),
    /// To see which timers are due.
    Turn,
    /// For a reason of the program's.
    Other,
}

/// One loop's timers.
#[derive(Clone, Debug, Default)]
pub(super) struct Alarms {
    delays: Delays,
    /// When the loop last looked for timers that are due.
    turned_at: Nanos,
    /// The latest deadline.
    deadline: Nanos,
    /// When some of those that were put off are due.
    due: [Nanos; 16],
    /// When the latest sleep that was not put off is due, and how many there were in a row.
    unslowed: (Nanos, u32),
}

impl Alarms {
    /// Takes in a reading at `now`, and returns what must be added to it.
    pub fn read(&mut self, purpose: Purpose, now: Nanos, experiment: &Experiment) -> Nanos {
        match purpose {
            Purpose::Timer { delay: delay @ 1..LONGEST, is_sleep } => {
                return self.set(delay, is_sleep, now, experiment);
            }
            Purpose::ForeignSleep(delay @ 1..LONGEST) => self.left_alone(delay, now),
            Purpose::Turn => self.turned_at = now,
            Purpose::Other => self.delays.read_at(now),
            Purpose::Timer { .. } | Purpose::ForeignSleep(_) => {}
        }
        0
    }

    fn set(&mut self, delay: Nanos, is_sleep: bool, now: Nanos, experiment: &Experiment) -> Nanos {
        let since = now.saturating_sub((FRESH_READING * experiment.slowdown) as Nanos).max(self.turned_at);
        if is_sleep && self.delays.is_to_a_deadline(delay, since) {
            self.deadline = now + delay;
            self.left_alone(delay, now);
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

    /// One task's heartbeat does not count: it begins only when its last has ended.
    fn left_alone(&mut self, delay: Nanos, now: Nanos) {
        let (due, count) = self.unslowed;
        self.unslowed = (now + delay, if now < due || delay < BRIEF { count.saturating_add(1) } else { 0 });
    }

    /// The loop has had nothing to do until a timer ran out, which the check can see.
    pub fn idled(&mut self) {
        self.unslowed.1 = 0;
    }

    /// Whether tasks sleep for their real time where no check could tell.
    pub fn hide_a_limit(&self) -> bool {
        self.unslowed.1 >= MOST_UNSLOWED
    }

    /// Whether a wait until `due` was for the latest deadline.
    pub fn is_deadline(&self, due: Nanos) -> bool {
        is_rounded_to(self.deadline, due)
    }

    /// If the loop waited from `began` to `due` for a timer that was put off: how long it should have, rounded in slow motion.
    pub fn wait_for(&self, began: Nanos, due: Nanos, experiment: &Experiment) -> Option<f64> {
        let first = self.due.iter().filter(|&&held| is_rounded_to(held, due)).min()?;
        let unit = MILLISECOND as f64 * experiment.slowdown;
        Some((first.saturating_sub(began).max(1) as f64 / unit).ceil() * unit)
    }
}

fn is_rounded_to(time: Nanos, due: Nanos) -> bool {
    due.checked_sub(time).is_some_and(|later| later < MOST_ROUNDING)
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
        let end = |frame| START + frame * 16 * MILLISECOND;
        let are_slowed = [1, 2, 3, 4, 5].map(|frame| {
            let now = end(frame) - (frame + 8) * MILLISECOND;
            assert_eq!(alarms.read(Purpose::Other, now, &slowed()), 0);
            sleep(&mut alarms, now + 20 * MICROSECOND, end(frame) - now) > 0
        });
        assert_eq!(are_slowed[3..], [false; 2]);
        assert_eq!([end(5) + MILLISECOND, end(6)].map(|due| alarms.is_deadline(due)), [true, false]);
    }

    #[test]
    fn sleeps_that_cannot_be_slowed_hide_a_limit_unless_they_are_a_heartbeat_or_the_loop_idles() {
        let hides = |apart: Nanos, idles: bool| {
            let mut alarms = Alarms::default();
            for turn in 0..100 {
                let now = START + turn * apart * MILLISECOND;
                assert_eq!(alarms.read(Purpose::ForeignSleep(50 * MILLISECOND), now, &slowed()), 0);
                if idles && turn % 10 == 0 {
                    alarms.idled();
                }
            }
            alarms.hide_a_limit()
        };
        assert_eq!([hides(4, false), hides(51, false), hides(4, true)], [true, false, false]);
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
