//! How long a thread has been busy without a break.
//!
//! A loop that is behind with its own timers never waits, and no wrapper sees those. A speedup shows them only once the loop
//! has caught up, and so runs out of work.

use crate::{MILLISECOND, Nanos};

/// A thread that waits for more than one part in so many of its time is not behind.
const MOST_WAITING: Nanos = 10;
/// It is taken to be saturated after this long, which is that of the shortest window.
const SATURATED: Nanos = 40 * MILLISECOND;
/// One that has caught up goes on idling. So many more times in close succession tell that from a hitch.
const MORE_IDLES: u8 = 4;

/// One thread's present streak.
#[derive(Clone, Copy, Debug, Default)]
pub struct Streak {
    since: Nanos,
    waited: Nanos,
    /// The start and the end of a saturated streak that idling has lately ended, and how often it has idled since.
    dry: Option<(Nanos, Nanos, u8)>,
}

impl Streak {
    /// One that begins `now`.
    pub fn from(now: Nanos) -> Streak {
        Streak { since: now, ..Streak::default() }
    }

    /// Takes in a wait of `length` that `ended` then, in which the thread `was_idle` or not. Once it proves to have run out of
    /// work, returns from when to when it had been saturated.
    pub fn waited(&mut self, length: Nanos, ended: Nanos, was_idle: bool) -> Option<(Nanos, Nanos)> {
        let began = ended.saturating_sub(length);
        if was_idle {
            let busy = began.saturating_sub(self.since);
            let lately =
                self.dry.filter(|&(from, to, _)| busy <= SATURATED.max(to.saturating_sub(from) / MOST_WAITING));
            let first = self.is_saturated(began).then_some((self.since, began, 0));
            self.dry = lately.map(|(from, to, idles)| (from, to, idles + 1)).or(first);
        }
        self.waited += length;
        if was_idle || self.waited > ended.saturating_sub(self.since) / MOST_WAITING {
            (self.since, self.waited) = (ended, 0);
        }
        self.dry.take_if(|&mut (.., idles)| idles == MORE_IDLES).map(|(from, to, _)| (from, to))
    }

    /// Whether it has lasted long enough to hide a timer from a window.
    pub fn is_saturated(&self, now: Nanos) -> bool {
        now.saturating_sub(self.since) > SATURATED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When a thread is found to have run dry that idles for a millisecond after each of these spells of work.
    fn ran_dry_at(spells: impl IntoIterator<Item = Nanos>) -> Vec<Nanos> {
        let (mut streak, mut now) = (Streak::default(), 0);
        let idle = |spell: Nanos| {
            now += spell + MILLISECOND;
            streak.waited(MILLISECOND, now, true).map(|(_, to)| to / MILLISECOND)
        };
        spells.into_iter().filter_map(idle).collect()
    }

    #[test]
    fn a_loop_that_has_caught_up_ran_dry_at_its_first_idling() {
        for turn in [1, 20, 80] {
            assert_eq!(ran_dry_at([900, turn, turn, turn, turn, turn].map(|spell| spell * MILLISECOND)), [900]);
        }
    }

    #[test]
    fn a_thread_that_idles_in_every_cycle_or_by_chance_does_not() {
        for cycle in [20, 100] {
            assert_eq!(ran_dry_at([cycle * MILLISECOND; 100]), []);
        }
        for mean in [300.0, 1000.0, 5000.0] {
            let chance = |turn| (crate::mix(0, turn) >> 11) as f64 / (1u64 << 53) as f64;
            let found = ran_dry_at((1..=1000).map(|turn| (-chance(turn).ln() * mean * 1e6) as Nanos));
            assert!(found.len() <= 3, "{mean} ms apart: {found:?}");
        }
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
