//! How long a thread has been busy without a break.
//!
//! A loop that is behind with its own timers never waits, and no wrapper sees those. A speedup shows them only once the loop
//! has caught up, and so runs out of work.

use crate::{MILLISECOND, Nanos};

/// A thread that waits for more than one part in so many of its time is not behind.
const MOST_WAITING: Nanos = 10;
/// It is taken to be saturated after this long, which is that of the shortest window.
const SATURATED: Nanos = 40 * MILLISECOND;

/// One thread's present streak.
#[derive(Clone, Copy, Debug, Default)]
pub struct Streak {
    since: Nanos,
    waited: Nanos,
}

impl Streak {
    /// One that begins `now`.
    pub fn from(now: Nanos) -> Streak {
        Streak { since: now, waited: 0 }
    }

    /// Takes in a wait of `length` that `ended` then. If a saturated thread `was_idle` in it, returns since when it had been busy.
    pub fn waited(&mut self, length: Nanos, ended: Nanos, was_idle: bool) -> Option<Nanos> {
        let (since, was_saturated) = (self.since, self.is_saturated(ended.saturating_sub(length)));
        self.waited += length;
        if was_idle || self.waited > ended.saturating_sub(since) / MOST_WAITING {
            *self = Streak::from(ended);
        }
        (was_idle && was_saturated).then_some(since)
    }

    /// Whether it has lasted long enough to hide a timer from a window.
    pub fn is_saturated(&self, now: Nanos) -> bool {
        now.saturating_sub(self.since) > SATURATED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_idles_in_every_cycle_never_runs_dry() {
        let runs_dry = |cycle: Nanos| Streak::default().waited(MILLISECOND, cycle * MILLISECOND, true).is_some();
        assert_eq!([runs_dry(20), runs_dry(100)], [false, true]);
    }

    #[test]
    fn brief_waits_leave_a_streak_whole_and_idling_or_long_ones_end_it() {
        let after = |length, was_idle| {
            let mut streak = Streak::default();
            (1..=100).for_each(|turn| _ = streak.waited(length, turn * MILLISECOND, was_idle));
            streak.is_saturated(100 * MILLISECOND)
        };
        assert_eq!(
            [after(MILLISECOND / 20, false), after(MILLISECOND / 20, true), after(MILLISECOND / 2, false)],
            [true, false, false]
        );
    }
}
